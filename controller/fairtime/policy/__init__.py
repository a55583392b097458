"""`plan(snapshot)` decides who starts and who stops. Pure: no I/O, no clock, no Kubernetes types."""

from fairtime.policy.planner import plan, ready

__all__ = ["plan", "ready"]
