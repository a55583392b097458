"""How one replica runs.

Observe, plan, apply. A standby does the first two as well, so its metrics are whole and it can take over at once.

A budget file in place of the cluster's BudgetTree, for an observer.

An observer's log: what the controller would do, said once for each change.
"""

import logging
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fairtime import policy
from fairtime.budget import load_tree
from fairtime.health.drains import summarize_health, tend_hosts
from fairtime.health.review import Review, review_hosts
from fairtime.health.signals import checkups, match_alerts
from fairtime.kube.api import Api
from fairtime.kube.kinds import Key
from fairtime.kube.lease import Lease
from fairtime.kueue.desired import Desired, desired_now
from fairtime.kueue.names import LEASE_NAME
from fairtime.kueue.observe.cluster import Draft, TreeObject, View, Watches
from fairtime.kueue.observe.snapshot import Scene, Timing, observe
from fairtime.kueue.reconcile import Reconciler
from fairtime.kueue.writer import NotLeaderError, Writer
from fairtime.model.errors import InputError
from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.reasons import Code, Reason
from fairtime.model.summary import HealthSummary, PoolSummary, Summary
from fairtime.model.tree import Tree
from fairtime.model.wording import format_time
from fairtime.runtime.accounting import Accountant, Scribe
from fairtime.runtime.summary import summarize
from fairtime.runtime.totals_store import TotalsStore
from fairtime.usage import AlertPoller, IdleMeter, PrometheusSettings, UsageMeter


@dataclass(frozen=True)
class Settings:
    kubeconfig: Path | None
    context: str | None
    namespace: str
    """Where the Lease, the last good tree and the daily totals are kept."""
    address: tuple[str, int]
    prometheus: PrometheusSettings
    timing: Timing
    lease_duration: float
    totals_interval: float
    web_address: tuple[str, int] | None = None
    observing: bool = False
    """It plans and explains, and writes nothing."""
    budget: Path | None = None
    """An observer's stand-in for the BudgetTree."""


log = logging.getLogger(__name__)

_TICK = 0.5
"""Windows end with no event to announce it, so a pass runs at least this often, unless passes are slow."""
_GATHER = 0.03
"""Changes come in bursts. This pause lets one pass take them together."""
_STALLED = 60.0


@dataclass(frozen=True)
class Outcome:
    scene: Scene
    plan: Plan
    desired: list[Desired]
    review: Review
    summary: Summary


class Loop:
    def __init__(self, settings: Settings, stopped: threading.Event) -> None:
        self._settings, self._stopped = settings, stopped
        self._changed = threading.Event()
        self._budget = BudgetFile(settings.budget) if settings.budget else None
        api = Api(settings.kubeconfig, settings.context)
        identity = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        self.lease = Lease(api, Key(settings.namespace, LEASE_NAME), identity, settings.lease_duration, self._able)
        self.watches = Watches(api, settings.namespace, self._changed.set, stopped, installed=not self._budget)
        self.writer = Writer(api, self.watches, self._may_write)
        self.reconciler = Reconciler(self.writer, settings.namespace)
        self._accountant = Accountant(settings.totals_interval)
        self._scribe = Scribe(TotalsStore(api, settings.namespace))
        self._narrator = Narrator()
        self._meter = UsageMeter(settings.prometheus, self._changed.set)
        self._idle = IdleMeter(settings.prometheus)
        self._poller = AlertPoller(settings.prometheus, self._changed.set)
        self._alive_at = time.monotonic()
        self._spell: int | None = None
        """The time as the leader in which the latest pass began."""
        self.latest: Outcome | None = None
        self.passed_at = 0.0
        self.pass_seconds = 0.0

    @property
    def alive(self) -> bool:
        """False once the loop has hung, or has kept failing. Waiting for the API server is neither."""
        return time.monotonic() < self._alive_at + _STALLED

    @property
    def ready(self) -> bool:
        return self.passed_at > 0 and self._able()

    def run(self) -> None:
        election = threading.Thread(target=self.lease.keep, args=(self._stopped,), name="lease", daemon=True)
        if self._settings.observing:  # It never holds the Lease, without which nothing is written or counted.
            log.info("Observing: nothing will be written to the cluster.")
        else:
            election.start()
        pollers = (self._meter, self._poller, self._idle)
        for poller in pollers:
            poller.start()
        while not self._stopped.wait(_GATHER):
            self._changed.clear()
            try:
                if not self.watches.behind():
                    self._timed_pass()
                elif self.latest:
                    # Nothing is done with it, but GPUs are charged by what the watches that still work have brought.
                    self.latest = self._decide(self._view(), self.latest.scene.snapshot.tree)
                    self._stopped.wait(2 * self.pass_seconds)  # Those that are catching up need the time.
                self._alive_at = time.monotonic()
            except NotLeaderError:
                log.info("The pass was cut short: this replica may no longer write.")
            except Exception:
                log.exception("The pass failed.")
                self._stopped.wait(1)
            self._changed.wait(max(_TICK, 2 * self.pass_seconds))
        for poller in pollers:
            poller.stop()
        self._scribe.finish(self._accountant.take())
        if election.is_alive():
            election.join(timeout=5)

    def _timed_pass(self) -> None:
        began, writes = time.monotonic(), self.writer.count.total()
        self._pass()
        if self._accountant.due(time.monotonic(), busy=self.writer.count.total() > writes):
            self._scribe.send(self._accountant.take())
        self.passed_at, self.pass_seconds = time.time(), time.monotonic() - began

    def _pass(self) -> None:
        # Asked first: a replica that won the Lease after looking could act on what its predecessor has since changed.
        spell = self._spell = self.lease.spell
        view = self._view()
        draft = view.in_force
        outcome = self.latest = self._decide(view, draft.tree) if draft and draft.tree else None
        if outcome:
            self._accountant.count(spell, outcome.scene, outcome.summary)
        if outcome and self._settings.observing:
            self._narrator.tell(outcome.scene, outcome.plan)
        if spell is not None:
            problems = self._carry_out(outcome) if outcome else []
            self.reconciler.report(view, draft, outcome.summary if outcome else None, problems)

    def _carry_out(self, outcome: Outcome) -> list[str]:
        """Returns what could not be done, for the operator."""
        problems = self.reconciler.carry_out(outcome.scene, outcome.plan, outcome.desired)
        failed = {name for name, pool in outcome.plan.items() if pool.failure}
        verdicts = [each for each in outcome.review.verdicts if each.checkup.pool not in failed]
        return problems + tend_hosts(outcome.scene.view.nodes, verdicts, self.writer)

    def _view(self) -> View:
        return self._budget.over(self.watches.view()) if self._budget else self.watches.view()

    def _decide(self, view: View, tree: Tree) -> Outcome:
        if not self.latest and view.followed and (earlier := view.followed.summary):
            self._meter.remember(earlier.usage(), earlier.usage_window_seconds)
        pools = self.latest.summary.pools if self.latest else ()
        self._meter.follow(tree.rules.usage_window, {pool.name: pool.gpus for pool in pools})
        self._idle.period = tree.rules.idle_after
        usage, idle, settings = self._meter.usage, self._idle.idle, self._settings
        owners, earlier_scene = self.watches.owners, self.latest.scene if self.latest else None
        scene = observe(
            view, tree, owners, usage, idle, time.time(), settings.timing, settings.observing, earlier_scene
        )
        plan, desired = _plan(scene)
        review, health = self._examine(scene)
        summary = summarize(scene.snapshot, plan, health)
        _log_failures(pools, summary.pools)
        return Outcome(scene, plan, desired, review, summary)

    def _examine(self, scene: Scene) -> tuple[Review, HealthSummary]:
        rules = scene.snapshot.tree.health
        self._poller.follow(rules)
        alerts = self._poller.alerts
        alerted = match_alerts(alerts.firing or (), scene.view.nodes)
        review = review_hosts(list(checkups(scene, alerted, alerts.firing is not None)), rules, scene.snapshot.now)
        return review, summarize_health(review, alerted.strays, alerts.problem)

    def _able(self) -> bool:
        return self.alive and not self.watches.behind()

    def _may_write(self) -> bool:
        self._alive_at = time.monotonic()  # A pass with thousands of queues to create is slow, but not stalled.
        return self._spell is not None and self._spell == self.lease.spell and not self._stopped.is_set()


