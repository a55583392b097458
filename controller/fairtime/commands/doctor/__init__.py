"""Whether a cluster is set up so that the promises can be kept. `gather` reads it; `checks` only judge the facts."""
