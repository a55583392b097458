"""A job's life under fairtime, as one pure function.

    parked --choose--> chosen --Kueue reserves--> at the gate --open gate--> running --name victim--> Kueue evicts
      ^                   |                            |                                                   |
      +------ park -------+------ deactivate, park ----+---------------------- end turn, park -------------+

`transition` takes what is observed of a Workload, what the cycle has decided for it, and the time. It returns the
next step, with the writes that make it. `as_job` goes the other way, and shows the policy where a job stands. The
controller, the simulator and the policy's tests all drive these two, and differ only in where the writes go.

Each order of writes is safe to cut short: the next cycle, of any replica, picks it up from the Workload. And a step
that has been taken writes nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from fairtime.kueue.state import (
    ExtensionRecord,
    MissRecord,
    Observed,
    PlaceRecord,
    SetbackRecord,
    State,
    StopRecord,
    TurnRecord,
)
from fairtime.model.jobs import Job, Miss, Phase, Placement, PodSet, Reservation, Turn
from fairtime.model.plan import Extension, Notice, PoolPlan, Stop, Withdrawal
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import format_time

TOP = 2_147_483_647
"""Every chosen and running job. Our queues preempt only lower priorities, so Kueue does not try to stop it."""
LOW = 2_000_001_001
"""Named victims. It lies above any pod PriorityClass, so a newcomer seldom stops one before the chosen job does."""

_NUDGE_SECONDS = 3.0
_EVICTION_SECONDS = 3.0
"""How long Kueue gets to finish an eviction by itself."""
_LONGEST_REFUSAL = 500
_EXCUSED = ("Deactivated", "NodeFailures")
"""Evictions that the promise of protection does not cover: by the job's owner, and for a lost host."""
_NO_HOSTS = frozenset[str]()
HOST_FAILURES = (Code.HOST_SICK, Code.HOST_LOST, Code.DRAINED_NOW)
"""Stops after which a job keeps its place in line."""
_OUTSIDE = Reason(Code.STARTING, "It needs no more GPUs, and starts outside the pool.")


class Contract(NamedTuple):
    """The terms of a turn."""

    window: float
    resumable: bool = True
    notice: float = 0.0


class Request(NamedTuple):
    """A job as its owner submitted it. The fields are those of `Job`."""

    id: str
    name: str
    team: str
    queue: str
    pod_sets: tuple[PodSet, ...]
    contract: Contract
    created_at: float
    deadline: float | None = None
    expected_runtime: float | None = None
    anchors: frozenset[str] = frozenset()
    replica: bool = False
    """It replaces a stopped replica, and must not pass for a job that has had no turn."""
    grace: float = 0.0
    guaranteed: bool = False
    user: str = ""
    priority: int = 0
    extend_to: float | None = None
    pools: tuple[str, ...] = ()


def as_job(workload: Observed, request: Request, placements: tuple[Placement, ...], now: float, settle: float) -> Job:
    """The policy's view of a job. `placements` are those of Kueue's that lie in the pool.

    For `settle` seconds after a job is raised, an eviction that Kueue had decided on before may still land.
    """
    state, contract, running = workload.state, request.contract, workload.running
    record, miss, reservation, turn = state.turn, state.miss, state.reservation, None
    if running:
        phase, reservation = Phase.RUNNING, None
    elif workload.leaving:
        phase, placements = Phase.WAITING, ()
    elif not record:
        phase = Phase.WAITING
    elif workload.reserved:
        # If Kueue placed it knowing its priority, it can have no eviction in flight from before.
        knew = workload.answer is not None and workload.answer.generation >= record.generation
        phase, turn = Phase.AT_GATE, Turn(record.at, 0 if knew else record.at + settle)
        # Kueue packs pods by what it knows of them, which leaves out much. It may also admit only some of them.
        if placements != record.placements and _covers(record.placements, request.pod_sets):
            placements = record.placements
    else:
        phase, placements = Phase.CHOSEN, record.placements
        turn = Turn(now if record.delayed else record.at, 0, _refusal(workload))
    if reservation and not (contract.window and _covers(reservation.placements, request.pod_sets)):
        reservation = None  # A job that has been resized since needs a new one.
    expected = contract.window if request.expected_runtime is None else request.expected_runtime
    had_a_turn = state.last_stop is not None and state.last_stop.code != Code.PODS_DID_NOT_START
    started_at = workload.started_by(now) if running else 0.0
    claimed = bool(record and record.guaranteed and (turn or now < started_at + contract.window))
    return Job(
        id=request.id,
        name=request.name,
        team=request.team,
        queue=request.queue,
        pod_sets=request.pod_sets,
        window=contract.window,
        queued_at=request.created_at if (since := _in_line_since(state)) is None else since,
        has_run=had_a_turn or request.replica,
        phase=phase,
        placements=placements,
        turn=turn,
        miss=Miss(miss.count, miss.at, frozenset(miss.hosts), miss.refusal) if miss else None,
        started_at=started_at,
        yields_to=state.stop.successor if running and state.stop else None,
        deadline=request.deadline,
        remaining=max(0.0, expected - state.ran),
        reservation=reservation,
        notice=contract.notice,
        stop_at=state.stop_at if running else None,
        anchors=request.anchors,
        was_stopped=had_a_turn and not state.place,
        last_hosts=frozenset(state.place.hosts) if state.place and not running else _NO_HOSTS,
        grace=request.grace,
        guaranteed=claimed or (request.guaranteed and contract.window > 0),
        claimed=claimed,
        covered=running and state.covered,
        timed=request.expected_runtime is not None,
        user=request.user,
        priority=request.priority,
        pools=request.pools,
        extend_to=request.extend_to and _unanswered(workload, request.extend_to, now),
    )


