"""The `grants` section of a BudgetTree, and whether each giver has what it gives."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema, field_validator

from fairtime.budget import values
from fairtime.budget.faults import Fault, RefusedError, show
from fairtime.budget.section import Section
from fairtime.model.durations import HOUR
from fairtime.model.grants import Grant, lend
from fairtime.model.tree import Tree
from fairtime.model.wording import format_time

MAX_GRANTS = 256
_MOMENT = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$"


def _moment(value: object, date_means: float) -> float:
    if isinstance(value, str) and re.fullmatch(_MOMENT, value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            if 1970 <= moment.year < 9999:
                return moment.timestamp() if moment.tzinfo else moment.replace(tzinfo=UTC).timestamp() + date_means
    raise RefusedError(f"{show(value)} is not a date", "write it like 2030-01-31, or 2030-01-31T17:00:00Z")


_SCHEMA = WithJsonSchema({"type": "string", "pattern": _MOMENT, "maxLength": 40})


class GrantSpec(Section):
    """Moves share from one budget to another for a time. It starts and ends by itself."""

    giver: values.BudgetName = Field(alias="from")
    """The budget that gives."""
    to: values.BudgetName
    """The budget that gets."""
    percent_of_pool: float = Field(ge=0, le=100, strict=True)
    """How much moves, in percent of the whole pool."""
    start: Annotated[float, PlainValidator(partial(_moment, date_means=0)), _SCHEMA]
    """Its first day, in UTC, or an RFC 3339 time."""
    end: Annotated[float, PlainValidator(partial(_moment, date_means=24 * HOUR)), _SCHEMA]
    """Its last day, in UTC, or the RFC 3339 time at which it is over."""
    reason: str = Field(min_length=1, max_length=200)
    """What it is for."""
    pool: values.PoolName | None = None
    """By default the first."""

    @field_validator("end")
    @classmethod
    def _after_start(cls, end: float, info: ValidationInfo) -> float:
        start = info.data.get("start")  # Missing when it has a fault of its own.
        if start is not None and end <= start:
            raise RefusedError("the grant ends before it starts", "write a later end")
        return end

    def to_grant(self, default_pool: str) -> Grant:
        fraction = self.percent_of_pool / 100
        return Grant(self.giver, self.to, fraction, self.start, self.end, self.reason, self.pool or default_pool)


def overdrafts(tree: Tree) -> Iterator[Fault]:
    """Grants apply in the order of the file. What a giver has changes only when one starts or ends."""
    found: dict[int, Fault] = {}
    for pool, moment in sorted({(grant.pool, at) for grant in tree.grants for at in (grant.start, grant.end)}):
        shares = dict(tree.in_pool[pool].pool_share)
        for index, grant in enumerate(tree.grants):
            if not grant.holds(pool, moment):
                continue
            if grant.fraction > (has := shares[grant.giver]) + 1e-9:
                cause = f"at {format_time(moment)}, {show(grant.giver)} has only {100 * has:.4g}% of the pool to give"
                found.setdefault(index, Fault(("spec", "grants", index, "percentOfPool"), cause, "move less"))
            lend(shares, grant, tree.in_pool[pool])
    yield from found.values()
