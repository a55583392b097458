"""Runs and refunds, from Workloads and Nodes as the API server sends them."""

import json
from dataclasses import replace

import pytest

from fairtime import policy
from fairtime.commands.report.period import lacks_runs
from fairtime.kueue import names
from fairtime.kueue.observe.endings import Endings
from fairtime.kueue.state import ANNOTATION
from fairtime.model.durations import DAY, HOUR
from fairtime.model.runs import Ending, Rest
from fairtime.model.totals import Totals
from fairtime.model.tree import DatedReservation
from fairtime.runtime import recorder
from fairtime.runtime.accounting import Accountant
from fairtime.runtime.recorder import Recorder
from fairtime.runtime.summary import summarize
from tests.unit.kueue.support import START, Cluster, condition, pod_set

DRAINED_NOW = json.dumps({"drain": {"since": START, "reason": "smoke", "manual": True, "dead": True}})


class Replica:
    def __init__(self, cluster, spell=1):
        self.cluster, self.spell, self.refunds, self.endings = cluster, spell, [], Endings()
        self.recorder, self.accountant = Recorder(self.endings.get), Accountant(300)

    def cycle(self, after=0):
        observation = self.cluster.look(after)
        plan = policy.plan(observation.snapshot)
        news = self.recorder.follow(observation, plan)
        self.accountant.count(self.spell, observation, summarize(observation.snapshot, plan), news)
        self.refunds += [refund for refund, _ in news.refunds]

    def sees(self, uid, **status):
        self.endings.noting(id)({"metadata": {"uid": uid}, "status": status})

    def totals(self, *earlier):
        totals = Totals()
        for day in (*earlier, *self.accountant.take().values()):
            totals.add(day)
        return totals


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.host("h0")
    cluster.host("h1")
    return cluster


def start(cluster, name="train", hosts=("h0", "h1"), **state):
    """It has a window of an hour, and counts as started a second after START."""
    cluster.admit(name, list(hosts), **state)
    workload = cluster.workloads[name]
    workload["spec"]["podSets"][0]["template"]["metadata"]["annotations"] = {names.USER: "ann"}
    workload["status"]["conditions"].append(condition(names.CONDITION, reason="Protected"))


def set_state(cluster, **changes):
    annotations = cluster.workloads["train"]["metadata"]["annotations"]
    annotations[ANNOTATION] = json.dumps(json.loads(annotations[ANNOTATION]) | changes)


def evict(cluster, code=None):
    if code:
        set_state(cluster, stop={"at": cluster.now, "code": code, "message": ""})
    cluster.workloads["train"]["status"]["conditions"].append(condition("Evicted", at=cluster.now))


def drain_now(cluster):
    cluster.nodes[0]["metadata"]["annotations"] = {names.HEALTH: DRAINED_NOW}


def go_down(cluster):
    cluster.nodes[0]["status"]["conditions"] = [condition("Ready", False)]


def vanish(cluster):
    del cluster.nodes[0]


def running(cluster, seconds, **options):
    """A replica that has seen the job run until so long after its start."""
    start(cluster)
    replica = Replica(cluster, **options)
    replica.cycle(1)
    replica.cycle(seconds)
    return replica


def only_job(totals):
    (job,) = totals.runs.jobs.values()
    return job


@pytest.mark.parametrize(
    ("uid", "status", "ending"),
    [
        ("uid-train", {"conditions": [condition("Complete")]}, Ending.SUCCEEDED),
        ("uid-train", {"phase": "Failed"}, Ending.FAILED),
        ("train", {"conditions": [condition("Finished", reason="Failed")]}, Ending.FAILED),
        ("train", {"conditions": [condition("Finished", reason="OwnerNotFound")]}, Ending.DELETED),
        ("uid-train", {"conditions": [condition("Complete", False)]}, Ending.DELETED),
    ],
)
def test_a_job_that_has_gone_is_on_record_with_how_it_ended(cluster, uid, status, ending):
    replica = running(cluster, 20)
    replica.sees(uid, **status)
    del cluster.workloads["train"]

    replica.cycle(10)

    job = only_job(replica.totals())
    assert (job.facts.name, job.facts.terms[:6]) == ("Job lab/train", ("gpu", "a", "ann", ((2, 1),), 2, HOUR))
    assert (job.end, job.charged, job.started_at) == ((START + 31, ending, 30), 60, START + 1)
    assert (job.runs[0].outcome, replica.refunds) == (ending, [])


