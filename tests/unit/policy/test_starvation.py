"""Promise 5 under endless traffic: a job that is owed its GPUs starts, whatever its size."""

from random import Random

import pytest

from fairtime.model.tree import Budget
from tests.unit.policy.harness import hosts, tree
from tests.unit.policy.strategies import any_shape, busy_pool, seeded
from tests.unit.policy.traffic import CAP, Shape, Traffic


def staggered(gpus, window):
    """Jobs that end at different times, so that the pool never empties by itself."""
    return [Shape(gpus, window, work) for work in (19, 23.5, 11, 21, 14.5)]


@pytest.mark.parametrize(
    ("machines", "rivals", "gpus", "window"), [((8, 8), 2, 1, 8), ((4, 4, 4), 3, 1, 8), ((8, 8, 8), 4, 2, 4)], ids=str
)
def test_a_rested_teams_job_for_the_whole_pool_starts_while_small_jobs_hold_reservations(
    machines, rivals, gpus, window
):
    lab = Traffic(tree(rested=1, **{f"rival{index}": 1 for index in range(rivals)}), hosts(*machines))
    for team in lab.tree.teams[1:]:
        lab.keep_busy(team, *staggered(gpus, window))
        lab.play(hours=1.5)
    lab.play(hours=20)

    big = lab.add("rested", Shape(machines[0], window=2, work=2, pods=len(machines)))
    assert lab.hours_to_start(big, at_most=6 * CAP) <= 2 * CAP


@pytest.mark.parametrize(("host_count", "rivals", "gpus", "pods"), [(2, 1, 1, 1), (4, 3, 2, 2), (3, 2, 2, 1)])
def test_a_big_job_starts_though_its_own_teams_small_jobs_use_up_the_share(host_count, rivals, gpus, pods):
    lab = Traffic(tree(busy=1, **{f"rival{index}": 1 for index in range(rivals)}), hosts(*[8] * host_count))
    for team in lab.tree.teams:
        lab.keep_busy(team, *staggered(gpus if team == "busy" else 4, window=4), gpus=16)
    lab.play(hours=30)

    big = lab.add("busy", Shape(8, window=2, work=2, pods=pods))
    assert lab.hours_to_start(big, at_most=8 * CAP) <= 3 * CAP


@seeded(30)
def test_a_rested_teams_job_of_any_shape_starts_within_three_caps(seed):
    """One cap for the reservations that stand, one for the windows of those jobs, and one to be found kept out."""
    random = Random(seed)
    lab, machines = busy_pool(random)

    job = lab.add("late", any_shape(random, machines, random.randint(1, 4)))
    assert lab.hours_to_start(job, at_most=6 * CAP) <= 3 * CAP


@seeded(12)
def test_a_heavy_teams_job_within_its_floor_starts_within_a_cap_for_each_team(seed):
    """It is last in line, so each of the others may have a turn first."""
    random = Random(seed)
    lab, _ = busy_pool(random, late_share=8, late=5000)  # A quarter of the pool or more.
    gpus = min(4, int(lab.tree.pool_share["late"] * lab.state.capacity))
    for _ in range(2 * lab.state.capacity // gpus):
        lab.add("late", Shape(gpus))

    lab.play((len(lab.tree.teams) + 1) * CAP, until=lambda: lab.held()["late"])
    assert lab.held()["late"]


@pytest.mark.parametrize("used", [0, 3000], ids=["rested", "heavy"])
@pytest.mark.parametrize(("host_count", "large", "small"), [(1, 8, 1), (1, 7, 2), (4, 8, 2)])
def test_a_small_job_starts_though_the_large_one_in_its_way_is_owed_too(used, host_count, large, small):
    lab = Traffic(tree(large=1, small=1), hosts(*[8] * host_count), large=1000, small=used)
    lab.add("large", Shape(large, pods=host_count))
    lab.play(hours=1)

    assert lab.hours_to_start(lab.add("small", Shape(small)), at_most=6 * CAP) <= 2 * CAP


@pytest.mark.parametrize(("gpus", "used"), [(28, (10, 1000)), (12, (0, 500)), (20, (1000, 10))])
def test_a_heavy_team_reaches_its_floor_though_rounding_makes_all_other_jobs_owed(gpus, used):
    budgets = tree(Budget("dept", 1), Budget("x", 1, "dept"), Budget("y", 1, "dept"), heavy=1)
    lab = Traffic(budgets, hosts(*[4] * (gpus // 4)), x=used[0], y=used[1], heavy=100_000)
    for team in budgets.teams:
        lab.keep_busy(team, Shape(1, window=1))
        lab.play(hours=1)
    lab.play(hours=2)

    assert lab.held()["heavy"] == gpus / 4
