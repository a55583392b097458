"""The line as a researcher can know it: the controller's snapshot, brought up to date, and what the policy makes of it.

The published snapshot is a few seconds old. So the namespaces that the caller may list are compared with it, by name
alone, and only the jobs that are new or have moved on are read. With no snapshot to be had, that is all of them, and
there is then no place in line and no estimate.
"""

import time
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from fairtime import policy
from fairtime.commands.outage import Outage, find_outage, warn_of_outage
from fairtime.kube.caller import Caller
from fairtime.kube.kinds import BUDGET_TREE, CONFIG_MAP, LEASE, LIMIT_RANGE, LOCAL_QUEUE, WORKLOAD, Key, Kind, Object
from fairtime.kube.lease import LeaseState
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import Configured, read_configured, reported_on
from fairtime.kueue.observe.environment import READERS
from fairtime.kueue.observe.fields import Ref, owner
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.kueue.published import FORMAT, Entry, Published, decode, entry_of
from fairtime.kueue.reader import find
from fairtime.kueue.submissions import MALFORMED, read_beside, workloads_for
from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import PoolPlan
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Snapshot
from fairtime.policy.estimates import estimate_starts

JOB = Kind("batch/v1", "Job")

_WELL_BEFORE = 60.0
_ONE_BY_ONE = 20
"""Objects of a kind in a namespace. For more, one list is quicker."""
_UNFINISHED = ("Suspended", "Running")
"""A Job is called running until its own controller has seen that it is suspended."""
_SNAPSHOT = "the controller's snapshot, which gives places in line and estimates"


class Place(NamedTuple):
    """In its team's line in its pool."""

    position: int
    """1 is next."""
    of: int
    own_ahead: int
    """How many of those ahead are its user's."""


class Prospect(NamedTuple):
    """What is in store for one job."""

    reason: Reason | None = None
    place: Place | None = None
    start: float | None = None
    reserved: bool = False
    """The start is promised, and no mere estimate."""
    sooner: float | None = None
    """An estimate that is well before the reserved start."""
    on_offer: float | None = None
    """The start that the policy would reserve now. It is no promise until the controller has recorded it."""


class Forecast:
    """For one pool, by the controller's own policy."""

    def __init__(self, snapshot: Snapshot) -> None:
        (self.pool,) = snapshot.pools
        self.snapshot = snapshot
        self.plan: PoolPlan = policy.plan(snapshot)[self.pool]

    def of(self, job: Job) -> Prospect:
        if job.phase is Phase.RUNNING:
            return Prospect(self._endings.get(job.id))
        reason, place, estimate = self.plan.reasons.get(job.id), self._places.get(job.id), self._starts.get(job.id)
        if job.reservation and job.phase is Phase.WAITING and self.plan.reservations.get(job.id) == job.reservation:
            sooner = estimate if estimate and estimate < job.reservation.at - _WELL_BEFORE else None
            return Prospect(reason, place, job.reservation.at, reserved=True, sooner=sooner)
        offer = self.plan.reservations.get(job.id)
        return Prospect(reason, place, estimate, on_offer=offer.at if offer else None)

    @cached_property
    def _starts(self) -> Mapping[str, float]:
        return estimate_starts(self.snapshot, self.pool, self.plan)

    @cached_property
    def _endings(self) -> Mapping[str, Reason]:
        notices = {name: notice.reason for name, notice in self.plan.notices.items()}
        return notices | {stop.job.id: stop.reason for stop in self.plan.stops}

    @cached_property
    def _places(self) -> Mapping[str, Place]:
        places = {}
        for line in self.plan.lines.values():
            own = Counter[str]()
            for position, job in enumerate(line, 1):
                places[job.id] = Place(position, len(line), own[job.user])
                own[job.user] += 1
        return places


