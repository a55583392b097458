"""From a cluster that runs Kueue alone to one that runs fairtime."""
