"""Usage as Prometheus measured it, with its coverage."""
