"""One pool's GPUs over time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import sub

from fairtime.simulator.figures.careers import Career, faults_by_host
from fairtime.simulator.figures.curve import Curve, Span
from fairtime.simulator.figures.ideal import ideal_split
from fairtime.simulator.scenario import Scenario


@dataclass(frozen=True)
class Timeline:
    """The mappings are by team, and leave spare jobs out. GPUs are devices, as in the trace."""

    gpus: int
    price: float
    """The part of a card that each is."""
    shares: Mapping[str, float]
    capacity: Curve
    """On hosts that are not sick."""
    usable: Curve
    """What of the capacity any job wants."""
    demand: Mapping[str, Curve]
    held: Mapping[str, Curve]
    owed: Mapping[str, Curve]
    ideal: Mapping[str, Curve]
    spare: Curve
    restarting: Curve
    draining: Curve
    """Held on sick hosts."""


def timeline_of(scenario: Scenario, pool: str, careers: Sequence[Career]) -> Timeline:
    tree, hosts, end = scenario.tree.in_pool[pool], scenario.hosts, scenario.end
    gpus = sum(host.gpus for host in hosts if host.pool == pool)
    sick = ((f.sick, f.back, -hosts[f.host].gpus) for f in scenario.faults if hosts[f.host].pool == pool)
    capacity = Curve.of([(0.0, end, gpus), *sick])

    wanted: dict[str | None, list[Span]] = defaultdict(list)
    held: dict[str | None, list[Span]] = defaultdict(list)
    for career in careers:
        job = career.job
        payer = job.team if career.is_budgeted else None
        wanted[payer].append((job.submit, min(career.left, end), job.gpus))
        held[payer] += [(run.start, run.end, job.gpus) for run in career.runs]
    demand = {team: Curve.of(wanted[team]) for team in tree.teams}
    all_demand = Curve.of(span for spans in wanted.values() for span in spans)
    draining = Curve.of(_draining(scenario, careers))

    return Timeline(
        gpus=gpus,
        price=float(tree.pools[0].unit),
        shares=tree.pool_share,
        capacity=capacity,
        usable=Curve.combining(min, capacity, Curve.combining(sub, all_demand, draining)),
        demand=demand,
        held={team: Curve.of(held[team]) for team in tree.teams},
        owed={t: Curve.combining(partial(_owed, tree.pool_share[t]), capacity, demand[t]) for t in tree.teams},
        ideal=ideal_split(tree, capacity, demand),
        spare=Curve.of(held[None]),
        restarting=Curve.of(_restarting(scenario, careers)),
        draining=draining,
    )


def _owed(share: float, capacity: float, demand: float) -> float:
    return min(share * capacity, demand)


def _restarting(scenario: Scenario, careers: Sequence[Career]) -> Iterator[Span]:
    for career in careers:
        for run in career.runs[1:]:
            yield run.start, min(run.start + scenario.restart_seconds, run.end), career.job.gpus


def _draining(scenario: Scenario, careers: Sequence[Career]) -> Iterator[Span]:
    faults = faults_by_host(scenario)
    for career in careers:
        for run in career.runs:
            for fault in (fault for host in run.hosts for fault in faults.get(host, ())):
                yield max(run.start, fault.sick), min(run.end, fault.back), career.job.gpus_per_pod
