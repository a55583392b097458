"""Goes down the line: reserved starts that are due, debug jobs, other budgeted jobs, then spare ones."""

from collections.abc import Callable, Mapping
from itertools import islice

from fairtime.model.jobs import Job
from fairtime.model.plan import Start
from fairtime.model.snapshot import Line
from fairtime.policy.bookings import Booker
from fairtime.policy.ceilings import swap_under_ceiling
from fairtime.policy.order import Streams, budgeted_order, spare_order, team_order
from fairtime.policy.room import cut_in, find_room, hosts_to_avoid, on_idle_gpus, take_booked_hosts
from fairtime.policy.round import Round
from fairtime.policy.urgency import is_debug

LONGEST_PAUSE = 300.0
"""A refused job is tried again after a whole number of timeouts, and within this time."""
_SAMPLED_TEAMS = 20
_DEBUG_OF_POOL = 0.25
"""What a team that has used less than its share, and so may burst anyway, may hold in debug jobs that go first."""

Search = Callable[[Job], Start | None]


def pick_booked(round_: Round) -> None:
    due = [id_ for id_, reservation in round_.calendar.reservations.items() if reservation.at <= round_.now]
    for job in (round_.state.booked[id_] for id_ in due):
        if round_.capped(job):
            round_.calendar.strike(job)
        elif next_try(round_, job) <= round_.now and (
            start := find_room(round_, job) or take_booked_hosts(round_, job)
        ):
            round_.pick(start)


def pick_debug(round_: Round) -> None:
    allowed: dict[str, float] = {}

    def search(job: Job) -> Start | None:
        if job.team not in allowed:
            allowed[job.team] = _debug_allowance(round_, job.team)
        if job.gpus > allowed[job.team] or not (start := find_room(round_, job) or cut_in(round_, job)):
            return None
        allowed[job.team] -= job.gpus
        return start

    if streams := _streams(round_, round_.state.lines, lambda job: is_debug(job, round_.rules)):
        _serve(round_, streams, search)


def pick_budgeted(round_: Round) -> None:
    booker, picked = Booker(round_), len(round_.picks)

    def search(job: Job) -> Start | None:
        if start := find_room(round_, job):
            return start
        reservation = booker.book(job)
        return take_booked_hosts(round_, job) if reservation and reservation.at <= round_.now else None

    _serve(round_, _streams(round_, round_.state.lines), search)
    if round_.effort.spent:
        if len(round_.picks) == picked:
            _serve_a_sample(round_, search)
        pick_on_idle_gpus(round_)


def pick_on_idle_gpus(round_: Round) -> None:
    for job in budgeted_order(_streams(round_, round_.state.lines, _may_fit(round_)), round_.standings):
        if round_.effort.out_of_picks:
            break
        if job.id in round_.picks or round_.capped(job):
            continue
        if start := on_idle_gpus(round_, job):
            round_.pick(start)


def pick_spare(round_: Round) -> None:
    # What a victim leaves over is not idle until it has gone: a spare job sent there could be what evicts it.
    handovers = [*round_.under_way, *round_.picks.values()]
    changing_hands = frozenset(host for start in handovers for victim in start.victims for host in victim.gpus_on)
    for job in spare_order(_streams(round_, round_.state.spare_lines, _may_fit(round_)), round_.spare_held):
        if round_.effort.out_of_picks:
            break
        places = (round_.place(job, avoid) for avoid in hosts_to_avoid(job, changing_hands))
        if placements := next(filter(None, places), None):
            round_.pick(Start(job, placements))


def next_try(round_: Round, job: Job) -> float:
    """A job that Kueue keeps refusing would keep GPUs idle with each turn, so its turns grow further apart."""
    if not job.miss:
        return 0.0
    doublings = min(job.miss.count - 1, 10)
    return job.miss.at + min(LONGEST_PAUSE, round_.snapshot.handover_timeout * ((1 << doublings) - 1))


def _serve(round_: Round, streams: Streams, search: Search, bounded: bool = True) -> None:
    """Seeks room for each job in turn, while effort lasts. A budget at its `maxGpus` finds room only within itself."""
    round_.effort.renew()
    full: set[str] = set()
    for job in budgeted_order(streams, round_.standings):
        if round_.effort.spent if bounded else round_.effort.out_of_picks:
            return
        shut_out = job.gpus and full.intersection(round_.standings.path(job.team))
        if job.id in round_.picks or shut_out or not round_.could_ever_fit(job):
            continue
        round_.effort.waiter()
        start = None
        if job.idle_only:
            start = None if round_.capped(job) else on_idle_gpus(round_, job)
        elif not (budget := round_.capped(job)):
            start = search(job)
        elif job.gpus <= round_.tree.ceilings[budget] and not (start := swap_under_ceiling(round_, job, budget)):
            full.add(budget)  # Or smaller jobs would keep it out for ever.
        if start:
            round_.pick(start)


def _serve_a_sample(round_: Round, search: Search) -> None:
    """Jobs at the front that keep finding no room must not hide the others for ever.

    Each second has its teams, and only the first few jobs of each are tried.
    """
    teams = sorted(round_.state.lines)
    first = int(round_.now) * _SAMPLED_TEAMS % max(1, len(teams))
    sample = {team: round_.state.lines[team] for team in (teams + teams)[first : first + _SAMPLED_TEAMS]}
    fronts = {team: islice(jobs, _SAMPLED_TEAMS // len(sample)) for team, jobs in _streams(round_, sample).items()}
    _serve(round_, fronts, search, bounded=False)


def _may_fit(round_: Round) -> Callable[[Job], bool]:
    idle, widest = round_.idle, max(round_.floor.free.values(), default=0)
    return lambda job: job.gpus <= idle and job.pod_sets[0].gpus <= widest


def _streams(round_: Round, lines: Mapping[str, Line], wanted: Callable[[Job], bool] | None = None) -> Streams:
    def served(job: Job) -> bool:
        return job.id in round_.picks or job.id in round_.calendar.reservations

    if round_.effort.out_of_picks:
        return {}
    streams = {}
    for team, line in lines.items():
        lanes = [lane for lane in line.values() if not wanted or wanted(lane[0])]
        if lanes := [lane for lane in lanes if not lane[0].miss or next_try(round_, lane[0]) <= round_.now]:
            streams[team] = team_order(lanes, round_.rules, round_.now, served)
    return streams


def _debug_allowance(round_: Round, team: str) -> float:
    """How many more GPUs of the team's debug jobs may go first. Beyond that they are first only within the team."""
    state, rules = round_.state, round_.rules
    part = round_.standings.ledger.floor[team] * round_.tree.pool_share[team]  # Any jobs would get it that much.
    if round_.standings.ledger.unspent[team] > 0:
        part = max(part, _DEBUG_OF_POOL)
    jobs = [*state.by_end.get(team, ()), *(job for job in state.starting.values() if job.team == team)]
    return max(rules.debug_gpus, part * state.capacity) - sum([job.gpus for job in jobs if is_debug(job, rules)])
