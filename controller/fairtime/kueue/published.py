"""The snapshot as the leader publishes it, for the commands of people who may read neither nodes nor others' jobs.

It holds what the policy is given, and none of what the policy decides: a place in line or an estimate moves with every
start and with the clock, and a command can work both out by running the policy itself. So it changes only when the
cluster does. It holds nothing from a pod template but sizes.

The format is gzipped JSON with the model's own field names. Jobs that are alike share a *lane*, which states their
terms once. A reader ignores fields that it does not know, so `FORMAT` changes only when an old reader would be misled.
"""

import gzip
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from fairtime.kube.kinds import WORKLOAD_PRIORITY_CLASS, Key
from fairtime.kueue.observe.cluster import read_stored
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.nodes import Taint
from fairtime.kueue.observe.snapshot import Observation
from fairtime.model.jobs import Job, Phase, Placement, PodSet
from fairtime.model.snapshot import Chooser, Host, PoolState, Snapshot, Supply
from fairtime.model.tree import Tree
from fairtime.model.usage import Fleet, Usage

FORMAT = "snapshot.v1.json.gz"
"""Its key in the ConfigMap."""
MOST_BYTES = 750_000
"""A ConfigMap holds 1 MiB, and this is less than that in base64 too."""
MOST_WAITING = 10_000

_OWN: dict[str, Any] = {"id": "", "name": "", "pod_sets": (), "placements": (), "queued_at": 0.0, "started_at": 0.0}
"""The fields of a job that its lane does not state."""
_TERMS = [each.name for each in fields(Job) if each.init and each.name not in _OWN]
_DERIVED = {each.name for each in fields(Job) if not each.init}
_terms = attrgetter(*_TERMS)


class Entry(NamedTuple):
    """A job as it is listed, whether or not the policy knows of it."""

    id: str
    workload: Key
    name: str
    """As `Job.name`."""
    pool: str
    team: str
    user: str
    gpus: float
    """In cards."""
    running: bool
    queued_at: float
    code: str = ""
    """What keeps it out of the line."""
    job: Job | None = None


@dataclass(frozen=True)
class Published:
    tree: Tree
    entries: Mapping[str, Entry] = field(default_factory=dict)
    """By id."""
    pools: Mapping[str, "Ground"] = field(default_factory=dict)
    """Without those that the controller could not read."""
    usage: Usage = field(default_factory=Usage)
    handover_timeout: float = Snapshot.handover_timeout
    paused: bool = False
    left_out: int = 0
    """How many jobs there was no room for."""
    priorities: Mapping[str, int] = field(default_factory=dict)
    """By WorkloadPriorityClass."""

    def snapshot(self, pool: str, now: float) -> Snapshot:
        return Snapshot(now, self.tree, {pool: self._state(pool, now)}, self.usage, self.handover_timeout, self.paused)

    def with_choosers(self, choosers: Sequence[Chooser], now: float) -> Snapshot:
        """Of the pools that those list."""
        listed = {pool for each in choosers for pool in (each.pool, *each.as_in)}
        pools = {name: self._state(name, now) for name in self.pools if name in listed}
        refusing = {name for name, state in pools.items() if state.supply.trouble}
        return Snapshot(now, self.tree, pools, self.usage, self.handover_timeout, self.paused, choosers, refusing)

    def _state(self, pool: str, now: float) -> PoolState:
        ground = self.pools[pool]
        jobs = (each.job for each in self.entries.values() if each.job and each.pool == pool)
        state = PoolState(self.tree.in_pool[pool].pools[0], ground.hosts, (_turn_by(job, now) for job in jobs))
        state.inherited.update(ground.inherited)
        state.returning, state.disruptions = ground.returning, ground.disruptions
        state.spent, state.supply = ground.spent, ground.supply
        for host in state.tenants.keys() - state.hosts.keys():  # A job may be newer than the list of hosts.
            state.put_host(Host(host, 0, usable=False))
        return state


