"""Small pools on which a rule that looks right gives a wrong result. Each test varies the sizes and the shares."""

import re
from dataclasses import replace
from datetime import datetime

import pytest

from fairtime.model.durations import HOUR
from fairtime.model.jobs import SOLE_USE, WHOLE_HOST, PodSet
from fairtime.model.plan import PoolPlan
from fairtime.model.pools import Pool
from fairtime.model.reasons import Code
from fairtime.model.snapshot import Host, PoolState
from fairtime.policy import plan, ready
from tests.unit.policy.harness import POOL, Lab, hosts, tree
from tests.unit.policy.traffic import CAP, Shape, Traffic


@pytest.mark.parametrize("barrier", ["taint", "device"])
@pytest.mark.parametrize(
    ("usable", "useless", "share", "gpus"), [(8, 1, 5, 8), (3, 1, 10, 8), (2, 2, 20, 4), (2, 6, 25, 2)]
)
def test_hosts_that_no_job_can_use_gain_a_heavy_team_nothing(barrier, usable, useless, share, gpus):
    def a_day(more_hosts):
        good = hosts(*[8] * usable, nic=8)
        needs = {"hosts": frozenset(host.name for host in good)} if barrier == "taint" else {"extras": (("nic", 1),)}
        lab = Traffic(tree(large=100 - share, heavy=share), [*good, *more_hosts], heavy=1000 * usable)
        lab.keep_busy("large", Shape(1, window=1, **needs), gpus=8 * (usable + useless))
        lab.keep_busy("heavy", Shape(gpus, window=1, **needs), gpus=8 * (usable + useless))
        lab.play(hours=24)
        return lab.gpu_hours["heavy"] / lab.gpu_hours.total(), len(lab.stopped)

    part, stops = a_day([Host(f"odd{index}", 8) for index in range(useless)])
    usual_part, usual_stops = a_day([])
    assert part <= usual_part + 0.03
    assert stops <= 1.25 * usual_stops + 3


@pytest.mark.parametrize("shares", [(1, 1, 1), (1, 5, 3), (2, 3, 5)])
@pytest.mark.parametrize(("host", "heavy_gpus", "gpus"), [(8, 4, 4), (4, 2, 2), (8, 6, 2), (8, 5, 3)])
def test_a_job_that_reserved_a_heavy_teams_gpus_leaves_their_light_neighbour_alone(shares, host, heavy_gpus, gpus):
    lab = Traffic(tree(**dict(zip(("heavy", "light", "waiter"), shares, strict=True))), hosts(host), heavy=1000)
    light = lab.submit("light", host - heavy_gpus, hours=1, on="h0")
    lab.wait(hours=1)
    heavy = lab.submit("heavy", heavy_gpus, hours=3, on="h0")
    waiter = lab.submit("waiter", gpus)

    waited = lab.hours_to_start(waiter, at_most=CAP)
    assert (lab.victims(), waited) == ([heavy], 3)
    assert light in lab.running()


@pytest.mark.parametrize(("minutes", "notice_minutes"), [(1, 479), (15, 105), (10, 230)])
@pytest.mark.parametrize(("host_count", "share", "gpus"), [(16, 0.1, 2), (4, 2, 1)])
def test_a_short_window_with_a_long_notice_gets_what_a_long_window_does(
    minutes, notice_minutes, host_count, share, gpus
):
    """Together they are two hours or more. Notice is given only for a reserved time, which can be that far off."""

    def gpu_hours(shape):
        lab = Traffic(tree(large=100 - share, tiny=share), hosts(*[8] * host_count))
        lab.after_a_fair_week()
        lab.keep_busy("large", Shape(4, window=1))
        lab.play(hours=1)
        lab.keep_busy("tiny", shape, gpus=4 * host_count)
        lab.play(hours=CAP)
        return lab.gpu_hours["tiny"]

    with_notice = gpu_hours(Shape(gpus, window=minutes / 60, notice=notice_minutes / 60))
    assert with_notice <= 1.15 * gpu_hours(Shape(gpus, window=(minutes + notice_minutes) / 60))


