"""Proves the simulator: replays a scenario on the local stack with time compressed, and compares the two."""
