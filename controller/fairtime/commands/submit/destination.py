"""The queue that a job goes to, and how its GPUs are spread over that pool's hosts. No I/O."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from fairtime.commands.options import listed
from fairtime.commands.submit.request import Request, refusal
from fairtime.model.errors import InputError, Problem, closest, show
from fairtime.model.pools import MIG_PREFIX, Pool
from fairtime.model.snapshot import Host, PoolState
from fairtime.model.tree import SPARE_QUEUE, Rules, Tree
from fairtime.model.wording import abridged, plural


class Destination(NamedTuple):
    namespace: str
    queue: str
    team: str
    """In the spare queue, the one that answers for the namespace."""
    pool: Pool
    rules: Rules
    fallbacks: "tuple[Destination, ...]" = ()
    """The other pools that the job lists, to which the controller may move it."""

    @property
    def choices(self) -> "tuple[Destination, ...]":
        return self, *self.fallbacks

    @property
    def spare(self) -> bool:
        return self.queue.partition(".")[0] == SPARE_QUEUE


class Shape(NamedTuple):
    pods: int
    gpus: int
    """The devices of each pod."""
    resource: str | None

    def __str__(self) -> str:
        each = plural(self.gpus, "GPU") if self.gpus else "no GPU"
        return each if self.pods == 1 else f"{self.pods} pods of {each}"


def choose_destination(tree: Tree, namespace: str, queue: str | None, pools: str | None) -> Destination:
    """The job is queued in the first of `pools`, which have commas between them."""
    first, *others = listed(pools, "--pool") if pools else [None]
    where = _in_one_pool(tree, namespace, queue, first)
    queue = where.queue.partition(".")[0]
    return where._replace(fallbacks=tuple(_in_one_pool(tree, namespace, queue, each) for each in others))


def _in_one_pool(tree: Tree, namespace: str, queue: str | None, pool: str | None) -> Destination:
    teams = [team for team in tree.teams if namespace in tree.by_name[team].namespaces]
    if not teams:
        fix = "name your team's with -n, or ask a manager to add this one to your team's `namespaces`"
        raise refusal("--namespace", f"no team may submit in namespace {namespace}", fix)
    if queue is None and len(teams) > 1:
        raise refusal("--queue", f"{len(teams)} teams share namespace {namespace}", f"name yours: {abridged(teams)}")
    name, pool = _split(tree, teams, teams[0] if queue is None else queue, pool)
    team = tree.spare_team[namespace] if name == SPARE_QUEUE else name
    there = tree.in_pool[pool or tree.default_pool(name)].pools[0]
    return Destination(namespace, f"{name}.{pool}" if pool else name, team, there, tree.rules_for(there.name, team))


def _split(tree: Tree, teams: Sequence[str], queue: str, pool: str | None) -> tuple[str, str | None]:
    """Into a team's present name or `spare`, and the pool if one is named."""
    meanings = {name: team for name, team in tree.team_named.items() if team in teams} | {SPARE_QUEUE: SPARE_QUEUE}
    aliases = {alias: team for team in teams for alias in tree.by_name[team].queue_aliases}
    name, _, suffix = (aliases.get(queue) or queue).partition(".")
    if name not in meanings:
        raise refusal("--queue", f"this namespace has no queue {show(queue)}", _offer(name, [*teams, SPARE_QUEUE]))
    if pool and suffix and pool != suffix:
        raise refusal("--pool", f"the queue {queue} leads to another pool", "name the pool only once")
    if (named := pool or suffix) and named not in tree.in_pool:
        raise refusal("--pool" if pool else "--queue", f"there is no pool {show(named)}", _offer(named, tree.in_pool))
    return meanings[name], named or None


def choose_layout(
    request: Request, where: Destination, hosts: Mapping[str, Sequence[Host]]
) -> tuple[Shape, str | None]:
    """Its shape and its rack's level, for the first of its pools that can hold it, with the hosts that it could add."""
    pools, refusals = [each.pool for each in where.choices], list[Problem]()
    for pool in pools:
        there = hosts.get(pool.name, ())
        try:
            shape = _shape(request, pool, [*there, *PoolState(pool, there, ()).hosts_to_add()])
            level = _level(request, pool, there)
        except InputError as error:
            refusals += error.problems
            continue
        for other in pools:
            if unlike := _unlike(other, pool, shape, level):
                raise refusal("--pool", f"pool {other.name} {unlike}", "list only pools that can run the same pods")
        return shape, level
    raise InputError(dict.fromkeys(refusals))


