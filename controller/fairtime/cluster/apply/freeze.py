"""During a pause, quotas and weights stay as they are."""

from collections.abc import Iterable, Iterator

from fairtime.cluster.apply.blueprint import Wanted
from fairtime.cluster.observe.watches import View

_FROZEN = ("resourceGroups", "fairSharing")


def frozen(blueprint: Iterable[Wanted], view: View) -> Iterator[Wanted]:
    """New queues are still made, and all other fields still repaired."""
    for wanted in blueprint:
        found = view.configured[wanted.kind].get(wanted.key)
        kept = {field: found.spec[field] for field in _FROZEN if field in found.spec} if found else {}
        yield wanted._replace(spec=wanted.spec | kept)