@pytest.mark.parametrize("tick", [1, 7], ids=["on time", "late"])
@pytest.mark.parametrize("window_left", [0, 900])
@pytest.mark.parametrize(("host", "gpus", "notice"), [(8, 4, 600), (4, 2, 45), (8, 2, 3600)])
def test_the_job_that_was_told_is_the_one_that_stops(tick, window_left, host, gpus, notice):
    lab = Lab(tree(heavy=1, light=4, waiter=3), hosts(host), heavy=1000)
    for _ in range(host // gpus - 1):
        lab.submit("light", gpus, hours=0.5, on="h0")
    told = lab.submit("heavy", gpus, hours=1, on="h0")
    lab.update(told, notice=notice)
    lab.wait(seconds=HOUR - window_left)
    waiter = lab.submit("waiter", gpus)
    lab.settle()
    lab.wait(seconds=window_left)
    assert lab.settle().notices.keys() == {told}
    at = lab.jobs[told].stop_at

    lab.wait(seconds=at - lab.now - 10)
    while lab.now < at:
        lab.settle()
        assert lab.victims() == []
        lab.wait(seconds=tick)
    lab.settle()
    assert lab.victims() == [told]
    assert waiter in lab.running()


@pytest.mark.parametrize("window", [0, 0.25], ids=["spare jobs", "short jobs"])
@pytest.mark.parametrize(("held", "notice"), [(4, 1), (6, 4)])
def test_jobs_that_come_and_go_on_its_host_do_not_put_off_the_stop_of_a_job_that_was_told(window, held, notice):
    lab = Traffic(tree(heavy=1, waiter=9), hosts(8), heavy=1000)
    lab.add("heavy", Shape(held, window=1, notice=notice))
    lab.keep_busy("heavy", Shape(8 - held, window, work=0.25))
    lab.play(hours=2)

    assert lab.hours_to_start(lab.add("waiter", Shape(8)), at_most=3 * CAP) <= notice + 0.5


@pytest.mark.parametrize("days", [3, 3653])
@pytest.mark.parametrize(("gpus", "shares"), [(4, (1, 1, 4)), (1, (1, 1, 2)), (8, (2, 3, 20))])
def test_a_far_deadline_shields_no_running_job(days, gpus, shares):
    def victims(deadline):
        budgets = tree(**dict(zip(("heavy", "lighter", "rested"), shares, strict=True)))
        lab = Lab(budgets, hosts(8, 8, 8, 8), heavy=3000, lighter=1500)
        for team, host in zip(["heavy", "lighter"] * 2, lab.state.hosts, strict=True):
            for _ in range(8 // gpus):
                job = lab.submit(team, gpus, on=host)
                if deadline and team == "heavy":
                    lab.due(job, in_hours=24 * days, needs_hours=5)
        lab.wait(hours=2)
        lab.submit("rested", gpus)
        return [stop.job.team for stop in lab.plan().stops]

    assert victims(deadline=True) == victims(deadline=False) == ["heavy"]


@pytest.mark.parametrize("shares", [(1, 1), (9, 1)])
@pytest.mark.parametrize(
    ("resource", "offered", "hog_jobs", "wanted"),
    [("cpu", 64, 4, 16), ("cpu", 64, 2, 1), ("memory", 900, 3, 700), ("rdma/nic", 2, 2, 1), ("port", 0, 1, WHOLE_HOST)],
)
def test_a_rested_team_gets_a_turn_where_gpus_are_idle_but_something_else_is_used_up(
    shares, resource, offered, hog_jobs, wanted
):
    lab = Traffic(tree(hog=shares[0], rested=shares[1]), hosts(8, **{resource: offered}), hog=100)
    resource, offered = (resource, offered) if offered else (SOLE_USE + resource, WHOLE_HOST)
    lab.keep_busy("hog", Shape(1, window=1, extras=((resource, offered // hog_jobs),)))
    lab.play(hours=2)

    waiter = lab.add("rested", Shape(1, extras=((resource, wanted),)))
    assert lab.hours_to_start(waiter, at_most=3 * CAP) <= CAP + 1  # And the window of a job that has just started.


@pytest.mark.parametrize(("hosts_wanted", "gpus", "share"), [(1, 1, 1), (1, 4, 9), (2, 4, 3)])
def test_a_rested_team_gets_a_turn_on_the_only_hosts_that_it_may_use(hosts_wanted, gpus, share):
    lab = Traffic(tree(hog=share, rested=1), hosts(8, 8, 8, 8, 8), hog=100)
    special = frozenset(f"h{index}" for index in range(hosts_wanted))
    lab.keep_busy("hog", Shape(4, window=1, hosts=special), gpus=40)
    lab.play(hours=2)

    waiter = lab.add("rested", Shape(gpus, hosts=special))
    assert lab.hours_to_start(waiter, at_most=3 * CAP) <= CAP + 1


@pytest.mark.parametrize("minutes_later", [0, 10, 75])
@pytest.mark.parametrize(("hours", "gpus"), [(2, 4), (5, 1)])
def test_advice_to_shorten_a_window_is_true_when_it_is_read(minutes_later, hours, gpus):
    lab = Lab(tree(heavy=1, big=1, small=1), hosts(8), heavy=1000, small=10)
    lab.submit("heavy", 4, hours=hours, on="h0")
    lab.submit("big", 8)
    lab.settle()
    job = lab.submit("small", gpus, hours=CAP)
    recorded = lab.settle().reasons[job]
    assert recorded.code is Code.HOSTS_RESERVED

    lab.wait(seconds=60 * minutes_later)
    if (latest := lab.settle().reasons[job]).summary != recorded.summary:
        recorded = latest
    lab.finish(job)
    follower = lab.submit("small", gpus, hours=advised_window(str(recorded), lab.now) / HOUR)
    lab.settle()
    assert follower in lab.running()


def advised_window(advice, now):
    """The longest that the advice allows, to one who reads it at that time."""
    return datetime.fromisoformat(re.search(r"window that ends by (\S+Z)", advice)[1]).timestamp() - now


class Broken(PoolState):
    """Raises as soon as the policy looks at its jobs."""

    error = None

    def __getattribute__(self, name):
        if name in ("running", "starting", "lines") and self.error:
            raise self.error
        return super().__getattribute__(name)


@pytest.mark.parametrize("error", [KeyError("h7"), ZeroDivisionError("no GPUs"), AssertionError(), RecursionError()])
@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_pool_whose_plan_raises_is_left_alone_and_the_others_go_on(error, position):
    lab = Lab(tree(heavy=1, rested=1), hosts(8, 8), heavy=1000)
    lab.submit("heavy", 8, on="h0")
    lab.wait(hours=2)
    lab.submit("rested", 8)
    lab.round()
    lab.submit("heavy", [PodSet(2, 1)], hours=0.25)
    pools = [POOL, Pool("other")]
    pools.insert(position, Pool("broken"))
    states = {pool.name: Broken(pool, lab.state.hosts.values(), lab.jobs.values()) for pool in pools}
    snapshot = replace(lab.snapshot(), tree=replace(lab.tree, pools=tuple(pools)), pools=states)
    healthy = plan(snapshot)
    assert all(each.starts and each.ready and not each.failure for each in healthy.values())

    states["broken"].error = error
    result = plan(snapshot)
    assert type(error).__name__ in result["broken"].failure
    assert result == {**healthy, "broken": PoolPlan(failure=result["broken"].failure)}
    assert ready(snapshot, "other") == healthy["other"].ready
