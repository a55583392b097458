"""Checks of what is installed: Kueue's version and settings, fairtime's own objects, and other people's queues.

docs/reference/versions.md has the same facts about Kueue's releases, for operators.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fairtime.commands.doctor.facts import (
    Facts,
    Finding,
    Kueue,
    Severity,
    UnknownError,
    error,
    known,
    some,
    unchecked,
    warning,
)
from fairtime.commands.doctor.rights import ON_JOBS, TO_MOVE
from fairtime.kube.kinds import WORKLOAD, Object
from fairtime.kueue.names import LEASE_NAME, SHIELD
from fairtime.kueue.observe.cluster import Configured
from fairtime.model.durations import format_duration, parse_duration
from fairtime.model.pools import Pool
from fairtime.model.tree import Rules
from fairtime.model.wording import format_time

_ERROR, _WARNING = Severity.ERROR, Severity.WARNING

_NO_WAITING = "DisableWaitForPodsReady"
_DEFAULT_TIMEOUT = "30m"

_MERGE = "merge manifests/kueue/settings.yaml into Kueue's configuration, and restart Kueue"

POLICIES = frozenset(
    f"fairtime-{name}"
    for name in ("syntax", "limits", "workloads", "pods", "marks", "users", "custody", "deletions", "shield", "moves")
)

_CLOCK_SKEW = 30.0
_APPLY = "apply this version's manifests again, with `helm upgrade` or `kubectl apply -k`"


class Release(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}.{self.patch}"

    @property
    def series(self) -> "Release":
        return Release(self.major, self.minor)


class Bug(NamedTuple):
    """One that touches fairtime's jobs, by Kueue's release notes."""

    severity: Severity
    harm: str
    fixes: tuple[Release, ...]
    """The first release without it, in each series that had it."""
    since: Release = Release(0, 0)

    def affects(self, release: Release) -> bool:
        return release >= self.since and any(fix.series <= release < fix for fix in self.fixes)


class Gate(NamedTuple):
    """A feature gate that does harm when it is turned from its default to `value`."""

    name: str
    value: bool
    severity: Severity
    harm: str


TESTED = (Release(0, 17, 8), Release(0, 19, 2))

_BUGS = (
    Bug(_ERROR, "never readmits a JobSet whose first part has finished", (Release(0, 17, 1),)),
    Bug(_WARNING, "keeps counting the quota of a deleted Cohort", (Release(0, 17, 2),)),
    Bug(_ERROR, "can mark a new job's Workload as finished", (Release(0, 17, 3),), since=Release(0, 17, 1)),
    Bug(_ERROR, "fails pods that wait to be scheduled in a tainted pool", (Release(0, 17, 3),)),
    Bug(_ERROR, "can wait for ever for a preemption", (Release(0, 17, 4),)),
    Bug(_WARNING, "requeues a StatefulSet that is scaled to 0", (Release(0, 17, 7), Release(0, 18, 3))),
    Bug(_WARNING, "can crash when a running job's pod sets change", (Release(0, 17, 8), Release(0, 18, 4))),
)
_CRASH_AT_START = (Release(0, 17, 8), Release(0, 18, 4), Release(0, 19, 0))
"""As they start, these can read a placed job's requests before they have filled them in from its limits."""
_GATES = (
    Gate("TopologyAwareScheduling", False, _ERROR, "Kueue cannot place a job on the hosts cleared for it"),
    Gate("TASReplaceNodeOnPodTermination", False, _WARNING, "Kueue takes a draining host from jobs that still run"),
    Gate("FairSharingPreemptWithinNominal", False, _WARNING, "Kueue may refuse a handover to a team that is owed"),
    Gate("AssignQueueLabelsForPods", False, _WARNING, "pods that outlast their job are charged to nobody"),
    Gate("ReclaimablePods", False, _WARNING, "a job that is stopped comes back with room for its finished pods"),
    Gate("PriorityBoost", True, _WARNING, "an annotation on a job changes the priorities that handovers rest on"),
    Gate("SchedulerLongRequeueInterval", True, _WARNING, "each handover can leave GPUs idle for 10 seconds"),
)

