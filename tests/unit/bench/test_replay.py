"""The parts of the replay that need no cluster."""

from dataclasses import replace
from pathlib import Path

import pytest

from bench.replay.comparison import Comparison, Figures
from bench.replay.contended import contended_day
from bench.replay.delays import TimedHistory, delays_of, typical_handover, with_quick_handovers
from bench.replay.live import Pace, replayable, schedule_of, work_done
from bench.replay.record import Record
from bench.replay.slurm import read_runs
from bench.replay.table import markdown, table
from e2e.lab import History, Run
from e2e.stack import StackError
from fairtime.model.durations import DAY
from fairtime.model.errors import InputError
from fairtime.simulator.cluster import Delays, Handover
from fairtime.simulator.engine import play
from fairtime.simulator.figures import figures
from fairtime.simulator.files import load_scenario
from fairtime.simulator.scenario import Submission
from fairtime.simulator.schedule import Outcome, Schedule
from fairtime.simulator.schedule import Run as Stretch
from tests.unit.simulator.stories import job, story

CONTENDED = contended_day()


def simulated(policy):
    return Figures.of(CONTENDED, play(CONTENDED, policy))


def seen(job, start, end=None):
    return Run("uid", job, "replay", "evals", 1, ("second",), start, start, end)


def test_the_default_scenario_is_contended_and_tells_policies_apart(monkeypatch):
    # Each reading costs a cycle: one in 10 minutes will do.
    monkeypatch.setattr("fairtime.simulator.cluster.READINGS_PER_WINDOW", 72)
    ours, first_come = simulated("fairtime"), simulated("priority")

    assert len(CONTENDED.jobs) >= 200
    assert 2 <= ours.demand_over_capacity <= 3
    assert not Comparison(ours, first_come).agrees


@pytest.mark.parametrize(("gap", "agrees"), [(5, True), (5.1, False)])
def test_occupancy_alone_can_fail_a_comparison(gap, agrees):
    model = simulated("priority")

    assert Comparison(replace(model, occupancy_pct=model.occupancy_pct - gap), model).agrees is agrees


@pytest.mark.parametrize(("stops", "agrees"), [(84, False), (85, True), (115, True), (116, False)])
def test_stops_alone_can_fail_a_comparison(stops, agrees):
    live = replace(simulated("priority"), preemptions=100)

    assert Comparison(live, replace(live, preemptions=stops)).agrees is agrees


def test_a_job_that_is_preempted_before_its_pods_start_counts_as_a_stop_on_both_sides():
    scenario, pace = story(job("spare", "a", window=0), job("other", "b", at=4), handover_seconds=10), Pace(2)
    model = pace.stretched(play(pace.compressed(scenario), "kueue"))
    live = Schedule([Stretch("spare", 0, 4, Outcome.PREEMPTED, (0,)), *model.runs])

    assert [Figures.of(scenario, each).preemptions for each in (live, model)] == [1, 1]
    warm = replace(scenario, warmup_days=3 / DAY), replace(scenario, warmup_days=5 / DAY)
    assert [Figures.of(each, model).preemptions for each in warm] == [1, 0]


def test_a_compressed_scenario_comes_to_the_same_schedule_where_no_timeout_matters():
    pace, scenario = Pace(256), replace(CONTENDED, handover_seconds=0)

    assert pace.stretched(play(pace.compressed(scenario), "priority")) == play(scenario, "priority")