def _unanswered(workload: Observed, extend_to: float, now: float) -> float | None:
    """A request stays on the job, where later runs and replicas find it."""
    state = workload.state
    answered = state.extension and state.extension.asked == extend_to
    return (
        extend_to
        if state.turn and workload.admitted_at and workload.running and now < extend_to and not answered
        else None
    )


def _in_line_since(state: State) -> float | None:
    """None is since it was submitted."""
    if state.place:
        return state.place.queued_at
    return state.last_stop.at if state.last_stop else None


def _refusal(workload: Observed) -> str | None:
    answer = workload.answer
    said = answer.message if answer and answer.generation == workload.generation else None
    return None if said is None or "Pending the preemption" in said else said


def _covers(placements: Iterable[Placement], pod_sets: Iterable[PodSet]) -> bool:
    placed: Counter[int] = Counter()
    for placement in placements:
        placed[placement.pod_set] += placement.pods
    return dict(placed) == {index: pod_set.pods for index, pod_set in enumerate(pod_sets) if pod_set.pods}


@dataclass(slots=True)
class Decision:
    """What one cycle wants of a job. `decide` fills in the plan's part, and the caller the rest."""

    start: tuple[Placement, ...] | None = None
    ready: bool = False
    stop: Stop | None = None
    notice: Notice | None = None
    withdrawal: Withdrawal | None = None
    reservation: Reservation | None = None
    covered: bool = False
    extension: Extension | None = None

    reason: Reason | None = None
    """What it is to be told. A job that does not run is left alone until there is one."""
    contract: Contract | None = None
    timeout: float = 0.0
    """How long Kueue gets to place it."""
    planned: bool = True
    """The policy was shown it."""
    foreign: bool = False
    """It is now in a queue that is not fairtime's."""
    only_outside: bool = False
    """All that it has left to run is outside the pool, for which it needs no turn of the policy's."""
    podless: bool = False
    """Its pods are queued themselves, and it has none."""
    old_flavor: bool = False
    """It was placed before its pool was changed, and Kueue preempts only within a flavor."""
    setback: SetbackRecord | None = None
    """To be recorded if it is stopped because its pods did not start."""


def decide(plan: PoolPlan, stored: Mapping[str, Reservation] | None = None) -> defaultdict[str, Decision]:
    """The plan, job by job. A job that it leaves out is to be protected if it runs, and to wait if it does not.

    A caller that steps only the jobs with news gives the reservations that parked jobs have. Those that stand are
    then left out, and those that are lost put in.
    """
    decisions: defaultdict[str, Decision] = defaultdict(Decision)
    if plan.reservations != (stored := stored or {}):
        for job_id in _differing(plan.reservations, stored):
            decisions[job_id].reservation = plan.reservations.get(job_id)
    for job_id in (*plan.notices, *plan.extensions):
        decisions[job_id].notice, decisions[job_id].extension = plan.notices.get(job_id), plan.extensions.get(job_id)
    for job_id in plan.covered:
        decisions[job_id].covered = True
    for withdrawal in plan.withdrawals:
        decisions[withdrawal.job.id].withdrawal = withdrawal
    for job in plan.ready:
        decisions[job.id].ready = True
    for start in plan.starts:
        decision = decisions[start.job.id]
        decision.start, decision.covered = start.placements, start.guaranteed
    for stop in plan.stops:
        successor = stop.successor
        # Nobody is stopped for a job whose start has been put off.
        if not successor or successor.phase is not Phase.WAITING or decisions[successor.id].start is not None:
            decisions[stop.job.id].stop = stop
    return decisions


