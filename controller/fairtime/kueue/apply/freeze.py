"""During a pause, quotas and weights stay as they are."""

from collections.abc import Iterable, Iterator

from fairtime.kueue.apply.blueprint import Wanted
from fairtime.kueue.observe.watches import View

_FROZEN = ("resourceGroups", "fairSharing")


def frozen(blueprint: Iterable[Wanted], view: View) -> Iterator[Wanted]:
    """New queues are still made, and all other fields still repaired."""
    for wanted in blueprint:
        found = view.configured[wanted.kind].get(wanted.key)
        kept = {field: found.spec[field] for field in _FROZEN if field in found.spec} if found else {}
        if kept.get("resourceGroups") and (groups := wanted.spec.get("resourceGroups")):
            # The flavor for hosts outside the pool comes and goes with the jobs that need it.
            old = kept["resourceGroups"][0]
            if old["coveredResources"] == groups[0]["coveredResources"]:
                kept["resourceGroups"] = [old | {"flavors": old["flavors"][:1] + groups[0]["flavors"][1:]}]
        yield wanted._replace(spec=wanted.spec | kept)