def test_each_delay_is_timed_but_that_of_a_turn_that_passed():
    history = TimedHistory()

    def see(now, state, *true, uid="uid"):
        metadata = {"uid": uid, "name": "job-0", "namespace": "lab", "annotations": {"fairtime.dev/state": state}}
        since = {"status": "True", "reason": "", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}
        status = {"conditions": [{"type": each} | since for each in true], "admission": {"podSetAssignments": []}}
        spec = {"queueName": "evals", "podSets": [{"template": {}}]}
        history.see({"metadata": metadata, "spec": spec, "status": status}, False, now)

    see(100, "{}")
    see(102, "{}", "fairtime.dev/Turn")
    see(103, '{"turn":{}}')
    see(105, "{}")
    see(110, '{"turn":{}}')
    see(113, '{"turn":{}}', "QuotaReserved")
    see(114, '{"turn":{}}', "QuotaReserved", "Admitted")
    see(120, '{"turn":{}}', "QuotaReserved", "Admitted")
    see(121, "{}")
    see(122, '{"stop":{"successor":"uid"}}', uid="victim")
    see(123, '{"turn":{}}')
    see(130, '{"turn":{}}', "QuotaReserved", "Admitted")
    scenario = replace(CONTENDED, jobs=[Submission("job", "evals", submit=10, duration=100)], restart_seconds=5)
    live = Schedule([Stretch("job", 0, 60, Outcome.PREEMPTED, (0,)), Stretch("job", 200, 265, Outcome.FINISHED, (0,))])

    delays = delays_of(scenario, Pace(10, origin=98), history, live, cycles="50 9\n99 1\n103 3\n")

    assert delays == Delays([3], [2], [Handover(3, 1)], [Handover(7, 0)], [1, 3])


def test_the_handover_that_a_model_was_given_can_be_read_from_its_schedule():
    schedule = play(replace(CONTENDED, handover_seconds=200), "kueue")

    assert typical_handover(CONTENDED, schedule) == pytest.approx(200, rel=0.2)


def test_the_allowance_for_the_clock_is_the_typical_handover_and_never_more_than_the_real_one():
    jobs = [Submission(name, "evals", submit, 1000) for name, submit in (("a", 0), ("b", 0), ("c", 0), ("d", 500))]
    times = {"a": (100, 1000, 0), "b": (1100, 2000, 0), "c": (3000, 4000, 0), "d": (510, 900, 1)}
    live = Schedule([Stretch(job, start, end, Outcome.FINISHED, (host,)) for job, (start, end, host) in times.items()])
    scenario = replace(CONTENDED, jobs=jobs)

    allowed = with_quick_handovers(scenario, live, speedup=10)

    assert {run.job: run[1:3] for run in allowed.runs} == {
        "a": (10, 1000),
        "b": (1010, 2000),
        "c": (2910, 4000),
        "d": (501, 900),
    }
    assert sorted(with_quick_handovers(scenario, live, speedup=1).runs) == live.runs


def test_the_allowance_takes_back_most_of_what_slow_handovers_cost_and_overfills_no_host():
    scenario = replace(CONTENDED, handover_seconds=300)
    slow = play(scenario, "kueue")

    before, after = figures(scenario, slow), figures(scenario, with_quick_handovers(scenario, slow, speedup=300))

    quick = figures(CONTENDED, play(CONTENDED, "kueue"))["occupancy_pct"]
    assert abs(after["occupancy_pct"] - quick) < abs(before["occupancy_pct"] - quick) / 2
    assert not {"host overfull", "run out of order"} & after["violations"].keys()


def test_slurms_records_become_runs_on_the_wall_clock():
    def ended(job, state, start, end, nodes):
        day = "1970-01-01T00"
        return f"Name={job} JobState={state} StartTime={day}:{start} EndTime={day}:{end} NodeList={nodes} Tres=\n"

    log = (
        ended("again", "PENDING", "00:10", "01:00", "gpu-[08-10,12]")
        + ended("never", "CANCELLED", "01:00", "01:00", "(null)")
        + ended("just-ended", "CANCELLED", "01:10", "03:00", "gpu-00")
        + "Name=half-writ"
    )

    runs = read_runs("again 120 gpu-01\njust-ended 70 gpu-00\n", log, Pace(10, origin=1000))

    assert [(run.job, run.start, run.end, run.stopped, run.hosts) for run in runs] == [
        ("again", 1001, 1006, True, ("gpu-08", "gpu-09", "gpu-10", "gpu-12")),
        ("just-ended", 1007, 1018, False, ("gpu-00",)),
        ("again", 1012, None, False, ("gpu-01",)),
    ]
    with pytest.raises(StackError, match="Slurm ended lost as NODE_FAIL"):
        read_runs("", ended("lost", "NODE_FAIL", "00:10", "01:00", "gpu-00"), Pace(10))


