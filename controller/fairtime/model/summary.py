"""How each budget stands: the figures in the BudgetTree's status, the metrics and `fairtime status`."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from fairtime.model.usage import Usage


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)


class BudgetSummary(_Record):
    """A department's figures are the sums of its teams'."""

    name: str
    parent: str = ""
    share: float = 0.0
    """Its fraction of the pool."""
    used_gpu_seconds: int = 0
    standing: float = 0.0
    """Its part of what it and its siblings used, over its part of their shares: 1 is even."""
    held: int = 0
    """The GPUs that it is being charged for."""
    quota: int = 0
    waiting: int = 0
    waiting_jobs: int = 0
    spare: int = 0
    spare_waiting: int = 0


class PoolSummary(_Record):
    name: str
    gpus: int = 0
    idle: int = 0
    budgets: tuple[BudgetSummary, ...] = ()
    """Each directly before its descendants."""

    @property
    def teams(self) -> list[BudgetSummary]:
        parents = {budget.parent for budget in self.budgets}
        return [budget for budget in self.budgets if budget.name not in parents]


class Summary(_Record):
    usage_window_seconds: float
    coverage: float = 0.0
    measured_at: float | None = None
    usage_problem: str | None = None
    pools: tuple[PoolSummary, ...] = ()

    def usage(self) -> Usage:
        """The usage behind these figures, for a controller that starts while Prometheus is away."""
        used = {pool.name: {team.name: team.used_gpu_seconds for team in pool.teams} for pool in self.pools}
        return Usage(used, self.coverage, self.measured_at)
