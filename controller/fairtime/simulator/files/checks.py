"""What a row must agree with: its own other cells, earlier rows, the budget tree and the hosts.

Each check passes over what could not be read, so that one slip hides no other.
"""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairtime.model.errors import show
from fairtime.model.tree import Tree
from fairtime.model.wording import plural
from fairtime.simulator.files.columns import FAULT_COLUMNS
from fairtime.simulator.files.problems import Flaws, unknown
from fairtime.simulator.files.table import Row
from fairtime.simulator.scenario import HostGroup, room_for


@dataclass
class JobChecks:
    tree: Tree | None
    groups: Sequence[HostGroup]
    """Empty if they could not be read."""
    _first_line: dict[str, int] = field(default_factory=dict)
    _room: dict[tuple[str, int], int] = field(default_factory=dict)

    def __call__(self, row: Row) -> Flaws:
        job = row.fields
        if "job" in job and (first := self._first_line.setdefault(job["job"], row.line)) != row.line:
            yield f"job: {show(job['job'])} is already on line {first}", "give each job its own name"
        if "deadline" in job and job["deadline"] < job.get("submit", 0):
            yield "deadline_s: it is before submit_s", "count it from the scenario's start, or leave it empty"
        if self.tree:
            yield from self._team(row, self.tree)
            yield from self._size(row, self.tree)
            if job.get("window", 0) > (cap := self.tree.rules.max_window):
                cause = f"min_runtime_s: {job['window']:.12g} is above the cap, {cap:.12g}"
                yield cause, "lower it, or raise maxMinRuntime in budget.yaml"

    def _team(self, row: Row, tree: Tree) -> Flaws:
        team = row.fields.get("team")
        if team is None or team.lower() in tree.team_named:
            return
        if team.lower() in tree.by_name:
            yield f"team: {show(team)} is a department", "name one of the teams under it"
        else:
            yield unknown(team, "team", tree.teams)

    def _size(self, row: Row, tree: Tree) -> Flaws:
        pools = [pool.name for pool in tree.pools]
        default = tree.default_pool(row.fields.get("team", "").lower())
        pool, pods, gpus = row.fields.get("pool", default), row.fields.get("pods"), row.fields.get("gpus_per_pod")
        if pool.lower() not in pools:
            yield unknown(pool, "pool", pools)
        elif self.groups and pods and gpus and pods > (room := self._room_for(pool.lower(), gpus)):
            cause = f"it asks for {plural(pods, 'pod')} of {plural(gpus, 'GPU')}, and pool {pool!r} has room for {room}"
            yield cause, "make the job smaller, or add hosts to scenario.yaml"

    def _room_for(self, pool: str, gpus: int) -> int:
        if (pool, gpus) not in self._room:
            self._room[pool, gpus] = room_for(self.groups, pool, gpus)
        return self._room[pool, gpus]


@dataclass
class FaultChecks:
    hosts: int
    """Zero if they could not be read."""
    _spells: dict[int, list[tuple[float, float, int]]] = field(default_factory=dict)

    def __call__(self, row: Row) -> Flaws:
        if self.hosts and row.fields.get("host", 0) >= self.hosts:
            yield f"host: there is no host {row.fields['host']}", f"write a number from 0 to {self.hosts - 1}"
        if len(row.fields) < len(FAULT_COLUMNS):
            return
        host, sick, back = row.fields["host"], row.fields["sick"], row.fields["back"]
        if back <= sick:
            yield "back_s: it is not after sick_s", "count both from the scenario's start"
            return
        spells = self._spells.setdefault(host, [])
        place = bisect(spells, (sick, back, row.line))
        for other_sick, other_back, line in spells[max(0, place - 1) : place + 1]:
            if sick < other_back and other_sick < back:
                yield f"host {host} is already sick then, by line {line}", "merge the two rows"
                return
        spells.insert(place, (sick, back, row.line))
