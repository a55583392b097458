"""Least slack first: the deadlines of one team that it can meet are met, in whatever order the jobs arrive."""

from itertools import permutations
from random import Random

import pytest

from fairtime.model.durations import HOUR
from tests.unit.policy.harness import MIDNIGHT, hosts, tree
from tests.unit.policy.strategies import seeded
from tests.unit.policy.traffic import CAP, Shape, Traffic

MINUTE = 1 / 60


def missed(lab, arrivals):
    """Plays `(hour, shape)` for team `solo`, and returns the jobs that ended after their deadlines, or never."""
    deadlines = {}
    for hour, shape in arrivals:
        if (hours := (MIDNIGHT - lab.now) / HOUR + hour) > 0:
            lab.play(hours)
        job = lab.add("solo", shape)
        if shape.slack is not None:
            deadlines[job] = lab.jobs[job].deadline
    lab.play((max(deadlines.values()) - lab.now) / HOUR, until=lambda: deadlines.keys() <= lab.finished.keys())
    return [job for job, deadline in deadlines.items() if lab.finished.get(job, deadline + 1) > deadline]


@pytest.mark.parametrize(("pods", "gpus"), [(1, 2), (1, 8), (3, 4)])
@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_three_deadlines_that_fit_in_one_order_only_are_met_in_any_order_of_arrival(pods, gpus, order):
    lab = Traffic(tree(solo=1), hosts(*[gpus] * pods))
    arrivals = [(0, Shape(gpus, window=3, work=3, pods=pods))]
    for hour, place in zip((0.25, 0.5, 0.75), order, strict=True):
        latest_start = 3 + 1.5 * place + 0.25
        arrivals.append((hour, Shape(gpus, window=1.5, work=1.5, pods=pods, slack=latest_start - hour)))

    assert missed(lab, arrivals) == []


def least_slack_first(arrivals, places):
    """When each job starts, if a free place always goes to the waiting job that must start soonest."""
    free_at, starts = [0.0] * places, {}
    while waiting := [index for index in range(len(arrivals)) if index not in starts]:
        now = max(min(free_at), min(arrivals[index][0] for index in waiting))
        first = min((index for index in waiting if arrivals[index][0] <= now), key=lambda i: latest_start(*arrivals[i]))
        starts[first] = now
        free_at[free_at.index(min(free_at))] = now + arrivals[first][1].work
    return starts


def latest_start(hour, shape):
    return (0, hour + shape.slack) if shape.slack is not None else (1, hour)


def tight_deadlines(random, gpus, places):
    """Jobs of which some would miss their deadlines in order of arrival, and none by least slack first."""
    while True:
        arrivals = []
        # No two are a multiple of half an hour apart, so no job arrives just as another ends.
        minutes = [30 * random.randrange(8) + past for past in random.sample(range(30), random.randint(2, 5) + places)]
        for minute in sorted(minutes):
            work = random.choice([0.5, 1, 1.5, 2, 4])
            slack = (random.randrange(60 * CAP) + 0.5) * MINUTE if random.random() < 0.8 else None
            arrivals.append((minute * MINUTE, Shape(gpus, window=work, work=work, slack=slack)))
        in_order = [(hour, Shape(gpus, work=shape.work)) for hour, shape in arrivals]
        met = [
            all(shape.slack is None or starts[i] <= hour + shape.slack for i, (hour, shape) in enumerate(arrivals))
            for starts in (least_slack_first(arrivals, places), least_slack_first(in_order, places))
        ]
        if met == [True, False] and len({round(latest_start(*each)[1], 3) for each in arrivals}) == len(arrivals):
            return arrivals


@seeded(40)
def test_deadlines_that_least_slack_first_meets_are_met(seed):
    """The conditions: the jobs are of one size, each window covers its job's work, and each slack is under a cap.

    Nothing is promised for more slack than that, since a far deadline buys nothing.
    """
    random = Random(seed)
    gpus, per_host, host_count = random.choice([(4, 1, 1), (8, 1, 2), (1, 2, 1), (2, 3, 1), (4, 2, 2)])
    lab = Traffic(tree(solo=1, absent=random.choice([1, 9])), hosts(*[gpus * per_host] * host_count))

    assert missed(lab, tight_deadlines(random, gpus, per_host * host_count)) == []
