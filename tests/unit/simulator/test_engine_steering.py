"""How the engine shows the cluster to the policy, and carries its plans out."""

import logging
from dataclasses import replace

import pytest

from fairtime import policy
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Phase, Placement, Reservation
from fairtime.model.tree import Budget, Grant, Rules
from fairtime.simulator.engine import play
from fairtime.simulator.scenario import Fault
from fairtime.simulator.schedule import Outcome
from fairtime.simulator.schedule import Reservation as Promise
from tests.unit.simulator.stories import crowd, job, runs_of, story


@pytest.fixture
def on_each_pass(monkeypatch):
    """Lets a test look at each snapshot and its plan, and change the plan."""
    real = policy.plan

    def install(look):
        def plan(snapshot, explain):
            result = real(snapshot, explain=explain)
            look(snapshot, result["main"])
            return result

        monkeypatch.setattr(policy, "plan", plan)

    return install


def test_a_waiter_takes_over_as_soon_as_a_window_ends():
    schedule = play(story(job("holder", "a", hours=20, window=2 * HOUR), job("waiter", "b", at=60)))

    first, (waiter,) = runs_of(schedule, "holder")[0], runs_of(schedule, "waiter")
    assert (first.end, first.outcome) == (first.start + 2 * HOUR, Outcome.PREEMPTED)
    assert first.end < waiter.start < first.end + 2


@pytest.mark.parametrize(("since", "until", "first"), [(0, 2, "b"), (0, 0.5, "a"), (2, 3, "a")])
def test_a_grant_changes_whose_turn_it_is_while_it_holds(since, until, first):
    budgets = Budget("a", 3), Budget("b", 2), Budget("c", 5)
    scenario = story(job("holder", "c"), job("a", "a", at=1), job("b", "b", at=1), budgets=budgets)
    grant = Grant("a", "b", 0.25, since * HOUR, until * HOUR, "a deadline", "main")

    schedule = play(replace(scenario, tree=replace(scenario.tree, grants=(grant,))))

    assert schedule.runs[1].job == first


def test_a_job_that_is_not_resumable_is_not_requeued():
    schedule = play(story(job("spare", "a", window=0, resumable=False), job("other", "b", at=60)))

    assert [run.outcome for run in runs_of(schedule, "spare")] == [Outcome.PREEMPTED]


def test_a_job_is_drained_from_its_sick_host_when_its_window_ends():
    schedule = play(story(job("job", "a", hours=3), hosts=2, faults=[Fault(0, 60, 10 * HOUR)]))

    drained, moved = schedule.runs
    assert (drained.end, drained.outcome) == (drained.start + HOUR, Outcome.DRAINED)
    assert (moved.hosts, moved.outcome) == ((1,), Outcome.FINISHED)
    assert moved.start < drained.end + 5


@pytest.mark.parametrize("seed", range(3))
def test_kueue_carries_out_every_turn_that_the_policy_gives(seed, caplog):
    with caplog.at_level(logging.DEBUG, "fairtime.simulator"):
        schedule = play(crowd(seed))

    assert any(run.outcome is Outcome.PREEMPTED for run in schedule.runs)
    assert caplog.messages == []


def test_without_the_right_quotas_kueue_stops_nobody_and_the_turn_times_out(on_each_pass):
    misses = []

    def spoil_quotas(snapshot, plan):
        misses.extend(withdrawal.miss for withdrawal in plan.withdrawals)
        if snapshot.now < 100:
            plan.quotas, plan.unassigned = {"a": 8, "b": 0}, 0

    on_each_pass(spoil_quotas)
    schedule = play(story(job("spare", "a", window=0), job("waiter", "b", at=60)))

    assert (misses[0].at, misses[0].count) == (75, 1)
    assert "couldn't assign" in misses[0].refusal
    assert 100 <= runs_of(schedule, "spare")[0].end < runs_of(schedule, "waiter")[0].start < 400