_WAITS_BY_DEFAULT = Release(0, 19)
"""From here waitForPodsReady is on unless a gate, which earlier releases do not know, turns it off."""

_INSTALL = f"install Kueue {' or '.join(map(str, TESTED))}"


def kueue_version(facts: Facts) -> Iterator[Finding]:
    if not known(facts.kueue_api):
        yield error(f"the cluster does not serve {WORKLOAD.api_version}", _INSTALL)
        return
    kueue = known(facts.kueue)
    if not kueue.deployment.ready:
        cause = f"Deployment {kueue.deployment.key} has no ready replica, so no job starts"
        yield error(cause, "scale it up, or read its pods' Events and logs")
    if not (release := _release(kueue)):
        yield unchecked(f"the image {kueue.image} names no version", "use a release's tag, before any digest")
    elif release < TESTED[0].series:
        yield error(f"Kueue {release} is older than any that fairtime works with", _INSTALL)
    elif bugs := [bug for bug in _BUGS if bug.affects(release)]:
        severity = _ERROR if any(bug.severity is _ERROR for bug in bugs) else _WARNING
        yield Finding(severity, f"Kueue {release} {'; '.join(bug.harm for bug in bugs)}", _INSTALL)
    elif not any(tested.series == release.series and tested <= release for tested in TESTED):
        age = "newer than any" if release > TESTED[-1] else "not among those"
        fix = f"run the end-to-end tests on it, as docs/reference/versions.md says, or {_INSTALL}"
        yield warning(f"Kueue {release} is {age} that fairtime is tested on", fix)
    if release in _CRASH_AT_START and (jobs := known(facts.without_requests)):
        cause = f"Kueue {release} can crash each time it starts while jobs with only limits run: {some(jobs)}"
        yield warning(cause, f"install Kueue {TESTED[-1]}, or have every pod state a request, such as for CPU")


def kueue_settings(facts: Facts) -> Iterator[Finding]:
    kueue, config = known(facts.kueue), known(facts.kueue_settings)
    if not _is_on(config, "fairSharing"):
        yield error("fair sharing is off, so Kueue ignores the weights that carry each team's standing", _MERGE)
    gates = _flagged_gates(kueue) or config.get("featureGates") or {}
    yield from _harmful_gates(kueue, config, gates)
    if not gates.get(_NO_WAITING):
        longest = Rules.max_window if isinstance(facts.tree, UnknownError) else facts.tree.longest_window
        yield from _waiting_for_pods(_release(kueue), config, longest)
    if resources := config.get("resources"):
        yield from _hidden_gpus(
            resources, {pool.in_kueue(name) for pool in known(facts.tree).pools for name in pool.costs}
        )


def _flagged_gates(kueue: Kueue) -> dict[str, bool]:
    pairs = (pair.partition("=") for pair in (kueue.flag("feature-gates") or "").split(",") if pair)
    return {name.strip(): value.strip().lower() in ("true", "t", "1") for name, _, value in pairs}


def _harmful_gates(kueue: Kueue, config: Object, gates: Mapping[str, object]) -> Iterator[Finding]:
    if _flagged_gates(kueue) and config.get("featureGates") is not None:
        cause = "feature gates are set both by --feature-gates and in the configuration, so Kueue will not start"
        yield error(cause, "set them all in one place")
    if _NO_WAITING in gates and (release := _release(kueue)) and release < _WAITS_BY_DEFAULT:
        yield error(f"Kueue {release} does not know the feature gate {_NO_WAITING}, and will not start", "remove it")
    for name, value, severity, harm in _GATES:
        if gates.get(name) is value:
            cause = f"the feature gate {name} is {'on' if value else 'off'}, so {harm}"
            yield Finding(severity, cause, "leave it at its default, and restart Kueue")


