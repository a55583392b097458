"""The kinds of value that a BudgetTree holds. Each states its rule once for pydantic and once for the API server."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainValidator, StringConstraints, WithJsonSchema

from fairtime.model import durations
from fairtime.model.errors import RefusedError, show
from fairtime.model.pools import MIG_PROFILE, UNITS
from fairtime.model.tree import SPARE_QUEUE

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"

_NAME = rf"^{_LABEL}$"
_QUEUE = rf"^{_DOMAIN}$"
_NODE = rf"^({_DOMAIN})$"
_DEVICE_CLASS = rf"^(?:{_DOMAIN})$"
_RESOURCE = rf"^({_DOMAIN}/{_WORD}|none)$"
_HOST_RESOURCE = rf"^(cpu|memory|pods|ephemeral-storage|hugepages-[0-9]+[KMG]i|{_DOMAIN}/{_WORD})$"
_LABEL_VALUE = rf"^({_WORD})?$"
_SHARE = r"^[0-9]{1,9}(\.[0-9]{1,9})?( ?%)?$"
LABEL_KEY = rf"^({_DOMAIN}/)?{_WORD}$"

ADVICE = {
    _NAME: "use only lower-case letters, digits and '-', with no dot, and a letter or digit at each end",
    _QUEUE: "write the name of a LocalQueue, as `kubectl get localqueues` shows it",
    _NODE: "write the name of a Node, as `kubectl get nodes` shows it",
    _DEVICE_CLASS: "write the name of a DeviceClass, as `kubectl get deviceclasses` shows it",
    _RESOURCE: "write the resource as the nodes report it, such as nvidia.com/gpu, or none",
    _HOST_RESOURCE: "write the resource as the nodes report it, such as cpu, memory or nvidia.com/gpu",
    MIG_PROFILE: "write the profile as NVIDIA names it, such as 1g.10gb",
    _LABEL_VALUE: "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end",
    LABEL_KEY: "write the key as the nodes carry it, such as gpu-class or nvidia.com/gpu.product",
}
"""How to mend a text that fails each pattern."""

MAX_SHARE = 1_000_000_000
_LONGEST_DURATION = 80


def cel(rule: str, message: str) -> dict[str, Any]:
    """The schema keyword with which the API server enforces `rule`."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message}]}


@dataclass(frozen=True)
class Share:
    amount: float
    is_percent: bool = False


def parse_share(value: object) -> Share:
    if isinstance(value, str) and re.fullmatch(_SHARE, value):
        return Share(float(value.rstrip(" %")), is_percent=value.endswith("%"))
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= MAX_SHARE:
        # As precise as a quoted share can be. Anything smaller would overflow when usage is divided by it.
        return Share(round(abs(float(value)), 9))
    raise RefusedError(
        f"{show(value)} is not a share", f"write a number from 0 to {MAX_SHARE}, with no comma, such as 3, 0.25 or 25%"
    )


def _seconds(value: object) -> float:
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        text = "0" if value == 0 else str(value)
        if re.fullmatch(durations.PATTERN, text):
            return durations.parse_duration(text)
        if re.fullmatch(durations.PATTERN, f"{text}h"):
            raise RefusedError(f"{text} has no unit", f"write {text}h for hours or {text}m for minutes")
    raise RefusedError(
        f"{show(value)} is not a duration", "write a number with its unit (d, h, m or s), such as 7d, 90m or 1h30m"
    )


def _positive_seconds(value: object) -> float:
    if seconds := _seconds(value):
        return seconds
    raise RefusedError("it cannot be zero", "write a longer time, or leave the field out for its default")


def _not_reserved(name: str) -> str:
    if name == SPARE_QUEUE:
        raise RefusedError(f"{name!r} is the name of the queue for spare jobs", "choose another name")
    return name


def _not_the_host(level: str) -> str:
    if level == "kubernetes.io/hostname":
        raise RefusedError("the host is always the last level", "remove it")
    return level


def distinct(names: list[str]) -> list[str]:
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise RefusedError(f"it repeats {', '.join(map(show, repeated))}", "list each name once")
    return names


