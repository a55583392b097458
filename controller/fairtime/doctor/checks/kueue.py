"""Kueue's version and settings."""

import re
from collections.abc import Iterator

from fairtime.cluster.client.kinds import WORKLOAD, Object
from fairtime.doctor.facts import Facts, Kueue, known
from fairtime.doctor.findings import Finding, error, some, unchecked, warning

TESTED = (0, 17)

_INSTALL = f"install Kueue v{TESTED[0]}.{TESTED[1]}"
_LAST_WITHOUT_WAITING = (0, 18)
"""Later releases turn waitForPodsReady on by default."""
_TOPOLOGY_GATE = "TopologyAwareScheduling"


def version(facts: Facts) -> Iterator[Finding]:
    if not known(facts.kueue_api):
        yield error(f"the cluster does not serve {WORKLOAD.api_version}", _INSTALL)
        return
    kueue = known(facts.kueue)
    if not kueue.deployment.ready:
        cause = f"Deployment {kueue.deployment.key} has no ready replica, so no job starts"
        yield error(cause, "scale it up, or read its pods' Events and logs")
    if not (release := _release(kueue)):
        yield unchecked(f"the image {kueue.image} names no version", "use a release's tag, before any digest")
    elif release < TESTED:
        yield error(f"Kueue's image {kueue.image} is older than any that fairtime is tested on", _INSTALL)
    elif release > TESTED:
        fix = f"run tests/e2e/test_kueue_facts.py against that release, or {_INSTALL}"
        yield warning(f"Kueue's image {kueue.image} is newer than any that fairtime is tested on", fix)


def settings(facts: Facts) -> Iterator[Finding]:
    kueue, config = known(facts.kueue), known(facts.kueue_settings)
    if not _is_on(config, "fairSharing"):
        cause = "fair sharing is off, so Kueue ignores the weights that carry each team's standing"
        yield error(cause, "merge manifests/kueue/settings.yaml into Kueue's configuration, and restart Kueue")
    if _is_on(config, "waitForPodsReady"):
        cause = "waitForPodsReady is on, so Kueue evicts jobs inside their windows if their pods are slow to start"
        yield error(cause, "remove it from Kueue's configuration, and restart Kueue")
    elif (_release(kueue) or TESTED) > _LAST_WITHOUT_WAITING:
        cause = "this release turns waitForPodsReady on by default, which evicts jobs inside their windows"
        yield warning(cause, "turn it off as the release's notes say")
    in_flags = any(re.search(rf"\b{_TOPOLOGY_GATE}=(?i:false)", arg) for arg in kueue.args)
    if in_flags or (config.get("featureGates") or {}).get(_TOPOLOGY_GATE) is False:
        cause = f"the feature gate {_TOPOLOGY_GATE} is off, so Kueue cannot place a job on the hosts cleared for it"
        yield error(cause, "turn it on, and restart Kueue")
    if resources := config.get("resources"):
        yield from _hidden_gpus(resources, {name for pool in known(facts.tree).pools for name in pool.costs})


def _hidden_gpus(resources: Object, priced: set[str]) -> Iterator[Finding]:
    excluded = tuple(resources.get("excludeResourcePrefixes") or ())
    replaced = {
        each.get("input") for each in resources.get("transformations") or () if each.get("strategy") == "Replace"
    }
    if hidden := [name for name in priced if name.startswith(excluded) or name in replaced]:
        fix = "take it out of resources.excludeResourcePrefixes and resources.transformations, and restart Kueue"
        yield error(f"Kueue is told not to count {some(hidden)}, so fairtime's quotas do not bind", fix)


def _is_on(config: Object, section: str) -> bool:
    """v1beta1 has a switch. From v1beta2, a section is on by being there, even empty."""
    if str(config.get("apiVersion")).endswith("/v1beta1"):
        return bool((config.get(section) or {}).get("enable"))
    return config.get(section) is not None


def _release(kueue: Kueue) -> tuple[int, int] | None:
    match = re.search(r":v?(\d+)\.(\d+)\.\d+[^/]*$", kueue.image.partition("@")[0])
    return (int(match[1]), int(match[2])) if match else None
