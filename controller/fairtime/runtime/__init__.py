"""The running controller.

`replica` starts the `loop` and serves its ports. Each cycle's `summary` feeds the `metrics`, the BudgetTree's status
and the `accounting`, whose days are kept by `totals_store`. The `recorder` follows each job for the accounting and for
the `refunds`, and its runs are stored with each day in the `runs_format`. `recent_totals` reads those days back, to
fill usage in and to keep to monthly limits. `observer` has what a replica that writes nothing needs instead.
"""
