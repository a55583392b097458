"""What the Lease says, what a gap is charged, and when the watchdog acts."""

from copy import copy
from dataclasses import replace
from datetime import timedelta

import pytest

from fairtime.commands.bypass.gap import gap_totals, read_runs
from fairtime.commands.bypass.watching import Move, Watchdog
from fairtime.commands.handback.steps import runtime_steps
from fairtime.commands.outage import Outage, as_far_as_known, in_json
from fairtime.kube.lease import Bypass, LeaseState, with_bypass, without_bypass
from fairtime.kueue.observe.owners import KnownOwners
from fairtime.kueue.reader import observe_once
from fairtime.model.durations import DAY, HOUR
from fairtime.model.totals import Totals, day_of, start_of
from fairtime.model.wording import format_time
from tests.unit.commands.support import fairtime
from tests.unit.kueue.support import START, Cluster, condition, pod_set

NO_OWNERS = KnownOwners(lambda *_: None)


def lease(holder="one", replica="one", cycled=-5, renewed=0):
    notes = {"fairtime.dev/replica": replica, "fairtime.dev/last-cycle": cycled and format_time(START + cycled)}
    spec = {"holderIdentity": holder, "renewTime": format_time(START + renewed), "leaseDurationSeconds": 15}
    return {"metadata": {"annotations": {key: text for key, text in notes.items() if text}}, "spec": spec}


@pytest.mark.parametrize(
    ("stored", "working", "seen"),
    [
        (lease(), True, -5),
        (lease(renewed=-20, cycled=-21), False, -21),
        (lease(holder=None), False, -5),
        (lease(cycled=-61), False, -61),
        (lease(cycled=None), False, None),
        (lease(replica=None, cycled=None), True, 0),
        (lease(holder="older", cycled=-900), True, 0),
        ({"metadata": {}}, False, None),
    ],
    ids=["well", "lapsed", "released", "only renewed", "no cycle yet", "old version", "rolled back", "empty"],
)
def test_a_controller_is_at_work_only_if_it_renews_and_makes_cycles(stored, working, seen):
    state = LeaseState.read(stored)

    assert (state.working(START), state.cycled_at) == (working, None if seen is None else START + seen)


def test_a_bypass_outlasts_any_replicas_patience_keeps_its_start_and_leaves_no_trace():
    first = with_bypass(lease(), True, "silence", START + 60)
    second = with_bypass(first, False, "mine", START + 90)

    assert second["spec"]["leaseDurationSeconds"] > 3650 * DAY
    assert LeaseState.read(second)[1:] == (START, 15, START - 5, Bypass(START + 60, False, "mine", START - 5))
    assert LeaseState.read(without_bypass(second)) == LeaseState.read(lease(holder=None))
    assert without_bypass(second)["metadata"] == lease()["metadata"]


def test_an_outage_says_when_and_takes_back_ready():
    outage, others = Outage(START), [{"type": "UsageCurrent", "status": "True"}]
    conditions = [{"type": "Ready", "status": "True"}, *others]

    ready, *rest = as_far_as_known(conditions, outage)

    assert f"The controller was last seen at {format_time(START)}." in outage.message
    assert (ready["status"], ready["reason"], rest) == ("Unknown", "ControllerDown", others)
    assert in_json(outage)["outage"]["lastSeen"] == format_time(START)
    assert (in_json(None), as_far_as_known(conditions, None)) == ({}, conditions)


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.host("h0")
    return cluster


def job(cluster, name, start, end=None, stopped=False, lasted=None, **state):
    """Of two GPUs, in seconds from START."""
    status = cluster.workloads[cluster.reserve(name, ["h0", "h0"], **state)]["status"]
    if stopped:
        status["conditions"] = [condition("Admitted", False, at=START + end)]
        status["accumulatedPastExecutionTimeSeconds"] = lasted or end - start
        return
    status["conditions"].append(condition("Admitted", at=START + start))
    if end is not None:
        status["conditions"].append(condition("Finished", reason="Succeeded", at=START + end))
        status["reclaimablePods"] = [{"name": "main", "count": 1}]


def charged(cluster, since, until):
    workloads, runs = read_runs(cluster.workloads.values(), START + since, START + until)
    empty = copy(cluster)
    empty.workloads = {}
    observation = observe_once(
        replace(empty.look().cluster, workloads=workloads), cluster.tree, NO_OWNERS, START + until
    )
    return gap_totals(observation, runs, START + since, START + until)


@pytest.mark.parametrize(
    ("run", "seconds", "outcome"),
    [
        ({"start": 0}, 100, ""),
        ({"start": 150}, 50, ""),
        ({"start": 0, "end": 130}, 30, "Succeeded"),
        ({"start": 120, "end": 160}, 40, "Succeeded"),
        ({"start": 120, "end": 160, "stopped": True}, 40, "Interrupted"),
        ({"start": 120, "end": 160, "stopped": True, "lasted": 65, "ran": 25}, 40, "Interrupted"),
        (
            {"start": 0, "end": 130, "stopped": True, "ran": 130, "stops": 1}
            | {"lastStop": {"at": START + 130, "code": "TurnOver", "message": ""}},
            30,
            "TurnOver",
        ),
    ],
)
def test_a_job_is_charged_for_its_part_of_the_gap(cluster, run, seconds, outcome):
    job(cluster, "job", **run)
    job(cluster, "before", 0, 99)

    (totals,) = charged(cluster, 100, 200).values()

    (record,) = totals.runs.jobs.values()
    assert totals.pools["gpu"].budgets["a"].delivered == record.charged == pytest.approx(2 * seconds)
    assert (record.runs[0].outcome, totals.pools["gpu"].covered, totals.through) == (outcome, 100, START + 200)


