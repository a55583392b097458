"""A budget file or BudgetTree object in, a validated tree out."""
