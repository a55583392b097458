"""The BudgetTree's `health` section."""

import re
from typing import Annotated

from pydantic import Field, PlainValidator, WithJsonSchema

from fairtime.budget import values
from fairtime.budget.faults import RefusedError, show
from fairtime.budget.section import Section
from fairtime.model.health import HealthRules

_ALERT = r"^[!-~]([ -~]{0,126}[!-~])?$"
_CONDITION = r"^[A-Za-z0-9][-A-Za-z0-9_./]{0,127}(=(True|False|Unknown))?$"
_PERCENT = r"^(100|[1-9]?[0-9]) ?%$"
_MOST = 32


def _matching(value: object, pattern: str, noun: str, fix: str) -> str:
    if isinstance(value, str) and re.fullmatch(pattern, value):
        return value
    raise RefusedError(f"{show(value)} is not {noun}", fix)


def _alert(value: object) -> str:
    return _matching(value, _ALERT, "an alert's name", "write it as its rule does, in up to 128 ASCII characters")


def _condition(value: object) -> tuple[str, str]:
    fix = "write its type, such as KernelDeadlock, and add =False or =Unknown if that is the status that means sick"
    kind, _, status = _matching(value, _CONDITION, "a node condition", fix).partition("=")
    if kind == "Ready" and status in ("", "True"):
        raise RefusedError(f"{show(value)} holds on every healthy node", "write Ready=False or Ready=Unknown")
    return kind, status or "True"


def _percent(value: object) -> int:
    return int(
        _matching(value, _PERCENT, "a percentage", "write a whole one from 0% to 100%, such as 20%").rstrip(" %")
    )


AlertName = Annotated[str, PlainValidator(_alert), WithJsonSchema({"type": "string", "pattern": _ALERT})]
Condition = Annotated[
    tuple[str, str], PlainValidator(_condition), WithJsonSchema({"type": "string", "pattern": _CONDITION})
]
Percent = Annotated[int, PlainValidator(_percent), WithJsonSchema({"type": "string", "pattern": _PERCENT})]


class HealthSpec(Section):
    """What makes a host sick. A sick host takes no new job, and empties as the windows on it end."""

    alerts: list[AlertName] = Field(default=list(HealthRules.alerts), max_length=_MOST)
    """The Prometheus alerts that mean a host is sick; [] for none. By default GpuXidFatal and GpuRowRemapFailed."""

    conditions: list[Condition] = Field(default=[], max_length=_MOST)
    """The node conditions that mean a host is sick, such as KernelDeadlock or GpuHealthy=False. By default none."""

    healthy_for: values.PositiveDuration = HealthRules.healthy_for
    """How long a drained host must be empty and show no fault before it returns. By default 30m."""

    brake_above: Percent = HealthRules.brake_percent
    """When more than this part of a pool's hosts look sick, no more drain by themselves. One host always may. By
    default 20%."""

    def to_rules(self) -> HealthRules:
        return HealthRules(tuple(self.alerts), tuple(self.conditions), self.healthy_for, self.brake_above)
