"""The BudgetTree: the one source of `fairtime validate`, the CRD and `kubectl explain`.

To add a field, declare it here with a docstring, pass it on in `to_tree`, and regenerate the CRD.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from fairtime.budget import values
from fairtime.budget.faults import RefusedError
from fairtime.budget.grants import MAX_GRANTS, GrantSpec
from fairtime.budget.health import HealthSpec
from fairtime.budget.pools import PoolSpec
from fairtime.budget.section import KEYED_BY_NAME, SET, Section
from fairtime.budget.values import cel
from fairtime.model.durations import format_duration
from fairtime.model.tree import ROOT, Budget, Rules, Tree

GROUP, VERSION, KIND = "fairtime.dev", "v1alpha1", "BudgetTree"

MAX_BUDGETS = 5000
MAX_POOLS = 32


class BudgetSpec(Section):
    """A department or, when no budget names it as parent, a team."""

    name: values.BudgetName
    """Unique in the tree. A team's name is also the name of its queue."""

    share: values.ShareValue
    """Its weight among its siblings, such as 3, 0.25 or 25%. Either all siblings use % or none does."""

    pool_shares: dict[values.PoolName, values.ShareValue] = Field(default={}, max_length=MAX_POOLS)
    """Its share in the pools where that differs from `share`."""

    max_gpus: values.Gpus | None = None
    """The most GPUs that it may hold at once in each pool. Spare jobs are exempt. By default there is no limit."""

    pool_max_gpus: dict[values.PoolName, values.Gpus] = Field(default={}, max_length=MAX_POOLS)
    """Its limit in the pools where that differs from `maxGpus`."""

    parent: values.BudgetName = ROOT
    """The budget that this one is part of. Left out for a top-level budget."""

    namespaces: Annotated[list[values.Name], AfterValidator(values.distinct)] = Field(
        default=[], max_length=256, json_schema_extra=SET
    )
    """Where the team's jobs may be submitted. Teams only. Several teams may list the same namespace."""

    former_names: Annotated[list[values.BudgetName], AfterValidator(values.distinct)] = Field(
        default=[], max_length=16, json_schema_extra=SET
    )
    """What the team was called before, so that it keeps its usage and its running jobs. Teams only."""

    queue_aliases: Annotated[list[values.QueueName], AfterValidator(values.distinct)] = Field(
        default=[], max_length=16, json_schema_extra=SET
    )
    """More names for its queue to its default pool, so that jobs keep the names that they use today. Teams only."""

    default_pool: values.PoolName | None = None
    """The pool that its aliases, and the queue named just like the team, lead to. Teams only. By default the first."""


class PolicySpec(Section):
    """How long usage counts and how long jobs are protected. Durations are written like 7d, 90m or 1h30m."""

    usage_window: values.PositiveDuration = Rules.usage_window
    """How far back a budget's usage counts. By default 7d."""

    max_min_runtime: values.PositiveDuration = Rules.max_window
    """The longest protection that a job may ask for. By default 8h."""

    default_min_runtime: values.Duration | None = None
    """The protection of a job that names none; 0 makes it a spare job. By default 1h, or maxMinRuntime if shorter."""

    debug_min_runtime: values.Duration | None = None
    """The longest protection that a debug job may ask for; 0 turns debug jobs off. By default 15m, or an eighth of
    maxMinRuntime if shorter."""

    debug_gpus: int = Field(default=Rules.debug_gpus, ge=1, le=1024, strict=True)
    """The most GPUs that a debug job may ask for. Debug jobs go first, up to a limit per team. By default 2."""

    idle_after: values.Duration = Rules.idle_after
    """How long a GPU must do nothing, by dcgm-exporter, to count as idle; 0 turns that off. By default 30m."""

    max_grace_period: values.PositiveDuration = Rules.max_grace
    """The longest terminationGracePeriodSeconds that a job may have. The next job waits that long for a stopped one to
    exit. By default 5m."""

    @field_validator("default_min_runtime")
    @classmethod
    def _within_cap(cls, default: float, info: ValidationInfo) -> float:
        """Not in the CRD: CEL's duration() knows no days, and parsing them by hand exceeds its cost limit."""
        cap = info.data.get("max_min_runtime")  # Missing when it has a fault of its own.
        if cap is not None and default > cap:
            raise RefusedError(
                f"{format_duration(default)} is above maxMinRuntime, {format_duration(cap)}",
                "lower it, or raise maxMinRuntime",
            )
        return default

    def to_rules(self) -> Rules:
        default = self.default_min_runtime
        if default is None:
            default = min(Rules.default_window, self.max_min_runtime)
        debug = self.debug_min_runtime
        if debug is None:
            debug = min(Rules.debug_window, self.max_min_runtime / 8)
        return Rules(
            self.usage_window,
            self.max_min_runtime,
            default,
            debug,
            self.debug_gpus,
            self.idle_after,
            self.max_grace_period,
        )


