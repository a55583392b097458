"""The BudgetTree's fields: the one source of `fairtime validate`, the CRD and `kubectl explain`.

Each section of the file is a pydantic model, and the docstrings below are the help that users read. To add a field,
declare it with a docstring, pass it on in its section's `to_...` method, and regenerate the CRD.
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fairtime.budget import values
from fairtime.model.durations import format_duration
from fairtime.model.errors import FieldPath, RefusedError
from fairtime.model.health import HealthRules
from fairtime.model.pools import (
    DEFAULT_RESOURCE,
    MIG_PREFIX,
    MIG_PROFILE,
    Autoscaling,
    Pool,
    Toleration,
    class_resource,
    mig_cost,
)
from fairtime.model.tree import ROOT, Budget, Credit, DatedReservation, Grant, Rules, Tree

GROUP, VERSION, KIND = "fairtime.dev", "v1alpha1", "BudgetTree"
NO_GPUS = "none"

_RENAMED = {
    "max_window": "maxMinRuntime",
    "default_window": "defaultMinRuntime",
    "debug_window": "debugMinRuntime",
    "max_grace": "maxGracePeriod",
    "brake_percent": "brakeAbove",
    "costs": "resources",
    "card_memory": "cardMemoryGb",
    "holder": "for",
    "price": "costPerGpuHour",
}
"""The attributes of a Tree's records that go by another name in a file."""


SET: dict[str, Any] = {"x-kubernetes-list-type": "set"}
KEYED_BY_NAME: dict[str, Any] = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}

_MAX_NODE_LABELS = MAX_TOLERATIONS = 8  # All that a Kueue ResourceFlavor takes.
MAX_PROFILES = 16
MAX_GRANTS = MAX_RESERVATIONS = 256
MAX_CREDITS = 1024
MAX_TOPOLOGY_LEVELS = 15  # A Kueue Topology takes 16, and the last is the host.
_MAX_NAMED_NODES = 1024
_MAX_SIGNALS = 32
MAX_BUDGETS = 5000
MAX_POOLS = 32
_MAX_HOSTS = 5000
_MAX_HOST_FACTS = 32

NodeLabels = Annotated[dict[values.LabelKey, values.LabelValue], Field(min_length=1, max_length=_MAX_NODE_LABELS)]


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_fields(cls, data: object) -> object:
        """`parent:` with nothing after it counts as left out, as it does for the API server."""
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}


