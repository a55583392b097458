"""The replay on real Slurm. It needs no Kubernetes."""

import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from bench.replay.live import Pace
from bench.replay.record import Record
from bench.replay.slurm import ensure_slurm, start_slurm
from e2e.stack import StackError
from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually
from fairtime.model.durations import HOUR
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.simulator.files import write_scenario
from fairtime.simulator.scenario import HostGroup, Scenario, Submission
from fairtime.simulator.schedule import Outcome

LONG = 100 * HOUR
SCENARIO = Scenario(
    name="turns",
    tree=Tree("lab", (Pool("training"),), (Budget("root", 1), Budget("vision", 99))),
    host_groups=(HostGroup("training", 4, 4),),
    jobs=[
        Submission("one-hour", "root", 0, LONG, gpus_per_pod=4, window=HOUR),
        Submission("three-hours", "root", 0, LONG, gpus_per_pod=4, window=3 * HOUR),
        Submission("spare", "vision", 0, LONG, pods=2, gpus_per_pod=4, window=0),
        Submission("gang", "vision", HOUR / 2, LONG, pods=2, gpus_per_pod=4, window=8 * HOUR),
        Submission("second", "vision", HOUR / 2, LONG, gpus_per_pod=4, window=8 * HOUR),
        Submission("third", "vision", 2 * HOUR, 2 * HOUR, gpus_per_pod=4, window=8 * HOUR),
    ],
    days=0.25,
)


@pytest.fixture(scope="module", autouse=True)
def slurm():
    try:
        ensure_slurm()
    except StackError as error:
        pytest.skip(f"THE REPLAY ON SLURM IS NOT TESTED. {error}")


def bench(module, *arguments):
    done = subprocess.run([sys.executable, "-m", module, *arguments], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_each_job_keeps_its_own_window_and_then_makes_way_for_a_team_that_is_behind(tmp_path):
    write_scenario(SCENARIO, tmp_path / "turns")

    printed = bench("bench.replay", tmp_path / "turns", "--policy=slurm", "--seconds=40", f"--out={tmp_path}")

    record = Record.load(tmp_path / "slurm")
    first = {run.job: run for run in reversed(record.schedule.runs)}
    lasted = {job: round(run.end - run.start) / HOUR for job, run in first.items()}
    assert lasted["spare"] < 1 <= lasted["one-hour"] < 3 <= lasted["three-hours"]
    assert {first[job].outcome for job in ("spare", "one-hour", "three-hours")} == {Outcome.PREEMPTED}
    assert sorted(first["gang"].hosts) == sorted(first["spare"].hosts)
    assert (first["third"].outcome, first["gang"].outcome) == (Outcome.FINISHED, Outcome.RUNNING)
    (resumed,) = (run.job for run in record.schedule.runs if run.start >= first["third"].end)
    assert resumed in ("one-hour", "three-hours")
    assert "| Broken windows | 0 |" in printed
    assert bench("bench.replay.table", tmp_path / "slurm") in printed


def test_it_listens_on_loopback_counts_a_broken_window_and_leaves_no_process(tmp_path):
    scenario, before = replace(SCENARIO, host_groups=(HostGroup("training", 1, 4),)), psutil.Process().children(True)
    victim, successor = scenario.jobs[1], scenario.jobs[4]
    with start_slurm(scenario, 600, {}, tmp_path) as cluster:
        cluster.submit("victim", victim, Pace(600))
        eventually(lambda: cluster.history().runs, "the job to start")
        cluster.sandbox.run("sacctmgr", "--immediate", "modify", "qos", "window-10800", "set", "PreemptExemptTime=0")
        cluster.submit("successor", successor, Pace(600))
        eventually(lambda: len(cluster.history().runs) == 2, "the next job to start")

        assert cluster.broken_windows() == 1
        listeners = [line.split()[3] for line in cluster.sandbox.run("ss", "-Hltn").splitlines()]
        assert [address.rpartition(":")[0] for address in listeners] == ["127.0.0.1"] * 3
        started = set(psutil.Process().children(True)) - set(before)

    eventually(lambda: not any(map(is_alive, started)), "every process to end")


def test_a_setting_that_slurm_does_not_know_is_named(tmp_path):
    with pytest.raises(StackError, match="PreemptMood"), start_slurm(SCENARIO, 600, {"PreemptMood": "off"}, tmp_path):
        pass


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
