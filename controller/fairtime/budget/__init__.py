"""A budget file or BudgetTree object in, a validated tree out.

`load` runs the steps: `document` parses the YAML, `schema` and `values` check each field, and `checks` what lies
between fields. `crd` prints the same schema for the API server, and `write` turns a tree back into a file.
"""

from fairtime.budget.checks import warnings_for
from fairtime.budget.load import load_tree, read_tree

__all__ = ["load_tree", "read_tree", "warnings_for"]