def overlap(pool: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether every node of one pool would be in the other too. Both are as written, with their nodeLabels."""
    labels, others = pool["nodeLabels"].items(), other["nodeLabels"].items()
    return (labels <= others or others <= labels) and _tolerated(pool) == _tolerated(other)


def _tolerated(pool: Mapping[str, Any]) -> set[str]:
    stated = pool.get("tolerations")
    listed = (each for each in stated if isinstance(each, dict)) if isinstance(stated, list) else ()
    return {repr([each.get(part) for part in Toleration._fields]) for each in listed}


class TolerationSpec(Section):
    """A taint that the pool's nodes carry."""

    key: values.LabelKey
    value: values.LabelValue | None = None
    """Left out, any value is tolerated."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """Left out, any effect is tolerated."""


class AutoscalingSpec(Section):
    """Lets fairtime ask cluster-autoscaler or Karpenter for the hosts that the jobs next in line need."""

    max_hosts: int = Field(ge=0, le=_MAX_HOSTS, strict=True)
    """The pool's largest size. With 0 it asks for no more."""

    host_resources: dict[values.HostResource, values.Quantity] = Field(max_length=_MAX_HOST_FACTS)
    """What a new host has left for jobs, after its DaemonSets: its GPUs, cpu and memory, and whatever else jobs ask
    for, such as ephemeral-storage."""

    host_labels: dict[values.LabelKey, values.LabelValue] = Field(default={}, max_length=_MAX_HOST_FACTS)
    """More labels that a new host must have, such as its zone. A job whose selector or volume needs a label gets new
    hosts only if that is here or in nodeLabels."""

    def to_autoscaling(self) -> Autoscaling:
        resources = {
            name: math.ceil(each * (1000 if name == "cpu" else 1)) for name, each in self.host_resources.items()
        }
        return Autoscaling(self.max_hosts, resources, self.host_labels)


class PoolSpec(Section):
    """A set of hosts whose GPUs are shared out together."""

    name: values.PoolName
    """A job reaches this pool through the queue `<team>.<name>`."""

    node_labels: NodeLabels = Field(
        json_schema_extra=values.cel(
            f"self.all(key, key.matches(r'{values.LABEL_KEY}'))", "each key must be a label key"
        ),
    )
    """The pool is the nodes that carry all of these labels. Its capacity is read from the healthy ones."""

    tolerations: list[TolerationSpec] = Field(default=[], max_length=MAX_TOLERATIONS)
    """The taints of the pool's nodes. The pods of its jobs are given these tolerations."""

    resource: values.ResourceName = DEFAULT_RESOURCE
    """The resource that the nodes offer as GPUs, or `none` for a pool with no GPUs. By default nvidia.com/gpu."""

    device_class: values.DeviceClass | None = None
    """If jobs claim the pool's GPUs through DRA, their DeviceClass, such as gpu.nvidia.com. `resource` is then the
    name that Kueue's deviceClassMappings give that class."""

    per_card: int | None = Field(default=None, ge=1, le=1024, strict=True)
    """How many of the resource make a whole card, for MIG's single strategy, time-slicing or vGPU. By default 1."""

    mig_profiles: Annotated[list[values.Profile], AfterValidator(values.distinct)] = Field(
        default=[], max_length=MAX_PROFILES, json_schema_extra=SET
    )
    """For MIG's mixed strategy, in place of `resource`: the profiles on offer, such as 1g.10gb."""

    card_memory_gb: int | None = Field(default=None, ge=1, le=10_000, strict=True)
    """The memory of a whole card. With it, a MIG profile with extra memory, such as 1g.20gb, is charged for that."""

    topology: Annotated[list[values.Level], AfterValidator(values.distinct)] = Field(
        default=[], max_length=MAX_TOPOLOGY_LEVELS
    )
    """The node labels of its blocks, racks or NVLink domains, the widest first. The host is implied. A node that lacks
    one of them takes no new job."""

    max_min_runtime: values.PositiveDuration | None = None
    """The longest protection that a job may ask for in this pool, whatever its budget allows. By default the
    policy's."""

    cost_per_gpu_hour: float | None = Field(default=None, ge=0, le=1_000_000, strict=True)
    """What a whole card costs for an hour, in any currency. With it, reports show money."""

    shared: bool = Field(default=False, strict=True)
    """Counts a team's usage over all shared pools, in every cluster that follows this file. An hour weighs its pool's
    costPerGpuHour, or all weigh the same if none has one."""

    autoscaling: AutoscalingSpec | None = None
    """Makes it a pool that grows. Left out, fairtime shares out the hosts that it finds, and asks for none."""

    def to_pool(self) -> Pool:
        tolerations = tuple(Toleration(each.key, each.value, each.effect) for each in self.tolerations)
        return Pool(
            name=self.name,
            node_labels=self.node_labels,
            costs=self._costs(),
            tolerations=tolerations,
            card_memory=self.card_memory_gb,
            topology=tuple(self.topology),
            mapped_to=self.resource if self.device_class else None,
            max_window=self.max_min_runtime,
            price=self.cost_per_gpu_hour,
            shared=self.shared,
            autoscaling=self.autoscaling.to_autoscaling() if self.autoscaling else None,
        )

    @field_validator("device_class")
    @classmethod
    def _has_gpus(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name and info.data.get("resource") == NO_GPUS:
            raise RefusedError("this pool has no GPUs to claim", "remove it, or name a resource")
        return name

    @field_validator("mig_profiles", "card_memory_gb")
    @classmethod
    def _not_claimed(cls, value: object, info: ValidationInfo) -> object:
        if value and info.data.get("device_class"):
            raise RefusedError("the devices of a deviceClass all cost the same", "remove it; perCard gives their cost")
        return value

    def _costs(self) -> dict[str, Fraction]:
        if self.device_class:
            return {class_resource(self.device_class): Fraction(1, self.per_card or 1)}
        if self.resource == NO_GPUS:
            return {}
        profiles = self.mig_profiles or [self.resource.removeprefix(MIG_PREFIX)]
        if self.per_card is None and re.match(MIG_PROFILE, profiles[0]):
            # A resource's name cannot hold a plus, so 1g.10gb+me is offered as nvidia.com/mig-1g.10gb.me.
            return {MIG_PREFIX + each.replace("+", "."): mig_cost(each, self.card_memory_gb) for each in profiles}
        return {self.resource: Fraction(1, self.per_card or 1)}


class _Dated(Section):
    start: values.Start
    """Its first day, in UTC, or an RFC 3339 time."""
    end: values.End
    """Its last day, in UTC, or the RFC 3339 time at which it is over."""

    @field_validator("end")
    @classmethod
    def _after_start(cls, end: float, info: ValidationInfo) -> float:
        start = info.data.get("start")  # Missing when it has a fault of its own.
        if start is not None and end <= start:
            raise RefusedError("it ends before it starts", "write a later end")
        return end


class GrantSpec(_Dated):
    """Moves share from one budget to another for a time. It starts and ends by itself."""

    giver: values.BudgetName = Field(alias="from")
    """The budget that gives."""
    to: values.BudgetName
    """The budget that gets."""
    percent_of_pool: float | None = Field(default=None, ge=0, le=100, strict=True)
    """How much moves, in percent of the whole pool."""
    gpus: values.Gpus | None = None
    """Or in GPUs: the part of the pool that so many are at each moment, and at most all that the giver has."""
    reason: str = Field(min_length=1, max_length=200)
    """What it is for."""
    pool: values.PoolName | None = None
    """By default the first."""

    def to_grant(self, default_pool: str) -> Grant:
        fraction, pool = (self.percent_of_pool or 0) / 100, self.pool or default_pool
        return Grant(self.giver, self.to, fraction, self.start, self.end, self.reason, pool, self.gpus)


class ReservationSpec(_Dated):
    """Keeps GPUs or hosts for a team between two times, or empties hosts for maintenance. It breaks no window."""

    name: values.Name
    """Unique among the reservations."""
    holder: values.BudgetName | None = Field(default=None, alias="for")
    """The team that gets the GPUs, and pays for them. Left out for maintenance."""
    gpus: int | None = Field(default=None, ge=1, le=10_000_000, strict=True)
    """How many GPUs it keeps, on the hosts that it names or on any. By default all of those that it names."""
    node_labels: NodeLabels = {}
    """It names the hosts that carry all of these labels."""
    nodes: Annotated[list[values.NodeName], AfterValidator(values.distinct)] = Field(
        default=[], max_length=_MAX_NAMED_NODES, json_schema_extra=SET
    )
    """It names these Nodes."""
    pool: values.PoolName | None = None
    """By default the team's own default if it gives `gpus`, and otherwise each pool with a host that it names."""
    reason: str = Field(default="", max_length=200)
    """What it is for."""

    def to_reservation(self, default_pool: str) -> DatedReservation:
        pool = self.pool or (default_pool if self.gpus else None)
        return DatedReservation(
            self.name, self.start, self.end, self.holder, self.gpus, self.node_labels, (*self.nodes,), pool, self.reason
        )


class CreditSpec(Section):
    """Gives GPU time back to a team, in the reports and in its standing."""

    to: values.BudgetName
    """The team."""
    gpu_hours: float = Field(gt=0, le=1_000_000_000, strict=True)
    """How much it gets back."""
    date: values.Start
    """The day, in UTC, or the RFC 3339 time of the usage that it makes up for."""
    reason: str = Field(min_length=1, max_length=200)
    """What it is for."""
    pool: values.PoolName | None = None
    """By default the team's own default."""

    def to_credit(self, default_pool: str) -> Credit:
        return Credit(self.to, self.gpu_hours, self.date, self.reason, self.pool or default_pool)


class HealthSpec(Section):
    """What makes a host sick. A sick host takes no new job, and empties as the windows on it end."""

    alerts: list[values.AlertName] = Field(default=list(HealthRules.alerts), max_length=_MAX_SIGNALS)
    """The Prometheus alerts that mean a host is sick; [] for none. By default GpuXidFatal and GpuRowRemapFailed."""

    conditions: list[values.Condition] = Field(default=[], max_length=_MAX_SIGNALS)
    """The node conditions that mean a host is sick, such as KernelDeadlock or GpuHealthy=False. By default none."""

    healthy_for: values.PositiveDuration = HealthRules.healthy_for
    """How long a drained host must be empty and show no fault before it returns. By default 30m."""

    brake_above: values.Percent = HealthRules.brake_percent
    """When more than this part of a pool's hosts look sick, no more drain by themselves. One host always may. By
    default 20%."""

    def to_rules(self) -> HealthRules:
        return HealthRules(tuple(self.alerts), tuple(self.conditions), self.healthy_for, self.brake_above)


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

    pool_monthly_gpu_hours: dict[values.PoolName, values.GpuHours] = Field(default={}, max_length=MAX_POOLS)
    """By pool, the most GPU-hours that it may use in a calendar month, in UTC. A job starts only if its window fits in
    what is left, and jobs that are past their windows stop when nothing is."""

    max_gpus_per_user: values.Gpus | None = None
    """The most GPUs that each of its users may hold at once in each pool. Spare jobs are exempt."""

    max_min_runtime: values.PositiveDuration | None = None
    """The longest protection that its jobs may ask for, unless their pool has a shorter one of its own. By default
    its parent's, and at the top the pool's or the policy's."""

    guaranteed_gpus: values.Gpus | None = None
    """In each pool, jobs marked fairtime.dev/guaranteed that fit in so many GPUs are never stopped for another job.
    They are charged like any. Teams only."""

    pool_guaranteed_gpus: dict[values.PoolName, values.Gpus] = Field(default={}, max_length=MAX_POOLS)
    """Its guarantee in the pools where that differs from `guaranteedGpus`."""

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
        | values.cel(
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

    reservations: list[ReservationSpec] = Field(
        default=[], max_length=MAX_RESERVATIONS, json_schema_extra=KEYED_BY_NAME
    )
    """GPUs or hosts that are set aside between two times, for a team or for maintenance."""

    credits: list[CreditSpec] = Field(default=[], max_length=MAX_CREDITS)
    """GPU time that is given back, as after an outage."""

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
        first_pool = self.spec.pools[0].name
        default_pools = {
            name: budget.default_pool for budget in self.spec.budgets for name in (*budget.former_names, budget.name)
        }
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
                    guaranteed_gpus=budget.guaranteed_gpus,
                    pool_guaranteed_gpus=budget.pool_guaranteed_gpus,
                    max_gpus_per_user=budget.max_gpus_per_user,
                    max_window=budget.max_min_runtime,
                    pool_monthly_gpu_hours=budget.pool_monthly_gpu_hours,
                )
                for budget in self.spec.budgets
            ),
            rules=self.spec.policy.to_rules(),
            health=self.spec.health.to_rules(),
            grants=tuple(grant.to_grant(first_pool) for grant in self.spec.grants),
            reservations=tuple(
                each.to_reservation(default_pools.get(each.holder or ROOT) or first_pool)
                for each in self.spec.reservations
            ),
            credits=tuple(each.to_credit(default_pools.get(each.to) or first_pool) for each in self.spec.credits),
        )