def _differing(new: Mapping[str, Reservation], old: Mapping[str, Reservation]) -> list[str]:
    return [name for name in {**new, **old} if (one := new.get(name)) is not (other := old.get(name)) and one != other]


class Edit(NamedTuple):
    """One write to the annotation and the spec."""

    state: State
    priority: int
    active: bool
    pin: str | None = None
    """A nonce, to pin it to the hosts of its turn. An old pin comes off once the turn is over."""


class Answer(NamedTuple):
    """One write to the gate and to fairtime's condition."""

    gate: str
    reason: Reason
    news: bool = False
    """The job's owner has not been told this yet."""


class ReleaseQuota:
    """What Kueue does at the end of an eviction."""


Write = Edit | Answer | ReleaseQuota


class Step(Enum):
    NONE = auto()
    PARK = auto()
    RESERVE = auto()
    """A parked job gets, changes or loses its reservation."""
    REWORD = auto()
    DEACTIVATE = auto()
    CHOOSE = auto()
    FOLLOW_UP = auto()
    OPEN_GATE = auto()
    PROTECT = auto()
    NAME_VICTIM = auto()
    EVICT = auto()
    END_TURN = auto()
    STAND_ASIDE = auto()
    MEND = auto()
    """Sets right what Kueue has undone or left undone."""


class Transition(NamedTuple):
    step: Step
    state: State
    """Once all the writes are made."""
    writes: tuple[Write, ...] = ()


def transition(workload: Observed, decision: Decision, now: float) -> Transition:
    """The first case that applies is the job's next step."""
    reason = decision.reason
    if decision.start is not None:
        assert reason
        return _choose(workload, decision, decision.start, reason, now)
    if in_line(workload, decision):
        return _keep_in_line(workload, decision)
    running = workload.running
    if not running and workload.interrupted:
        return _end_turn(workload, now)
    if (workload.reassigned or decision.podless) and (loose_end := _loose_end(workload, decision, now)):
        return Transition(Step.MEND, workload.state, (loose_end,))
    if _aside(workload, decision):
        return _stand_aside(workload, reason)
    if running:
        return _stop(workload, decision, decision.stop, now) if decision.stop else _protect(workload, decision, now)
    return _before_start(workload, decision, now)


def _before_start(workload: Observed, decision: Decision, now: float) -> Transition:
    """For a job that has a turn, or has quota without one."""
    reason = decision.reason
    if decision.only_outside and not workload.state.turn:
        return _choose(workload, decision, (), _OUTSIDE, now)
    if not reason or (decision.only_outside and not workload.reserved):
        return Transition(Step.NONE, workload.state)
    if decision.ready or decision.only_outside:
        return _open_gate(workload, reason)
    if decision.planned and workload.state.turn and not (workload.leaving or decision.withdrawal):
        return _follow_up(workload, workload.state.turn, reason, decision.timeout, now)
    return _park(workload, decision, reason, Step.PARK)


def in_line(workload: Observed, decision: Decision) -> bool:
    """It holds nothing and is in the middle of nothing, so no handover waits for its writes."""
    state = workload.state
    if state.turn or state.deactivated or workload.reserved or decision.only_outside:
        return False
    return not _aside(workload, decision)


def _aside(workload: Observed, decision: Decision) -> bool:
    return decision.foreign or not (workload.active or workload.state.deactivated)


def _keep_in_line(workload: Observed, decision: Decision) -> Transition:
    if reason := decision.reason:
        if decision.reservation != workload.state.reservation:
            return _park(workload, decision, reason, Step.RESERVE)
        if not workload.parked:
            return _park(workload, decision, reason, Step.PARK)
        if not workload.says(reason):
            return _park(workload, decision, reason, Step.REWORD)
    return Transition(Step.NONE, workload.state)