def saved(folder, policy, scenario=CONTENDED, broken=0, changes=None):
    record = Record(
        scenario, play(scenario, "kueue" if broken else "priority"), policy, 120, 1, 0, broken, changes or {}
    )
    record.save(folder)
    return record


def test_saved_replays_give_the_table_that_was_printed_with_the_best_of_each_row_in_bold(tmp_path, capsys):
    changes = {"PreemptMode": "requeue"}
    records = [saved(tmp_path / "one", "kueue", broken=7), saved(tmp_path / "other", "slurm", changes=changes)]

    table([tmp_path / "one", tmp_path / "other"])

    lines = capsys.readouterr().out.splitlines()
    assert lines == markdown(records).splitlines()
    assert lines[:3] == [
        "|  | Kueue alone | Slurm, `PreemptMode=requeue` |",
        "|---|---|---|",
        "| Broken windows | 7 | **0** |",
    ]
    assert any(line.startswith("| Preemptions of budgeted jobs") and line.endswith("| **0** |") for line in lines)
    assert not any("Pointless" in line for line in lines)


def test_the_table_refuses_replays_of_different_days_and_a_folder_without_one(tmp_path):
    saved(tmp_path / "one", "kueue")
    saved(tmp_path / "other", "slurm", contended_day(seed=1))

    with pytest.raises(InputError, match="another scenario"):
        table([tmp_path / "one", tmp_path / "other"])
    with pytest.raises(InputError, match="no whole replay"):
        table([tmp_path / "one", tmp_path])


def test_each_run_but_the_first_pays_for_a_restart():
    assert work_done([10, 1, 5], restart=2) == 13


def test_a_window_is_never_compressed_into_a_spare_job():
    assert [Pace(speedup=3600).duration(seconds) for seconds in (0, 1, 5400)] == ["0", "0.001s", "1.500s"]


def test_history_becomes_a_schedule_without_the_runs_after_a_jobs_work_was_done():
    scenario = replace(CONTENDED, jobs=[Submission("done", "evals", 0, 400), Submission("long", "evals", 1, 10**6)])
    runs = [seen("job-0", 1001, 1003), seen("job-0", 1004, 1007), seen("job-0", 1008, 1009), seen("job-1", 1010)]

    schedule = schedule_of(scenario, History(runs), ["first", "second"], {"job-0": 2}, Pace(100, origin=1000))

    assert schedule.runs == [
        ("done", 100, 300, Outcome.PREEMPTED, (1,)),
        ("done", 400, 700, Outcome.FINISHED, (1,)),
        ("long", 1000, CONTENDED.end, Outcome.RUNNING, (1,)),
    ]


def test_what_cannot_be_replayed_is_named_and_left_out_of_the_model_too():
    plain, left_out = replayable(load_scenario(Path(__file__).parents[3] / "policies/scenarios/demo-day"))

    assert left_out == ["Racks", "Guarantees", "Grants and dated reservations"]
    assert replayable(plain)[1] == replayable(CONTENDED)[1] == []
    assert play(plain).runs


def test_so_are_users_and_the_limits_that_the_live_tree_lacks():
    sweep = load_scenario(Path(__file__).parents[3] / "policies/scenarios/sweep")
    budgets = tuple(replace(each, max_gpus_per_user=8, max_window=86_400) for each in sweep.tree.budgets)
    long = replace(sweep.jobs[0], window=86_400)

    plain, left_out = replayable(replace(sweep, tree=replace(sweep.tree, budgets=budgets), jobs=[long]))

    assert left_out == ["Users and priorities", "The limits and window caps of pools and budgets"]
    assert (plain.tree, plain.has_users, plain.jobs[0].window) == (sweep.tree, False, sweep.tree.rules.max_window)
