"""The BudgetTree's status: whether it is in force, and how each budget stands."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairtime.kube.api import Api
from fairtime.kube.kinds import BUDGET_TREE, Key, Object
from fairtime.kueue.observe.cluster import Draft, TreeObject
from fairtime.kueue.writer import Writer
from fairtime.model.summary import HealthSummary, Summary
from fairtime.model.wording import abridged, format_time

_PAUSE = 2.0
_PAUSE_PER_ROW = 0.01
"""Figures change with every start and stop, and the status of a big tree is a big write."""
_SHOWN = 10
_DRIFT = 60
"""In seconds. The time at which a reservation will be whole can slide with the clock, which is not worth a write."""
_NEEDS_AN_EDIT = ("Invalid", "AnotherTreeInForce")


class _Finding(NamedTuple):
    type: str
    holds: bool
    reason: str
    message: str


class StatusReporter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._quiet_until = 0.0
        self.behind = False
        """The stored figures are out of date, and it is too soon to write them again."""

    def report(self, obj: TreeObject, draft: Draft | None, summary: Summary | None, problems: Sequence[str]) -> None:
        """On the tree that is followed. `draft` is the version in force, which may be an earlier one."""
        findings = _with_progress(_readiness(obj.draft, draft, problems))
        if summary:
            findings += [_pools(summary), _usage(summary), _alerts(summary.health), _brakes(summary.health)]
            findings += [*_guarantees(summary), *_reservations(summary)]
        if obj.pause is not None:
            message = f"No job is stopped and no quota changes until `fairtime resume`: {obj.pause[:200]}"
            findings.append(_Finding("TakingTurns", False, "Paused", message))
        figures = summary.model_dump(by_alias=True, mode="json", exclude_defaults=True) if summary else None
        status = _with_conditions(obj, findings) | {"revision": draft.revision if draft else None}
        urgent = any(obj.status.get(key) != value for key, value in status.items())
        moved = _timeless(figures) != _timeless(obj.status.get("summary"))
        self.behind = moved and not urgent and time.monotonic() < self._quiet_until
        if (urgent or moved) and not self.behind:
            self._write(obj, status | {"summary": figures})
            rows = sum(len(pool.budgets) for pool in summary.pools) if summary else 0
            self._quiet_until = time.monotonic() + max(_PAUSE, rows * _PAUSE_PER_ROW)

    def report_ignored(self, obj: TreeObject, followed: TreeObject) -> None:
        message = f"A cluster has one budget tree, and {followed.draft.name} is in force. Merge the two, or delete one."
        status = _with_conditions(obj, _with_progress(_Finding("Ready", False, "AnotherTreeInForce", message)))
        if status != obj.status:
            self._write(obj, status)

    def _write(self, obj: TreeObject, status: Object) -> None:
        whole = {key: value for key, value in status.items() if value is not None}
        self._writer.patch(BUDGET_TREE, Key("", obj.draft.name), _setting(obj, "/status", whole), "status")


def report_bypass(api: Api, obj: TreeObject, on: bool) -> None:
    """In the controller's stead, whose next report replaces it. The rest stays as the controller left it."""
    begun = "False", "Bypassed", "Jobs start on plain Kueue quotas until `fairtime bypass off`."
    ended = "Unknown", "ControllerDown", "The bypass is off, and no controller has reported since."
    news = dict(zip(("status", "reason", "message"), begun if on else ended, strict=True))
    before = obj.status.get("conditions", [])
    after = [each | news if each["type"] == "Ready" else each for each in before]
    if after != before:
        since = {"lastTransitionTime": format_time(time.time())}
        conditions = [each if each in before else each | since for each in after]
        api.patch(BUDGET_TREE, Key("", obj.draft.name), _setting(obj, "/status/conditions", conditions), "status")


def _setting(obj: TreeObject, path: str, value: object) -> list[Object]:
    """It fails on a tree that has since been made under the same name, whose generations count from 1 again."""
    return [{"op": "test", "path": "/metadata/uid", "value": obj.uid}, {"op": "add", "path": path, "value": value}]


def _readiness(latest: Draft, in_force: Draft | None, problems: Sequence[str]) -> _Finding:
    if latest.problems:
        fallback = f"Revision {in_force.revision} stays in force." if in_force else "No tree is in force."
        return _Finding("Ready", False, "Invalid", f"{fallback} {' '.join(map(str, latest.problems[:_SHOWN]))}")
    if problems:
        return _Finding("Ready", False, "QueuesNotInPlace", f"{'; '.join(sorted(problems)[:_SHOWN])}.")
    return _Finding("Ready", True, "InForce", "The tree is in force.")