def _unlike(pool: Pool, model: Pool, shape: Shape, level: str | None) -> str:
    if shape.resource and shape.resource not in pool.costs:
        return f"has {pool.offer}, and the job asks for the {shape.resource} of pool {model.name}"
    return f"has no level {level}" if level and level not in pool.topology else ""


def _shape(request: Request, pool: Pool, hosts: Sequence[Host]) -> Shape:
    """The job takes the fewest hosts that hold equal parts of it."""
    gpus = (1 if pool.costs else 0) if request.gpus is None else request.gpus
    if not gpus:
        return Shape(1, 0, None)
    resource = _resource(pool, request.mig_profile)
    if each := request.gpus_per_host:
        if gpus % each:
            raise refusal("--gpus-per-host", f"{each} does not divide --gpus {gpus}", "give --gpus as a multiple of it")
        return Shape(gpus // each, each, resource)
    sizes = [size for host in hosts if (size := _size(host, pool, resource))]
    if request.one_host and gpus > (most := max(sizes, default=gpus)):
        cause = f"it must fit on one host, and the largest of pool {pool.name} has {most}"
        raise refusal("--gpus", cause, "ask for fewer, or use `fairtime submit`")
    pods = 1 if gpus == 1 or request.one_host else _fewest_pods(gpus, sizes, pool.name)
    return Shape(pods, gpus // pods, resource)


def _size(host: Host, pool: Pool, resource: str) -> int:
    """When it is whole and empty: a job keeps its shape for longer than a host's troubles last."""
    if pool.mixed:
        return host.extras.get(resource, 0) + sum(each.extras.get(resource, 0) for each in host.outsiders)
    return host.gpus + host.failed_gpus + sum(each.gpus for each in host.outsiders)


def _fewest_pods(gpus: int, sizes: Sequence[int], pool: str) -> int:
    if not sizes:
        cause = f"the size of a host in pool {pool} is unknown: it has none now, or the controller has not told"
        raise refusal("--gpus", cause, "add --gpus-per-host")
    if gpus > sum(sizes):
        cause = f"pool {pool} has only {sum(sizes)}"
        raise refusal("--gpus", cause, "ask for fewer; or, if more hosts will come, give --gpus-per-host")
    counts = sorted({math.ceil(gpus / size) for size in sizes})
    for pods in counts:
        if gpus % pods == 0 and sum(size // (gpus // pods) for size in sizes) >= pods:
            return pods
    cause = f"{gpus} cannot be split evenly over the fewest hosts of pool {pool}, whose largest has {max(sizes)}"
    raise refusal("--gpus", cause, f"ask for a multiple of {max(sizes)}, or give --gpus-per-host")


def _resource(pool: Pool, profile: str | None) -> str:
    profiles = [name.removeprefix(MIG_PREFIX) for name in pool.costs if name.startswith(MIG_PREFIX)]
    if not pool.costs:
        raise refusal("--gpus", f"pool {pool.name} has none", "leave the flag out, or name another --pool")
    if profile is None and pool.mixed:
        raise refusal("--mig-profile", f"pool {pool.name} has several", f"name one: {', '.join(profiles)}")
    if profile is not None and profile not in profiles:
        fix = _offer(profile, profiles) if profiles else "leave the flag out, or name another --pool"
        raise refusal("--mig-profile", f"pool {pool.name} has no profile {show(profile)}", fix)
    return MIG_PREFIX + profile if profile else next(iter(pool.costs))


def _level(request: Request, pool: Pool, hosts: Sequence[Host]) -> str | None:
    """The node label that `--rack` means."""
    if request.rack is None:
        return None
    if not pool.topology:
        raise refusal("--rack", f"pool {pool.name} has no racks", "leave the flag out, or ask for its `topology`")
    if (level := request.rack_level or pool.topology[-1]) not in pool.topology:
        raise refusal("--rack-level", f"pool {pool.name} has no level {show(level)}", _offer(level, pool.topology))
    labels = (pool.new_host_labels if pool.autoscaling else {}, *(host.labels for host in hosts))
    racks = sorted({each[level] for each in labels if level in each})
    if request.rack not in (choices := ["any", "prefer", *racks]):
        raise refusal(
            "--rack", f"no host of pool {pool.name} is in {show(request.rack)}", _offer(request.rack, choices)
        )
    return level


def _offer(word: str, known: Collection[str]) -> str:
    return f"write {meant}" if (meant := closest(word, known)) else f"write one of {abridged([*known], 10)}"