Name = Annotated[str, StringConstraints(pattern=_NAME, max_length=63)]
ResourceName = Annotated[str, StringConstraints(pattern=_RESOURCE, max_length=253)]
HostResource = Annotated[str, StringConstraints(pattern=_HOST_RESOURCE, max_length=253)]
QueueName = Annotated[str, StringConstraints(pattern=_QUEUE, max_length=63)]
Profile = Annotated[str, StringConstraints(pattern=MIG_PROFILE, max_length=32)]
Gpus = Annotated[int, Field(ge=0, le=10_000_000, strict=True)]
GpuHours = Annotated[float, Field(ge=0, le=1_000_000_000, strict=True)]
LabelKey = Annotated[str, StringConstraints(pattern=LABEL_KEY, max_length=317)]
Level = Annotated[LabelKey, AfterValidator(_not_the_host)]
DeviceClass = Annotated[str, StringConstraints(pattern=_DEVICE_CLASS, max_length=253)]
NodeName = Annotated[str, StringConstraints(pattern=_NODE, max_length=253)]
LabelValue = Annotated[str, StringConstraints(pattern=_LABEL_VALUE, max_length=63)]

# A queue is named `<budget>.<pool>`, and a job names it in a label value, which holds 63 characters.
LONGEST_BUDGET_NAME, LONGEST_POOL_NAME = 40, 22
PoolName = Annotated[str, StringConstraints(pattern=_NAME, max_length=LONGEST_POOL_NAME)]
BudgetName = Annotated[
    str,
    StringConstraints(pattern=_NAME, max_length=LONGEST_BUDGET_NAME),
    AfterValidator(_not_reserved),
    Field(json_schema_extra=cel(f"self != '{SPARE_QUEUE}'", f"'{SPARE_QUEUE}' is the queue for spare jobs")),
]

ShareValue = Annotated[
    Share,
    PlainValidator(parse_share),
    WithJsonSchema(
        {
            # A CRD has no type for "fraction or string", so this field has none, and each keyword binds its own type.
            "x-kubernetes-preserve-unknown-fields": True,
            "minimum": 0,
            "maximum": MAX_SHARE,
            "pattern": _SHARE,
            # No number or string fits these bounds and every other type does, so `not` keeps the other types out.
            "not": {"minimum": 1, "maximum": 0, "minLength": 1, "maxLength": 0},
        }
    ),
]

_QUANTITY = rf"^([1-9][0-9]{{0,14}})(m|{'|'.join(UNITS)})?$"


def _quantity(value: object) -> Fraction:
    if isinstance(value, str | int) and (match := re.fullmatch(_QUANTITY, str(value))):
        return Fraction(int(match[1]) * UNITS.get(match[2], 1), 1000 if match[2] == "m" else 1)
    raise RefusedError(f"{show(value)} is not an amount", "write a whole number above 0, such as 8, 90500m or 900Gi")


Quantity = Annotated[
    Fraction,
    PlainValidator(_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "minimum": 1, "pattern": _QUANTITY, "maxLength": 17}),
]

_DURATION = {"pattern": durations.PATTERN, "maxLength": _LONGEST_DURATION}
Duration = Annotated[
    float,
    PlainValidator(_seconds),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "minimum": 0, "maximum": 0, **_DURATION}),
]
PositiveDuration = Annotated[
    float,
    PlainValidator(_positive_seconds),
    WithJsonSchema({"type": "string", **_DURATION, **cel("self.matches('[1-9]')", "must be longer than zero")}),
]


_MOMENT = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$"


def _moment(value: object, date_means: float) -> float:
    if isinstance(value, str) and re.fullmatch(_MOMENT, value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            if 1970 <= moment.year < 9999:
                return moment.timestamp() if moment.tzinfo else moment.replace(tzinfo=UTC).timestamp() + date_means
    raise RefusedError(f"{show(value)} is not a date", "write it like 2030-01-31, or 2030-01-31T17:00:00Z")


_MOMENT_SCHEMA = WithJsonSchema({"type": "string", "pattern": _MOMENT, "maxLength": 40})

Start = Annotated[float, PlainValidator(partial(_moment, date_means=0)), _MOMENT_SCHEMA]
End = Annotated[float, PlainValidator(partial(_moment, date_means=durations.DAY)), _MOMENT_SCHEMA]

_ALERT = r"^[!-~]([ -~]{0,126}[!-~])?$"
_CONDITION = r"^[A-Za-z0-9][-A-Za-z0-9_./]{0,127}(=(True|False|Unknown))?$"
_PERCENT = r"^(100|[1-9]?[0-9]) ?%$"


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
