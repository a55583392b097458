"""Turning a bypass on and off, with the caller's own rights.

The bypass holds the controller's Lease. That is taken first and given back last, so no replica leads in between, and a
command that was cut short leaves a bypass which either of the two can finish.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from fairtime.commands.bypass.gap import Charged, charge_gap
from fairtime.commands.handback.procedure import PATIENCE, Handback, Outcome, tree_of_the_queues
from fairtime.commands.handback.steps import gate_steps, runtime_steps
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import ADMISSION_CHECK, CONFIG_MAP, LEASE, WORKLOAD, Key, Object
from fairtime.kube.lease import SAFE_PART, Bypass, LeaseState, with_bypass, without_bypass
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import LAST_GOOD, ClusterSnapshot
from fairtime.kueue.reader import find, list_cluster, wait_for
from fairtime.kueue.status import report_bypass
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import abridged, plural

_NO_REASON = "no reason given"
_NOT_IN_CHARGE = Problem(
    "fairtime has no admission check here, so it keeps no job from starting", "check --context; there is nothing to do"
)


@dataclass
class Switched:
    was_on: bool
    outcome: Outcome = field(default_factory=Outcome)
    charged: Charged | None = None
    uncharged: bool = False
    """The daily totals could not be written."""

    def describe(self) -> list[str]:
        changes = self.outcome.changes
        lines = [f"Changed {plural(len(changes), 'object')}: {abridged(list(changes))}."] if changes else []
        return [*lines, *([self.charged.describe()] if self.charged else []), *self.outcome.caveats()]


class Switch:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace, self._key = api, namespace, Key(namespace, names.LEASE_NAME)

    def on(self, reason: str | None, by_watchdog: bool = False) -> Switched:
        """An operator makes the watchdog's bypass their own, and never the other way round."""
        if not find(self._api, ADMISSION_CHECK, Key("", names.GATE)):
            raise InputError([_NOT_IN_CHARGE])
        before = self._change_lease(partial(_taken, reason, by_watchdog))
        state = LeaseState.read(self._lease())
        if not (bypass := state.bypass):
            raise InputError([Problem("someone has turned the bypass off meanwhile", "run this again")])
        # A leader that cannot reach the Lease learns nothing of this, and goes on writing for that part of its term.
        safe = state.term * SAFE_PART
        time.sleep(min(safe, max(0.0, bypass.since + safe - time.time())))
        handback, cluster = Handback(self._api, for_good=False), list_cluster(self._api, self._namespace)
        desired = handback.static_objects(cluster)
        handback.free_jobs()
        handback.open_queues(cluster, desired)
        handback.withdraw_notices()
        handback.delete_placeholders(self._namespace)
        self._report(cluster, handback, on=True)
        if not handback.free_leavers():
            handback.outcome.unfinished.append("Some Workloads keep changing.")
        # Now as well as at the end, since a job that is deleted takes the evidence with it.
        return self.charge(handback, cluster, bypass, was_on=before.bypass is not None)

    def off(self) -> Switched:
        if not (bypass := LeaseState.read(self._lease()).bypass):
            return Switched(was_on=False)
        handback, cluster = Handback(self._api, for_good=False), list_cluster(self._api, self._namespace)
        handback.settle(lambda: gate_steps(cluster))
        handback.protect_newcomers(cluster)
        done = self.charge(handback, cluster, bypass)
        self._report(cluster, handback, on=False)
        self._change_lease(partial(_given_back, bypass))
        return done

    def charge(self, handback: Handback, cluster: ClusterSnapshot, bypass: Bypass, was_on: bool = True) -> Switched:
        """Whether jobs start must not depend on the books, here or in the report."""
        done = Switched(was_on, handback.outcome)
        if tree := tree_of_the_queues(cluster):
            try:
                done.charged = charge_gap(self._api, self._namespace, cluster, tree, bypass.gap_start)
                if charged := done.charged:
                    handback.settle(lambda: runtime_steps(cluster, self._api.items(WORKLOAD), charged.until))
            except ApiError as error:
                done.uncharged = True
                done.outcome.warnings.append(f"The gap could not be charged in full: {error}")
        return done

    def _report(self, cluster: ClusterSnapshot, handback: Handback, on: bool) -> None:
        try:
            if cluster.followed:
                report_bypass(self._api, cluster.followed, on)
        except ApiError as error:
            handback.outcome.warnings.append(f"The BudgetTree's status does not say so: {error}")

    def _lease(self) -> Object:
        if lease := find(self._api, LEASE, self._key):
            return lease
        if not find(self._api, CONFIG_MAP, Key(self._namespace, LAST_GOOD)):
            cause = f"no controller has run in namespace {self._namespace}"
            raise InputError([Problem(cause, "name the one that fairtime is installed in", "--namespace")])
        return self._api.create(LEASE, LEASE.envelope(self._key))

    def _change_lease(self, change: Callable[[Object], Object]) -> LeaseState:
        """Returns how it stood before. Replicas renew it meanwhile, so it may take several tries."""

        def attempt() -> LeaseState | None:
            try:
                if (changed := change(lease := self._lease())) != lease:
                    self._api.replace(LEASE, changed)
            except ApiError as error:
                if not error.outdated:
                    raise
                return None
            return LeaseState.read(lease)

        if not (before := wait_for(attempt, PATIENCE)):
            raise InputError([Problem(f"the Lease {self._key} keeps changing", "run this again")])
        return before


def _taken(reason: str | None, by_watchdog: bool, lease: Object) -> Object:
    if (bypass := LeaseState.read(lease).bypass) and by_watchdog:
        return lease
    return with_bypass(lease, by_watchdog, reason or (bypass.reason if bypass else _NO_REASON), time.time())


def _given_back(ended: Bypass, lease: Object) -> Object:
    if not (bypass := LeaseState.read(lease).bypass):
        return lease
    if bypass != ended:
        raise InputError([Problem("someone has turned the bypass on meanwhile", "run `fairtime bypass on`, or off")])
    return without_bypass(lease)
