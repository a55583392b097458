"""Monthly limits: what each budget that has one may still commit.

A limit is hard, and yet breaks no window, because a window is paid for in advance. A job starts only if all that it is
promised fits in what is left: its window, its notice and its exit. Jobs that run on past their windows eat into the
rest, and stop when there is none. A window that reaches into the next month counts in full in both.
"""

from datetime import timedelta

from fairtime.model.jobs import Job, Phase
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.model.totals import first_of_month, start_of
from fairtime.model.tree import Tree


class Allowance:
    """Amounts are in card-seconds."""

    def __init__(self, snapshot: Snapshot, tree: Tree, state: PoolState) -> None:
        self._tree, self._pool, self._now = tree, state.pool, snapshot.now
        self._handover, self.known = snapshot.handover_timeout, state.spent is not None
        self.used = tree.monthly_use(state.spent or {})
        self.left = {name: limit - self.used[name] for name, limit in tree.monthly_limits.items()}
        self.margin = dict.fromkeys(self.left, 0.0)
        """What is put by for exits and running notices. By so much, `left` may dip before their stops are made."""
        self._paid: set[str] = set()
        for jobs in (state.running, state.starting, state.reserving) if self.left else ():
            for job in jobs.values():
                self.commit(job)
        # Pods that are exiting are still charged, and nothing says how much of their grace is left.
        for leaver in (each for host in state.hosts.values() for each in host.leavers) if self.left else ():
            for name in self.left.keys() & tree.team_paths.get(leaver.charged_to or "", ()):
                self.left[name] -= (most := state.pool.cards(leaver.gpus) * tree.rules.max_grace)
                self.margin[name] += most

    def commit(self, job: Job) -> None:
        if (budgets := self._limited(job)) and job.id not in self._paid:
            self._paid.add(job.id)
            for name in budgets:
                self.left[name] -= self.cost(job)
                self.margin[name] += self._exit(job) if job.phase is Phase.RUNNING else 0
                self.margin[name] += self._pool.cards(job.gpus) * job.notice if job.stop_at else 0

    def exceeded_by(self, job: Job) -> str | None:
        """The budget that has too little left for a waiting job."""
        for name in self._limited(job):
            paid = job.id in self._paid
            if not (self.known or paid) or self.left[name] < (-self.margin[name] if paid else self.cost(job)):
                return name
        return None

    def cost(self, job: Job) -> float:
        """From now until it could be gone. A notice that it has may be withdrawn, so a whole one always counts."""
        window = max(0.0, job.protected_until - self._now) if job.phase is Phase.RUNNING else job.window
        return self._pool.cards(job.gpus) * (window + job.notice) + self._exit(job)

    @property
    def renewed_at(self) -> float:
        return start_of((first_of_month(self._now) + timedelta(days=31)).replace(day=1))

    def _exit(self, job: Job) -> float:
        return self._pool.cards(job.gpus) * (self._handover + job.grace)

    def _limited(self, job: Job) -> list[str]:
        if not self.left or job.spare or not job.gpus:
            return []
        return [name for name in self._tree.team_paths.get(job.team, ()) if name in self.left]