@dataclass(frozen=True)
class Line:
    published: Published
    now: float

    def forecast(self, pool: str) -> Forecast | None:
        """None without a snapshot of that pool."""
        if pool not in self._forecasts and pool in self.published.pools:
            self._forecasts[pool] = Forecast(self.published.snapshot(pool, self.now))
        return self._forecasts.get(pool)

    def prospect(self, entry: Entry) -> Prospect:
        if not (job := entry.job):
            return Prospect()
        if forecast := self.forecast(entry.pool):
            return forecast.of(job)
        return Prospect(start=job.reservation.at, reserved=True) if job.reservation else Prospect()

    def with_jobs(self, entries: Iterable[Entry], without: Iterable[str] = ()) -> "Line":
        gone = set(without)
        kept = {name: each for name, each in self.published.entries.items() if name not in gone}
        return Line(replace(self.published, entries=kept | {each.id: each for each in entries}), self.now)

    @cached_property
    def _forecasts(self) -> dict[str, Forecast]:
        return {}


class LineReader:
    """For one look. Whatever it cannot read is among the caller's gaps."""

    def __init__(self, caller: Caller, controller_namespace: str) -> None:
        self._caller, self._home = caller, controller_namespace
        self._asks: Counter[tuple[Kind, str]] = Counter()
        self._all = cache(self._by_name)

    def read(self, *namespaces: str) -> Line | None:
        """Up to date in those namespaces, where "" is all of them. None if not even a tree is known."""
        with ThreadPoolExecutor() as threads:  # The API server lists while the snapshot is decoded.
            queued = [threads.submit(self._rows, WORKLOAD, each) for each in namespaces]
            submitted = [threads.submit(self._rows, JOB, each, names.QUEUE_LABEL) for each in namespaces]
            line = self._published()
        for namespace, workloads, jobs in zip(namespaces, queued, submitted, strict=True):
            if line and (rows := workloads.result()) is not None:
                line = self._with_unqueued(self._caught_up(line, namespace, rows), jobs.result() or {})
        return line

    @cached_property
    def outage(self) -> Outage | None:
        return find_outage(self._caller, self._home)

    def warn_of_outage(self) -> Outage | None:
        """As the function of that name, with no second look."""
        self.outage = warn_of_outage(self._caller, self._home)
        return self.outage

    def local_queues(self, namespace: str) -> Mapping[Key, Configured] | None:
        found = self._all(LOCAL_QUEUE, namespace)
        return None if found is None else {Key.of(obj): read_configured(obj) for obj in found.values()}

    def find(self, kind: Kind, key: Key) -> Object | None:
        self._asks[kind, key.namespace] += 1
        if self._asks[kind, key.namespace] > _ONE_BY_ONE:
            return (self._all(kind, key.namespace) or {}).get(key.name)
        with self._caller.optional(f"{kind.name}s in namespace {key.namespace}"):
            return find(self._caller, kind, key)
        return None

    def infos(self, line: Line, workloads: Sequence[Workload], owners: Sequence[Object] = ()) -> list[WorkloadInfo]:
        """As the controller would read them. `owners` are at hand, and need not be in the cluster."""
        given = {obj["metadata"]["uid"]: obj for obj in owners}
        namespaces = {each.key.namespace for each in workloads}
        queues = {key: queue for each in namespaces for key, queue in (self.local_queues(each) or {}).items()}

        def owner_of(namespace: str, ref: Ref) -> Object | None:
            return given.get(ref.uid) or self.find(ref.kind, Key(namespace, ref.name))

        return list(read_beside(line.published, workloads, queues, owner_of, self._limits, line.now).values())

    def _published(self) -> Line | None:
        if published := self._snapshot():
            return Line(published, time.time())
        followed = reported_on((self._all(BUDGET_TREE, "") or {}).values())
        return Line(Published(followed.draft.tree), time.time()) if followed and followed.draft.tree else None

    def _snapshot(self) -> Published | None:
        """One that was left by an earlier leader is not used: the present one may be of a version that keeps none."""
        with self._caller.optional(_SNAPSHOT):
            outage, store = self.outage, find(self._caller, CONFIG_MAP, Key(self._home, names.SNAPSHOT)) or {}
            author, data = store.get("data", {}).get(names.AUTHOR), store.get("binaryData", {}).get(FORMAT)
            if outage:
                why = f"the controller is {outage.state}"
            elif not author or author != self._leader():
                why = f"no controller in namespace {self._home} publishes one. An observer or an older version does not"
            elif data == "":
                why = "the cluster is too large for one"
            elif not (published := decode(b64decode(data or ""))):
                why = "this version of the command cannot read it. Install the controller's version"
            else:
                return published
            self._caller.miss(_SNAPSHOT, why)
        return None

    def _leader(self) -> str:
        lease = find(self._caller, LEASE, Key(self._home, names.LEASE_NAME))
        return LeaseState.read(lease).holder if lease else ""

    def _rows(self, kind: Kind, namespace: str, labels: str = "") -> dict[Key, Object] | None:
        with self._caller.optional(f"{kind.name}s" + (f" in namespace {namespace}" if namespace else "")):
            return self._caller.rows(kind, namespace, {"labelSelector": labels})
        return None

    def _caught_up(self, line: Line, namespace: str, rows: Mapping[Key, Object]) -> Line:
        admitted = {key: row["Admitted"] == "True" for key, row in rows.items() if row["Finished"] != "True"}
        known = {each.workload: each for each in line.published.entries.values()}
        outdated = [
            each.id
            for key, each in known.items()
            if namespace in ("", key.namespace) and admitted.get(key) != each.running
        ]
        news = (self.find(WORKLOAD, key) for key in admitted if key not in known or admitted[key] != known[key].running)
        workloads = self._readable(filter(None, news), lambda obj: [obj])
        return line.with_jobs(self._entries(line, workloads), without=outdated)

    def _with_unqueued(self, line: Line, jobs: Mapping[Key, Object]) -> Line:
        """Kueue takes a while to make the Workloads of a sweep."""
        known = {each.name for each in line.published.entries.values()}
        keys = (key for key, row in jobs.items() if row.get("Status") in _UNFINISHED and f"Job {key}" not in known)
        found = [JOB.envelope(key) | obj for key in keys if (obj := self.find(JOB, key))]
        held = (obj for obj in found if obj["spec"].get("suspend"))
        own = [obj for obj in held if not (parent := owner(obj)) or parent.kind.name == "CronJob"]
        entries = self._entries(line, self._readable(own, lambda obj: workloads_for([obj], line.now)), own)
        return line.with_jobs(each._replace(workload=Key(each.workload.namespace, "")) for each in entries)

    def _readable(self, objects: Iterable[Object], queued_as: Callable[[Object], list[Object]]) -> list[Workload]:
        """One strange job must not cost the list."""
        found: list[Workload] = []
        for obj in objects:
            try:
                found += filter(None, map(read_workload, queued_as(obj)))
            except MALFORMED:
                self._caller.miss(f"{obj['kind']} {Key.of(obj)}", "it is malformed")
        return found

    def _entries(self, line: Line, workloads: Sequence[Workload], owners: Sequence[Object] = ()) -> list[Entry]:
        infos = self.infos(line, workloads, owners) if workloads else ()
        entries = ((info, entry_of(info, line.published.tree)) for info in infos)
        return [entry._replace(code=entry.code or self._last_word(line, info)) for info, entry in entries]

    def _last_word(self, line: Line, info: WorkloadInfo) -> str:
        """The code of a job that the policy cannot be asked about."""
        workload = info.workload
        if not info.queue:
            exists = workload.local_queue in (self._all(LOCAL_QUEUE, workload.key.namespace) or ())
            return "NotManaged" if exists or workload.reserved else Code.NO_SUCH_QUEUE
        if info.job and info.pool in line.published.pools:
            return ""
        if self.outage and not workload.reserved and not info.obstacle:
            return self.outage.code
        return workload.verdict.reason if workload.verdict else "NoReasonYet"

    def _limits(self, namespace: str) -> list[Object]:
        ranges = (self._all(LIMIT_RANGE, namespace) or {}).values()
        return [entry for each in ranges for entry in READERS[LIMIT_RANGE](each)]

    def _by_name(self, kind: Kind, namespace: str) -> dict[str, Object] | None:
        found = self._caller.listing(kind, namespace)
        return None if found is None else {Key.of(obj).name: obj for obj in found}