class TreeSpec(Section):
    """The pools of GPUs, and who is owed what share of them."""

    pools: list[PoolSpec] = Field(
        min_length=1,
        max_length=MAX_POOLS,
        json_schema_extra=KEYED_BY_NAME
        | cel(
            "self.all(a, self.all(b, a.name == b.name || "
            "has(a.tolerations) != has(b.tolerations) || has(a.tolerations) && a.tolerations != b.tolerations || "
            "a.nodeLabels.exists(key, !(key in b.nodeLabels) || b.nodeLabels[key] != a.nodeLabels[key])))",
            "pools overlap: one pool's nodeLabels are all among another's, and their tolerations are the same",
        ),
    )
    """Every pool is shared out by the same budgets. The first is the default. Labels or taints must tell them apart."""

    budgets: list[BudgetSpec] = Field(min_length=1, max_length=MAX_BUDGETS, json_schema_extra=KEYED_BY_NAME)
    """The departments and teams, as a flat list in which each names its parent."""

    grants: list[GrantSpec] = Field(default=[], max_length=MAX_GRANTS)
    """Share that moves from one budget to another between two dates."""

    policy: PolicySpec = PolicySpec()

    health: HealthSpec = HealthSpec()


class Metadata(Section):
    name: values.Name
    labels: dict[values.LabelKey, values.LabelValue] = Field(default={})
    annotations: dict[str, str] = Field(default={})

    # The rest of Kubernetes' ObjectMeta, so that the output of `kubectl get -o yaml` can be read back.
    creation_timestamp: Any = None
    deletion_grace_period_seconds: Any = None
    deletion_timestamp: Any = None
    finalizers: Any = None
    generate_name: Any = None
    generation: Any = None
    managed_fields: Any = None
    namespace: Any = None
    owner_references: Any = None
    resource_version: Any = None
    self_link: Any = None
    uid: Any = None


class BudgetTree(Section):
    """Budgets of GPU time for teams. Check a file with `fairtime validate` before applying it."""

    api_version: Literal["fairtime.dev/v1alpha1"]
    kind: Literal["BudgetTree"]
    metadata: Metadata
    spec: TreeSpec

    status: dict[str, Any] = Field(default={}, json_schema_extra={"x-kubernetes-preserve-unknown-fields": True})
    """Written by the controller: whether this tree is in force, its revision, and each budget's standing."""

    def to_tree(self) -> Tree:
        return Tree(
            name=self.metadata.name,
            pools=tuple(pool.to_pool() for pool in self.spec.pools),
            budgets=tuple(
                Budget(
                    name=budget.name,
                    share=budget.share.amount,
                    parent=budget.parent,
                    namespaces=tuple(budget.namespaces),
                    former_names=tuple(budget.former_names),
                    pool_shares={pool: share.amount for pool, share in budget.pool_shares.items()},
                    max_gpus=budget.max_gpus,
                    pool_max_gpus=budget.pool_max_gpus,
                    queue_aliases=tuple(budget.queue_aliases),
                    default_pool=budget.default_pool,
                )
                for budget in self.spec.budgets
            ),
            rules=self.spec.policy.to_rules(),
            health=self.spec.health.to_rules(),
            grants=tuple(grant.to_grant(self.spec.pools[0].name) for grant in self.spec.grants),
        )