def _plan(scene: Scene) -> tuple[Plan, list[Desired]]:
    """Pools fail apart: one that cannot be read, planned or put in Kueue's terms has a plan of nothing but the error.

    All three come before the first write, so no part of such a plan is carried out.
    """
    readable = {name: state for name, state in scene.snapshot.pools.items() if name not in scene.failures}
    plan = {**policy.plan(replace(scene.snapshot, pools=readable)), **_failed(scene.failures)}
    desired, failures = desired_now(scene, plan)
    return plan | _failed(failures), desired


def _failed(failures: Mapping[str, str]) -> dict[str, PoolPlan]:
    return {pool: PoolPlan(failure=failure) for pool, failure in failures.items()}


def _log_failures(before: Iterable[PoolSummary], after: Iterable[PoolSummary]) -> None:
    failed = {pool.name for pool in before if pool.failure}
    for pool in after:
        if pool.failure and pool.name not in failed:
            log.error("%s", pool.describe_failure())
        elif pool.name in failed and not pool.failure:
            log.info("Pool %s works again.", pool.name)


class BudgetFile:
    """A bad file is an error at the start. After that, the last good version stands in for it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._created = format_time(time.time())
        self._stamp = self._stat()
        self._latest = self._good = self._load()

    def over(self, view: View) -> View:
        if (stamp := self._stat()) != self._stamp:
            self._stamp = stamp
            try:
                self._latest = self._good = self._load()
                log.info("Following the new %s.", self._path)
            except InputError as error:
                self._latest = replace(self._good, tree=None, problems=error.problems)
                log.warning("Keeping the last good budget. %s", error)
        return replace(view, trees=[TreeObject(self._latest, self._created, 0, {})], last_good=self._good)

    def _load(self) -> Draft:
        tree = load_tree(self._path)
        return Draft(tree.name, "", "", tree)

    def _stat(self) -> tuple[int, int] | None:
        with suppress(OSError):
            found = self._path.stat()
            return found.st_mtime_ns, found.st_size
        return None


_LINES_PER_PASS = 100


class Narrator:
    def __init__(self) -> None:
        self._said: dict[str, tuple[str, Code]] = {}

    def tell(self, scene: Scene, plan: Plan) -> None:
        """Times in a reason slide while nothing is carried out, so only a new code is news. A long line takes turns."""
        said, room = {}, _LINES_PER_PASS
        for uid, verb, reason in _intentions(scene, plan):
            if self._said.get(uid) != (verb, reason.code):
                if not room:
                    continue
                room -= 1
                log.info("%s would %s (%s). %s", scene.cases[uid].name, verb, reason.code, reason)
            said[uid] = (verb, reason.code)
        self._said = said


def _intentions(scene: Scene, plan: Plan) -> Iterator[tuple[str, str, Reason]]:
    for pool in plan.values():
        yield from ((stop.job.id, "stop", stop.reason) for stop in pool.stops)
        starting = {start.job.id for start in pool.starts}
        yield from ((uid, "start" if uid in starting else "wait", reason) for uid, reason in pool.reasons.items())
    yield from ((uid, "wait", case.obstacle) for uid, case in scene.cases.items() if case.obstacle)
