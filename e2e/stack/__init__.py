"""A real Kubernetes control plane with Kueue and Prometheus, on loopback and without containers."""

from e2e.stack.errors import StackError
from e2e.stack.ports import free_port
from e2e.stack.process import Process
from e2e.stack.stack import Stack

__all__ = ["Process", "Stack", "StackError", "free_port"]
