"""Replays a scenario on real clusters with time compressed: to prove the simulator, and to compare schedulers."""
