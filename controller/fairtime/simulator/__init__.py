"""A virtual clock and a model of Kueue, around the same policy that the controller runs."""
