"""The running controller: the loop, the Lease, metrics and health."""