def test_a_gap_is_cut_at_midnight_and_comes_to_the_same_in_parts(cluster):
    midnight = start_of(day_of(START)) + DAY - START
    job(cluster, "job", midnight - HOUR, midnight + 2 * HOUR)
    cluster.submit("waits", pod_set(gpus=8), team="b")

    whole = charged(cluster, midnight - 2 * HOUR, midnight + 3 * HOUR)
    parts = Totals()
    for span in ((-2, 1), (1, 3)):
        for totals in charged(cluster, *(midnight + hours * HOUR for hours in span)).values():
            parts.add(totals)

    today = day_of(START)
    by_day = {day: totals.pools["gpu"].budgets["a"].delivered / HOUR for day, totals in whole.items()}
    assert by_day == pytest.approx({today: 2, today + timedelta(1): 4})
    a, b = (parts.pools["gpu"].budgets[team] for team in "ab")
    assert (a.delivered, a.waits.total(), b.delivered, b.owed) == pytest.approx((6 * HOUR, 1, 0, b.share))


def test_a_run_that_has_been_charged_for_is_no_part_of_the_next(cluster):
    job(cluster, "job", 1000, 4600, stopped=True)
    obj = cluster.workloads["job"]
    obj["metadata"]["annotations"] = {}
    snapshot = cluster.look().cluster
    assert not [*runtime_steps(snapshot, [obj], START + 4600)]

    (step,) = runtime_steps(snapshot, [obj], START + 5000)
    job(cluster, "job", 9000, 9600, stopped=True, lasted=4200)
    cluster.workloads["job"]["metadata"] |= step.patches[0].change["metadata"]

    totals = Totals()
    for day in charged(cluster, 5000, 10_000).values():
        totals.add(day)
    assert totals.pools["gpu"].budgets["a"].delivered == pytest.approx(1200)


def test_a_spare_job_is_on_record_and_free(cluster):
    job(cluster, "job", 120)
    annotations = cluster.workloads["job"]["metadata"]["annotations"]
    annotations["fairtime.dev/state"] = "{}"
    cluster.ask("job", min_runtime="0")

    (totals,) = charged(cluster, 100, 200).values()

    tally = totals.pools["gpu"].budgets["a"]
    assert (tally.delivered, tally.spare) == (0, 160)


def switches(works, seconds, blind=range(0), bypass=None):
    """When the watchdog turns a bypass on or off, if `works` says at which moments the controller makes a cycle."""
    dog, cycled, made = Watchdog(after=300, steady=120), 0, []
    for now in range(0, seconds, 10):
        cycled = now if works(now, bypass) else cycled
        move = dog.look(None if now in blind else LeaseState("one", now, 15, cycled, bypass), now)
        if move:
            dog.made(move, now)
            made += [(now, move.name)] if bool(bypass) != (move is Move.ON) else []
            bypass = Bypass(now, True, "", 0) if move is Move.ON else None
    return made


def test_the_watchdog_waits_out_a_short_outage_and_ends_its_bypass_once_cycles_are_steady():
    assert switches(lambda now, _: not 100 < now < 390, 2000) == []
    assert switches(lambda now, _: not 100 < now < 1000, 2000) == [(400, "ON"), (1120, "OFF")]


def test_a_controller_that_keeps_crashing_does_not_end_the_bypass():
    assert switches(lambda now, _: now > 500 and now % 200 < 60, 5000) == [(300, "ON")]


def test_a_controller_that_fails_whenever_it_leads_is_tried_less_and_less_often():
    times = [at for at, _ in switches(lambda _, bypass: bypass, 4000)]

    assert [off - on for on, off in zip(times[::2], times[1::2], strict=False)] == [140, 260, 500, 980]


def test_time_in_which_the_api_server_was_away_is_not_held_against_the_controller():
    assert switches(lambda now, _: not 100 < now < 1100, 2000, blind=range(110, 1000)) == []


def test_a_bypass_that_it_failed_to_turn_off_is_turned_fully_on_again():
    dog, bypass = Watchdog(after=300, steady=20), Bypass(0, True, "", 0)
    moves = []
    for now in range(0, 60, 10):
        moves.append(move := dog.look(LeaseState("bypass", now, 15, now, bypass), now))
        if move:
            dog.made(move, now)

    assert moves == [Move.ON, None, None, Move.OFF, Move.ON, None]


def test_an_operators_bypass_is_left_alone():
    assert switches(lambda *_: True, 5000, bypass=Bypass(0, False, "", 0)) == []


@pytest.mark.parametrize(
    ("args", "blamed"),
    [
        (("bypass", "off", "--reason=why"), "--reason"),
        (("bypass", "on", "--reason=two\nlines"), "--reason"),
        (("bypass", "on", "--namespace=a/b"), "--namespace"),
        (("watchdog", "--after=5s"), "--after"),
        (("watchdog", "--steady=soon"), "--steady"),
    ],
)
def test_bad_input_is_named(args, blamed, tmp_path):
    result = fairtime(*args, f"--kubeconfig={tmp_path / 'none'}")

    assert (result.returncode, result.stderr.partition(":")[0]) == (2, blamed)
