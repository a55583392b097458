"""The pools' lines, built without walking them, and the jobs in them that could go to another pool."""

from collections.abc import Iterable, Mapping

from fairtime.kueue.observe.changes import Reading
from fairtime.kueue.observe.jobs import WorkloadInfo, WorkloadReader
from fairtime.kueue.observe.setbacks import Memory
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Phase
from fairtime.model.snapshot import Chooser, PoolState

_MOST_CHOOSERS = 100
_GRUDGE = 7 * 24 * HOUR
"""Longer than any start is reserved ahead."""


class Lines:
    """Puts the jobs in each pool's state. Those that are not awake come with the line of the last cycle."""

    def __init__(self, reading: Reading, states: Mapping[str, PoolState], infos: Mapping[str, WorkloadInfo]) -> None:
        """`states` and `infos` are the last cycle's, as far as they can be built on."""
        self._reading, self._states = reading, states
        self._replaced = [infos[uid] for uid in (*reading.awake, *reading.gone) if uid in infos]

    def fill(self, state: PoolState, awake: Iterable[WorkloadInfo]) -> None:
        pool, reading = state.pool.name, self._reading
        if pool in self._states:
            state.take_line(self._states[pool])
            for info in self._replaced:
                if info.pool == pool and info.job and info.job.phase is Phase.WAITING:
                    state.remove(info.job)
        else:
            awake = [*awake, *(each for uid, each in reading.infos.items() if uid not in reading.awake)]
        for info in awake:
            if info.pool == pool and info.job:
                state.add(info.job)


def read_choosers(
    reader: WorkloadReader,
    infos: Mapping[str, WorkloadInfo],
    awake: Mapping[str, WorkloadInfo],
    states: Mapping[str, PoolState],
    memory: Memory,
) -> list[Chooser]:
    """The first jobs of each lane that lists pools, and those that their own pool keeps out of line."""
    lines = (line for state in states.values() for line in (*state.lines.values(), *state.spare_lines.values()))
    lanes = [lane for line in lines for lane in line.values() if len(lane[0].pools) > 1]
    first = [infos[job.id] for lane in lanes for job in lane[: max(1, _MOST_CHOOSERS // len(lanes))]]
    choosers = []
    for info in (*first, *(each for each in awake.values() if len(each.pools) > 1 and each.obstacle)):
        jobs = {pool: info.job if pool == info.pool else reader.as_in(info, pool) for pool in info.pools}
        uid, as_in = info.workload.uid, {pool: job for pool, job in jobs.items() if job}
        let_down = memory.lately(("let down", uid), bool(states[info.pool].supply.trouble), _GRUDGE)
        choosers.append(Chooser(uid, info.pool, as_in, let_down))
    return choosers
