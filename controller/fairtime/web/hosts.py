"""The map of hosts: who is on each, until when, and which are being emptied."""

import re
from typing import Literal, NamedTuple

from fairtime.model.jobs import Job, Phase
from fairtime.model.snapshot import Host
from fairtime.model.summary import HostSummary
from fairtime.web.focus import Focus
from fairtime.web.picture import Picture
from fairtime.web.query import Query

TILES = 60

Kind = Literal["protected", "unprotected", "spare", "moving"]


class Slice(NamedTuple):
    name: str
    team: str
    gpus: int
    kind: Kind
    until: float = 0.0


class Tile(NamedTuple):
    host: Host
    slices: list[Slice]
    sickness: HostSummary | None
    reserved_for: float | None

    @property
    def idle(self) -> int:
        return max(0, self.host.gpus - sum(each.gpus for each in self.slices))

    @property
    def last_window_end(self) -> float:
        return max((each.until for each in self.slices if each.kind == "protected"), default=0.0)


def host_tiles(picture: Picture, pool: str, focus: Focus, query: Query) -> list[Tile]:
    """Those in trouble come first."""
    state, now = picture.snapshot.pools[pool], picture.snapshot.now
    sick = {each.name: each for each in picture.summary.health.hosts}
    reservations = sorted(picture.plan[pool].reservations.values(), key=lambda reservation: -reservation.at)
    reserved = {placement.host: reservation.at for reservation in reservations for placement in reservation.placements}
    tiles = []
    for name, host in state.hosts.items():
        slices = [_slice(job, gpus, now) for job, gpus in state.tenants.get(name, {}).items() if gpus]
        slices += [Slice(each.name, each.charged_to or "", each.gpus, "moving") for each in host.leavers]
        words = [name, sick[name].state if name in sick else "", *(f"{each.name} {each.team}" for each in slices)]
        if (not focus.path or any(focus.includes(each.team) for each in slices)) and query.matches(*words):
            tiles.append(Tile(host, sorted(slices, key=lambda each: -each.until), sick.get(name), reserved.get(name)))
    return sorted(tiles, key=lambda tile: (tile.host.usable and not tile.sickness, _natural(tile.host.name)))


def _slice(job: Job, gpus: int, now: float) -> Slice:
    if job.phase is not Phase.RUNNING:
        return Slice(job.name, job.team, gpus, "moving")
    kind: Kind = "spare" if job.spare else "protected" if job.protected_until > now else "unprotected"
    return Slice(job.name, job.team, gpus, kind, job.protected_until)


def _natural(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
