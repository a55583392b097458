"""Promise 5 under endless traffic: a job that is owed its GPUs starts, whatever its size."""

from random import Random

import pytest

from fairtime.model.snapshot import Host
from fairtime.model.tree import Budget
from tests.unit.policy.harness import hosts, tree
from tests.unit.policy.strategies import seeds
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


def any_shape(random, machines, pods):
    """It fits the empty pool: no pod needs more than a host of its own."""
    gpus = random.choice([1, 1, 2, 4, max(host.gpus for host in machines)])
    suitable = [host for host in machines if host.gpus >= gpus]
    extras = random.choice([(), (("cpu", gpus),), (("cpu", 12),), (("nic", 1),)])
    allowed = random.sample(suitable, random.randint(1, len(suitable))) if random.random() < 0.25 else None
    window, notice = random.choice([(0.25, 0), (1, 0), (2, 0.5), (4, 0), (4, 4), (CAP, 0), (CAP, 0)])
    return Shape(
        gpus,
        window,
        work=random.choice([3, 8.5, 14, 100]),
        pods=min(pods, len(allowed or suitable)),
        notice=notice,
        slack=random.choice([None, None, None, 6]),
        extras=extras,
        hosts=allowed and frozenset(host.name for host in allowed),
    )


def busy_pool(random, late_share=0, **used):
    """Two to four teams with jobs of any shape, and the team `late`, which has none yet."""
    machines = [
        Host(f"h{index}", random.choice([4, 8, 8]), {"cpu": 16, "nic": 2}) for index in range(random.randint(1, 4))
    ]
    rivals = [Budget(f"t{index}", random.randint(1, 6)) for index in range(random.randint(2, 4))]
    used = {team.name: random.choice([10, 100, 1000]) for team in rivals} | used
    lab = Traffic(tree(*rivals, late=late_share or random.randint(1, 6)), machines, **used)
    for team in rivals:
        lab.keep_busy(team.name, *(any_shape(random, machines, random.choice([1, 1, 1, 2])) for _ in range(3)))
        lab.play(random.choice([0.5, 2, 5]))
    return lab, machines


@pytest.mark.parametrize("seed", seeds(40))
def test_a_rested_teams_job_of_any_shape_starts_within_three_caps(seed):
    """One cap for the reservations that stand, one for the windows of those jobs, and one to be found kept out."""
    random = Random(seed)
    lab, machines = busy_pool(random)

    job = lab.add("late", any_shape(random, machines, random.randint(1, 4)))
    assert lab.hours_to_start(job, at_most=6 * CAP) <= 3 * CAP


@pytest.mark.parametrize("seed", seeds(20))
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
