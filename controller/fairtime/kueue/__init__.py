"""Kueue's objects to a Snapshot, and a Plan to the fewest writes."""