def _park(workload: Observed, decision: Decision, reason: Reason, step: Step) -> Transition:
    """With its gate at Retry, Kueue neither places a job nor preempts for it."""
    state = workload.state.but(turn=None, stop=None, reservation=decision.reservation)
    if miss := decision.withdrawal and decision.withdrawal.miss:
        hosts, refusal = tuple(sorted(miss.hosts)), miss.refusal[:_LONGEST_REFUSAL]
        state = state.but(miss=MissRecord(miss.at, miss.count, hosts, refusal))
    lowered = min(workload.priority, LOW)
    if workload.reserved:
        # Retry would free its quota too, but Kueue resets the check and may hand the quota straight back.
        state = state.but(deactivated=state.deactivated or workload.active)
        return Transition(Step.DEACTIVATE, state, _edit(workload, state, lowered, active=False))
    writes = () if state is workload.state else _edit(workload, state, lowered)
    priority = lowered if writes else workload.priority
    # Never Rejected: if Kueue then placed it from an old copy, it would deactivate it.
    writes += _answer(workload, "Retry", reason)
    if state.deactivated:
        state = state.but(deactivated=False)
        writes += (Edit(state, priority, active=True),)
    return Transition(step, state, writes)


def _choose(
    workload: Observed, decision: Decision, placements: tuple[Placement, ...], reason: Reason, now: float
) -> Transition:
    """The edit comes last, since it is what wakes Kueue."""
    assert decision.contract
    turn = TurnRecord(now, *decision.contract, placements, workload.generation + 1, guaranteed=decision.covered)
    state = workload.state.but(turn=turn, stop=None, deactivated=False)
    edit = Edit(state, TOP, True, _nonce(turn, 0))
    shut = workload.gate == "Pending" or (workload.reserved and workload.gate is None)
    if shut and not (workload.verdict and workload.verdict.true):
        return Transition(Step.CHOOSE, state, (edit,))
    return Transition(Step.CHOOSE, state, (Answer("Pending", reason), edit))