@dataclass(frozen=True)
class Ground:
    """All of a pool's state but its jobs."""

    hosts: list[Host]
    taints: dict[str, tuple[Taint, ...]] = field(default_factory=dict)
    """By host."""
    inherited: dict[str, int] = field(default_factory=dict)
    returning: list[Job] = field(default_factory=list)
    disruptions: dict[str, int] = field(default_factory=dict)
    spent: dict[str, float] | None = field(default_factory=dict)
    supply: Supply = field(default_factory=Supply)


class _Member(NamedTuple):
    id: str
    workload: Key
    name: str
    queued_at: float
    started_at: float
    placements: tuple[Placement, ...]


@dataclass(frozen=True)
class _Lane:
    pool: str
    shape: int
    terms: Job
    members: list[_Member]


@with_config(ConfigDict(ser_json_inf_nan="constants"))
@dataclass(frozen=True)
class _Document:
    tree: str
    usage: Usage
    handover_timeout: float
    paused: bool
    pools: dict[str, Ground]
    shapes: list[tuple[PodSet, ...]]
    lanes: list[_Lane]
    others: list[Entry]
    """The jobs that are not in line."""
    left_out: int = 0
    priorities: dict[str, int] = field(default_factory=dict)


_JSON = TypeAdapter(_Document)
_UNSTORED: Any = {
    "lanes": {"__all__": {"terms": _DERIVED}},
    "pools": {"__all__": {"returning": {"__all__": _DERIVED}}},
}


def entry_of(info: WorkloadInfo, tree: Tree) -> Entry:
    workload, job, pool = info.workload, info.job, tree.in_pool.get(info.pool)
    known = workload.uid, workload.key, info.name, info.pool
    if job and pool:
        gpus = pool.pools[0].cards(job.gpus)
        return Entry(*known, job.team, job.user, gpus, job.phase is Phase.RUNNING, job.queued_at, job=job)
    costs = {resource: cost for each in tree.pools for resource, cost in each.costs.items()}
    cards = sum(each.pods * amount * costs.get(name, 0) for each in workload.pod_sets for name, amount in each.requests)
    code = info.obstacle.code if info.obstacle else "Stopping" if workload.leaving or workload.interrupted else ""
    return Entry(
        *known, info.team(tree), info.user, round(float(cards), 6), workload.running, workload.created_at, code
    )


def encode(observation: Observation, tree_text: str) -> bytes | None:
    """The same cluster gives the same bytes. None if it is too large even with no waiting job."""
    snapshot = observation.snapshot
    entries = [entry_of(info, snapshot.tree) for info in observation.workloads.values()]
    under_way = [each for each in entries if _has_hosts(each)]
    waiting = _fairly_ordered(each for each in entries if (each.job or each.code) and not _has_hosts(each))
    # The policy reads none of these, and their times would be news at each reading.
    usage = replace(snapshot.usage, measured_at=None, problem=None, users_problem=None, fleet=Fleet())
    pools = {name: _ground(observation, name) for name in snapshot.pools if name not in observation.failures}
    environment = observation.cluster.environment
    classes = environment.objects[WORKLOAD_PRIORITY_CLASS] if environment else {}
    priorities = {key.name: value for key, value in classes.items()}
    kept = min(len(waiting), MOST_WAITING)
    while True:
        listed = [*under_way, *waiting[:kept]]
        shapes, lanes = _fold(listed, snapshot.now)
        others, left_out = [each for each in listed if not each.job], len(waiting) - kept
        terms = snapshot.handover_timeout, snapshot.paused
        document = _Document(tree_text, usage, *terms, pools, shapes, lanes, others, left_out, priorities)
        text = _JSON.dump_json(document, by_alias=True, exclude_defaults=True, exclude=_UNSTORED)
        if len(data := gzip.compress(text, compresslevel=6, mtime=0)) <= MOST_BYTES:
            return data
        if not kept:
            return None
        kept //= 2


