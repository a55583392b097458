"""Hands the cluster back to Kueue, with the caller's own rights. Each step can be cut short and taken again."""
