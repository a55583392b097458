"""A budget file or BudgetTree object in, a validated tree out."""

from fairtime.budget.checks import warnings_for
from fairtime.budget.load import load_tree, read_tree

__all__ = ["load_tree", "read_tree", "warnings_for"]