def decode(data: bytes) -> Published | None:
    """None if it is spoilt, or has a tree that this version does not understand."""
    try:
        document = _JSON.validate_json(gzip.decompress(data))
    except (OSError, EOFError, zlib.error, ValidationError):
        return None
    if not ((draft := read_stored(document.tree)) and (tree := draft.tree)):
        return None
    entries = {each.id: each for each in document.others}
    for lane in document.lanes:
        terms, pod_sets = dict(zip(_TERMS, _terms(lane.terms), strict=True)), document.shapes[lane.shape]
        cards = tree.in_pool[lane.pool].pools[0].cards(sum(each.pods * each.gpus for each in pod_sets))
        alike = lane.pool, lane.terms.team, lane.terms.user, cards, lane.terms.phase is Phase.RUNNING
        for uid, workload, name, queued_at, started_at, on in lane.members:
            job = Job(uid, name, pod_sets=pod_sets, placements=on, queued_at=queued_at, started_at=started_at, **terms)
            entries[uid] = Entry(uid, workload, name, *alike, queued_at, job=job)
    terms_of_all = document.handover_timeout, document.paused, document.left_out, document.priorities
    return Published(tree, entries, document.pools, document.usage, *terms_of_all)


def _has_hosts(entry: Entry) -> bool:
    return entry.running or bool(entry.job and (entry.job.placements or entry.job.reservation))


def _fairly_ordered(entries: Iterable[Entry]) -> list[Entry]:
    """Each user's first job, then each one's second: what is cut from the end is the tail of the largest sweeps."""
    seen, ranked = Counter[tuple[str, str, str]](), list[tuple[int, int, Entry]]()
    for entry in sorted(entries, key=lambda each: (-each.job.priority if each.job else 0, each.queued_at, each.name)):
        seen[entry.pool, entry.team, entry.user] += 1
        ranked.append((seen[entry.pool, entry.team, entry.user], len(ranked), entry))
    return [entry for *_, entry in sorted(ranked)]


def _ground(observation: Observation, pool: str) -> Ground:
    state = observation.snapshot.pools[pool]
    taints = {node.host: node.taints for node in observation.pools.nodes[pool] if node.taints}
    spent = None if state.spent is None else roughly_spent(observation.snapshot.tree.in_pool[pool], state.spent)
    hosts, inherited = list(state.hosts.values()), dict(state.inherited)
    return Ground(hosts, taints, inherited, state.returning, state.disruptions, spent, state.supply)


def roughly_spent(tree: Tree, spent: Mapping[str, float]) -> dict[str, float]:
    """Exact figures would be news in each cycle. Each is within half a percent of the least that is left above it."""
    scale = dict(spent)
    for budget, used in tree.monthly_use(spent).items():
        for name in scale.keys() & {budget, *tree.team_names_under[budget]}:
            scale[name] = min(scale[name], abs(tree.monthly_limits[budget] - used))
    return {name: round(seconds, 2 - math.floor(math.log10(max(100, scale[name])))) for name, seconds in spent.items()}


def _fold(entries: Iterable[Entry], now: float) -> tuple[list[tuple[PodSet, ...]], list[_Lane]]:
    shapes: dict[tuple[PodSet, ...], int] = {}
    lanes: dict[object, _Lane] = {}
    for entry in entries:
        if job := entry.job:
            shape = shapes.setdefault(job.pod_sets, len(shapes))
            if (key := (entry.pool, shape, _terms(job))) not in lanes:
                # The timeout of a turn that waits for a job to exit runs from now, which is no news.
                turn = replace(job.turn, chosen_at=math.inf) if job.turn and job.turn.chosen_at == now else job.turn
                lanes[key] = _Lane(entry.pool, shape, replace(job, turn=turn, **_OWN), [])
            member = _Member(job.id, entry.workload, job.name, job.queued_at, job.started_at, job.placements)
            lanes[key].members.append(member)
    return list(shapes), list(lanes.values())


def _turn_by(job: Job, now: float) -> Job:
    return replace(job, turn=replace(job.turn, chosen_at=now)) if job.turn and job.turn.chosen_at > now else job