def test_a_job_is_shown_with_what_its_owner_declared_less_what_it_has_run(on_each_pass):
    starts = []
    on_each_pass(lambda _, plan: starts.extend(start.job for start in plan.starts if start.job.id == "spare"))

    jobs = job("spare", "a", hours=9, window=0, expected=3 * HOUR, deadline=20 * HOUR), job("other", "b", at=HOUR)
    play(story(*jobs, handover_seconds=0))

    assert [(each.team, each.has_run, each.queued_at, each.remaining, each.deadline) for each in starts] == [
        ("a", False, 0, 3 * HOUR, 20 * HOUR),
        ("a", True, HOUR, 2 * HOUR, 20 * HOUR),
    ]


@pytest.mark.parametrize(("expected", "first"), [(0, "sooner"), (None, "later")])
def test_an_expected_runtime_of_zero_is_not_the_window(expected, first):
    sooner = job("sooner", "a", at=1, deadline=5 * HOUR, expected=HOUR)
    later = job("later", "a", at=1, deadline=6 * HOUR, window=4 * HOUR, expected=expected)

    schedule = play(story(job("holder", "a"), sooner, later))

    assert min(("sooner", "later"), key=lambda name: runs_of(schedule, name)[0].start) == first


def test_usage_slides_over_its_window_and_leaves_spare_jobs_out(on_each_pass):
    readings = {}
    on_each_pass(lambda snapshot, _: readings.update({snapshot.now: snapshot.usage}))

    jobs = job("paid", "a", hours=24, gpus=4), job("free", "b", hours=24, gpus=4, window=0), job("huge", "b", pods=2)
    play(story(*jobs, rules=Rules(usage_window=56 * HOUR), days=3, handover_seconds=0))

    assert readings[14 * HOUR].gpu_seconds == {"main": {"a": 4 * 14 * HOUR, "b": 0}}
    assert readings[70 * HOUR].gpu_seconds == {"main": {"a": 4 * 10 * HOUR, "b": 0}}
    assert [readings[hours * HOUR].coverage for hours in (0, 14, 70)] == [0, 0.25, 1]


def test_the_same_usage_is_shown_until_the_next_reading(on_each_pass):
    readings = {}
    on_each_pass(lambda snapshot, _: readings.update({snapshot.now: snapshot.usage}))

    play(story(job("first", "a", at=310), job("second", "a", at=320), days=0.01))

    assert readings[310] is readings[320]
    assert (readings[320].measured_at, readings[600].measured_at) == (300, 600)


def test_a_booking_stays_on_its_job_and_each_new_promise_is_recorded(on_each_pass):
    shown = {}

    def book(snapshot, plan):
        state = snapshot.pools["main"]
        waiting = [each for line in state.lines.values() for lane in line.values() for each in lane]
        shown[snapshot.now] = next((each.reservation for each in waiting if each.id == "huge"), None)
        placements = (Placement("gpu-0", 0, 2),)
        plan.reservations = (
            {"huge": Reservation(0, 1000 if snapshot.now < 600 else 1111, placements)} if snapshot.now < 1111 else {}
        )

    on_each_pass(book)
    schedule = play(story(job("huge", "a", pods=2), days=0.02))

    assert schedule.reservations == [Promise("huge", 0, 1000), Promise("huge", 600, 1111)]
    assert [shown[time] and shown[time].at for time in (0, 300, 900, 1111, 1200)] == [None, 1000, 1111, 1111, None]


def test_the_gate_stays_shut_until_the_policy_opens_it(on_each_pass, monkeypatch):
    phases = set()

    def keep_shut(snapshot, plan):
        phases.update(each.phase for each in snapshot.pools["main"].starting.values())
        plan.ready = plan.ready if snapshot.now >= 600 else []

    monkeypatch.setattr(policy, "ready", lambda snapshot, pool: [])
    on_each_pass(keep_shut)

    assert play(story(job("job", "a"))).runs[0].start == 600
    assert phases == {Phase.AT_GATE}