class _Generator(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Defaults are left to the controller, so the stored object stays as Git has it."""
        return self.generate_inner(schema["schema"])


def _structural(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    result: dict[str, Any] = {}
    for keyword, value in schema.items():
        match keyword:
            case "properties":
                result[keyword] = {name: _structural(field, definitions) for name, field in value.items()}
            case "items":
                result[keyword] = _structural(value, definitions)
            case "patternProperties":  # A CRD cannot constrain keys this way; a CEL rule does.
                [values] = value.values()
                result["additionalProperties"] = _structural(values, definitions)
            case "exclusiveMinimum":  # In OpenAPI 3.0 this is a flag beside the bound.
                result |= {"minimum": value, keyword: True}
            case "$defs" | "$ref" | "additionalProperties" | "propertyNames" | "title":
                pass
            case _:
                result[keyword] = value
    return result


@cache
def tree_schema() -> dict[str, Any]:
    """These models as Kubernetes wants them: one structural OpenAPI schema, with no references."""
    schema = BudgetTree.model_json_schema(schema_generator=_Generator)
    return _structural(schema, schema["$defs"])


def schema_at(path: FieldPath) -> dict[str, Any]:
    """The rules for the field at `path`. Empty where there are none."""
    schema = tree_schema()
    for step in path:
        if isinstance(step, int):
            schema = schema.get("items", {})
        else:
            schema = schema.get("properties", {}).get(step) or schema.get("additionalProperties", {})
    return schema


def field_name(attribute: str) -> str:
    """What a file calls an attribute of a Tree's records."""
    return _RENAMED.get(attribute, to_camel(attribute))
