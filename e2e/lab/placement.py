"""Where Kueue put a Workload's pods."""

from collections.abc import Iterator

from e2e.stack.access import Object


def hosts_of(workload: Object) -> tuple[str, ...]:
    """One for each pod. Empty if its flavor has no Topology."""
    assignments = workload["status"]["admission"]["podSetAssignments"]
    slices = [part for each in assignments for part in each.get("topologyAssignment", {}).get("slices", ())]
    return tuple(host for part in slices for host in _unpacked(part))


def _unpacked(part: Object) -> Iterator[str]:
    """Kueue states a common prefix and suffix once, and likewise a name or a count that is the same throughout."""
    names, counts = part["valuesPerLevel"][-1], part["podCounts"]
    for index in range(part["domainCount"]):
        if listed := names.get("individual"):
            host = listed.get("prefix", "") + listed["roots"][index] + listed.get("suffix", "")
        else:
            host = names["universal"]
        yield from [host] * (counts["individual"][index] if "individual" in counts else counts["universal"])
