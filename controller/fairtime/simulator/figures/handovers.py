"""Whether stops made room for someone, and whether promised starts came."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from fairtime.simulator.figures.careers import Career
from fairtime.simulator.figures.yardsticks import CLOCK_ERROR, GRACE, HORIZON
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Outcome, Reservation, Run

_START = attrgetter("start")


def pointless_stops(scenario: Scenario, careers: Sequence[Career]) -> Iterator[bool]:
    """For each preemption after the warm-up, whether no other budgeted job soon started on any of its hosts."""
    arrivals: dict[int, list[Run]] = defaultdict(list)
    for run in sorted((run for career in careers if career.is_budgeted for run in career.runs), key=_START):
        for host in set(run.hosts):
            arrivals[host].append(run)

    def has_successor(stopped: Run, on_host: Sequence[Run]) -> bool:
        first, last = (bisect_left(on_host, stopped.end + offset, key=_START) for offset in (-CLOCK_ERROR, GRACE))
        return any(run.job != stopped.job for run in on_host[first:last])

    for career in careers:
        for run in career.runs:
            if run.outcome == Outcome.PREEMPTED and run.end >= scenario.begin:
                yield not any(has_successor(run, arrivals[host]) for host in run.hosts)


def kept_reservations(scenario: Scenario, careers: Sequence[Career], made: Iterable[Reservation]) -> Iterator[bool]:
    """For each promise to these jobs that fell due, whether it was kept. A far promise buys no more time."""
    runs = {career.job.job: career.runs for career in careers}
    for promise in made:
        if promise.job in runs and promise.promised < scenario.end - GRACE:
            latest = min(promise.promised, promise.made + HORIZON) + GRACE
            yield any(promise.made <= run.start <= latest for run in runs[promise.job])
