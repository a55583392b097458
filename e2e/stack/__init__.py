"""A real Kubernetes control plane with Kueue and Prometheus, on loopback and without containers."""