def _waiting_for_pods(release: Release | None, config: Object, longest_window: float) -> Iterator[Finding]:
    stated = _is_on(config, "waitForPodsReady")
    if not stated and not release:
        yield unchecked(f"waitForPodsReady is on by default from {_WAITS_BY_DEFAULT}, which this may be", _MERGE)
    if not stated and (not release or release < _WAITS_BY_DEFAULT):
        return
    section = config["waitForPodsReady"] if stated else {}
    timeout = _seconds(section.get("timeout")) or _seconds(_DEFAULT_TIMEOUT)
    shortest = min(timeout, _seconds(section.get("recoveryTimeout")) or timeout)
    if shortest <= longest_window:
        state = "on" if stated else f"on by default in {release}"
        harm = f"evicts a job whose pods are not all ready for {format_duration(shortest)}, even inside its window"
        yield error(f"waitForPodsReady is {state}, and {harm}", _MERGE)
    if section.get("blockAdmission"):
        yield error("waitForPodsReady.blockAdmission is on, so one job whose pods are not ready holds up all", _MERGE)


def _seconds(duration: object) -> float:
    try:
        return parse_duration(str(duration or 0))
    except ValueError:
        raise UnknownError(f"cannot read {duration!r} in Kueue's waitForPodsReady as a duration", _MERGE) from None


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


def _release(kueue: Kueue) -> Release | None:
    match = re.search(r":v?(\d+)\.(\d+)\.(\d+)[^/]*$", kueue.image.partition("@")[0])
    return Release(*map(int, match.groups())) if match else None


def controller(facts: Facts) -> Iterator[Finding]:
    lease, pods = known(facts.lease), f"read `kubectl -n {facts.namespace} describe pods` and the controller's log"
    working = bool(lease and lease.working(facts.now - _CLOCK_SKEW))
    seen = f"; it was last seen at {format_time(lease.cycled_at)}" if lease and lease.cycled_at else ""
    if lease and (bypass := lease.bypass):
        cause = f"a bypass has been on since {format_time(bypass.since)} ({bypass.reason}), so teams take no turns"
        if working:
            yield error(f"{cause}, although a controller stands by", "run `fairtime bypass off`")
        else:
            yield error(f"{cause}, and the controller is down{seen}", f"{pods}, then run `fairtime bypass off`")
    elif not lease or facts.now > lease.held_until + _CLOCK_SKEW:
        cause = f"no replica holds the Lease {facts.namespace}/{LEASE_NAME}, so no job starts{seen}"
        yield error(cause, f"check --namespace, then {pods}. To start jobs meanwhile, run `fairtime bypass on`")
    elif not working:
        yield error(f"the controller holds its Lease and finishes no cycle{seen}", pods)
    elif (deployment := known(facts.controller)) and deployment.ready == 1:
        cause = f"Deployment {deployment.key} has one ready replica, so no job starts while that one restarts"
        yield warning(cause, "run two" if deployment.replicas < 2 else "read the other pod's Events and log")


def rights(facts: Facts) -> Iterator[Finding]:
    denied = known(facts.denied)
    if essential := [right for right in denied if right not in (*ON_JOBS, *TO_MOVE)]:
        yield error(f"the controller may not {some(essential)}", _APPLY)
    if on_jobs := [right for right in denied if right in ON_JOBS]:
        cause = f"the controller may not {some(on_jobs)}, so it reads only the pod templates of such jobs"
        yield warning(cause, _APPLY)
    if to_move := [right for right in denied if right in TO_MOVE]:
        yield warning(f"the controller may not {some(to_move)}, so such jobs never move to another pool", _APPLY)


def admission(facts: Facts) -> Iterator[Finding]:
    missing = POLICIES - known(facts.policies)
    yield from _unenforced("there is no ValidatingAdmissionPolicy", missing)
    yield from _unenforced("no binding with the action Deny names", POLICIES - missing - known(facts.enforced_policies))


