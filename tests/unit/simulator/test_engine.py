"""What holds under every policy."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest

from fairtime.model.durations import HOUR
from fairtime.simulator.engine import POLICIES, play
from fairtime.simulator.scenario import Fault
from fairtime.simulator.schedule import Outcome
from tests.unit.simulator.stories import crowd, job, runs_of, story

every_policy = pytest.mark.parametrize("policy", POLICIES)


@cache
def crowded(policy):
    return play(crowd(), policy)


@every_policy
def test_a_job_starts_after_a_handover_and_runs_for_its_duration(policy):
    (run,) = play(story(job("gang", "a", at=100, hours=2, pods=2), hosts=2, handover_seconds=10), policy).runs

    assert 105 <= run.start <= 115
    assert run.end - run.start == pytest.approx(2 * HOUR)
    assert (run.outcome, run.hosts) == (Outcome.FINISHED, (0, 1))


@every_policy
def test_handovers_may_take_no_time(policy):
    schedule = play(story(job("first", "a"), job("second", "a"), handover_seconds=0), policy)

    assert [(run.start, run.end) for run in schedule.runs] == [(0, HOUR), (HOUR, 2 * HOUR)]


@every_policy
def test_the_end_cuts_a_run_short_and_a_job_that_never_fits_has_none(policy):
    scenario = story(job("long", "a", hours=30, gpus=1), job("huge", "b", pods=2))

    (run,) = play(scenario, policy).runs

    assert (run.job, run.end, run.outcome) == ("long", scenario.end, Outcome.RUNNING)


@pytest.mark.parametrize("policy", ["fairtime", "kueue"])
def test_a_stopped_job_keeps_its_progress_and_pays_for_its_restart(policy):
    jobs = job("spare", "a", hours=2, window=0), job("other", "b", at=HOUR)

    first, second = runs_of(play(story(*jobs, restart_seconds=300), policy), "spare")

    assert (first.outcome, second.outcome) == (Outcome.PREEMPTED, Outcome.FINISHED)
    assert first.end - first.start + second.end - second.start == pytest.approx(2 * HOUR + 300)


@every_policy
def test_each_job_stays_in_its_pool(policy):
    jobs = job("default", "a"), job("named", "a", pool="other"), job("queued", "a", at=10, pool="other")

    schedule = play(story(*jobs, pools=("main", "other")), policy)

    assert {run.job: run.hosts for run in schedule.runs} == {"default": (0,), "named": (1,), "queued": (1,)}
    assert runs_of(schedule, "queued")[0].start > HOUR


@every_policy
def test_a_job_goes_elsewhere_when_its_host_falls_sick_during_the_handover(policy):
    (run,) = play(story(job("job", "a"), hosts=2, handover_seconds=10, faults=[Fault(0, 2, HOUR)]), policy).runs

    assert run.hosts == (1,)
    assert run.start < 60


@every_policy
def test_a_host_stays_sick_when_one_fault_follows_another(policy):
    (run,) = play(story(job("job", "a"), faults=[Fault(0, HOUR, 2 * HOUR), Fault(0, 0, HOUR)]), policy).runs

    assert run.start == pytest.approx(2 * HOUR, abs=2)


@every_policy
def test_another_seed_gives_another_schedule(policy):
    assert play(crowd(), policy, seed=1) != crowded(policy)


def test_the_same_seed_gives_the_same_schedule_in_another_process(pytestconfig):
    script = (
        "from fairtime.simulator.engine import POLICIES, play; from tests.unit.simulator.stories import crowd;"
        "print([play(crowd(), policy) for policy in POLICIES])"
    )
    env = os.environ | {"PYTHONHASHSEED": "random"}

    output = subprocess.check_output([sys.executable, "-c", script], env=env, cwd=pytestconfig.rootpath, text=True)

    assert output == f"{[crowded(policy) for policy in POLICIES]}\n"


@every_policy
def test_nothing_before_a_job_finishes_depends_on_its_duration(policy):
    scenario, schedule, noon = crowd(), crowded(policy), 12 * HOUR
    done = {run.job for run in schedule.runs if run.outcome is Outcome.FINISHED and run.end <= noon}
    jobs = [each if each.job in done else replace(each, duration=each.duration * 10) for each in scenario.jobs]

    longer = play(replace(scenario, jobs=jobs), policy)

    def morning(schedule):
        return [(run.job, run.start, min(run.end, noon), run.hosts) for run in schedule.runs if run.start < noon]

    assert morning(longer) == morning(schedule)
    assert longer != schedule


def test_progress_is_reported_sparingly_and_up_to_the_end():
    scenario, reports = crowd(), []

    schedule = play(scenario, "priority", progress=reports.append)

    assert reports == sorted(reports)
    assert reports[-1] == scenario.end
    assert 10 < len(reports) < 300
    assert schedule == crowded("priority")


def test_an_unknown_policy_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="fairtime, kueue, priority"):
        play(story(), "slurm")
