"""Fairness over a whole usage window: history counts."""

import pytest

from fairtime.model.durations import DAY, HOUR
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.simulator.engine import play
from fairtime.simulator.scenario import HostGroup, Scenario, Submission


@pytest.mark.parametrize(
    ("hosts", "gpus", "window", "hours"), [(2, 1, 1, 12), (4, 4, 4, 6), (8, 8, 8, 30), (8, 8, 8, 7)]
)
def test_a_team_that_was_idle_for_a_week_gets_most_of_the_cluster_on_the_day_it_returns(hosts, gpus, window, hours):
    capacity = 8 * hosts

    def demand(team, since):
        backlog, gap = 2 * capacity // gpus, hours * HOUR * gpus / capacity
        times = [since] * backlog + [since + gap * index for index in range(int((8 * DAY - since) / gap))]
        return [
            Submission(f"{team}-{index}", team, at, hours * HOUR * (0.5 + index * 0.37 % 1), 1, gpus, window * HOUR)
            for index, at in enumerate(times)
        ]

    tree = Tree("lab", (Pool("main"),), (Budget("busy", 1), Budget("rested", 1)))
    jobs = demand("busy", 0) + demand("rested", 7 * DAY)
    schedule = play(Scenario("return", tree, [HostGroup("main", hosts, 8)], jobs, days=8))

    held = sum(gpus * (run.end - run.start) for run in schedule.runs if run.job.startswith("rested"))
    assert 0.65 <= held / (capacity * DAY) < 0.95
