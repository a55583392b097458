"""What fairtime puts on a Node. Its record is kept there, so any replica can carry on from it."""

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from fairtime.kueue.names import PREFIX
from fairtime.model.health import HostRecord

ANNOTATION = f"{PREFIX}health"
TAINT = f"{PREFIX}draining"
DRAINED = f"{PREFIX}drained"
"""A label, for repair automation to watch."""

_BLANK = HostRecord()
# An adapter takes no settings for a bare dataclass, and does for a union.
_JSON: TypeAdapter[HostRecord | None] = TypeAdapter(
    HostRecord | None, config=ConfigDict(alias_generator=to_camel, allow_inf_nan=False)
)


def read_record(text: str | None) -> HostRecord:
    try:
        return _JSON.validate_json(text or "null") or _BLANK
    except ValidationError:
        return _BLANK


def write_record(record: HostRecord) -> str | None:
    """None if there is nothing to remember, which in a merge patch removes the annotation."""
    return None if record == _BLANK else _JSON.dump_json(record, by_alias=True, exclude_defaults=True).decode()
