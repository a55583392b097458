"""The `pools` section of a BudgetTree."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints

from fairtime.budget import values
from fairtime.budget.section import SET, Section
from fairtime.budget.values import cel
from fairtime.model.pools import DEFAULT_RESOURCE, MIG_PREFIX, MIG_PROFILE, Pool, Toleration, mig_cost

NO_GPUS = "none"
_MAX_NODE_LABELS = MAX_TOLERATIONS = 8  # All that a Kueue ResourceFlavor takes.
MAX_PROFILES = 16

Profile = Annotated[str, StringConstraints(pattern=MIG_PROFILE, max_length=32)]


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


class PoolSpec(Section):
    """A set of hosts whose GPUs are shared out together."""

    name: values.PoolName
    """A job reaches this pool through the queue `<team>.<name>`."""

    node_labels: dict[values.LabelKey, values.LabelValue] = Field(
        min_length=1,
        max_length=_MAX_NODE_LABELS,
        json_schema_extra=cel(f"self.all(key, key.matches(r'{values.LABEL_KEY}'))", "each key must be a label key"),
    )
    """The pool is the nodes that carry all of these labels. Its capacity is read from the healthy ones."""

    tolerations: list[TolerationSpec] = Field(default=[], max_length=MAX_TOLERATIONS)
    """The taints of the pool's nodes. The pods of its jobs are given these tolerations."""

    resource: values.ResourceName = DEFAULT_RESOURCE
    """The resource that the nodes offer as GPUs, or `none` for a pool with no GPUs. By default nvidia.com/gpu."""

    per_card: int | None = Field(default=None, ge=1, le=1024, strict=True)
    """How many of the resource make a whole card, for MIG's single strategy, time-slicing or vGPU. By default 1."""

    mig_profiles: Annotated[list[Profile], AfterValidator(values.distinct)] = Field(
        default=[], max_length=MAX_PROFILES, json_schema_extra=SET
    )
    """For MIG's mixed strategy, in place of `resource`: the profiles on offer, such as 1g.10gb."""

    card_memory_gb: int | None = Field(default=None, ge=1, le=10_000, strict=True)
    """The memory of a whole card. With it, a MIG profile with extra memory, such as 1g.20gb, is charged for that."""

    def to_pool(self) -> Pool:
        tolerations = tuple(Toleration(each.key, each.value, each.effect) for each in self.tolerations)
        return Pool(self.name, self.node_labels, self._costs(), tolerations, self.card_memory_gb)

    def _costs(self) -> dict[str, Fraction]:
        if self.resource == NO_GPUS:
            return {}
        profiles = self.mig_profiles or [self.resource.removeprefix(MIG_PREFIX)]
        if self.per_card is None and re.match(MIG_PROFILE, profiles[0]):
            # A resource's name cannot hold a plus, so 1g.10gb+me is offered as nvidia.com/mig-1g.10gb.me.
            return {MIG_PREFIX + each.replace("+", "."): mig_cost(each, self.card_memory_gb) for each in profiles}
        return {self.resource: Fraction(1, self.per_card or 1)}
