"""A lab on the local stack: hosts, a budget tree and jobs, with a record of what Kueue did to them."""

from e2e.lab.history import History, Run
from e2e.lab.lab import Lab

__all__ = ["History", "Lab", "Run"]