def _unenforced(lack: str, policies: frozenset[str]) -> Iterator[Finding]:
    if SHIELD in policies:
        yield error(f"{lack} {SHIELD}, so Kueue can evict a job inside its window", _APPLY)
    if "fairtime-moves" in policies:
        yield warning(f"{lack} fairtime-moves, so the controller could change more of a job than its queue", _APPLY)
    if others := policies - {SHIELD, "fairtime-moves"}:
        yield warning(f"{lack} {some(others)}, so bad jobs are not refused at `kubectl apply`", _APPLY)


def budget(facts: Facts) -> Iterator[Finding]:
    if not (followed := known(facts.followed)):
        yield error("the cluster has no BudgetTree", "apply one, such as policies/minimal.yaml")
        return
    name = followed.draft.name
    for problem in followed.draft.problems:
        yield error(f"BudgetTree {name} is invalid: {problem.cause}", problem.fix)
    if followed.status.get("observedGeneration") != followed.generation:
        yield warning(f"the controller has not seen this version of BudgetTree {name}", "check that it is running")
        return
    for condition in followed.status.get("conditions", ()):
        if condition["type"] == "Ready" and condition["status"] != "True" and not followed.draft.problems:
            cause = f"BudgetTree {name} is not ready: {condition['message'].rstrip('.')}"
            yield error(cause, f"mend that, then see `kubectl describe budgettree {name}`")


def foreign_cohorts(facts: Facts) -> Iterator[Finding]:
    cohorts = known(facts.cohorts)
    for name, queue in sorted(known(facts.cluster_queues).items()):
        if not queue.ours and (cohort := _our_cohort(queue.spec.get("cohortName"), cohorts)):
            ruthless = queue.spec.get("preemption", {}).get("reclaimWithinCohort") == "Any"
            harm = "borrow GPUs out of turn, for free"
            if ruthless:
                harm += ", and keep Kueue trying evictions that only the shield stops"
            cause = f"ClusterQueue {name} is under fairtime's Cohort {cohort}, where it can {harm}"
            yield error(cause, "take it out of that Cohort's tree, or make it a team in the BudgetTree")


def foreign_queues(facts: Facts) -> Iterator[Finding]:
    queues = known(facts.cluster_queues)
    admitting = {name: queue for name, queue in queues.items() if not queue.ours and not _held(queue)}
    if not admitting:
        return
    pools, flavors = facts.pools(), known(facts.flavors)
    for pool in pools.by_name.values():
        reaching = {
            name
            for name, flavor in flavors.items()
            if any(
                flavor.spec.get("nodeLabels", {}).items() <= node.labels.items() for node in pools.candidates(pool.name)
            )
        }
        if rivals := [name for name, queue in admitting.items() if _gpu_flavors(queue.spec, pool) & reaching]:
            cause = f"other ClusterQueues admit jobs to the hosts of pool {pool.name}, outside any budget"
            fix = "set their stopPolicy to Hold, or give their ResourceFlavors nodeLabels that leave those hosts out"
            yield warning(f"{cause}: {some(rivals)}", fix)


def _our_cohort(name: str | None, cohorts: Mapping[str, Configured]) -> str | None:
    """The nearest one at or above `name`. Kueue stores Cohorts that form a loop."""
    seen = set()
    while name and name in cohorts and name not in seen:
        if cohorts[name].ours:
            return name
        seen.add(name)
        name = cohorts[name].spec.get("parentName")
    return None


def _held(queue: Configured) -> bool:
    return queue.spec.get("stopPolicy") in ("Hold", "HoldAndDrain")


def _gpu_flavors(spec: Object, pool: Pool) -> set[str]:
    """For a pool with no GPUs, all of the queue's flavors."""
    groups = spec.get("resourceGroups") or ()
    gpus = set(map(pool.in_kueue, pool.costs))
    covering = (group for group in groups if not gpus or gpus & set(group["coveredResources"]))
    return {flavor["name"] for group in covering for flavor in group["flavors"]}
