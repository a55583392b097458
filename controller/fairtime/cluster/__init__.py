"""Watches to a Snapshot, and a Plan to the fewest writes. The only layer that speaks to Kubernetes."""
