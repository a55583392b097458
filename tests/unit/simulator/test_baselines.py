"""Kueue without fairtime."""

from collections import Counter

import pytest

from fairtime.model.durations import HOUR
from fairtime.model.tree import Budget
from fairtime.simulator.engine import play
from fairtime.simulator.scenario import Fault
from fairtime.simulator.schedule import Outcome
from tests.unit.simulator.stories import job, runs_of, story


def test_static_quotas_are_reclaimed_inside_a_window():
    jobs = job("own", "a", hours=5), job("lent", "a", at=10, hours=5), job("owner", "b", at=600)

    schedule = play(story(*jobs, hosts=2), "kueue")

    stopped, resumed = runs_of(schedule, "lent")
    (owner,) = runs_of(schedule, "owner")
    assert (stopped.end, stopped.outcome) == (600, Outcome.PREEMPTED)
    assert owner.start == pytest.approx(600, abs=2)
    assert resumed.start == pytest.approx(owner.end, abs=2)


def test_a_spare_job_makes_way_even_for_a_borrower():
    schedule = play(story(job("spare", "a", window=0), job("borrower", "a", at=60)), "kueue")

    assert runs_of(schedule, "spare")[0].outcome is Outcome.PREEMPTED
    assert runs_of(schedule, "borrower")[0].start == pytest.approx(60, abs=2)


def test_a_job_that_is_not_resumable_is_not_requeued():
    schedule = play(story(job("spare", "a", window=0, resumable=False), job("other", "b", at=60)), "kueue")

    assert [run.outcome for run in runs_of(schedule, "spare")] == [Outcome.PREEMPTED]


def test_a_job_that_is_preempted_before_its_pods_start_has_no_run_for_it():
    jobs = job("spare", "a", window=0), job("other", "b", at=1)

    schedule = play(story(*jobs, handover_seconds=10), "kueue")

    assert [(run.job, run.outcome) for run in schedule.runs] == [("other", "finished"), ("spare", "finished")]
    assert schedule.false_starts == [1]


def test_queues_that_preempt_one_another_in_a_circle_do_not_flood_the_schedule():
    budgets = Budget("x", 1), Budget("a", 2, "x"), Budget("b", 1, "x"), Budget("y", 2), Budget("c", 1, "y")
    wanted = [("b", 4), ("c", 8), ("c", 8), ("a", 8)]
    jobs = [job(f"j{number}", team, number * 60, 99, gpus) for number, (team, gpus) in enumerate(wanted)]

    stops = Counter(run.job for run in play(story(*jobs, hosts=2, budgets=budgets), "kueue").runs)

    assert 10 < max(stops.values()) < 200


def test_at_the_top_priority_nobody_is_stopped_and_the_oldest_job_that_fits_goes_first():
    jobs = (
        job("spare", "a", hours=3, gpus=4, window=0),
        job("large", "b", at=10),
        job("small", "a", at=20, gpus=4),
        job("later", "b", at=30, gpus=4),
    )

    schedule = play(story(*jobs), "priority")

    assert [run.job for run in schedule.runs] == ["spare", "small", "later", "large"]
    assert {run.outcome for run in schedule.runs} == {Outcome.FINISHED}


@pytest.mark.parametrize("policy", ["kueue", "priority"])
def test_a_sick_host_keeps_its_jobs_and_takes_no_more(policy):
    jobs = job("old", "a", hours=3, gpus=4), job("new", "b", at=HOUR, gpus=4)

    schedule = play(story(*jobs, faults=[Fault(0, 60, 5 * HOUR)]), policy)

    assert [run.outcome for run in runs_of(schedule, "old")] == [Outcome.FINISHED]
    assert runs_of(schedule, "new")[0].start == pytest.approx(5 * HOUR, abs=2)