def test_a_job_that_is_deleted_while_it_waits_has_no_run(cluster):
    replica = Replica(cluster)
    cluster.submit("queued", pod_set(gpus=4))
    replica.cycle()
    cluster.workloads.clear()

    replica.cycle(5)

    job = only_job(replica.totals())
    assert (job.runs, job.end, job.facts.terms.gpus) == ({}, (START + 5, Ending.DELETED, 0), 4)


def test_a_job_that_runs_between_two_cycles_is_on_record_and_free(cluster):
    replica = Replica(cluster)
    cluster.reserve("blink", ["h0"])
    replica.cycle()
    replica.sees("uid-blink", conditions=[condition("Complete")])
    cluster.workloads.clear()

    replica.cycle(2)

    job = only_job(replica.totals())
    assert (job.ran, job.charged, job.runs[0].outcome) == (2, 0, Ending.SUCCEEDED)


def test_jobs_and_the_named_rest_add_up_to_what_the_team_was_delivered(cluster):
    cluster.host("h2")
    cluster.tree = replace(cluster.tree, reservations=(DatedReservation("demo", 0, START + DAY, "a", nodes=("h2",)),))
    cluster.pod("own", on="h0", of="train", labels={"kueue.x-k8s.io/local-queue-name": "a"})
    replica = running(cluster, 20)
    cluster.pods["own"]["metadata"]["annotations"][names.PROTECTED_UNTIL] = "2030-03-17T18:46:40Z"
    evict(cluster, "TurnOver")
    replica.cycle(10)
    del cluster.workloads["train"]
    replica.cycle(7)
    replica.cycle(3)

    totals = replica.totals()

    job, rest = only_job(totals), {cause: amount for (_, _, cause), amount in totals.runs.rest.items()}
    assert (job.charged, job.runs[0].end, job.runs[0].outcome) == (2 * 30 + 7, START + 31, "TurnOver")
    assert rest == {Rest.RESERVED: 8 * 40, Rest.EXITING: 3}
    assert job.charged + sum(rest.values()) == totals.pools["gpu"].budgets["a"].delivered


def test_a_run_is_split_at_midnight_and_is_one_run_over_both_days(cluster):
    start(cluster)
    replica = Replica(cluster)
    replica.cycle(DAY - START % DAY - 10)
    replica.cycle(30)

    days = list(replica.accountant.take().values())

    assert [only_job(day).charged for day in days] == [20, 40]
    assert [(run.start, run.charged) for run in only_job(replica.totals(*days)).runs.values()] == [(START + 1, 60)]


def test_a_new_leader_carries_a_run_on_and_recalls_what_a_killed_one_had_not_written(cluster):
    leader, standby = Replica(cluster), Replica(cluster, spell=None)

    def both(after):
        leader.cycle(after)
        standby.cycle()

    start(cluster)
    both(1)
    both(10)
    written = leader.totals()
    start(cluster, "short", ["h0"])
    both(1)
    del cluster.workloads["short"]
    both(4)
    assert not standby.accountant.take()
    standby.spell = 1
    standby.cycle(15)
    standby.cycle(10)

    jobs = {job.facts.id: job for job in standby.totals(written).runs.jobs.values()}

    assert (list(jobs["train"].runs), jobs["train"].charged) == ([0], 2 * (10 + 10))
    assert (jobs["short"].end.ending, jobs["short"].charged) == (Ending.DELETED, 0)


