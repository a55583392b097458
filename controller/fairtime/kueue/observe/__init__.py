"""From the cluster's objects to the policy's Snapshot."""