def _with_progress(ready: _Finding) -> list[_Finding]:
    """Flux and Helm go by two more conditions (kstatus): they wait on Reconciling, and give up on Stalled."""
    if ready.holds:
        return [ready]
    return [ready, ready._replace(type="Stalled" if ready.reason in _NEEDS_AN_EDIT else "Reconciling", holds=True)]


def _pools(summary: Summary) -> _Finding:
    if failed := [pool.describe_failure() for pool in summary.pools if pool.failure]:
        return _Finding("PoolsWorking", False, "PoolFailed", f"{' '.join(failed[:_SHOWN])} Fix: report this as a bug.")
    return _Finding("PoolsWorking", True, "NoFailure", "Every pool is being planned.")


def _usage(summary: Summary) -> _Finding:
    if summary.usage_problem:
        return _Finding("UsageCurrent", False, "Stale", summary.usage_problem)
    if summary.measured_at is None:
        message = "No usage has been read yet. If that lasts 10 minutes, Prometheus does not scrape the controller."
        return _Finding("UsageCurrent", False, "NoDataYet", message)
    return _Finding("UsageCurrent", True, "Measured", "Usage is read from Prometheus.")


def _alerts(health: HealthSummary) -> _Finding:
    if health.alerts_problem:
        message = f"No host drains for an alert, or returns by itself: {health.alerts_problem}"
        return _Finding("AlertsUsable", False, "Unreadable", message)
    if strays := [f"{each.alert} for {each.host!r}" for each in health.unknown_hosts[:_SHOWN]]:
        fix = "give them a label `node` with the Node's name, or leave other clusters out with --prometheus-selector"
        message = f"Some alerts name no one Node, and drain nothing: {', '.join(strays)}. Fix: {fix}."
        return _Finding("AlertsUsable", False, "UnknownHosts", message)
    return _Finding("AlertsUsable", True, "NoProblem", "No problem with alerts is known.")


def _brakes(health: HealthSummary) -> _Finding:
    if not health.brakes:
        return _Finding("DrainsAllowed", True, "BrakeOff", "Sick hosts drain by themselves.")
    pools = "; ".join(f"{each.sick} in pool {each.pool}, where the limit is {each.limit}" for each in health.brakes)
    fix = "check the signal; if it is right, use `fairtime drain` or raise health.brakeAbove"
    return _Finding(
        "DrainsAllowed", False, "BrakeOn", f"Too many hosts look sick for more to drain: {pools}. Fix: {fix}."
    )


def _guarantees(summary: Summary) -> Iterator[_Finding]:
    """Here and for reservations, a message has only names: a change to a condition is written at once."""
    stated = [(pool.name, each) for pool in summary.pools for each in pool.guarantees]
    if over := [f"{each.team} in pool {pool}" for pool, each in stated if each.over_share]:
        fix = "lower guaranteedGpus or raise the share, unless hosts are only out of service for a while"
        message = f"A guarantee is larger than its team's share, and holds at others' cost: {abridged(over, _SHOWN)}."
        yield _Finding("GuaranteesWithinShares", False, "OverShare", f"{message} Fix: {fix}.")
    elif stated:
        yield _Finding("GuaranteesWithinShares", True, "WithinShares", "No guarantee exceeds its team's share.")


def _reservations(summary: Summary) -> Iterator[_Finding]:
    stated = [(pool.name, each) for pool in summary.pools for each in pool.reservations]
    if short := [f"{each.name} in pool {pool}" for pool, each in stated if not each.whole]:
        fix = "see what is in the way in `fairtime status`, and end that, or move or shrink the reservation"
        message = f"A dated reservation is not whole, or will not be at its start: {abridged(short, _SHOWN)}."
        yield _Finding("ReservationsWhole", False, "NotWhole", f"{message} Fix: {fix}.")
    elif stated:
        yield _Finding("ReservationsWhole", True, "OnTime", "No dated reservation is known to be late or short.")


def _with_conditions(obj: TreeObject, findings: Sequence[_Finding]) -> Object:
    since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in obj.status.get("conditions", ())}
    conditions = [
        {
            "type": finding.type,
            "status": str(finding.holds),
            "reason": finding.reason,
            "message": finding.message,
            "observedGeneration": obj.generation,
            "lastTransitionTime": since.get((finding.type, str(finding.holds)), format_time(time.time())),
        }
        for finding in findings
    ]
    return {"observedGeneration": obj.generation, "conditions": conditions}


def _timeless(figures: Object | None) -> Object:
    pools = [
        pool
        | {
            "reservations": [
                each | {"wholeAt": each.get("wholeAt", 0) // _DRIFT} for each in pool.get("reservations", ())
            ]
        }
        for pool in (figures or {}).get("pools", ())
    ]
    return {**(figures or {}), "measuredAt": None, "pools": pools}