def _follow_up(workload: Observed, turn: TurnRecord, reason: Reason, timeout: float, now: float) -> Transition:
    """Kueue looks at a waiting job again only when its spec changes, so a chosen one is nudged for a while."""
    awaits_exit = reason.code is Code.AWAITING_EXIT
    writes = _answer(workload, "Pending", reason) if awaits_exit or workload.gate != "Pending" else ()
    if workload.reserved:
        return Transition(Step.FOLLOW_UP, workload.state, writes + _edit(workload, workload.state, TOP))
    if turn.delayed != awaits_exit:
        turn = replace(turn, delayed=awaits_exit, at=now)
    nudges = 0 if turn.delayed else max(0, int(min(now - turn.at, timeout - _NUDGE_SECONDS) // _NUDGE_SECONDS))
    state = workload.state.but(turn=turn)
    return Transition(Step.FOLLOW_UP, state, writes + _edit(workload, state, TOP, pin=_nonce(turn, nudges)))


def _nonce(turn: TurnRecord, nudges: int) -> str:
    """No two jobs share one, or Kueue would take them for alike and try only one."""
    return f"{turn.at:.6f}-{nudges}"


def _open_gate(workload: Observed, reason: Reason) -> Transition:
    if workload.priority != TOP:
        return Transition(Step.MEND, workload.state, _edit(workload, workload.state, TOP))
    return Transition(Step.OPEN_GATE, workload.state, (Answer("Ready", reason),))


def _protect(workload: Observed, decision: Decision, now: float) -> Transition:
    """Also adopts a job that was admitted without fairtime, and takes back a stop or notice that is not needed."""
    turn, contract, notice = workload.state.turn, decision.contract, decision.notice
    if contract and not turn:
        turn = TurnRecord(workload.admitted_at or now, *contract)
    state = workload.state.but(turn=turn, stop=None, stop_at=notice.at if notice else None, covered=decision.covered)
    if turn and (answer := decision.extension):
        # The policy counts from the latest moment at which it can have started, and the job is told the earliest.
        longer = replace(turn, window=answer.window // 1 + workload.TIME_STEP, extended=True) if answer.window else turn
        state = state.but(turn=longer, extension=ExtensionRecord(answer.asked, bool(answer.window), str(answer.reason)))
    writes, reason = _edit(workload, state, TOP), notice.reason if notice else decision.reason
    if contract and reason:
        writes += _answer(workload, "Ready", reason)
    return Transition(Step.PROTECT, state, writes)


def _stop(workload: Observed, decision: Decision, stop: Stop, now: float) -> Transition:
    """The record comes first: until it is stored, the shield refuses the eviction."""
    state, successor = workload.state, stop.successor.id if stop.successor else ""
    if not state.stop or state.stop.successor != successor:
        setback = decision.setback if stop.reason.code is Code.PODS_DID_NOT_START else None
        state = state.but(stop=StopRecord.of(stop.reason, now, successor, stop.rule or ""), setback=setback)
        return Transition(Step.NAME_VICTIM, state, _edit(workload, state, LOW))
    out_of_reach = decision.old_flavor and stop.successor and stop.successor.phase is Phase.CHOSEN
    if (stop.outright or out_of_reach) and workload.gate == "Ready":
        return Transition(Step.EVICT, state, (Answer("Retry", stop.reason),))
    # When Kueue restarts, it sets the priority of a WorkloadPriorityClass again.
    return Transition(Step.MEND, state, _edit(workload, state, LOW))


def _end_turn(workload: Observed, now: float) -> Transition:
    """Records a stop. Left at the top priority, the job would come back and preempt in its own right."""
    state, verdict = workload.state, workload.verdict
    assert state.turn
    assert verdict
    at = workload.eviction.since if workload.eviction else now
    stop = (
        replace(state.stop, at=at) if state.stop else _unplanned_stop(workload, verdict.since + state.turn.window, now)
    )
    # A job whose pods did not start has lost nothing that it could not resume.
    setback = state.setback if stop.code == Code.PODS_DID_NOT_START else None
    hosts = tuple(sorted({placement.host for placement in state.turn.placements}))
    ended = State(
        last_stop=stop,
        place=PlaceRecord(hosts, _in_line_since(state)) if stop.code in HOST_FAILURES else None,
        setback=setback,
        extension=state.extension,
        ran=state.ran if setback else state.ran + max(0.0, stop.at - verdict.since),
        stops=state.stops + 1,
        deactivated=state.deactivated,
    )
    comes_back = state.turn.resumable or setback is not None
    return Transition(Step.END_TURN, ended, (Edit(ended, LOW, workload.active and comes_back),))


def _unplanned_stop(workload: Observed, protected_until: float, now: float) -> StopRecord:
    """For a job that was stopped although fairtime had not named it."""
    if workload.on_hold:
        return StopRecord.of(Reason(Code.INTERRUPTED, "It was scaled to 0."), now)
    # Kueue clears the record of an eviction as soon as it gives the job quota again.
    eviction = workload.eviction
    at, why = (eviction.since, eviction.message) if eviction else (now, "its reason is no longer on record")
    if at < protected_until and not (eviction and eviction.reason.startswith(_EXCUSED)):
        message = f"It was protected until {format_time(protected_until)}, but Kueue stopped it: {why}"
        return StopRecord.of(Reason(Code.WINDOW_BROKEN, message), at)
    return StopRecord.of(Reason(Code.INTERRUPTED, f"Kueue stopped it: {why}"), at)


def _loose_end(workload: Observed, decision: Decision, now: float) -> Write | None:
    """Ends what would keep Kueue from ever taking the job's quota back."""
    verdict, eviction = workload.verdict, workload.eviction
    if workload.reassigned and (workload.admitted_at is not None or workload.leaving):
        assert workload.gate
        assert verdict
        # The last answer again, without the hosts that went with it.
        return Answer(workload.gate, Reason(Code(verdict.reason), verdict.message))
    # Where pods are queued themselves, Kueue finishes an eviction for a pod of the job, so never if it has none.
    overdue = workload.reserved and eviction and now > eviction.since + _EVICTION_SECONDS
    return ReleaseQuota() if overdue and decision.podless else None


def _stand_aside(workload: Observed, reason: Reason | None) -> Transition:
    """For a job that its owner has deactivated, or that is now in someone else's queue."""
    state = workload.state
    writes: tuple[Write, ...] = ()
    if state.turn or state.deactivated or state.reservation:
        active = state.deactivated or workload.active
        state = state.but(turn=None, stop=None, stop_at=None, reservation=None, deactivated=False)
        writes += _edit(workload, state, min(workload.priority, LOW), active)
    if reason and workload.verdict and not workload.says(reason):
        writes += _answer(workload, "Retry", reason)
    return Transition(Step.STAND_ASIDE, state, writes)


def _edit(
    workload: Observed, state: State, priority: int, active: bool | None = None, pin: str | None = None
) -> tuple[Write, ...]:
    """Nothing, if the Workload is like that already."""
    active = workload.active if active is None else active
    same = state is workload.state and priority == workload.priority and active == workload.active
    return () if same and pin in (None, workload.pin) else (Edit(state, priority, active, pin),)


def _answer(workload: Observed, gate: str, reason: Reason) -> tuple[Write, ...]:
    """Likewise."""
    news = not workload.says(reason)
    return (Answer(gate, reason, news),) if news or workload.gate != gate or workload.needs_requeue else ()