@pytest.mark.parametrize(("failure", "cause"), [(drain_now, "DrainedNow"), (go_down, "HostLost"), (vanish, "HostLost")])
@pytest.mark.parametrize("end", [evict, lambda cluster: cluster.workloads.clear()], ids=["evicted", "gone"])
def test_a_run_that_a_host_cuts_short_is_refunded_once(cluster, failure, cause, end):
    replica = running(cluster, 590)
    failure(cluster)
    end(cluster)

    replica.cycle(10)
    replica.cycle(10)

    (refund,) = replica.refunds
    assert (refund.id, refund.team, refund.user, refund.cause, refund.gpu_seconds) == (
        "train.0",
        "a",
        "ann",
        cause,
        1200,
    )


def test_a_replica_that_starts_after_the_stop_finds_the_same_refund(cluster):
    old = running(cluster, 600)
    drain_now(cluster)
    evict(cluster, "DrainedNow")
    old.cycle()

    new = Replica(cluster)
    new.cycle(30)

    assert [each.id for each in new.refunds] == [each.id for each in old.refunds] == ["train.0"]
    assert new.refunds[0].gpu_seconds == pytest.approx(1200, abs=2)


def test_a_named_victim_is_refunded_although_its_window_ends_and_its_host_returns_before_it_is_evicted(cluster):
    replica = running(cluster, HOUR - 5)
    drain_now(cluster)
    set_state(cluster, stop={"at": cluster.now, "code": "DrainedNow", "message": ""})
    replica.cycle()
    cluster.nodes[0]["metadata"]["annotations"] = {}
    evict(cluster)

    replica.cycle(10)

    assert [each.cause for each in replica.refunds] == ["DrainedNow"]


def test_a_run_past_its_window_is_not_refunded(cluster):
    replica = running(cluster, HOUR)
    vanish(cluster)
    evict(cluster, "HostLost")

    replica.cycle(1)

    assert replica.refunds == []


def test_a_job_that_succeeds_on_a_failed_host_is_not_refunded(cluster):
    replica = running(cluster, 600)
    drain_now(cluster)
    replica.sees("uid-train", conditions=[condition("Complete")])
    cluster.workloads.clear()

    replica.cycle(1)

    assert replica.refunds == []


def test_what_a_workload_says_of_its_host_earns_no_refund(cluster):
    replica = running(cluster, 600)
    evict(cluster, "HostLost")

    replica.cycle(1)

    assert replica.refunds == []


def test_a_window_that_was_extended_for_days_is_refunded_for_one_window_cap(cluster):
    replica = running(cluster, 10)
    set_state(cluster, turn={"at": START, "window": 5 * DAY, "extended": True})
    replica.cycle(4 * DAY)
    vanish(cluster)
    evict(cluster)

    replica.cycle()

    assert [each.gpu_seconds for each in replica.refunds] == [pytest.approx(2 * cluster.tree.rules.max_window)]


def test_a_job_that_cannot_be_recorded_costs_no_other_its_record_or_refund_and_the_day_says_so(cluster, monkeypatch):
    def describe(info, *more, sound=recorder.describe):
        assert info.workload.uid != "odd"
        return sound(info, *more)

    monkeypatch.setattr(recorder, "describe", describe)
    start(cluster, "odd", ["h1"])
    replica = running(cluster, 20)
    vanish(cluster)
    cluster.workloads.clear()

    replica.cycle(10)

    totals = replica.totals()
    assert (only_job(totals).charged, [each.id for each in replica.refunds]) == (60, ["train.0"])
    assert lacks_runs(totals)
    replica.cycle(10)
    replica.cycle(10)
    assert replica.totals().runs.covered == 10


def test_a_job_that_came_in_a_cycle_which_the_recorder_was_not_shown_is_on_record(cluster):
    replica = Replica(cluster)
    replica.cycle(20)
    cluster.submit("queued", pod_set(gpus=4))
    cluster.look(1)
    assert not cluster.look(1).awake
    replica.cycle(1)
    cluster.workloads.clear()
    cluster.look(1)

    replica.cycle(1)

    assert only_job(replica.totals()).end.ending is Ending.DELETED
