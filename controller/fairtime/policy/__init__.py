"""`plan(snapshot)` decides who starts and who stops. Pure: no I/O, no clock, no Kubernetes types.

Read `cycle` first: it has the steps. The rules that they apply are in `targets` (who is owed), `users` and `order` (who
is next), `preemption` (who may stop whom), `reservations`, `guarantees`, `allotments`, `dated`, `domains`,
`extensions`, `growth`, `allowance` (monthly limits) and `moves` (lists of pools). `line` offers each job the `search`,
which finds room under those rules, and `reasons` puts the result in words. Every constant is in `tuning`.
"""

from fairtime.policy.cycle import plan, ready

__all__ = ["plan", "ready"]
