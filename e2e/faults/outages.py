"""Faults that leave no controller: an outage that is bypassed, and the loss of all usage but the daily totals."""

import json
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from e2e.faults.crew import Crew
from e2e.faults.evidence import BYPASS, Charge, Claim, Outage, Refill
from e2e.faults.kills import MID_CYCLE, MID_HOLD, MID_STOP, ambush
from e2e.faults.site import TEAMS, Site
from e2e.lab.lab import TREE
from e2e.stack import StackError
from e2e.stack.controller import MANIFESTS, NAMESPACE
from e2e.stack.waiting import eventually
from fairtime.kube.api import Api
from fairtime.model.durations import DAY
from fairtime.model.totals import day_of
from fairtime.runtime.totals_store import TotalsStore

LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/fairtime"

_COMMANDS = ("status", "jobs", "resume")
_FROZEN_IN_BYPASS = 8.0
_WATCHDOG = "fairtime-watchdog"


class Outages:
    def __init__(self, site: Site, crew: Crew) -> None:
        self._site, self._crew, self._lab, self._stack = site, crew, site.lab, site.lab.stack
        self._store = TotalsStore(Api(self._stack.kubeconfig), NAMESPACE)
        self.outages: list[Outage] = []
        self.refills: dict[str, Refill] = {}

    def bypass_by_hand(self) -> None:
        """The replicas thaw in the middle of it."""
        with self._outage() as silent:
            with self._all_frozen():
                time.sleep(self._crew.lease)
                silent += [name for name in _COMMANDS if not self._run(name).get("outage", {}).get("lastSeen")]
                self._run("bypass", "on")
                self._site.until_a_job_starts(gated=False)
                time.sleep(_FROZEN_IN_BYPASS)
            self._crew.until_ready()
            self._site.until_a_job_starts(gated=False)
            self._run("bypass", "off")

    def bypass_by_watchdog(self) -> None:
        self._stack.kubectl("apply", "--filename", str(MANIFESTS / "watchdog" / "rbac.yaml"))
        flags = ["--after=15s", "--steady=3s", f"--kubeconfig={self._stack.kubeconfig_for(NAMESPACE, _WATCHDOG)}"]
        watchdog = self._stack.spawn("watchdog", [sys.executable, "-m", "fairtime", "watchdog", *flags])
        try:
            with self._outage():
                with self._all_frozen():
                    eventually(self._bypassed, "the watchdog to turn a bypass on")
                    self._site.until_a_job_starts(gated=False)
                eventually(lambda: not self._bypassed(), "the watchdog to turn it off")
        finally:
            watchdog.stop()

    def forget_usage(self) -> None:
        """New replicas find nothing in Prometheus, nor in the status that they would otherwise start from."""
        with self._crew.all_stopped():
            self._lab.patch(f"{TREE}/status", {"status": {"summary": None}})
            self._stack.wipe_prometheus()
            _, stored = self._stored()
        charged = self._site.reading(lambda summary: summary.get("filled"))[1]
        self.refills = {team: Refill(stored[team], charged[team], self._site.held(team, time.time())) for team in TEAMS}

    @contextmanager
    def _outage(self) -> Iterator[list[str]]:
        """Yields a list for the commands that keep silent."""
        self._crew.until_ready()
        self._crew.leader()
        began, silent = time.time(), list[str]()
        eventually(lambda: self._stored()[0] > began, "the totals to be current")
        since, before = self._stored()
        yield silent
        until, after = self._stored()
        held = {team: self._site.held(team, until) - self._site.held(team, since) for team in TEAMS}
        self.outages.append(Outage(silent, {team: Charge(after[team] - before[team], held[team]) for team in TEAMS}))

    @contextmanager
    def _all_frozen(self) -> Iterator[None]:
        with ambush(self._crew, (MID_CYCLE, MID_STOP, MID_HOLD), patience=30):
            self._signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self._crew.traffic.claims.append(Claim(BYPASS, time.time()))
            self._signal_all(signal.SIGCONT)

    def _signal_all(self, number: int) -> None:
        for replica in self._crew.members.values():
            os.kill(replica.process.pid, number)

    def _bypassed(self) -> bool:
        return bool(self._lab.admin.call("GET", LEASE)["spec"].get("holderIdentity") == BYPASS)

    def _run(self, *args: str) -> dict[str, dict[str, object]]:
        done = self._lab.fairtime(*args, "--output=json")
        if done.returncode:
            raise StackError(f"`fairtime {' '.join(args)}` exited with {done.returncode}: {done.stdout}{done.stderr}")
        return dict(json.loads(done.stdout))

    def _stored(self) -> tuple[float, Counter[str]]:
        """How far the daily totals have got, and each team's GPU-seconds in them."""
        through, delivered = 0.0, Counter[str]()
        for _, totals in self._store.read(day_of(time.time() - DAY), day_of(time.time())):
            if totals and (pool := totals.pools.get(self._lab.name)):
                through = max(through, totals.through)
                delivered.update({team: round(tally.delivered) for team, tally in pool.budgets.items()})
        return through, delivered
