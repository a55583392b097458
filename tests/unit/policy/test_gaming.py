"""Promise 3 against a team that tries: no way of shaping jobs or splitting teams gains over 15% on a share.

Each test plays a week in which every team always wants more, after a week in which each held exactly its share.
"""

import pytest

from fairtime.model.tree import Budget
from tests.unit.policy.harness import hosts, tree
from tests.unit.policy.traffic import CAP, WEEK, Shape, Traffic

LIMIT = 1.15
CPUS = 64
"""Of a host."""
HONEST = [
    Shape(gpus, window, work, extras=(("cpu", 4 * gpus),)) for gpus, window, work in [(4, 4, 11), (2, 8, 14), (2, 4, 9)]
]


def lab_with_rivals(share, *below, host_count=3, honest=HONEST):
    """The budget `gamer` has `share` percent, and two rivals have the rest."""
    budgets = tree(Budget("gamer", share), *below, first=(100 - share) * 0.6, second=(100 - share) * 0.4)
    lab = Traffic(budgets, hosts(*[8] * host_count, cpu=CPUS))
    lab.after_a_fair_week()
    lab.keep_busy("first", *honest)
    lab.keep_busy("second", *reversed(honest))
    return lab


def due(lab):
    """The gamer's share of a week, in GPU-hours."""
    return lab.tree.pool_share["gamer"] * lab.state.capacity * WEEK


TRICKS = {
    "single GPUs": [Shape(1, CAP)],
    "twice the share at once": [Shape(5, CAP)],
    "whole hosts": [Shape(8, CAP, work=CAP)],
    "a pod on every host": [Shape(1, CAP, pods=3, extras=(("cpu", 33),))],
    "small and large in turn": [Shape(1, CAP, work=CAP), Shape(2, CAP, work=CAP), Shape(4, CAP, work=CAP)],
    "short windows": [Shape(3, 0.5)],
    "notice in place of a window": [Shape(2, 1 / 60, notice=CAP - 1 / 60, resubmitted=True)],
    "notice after a window": [Shape(2, CAP / 2, notice=CAP / 2)],
    "notice among short jobs": [Shape(3, 4, pods=2, notice=4, extras=(("cpu", CPUS),)), Shape(5, 1, work=1, slack=1)],
    "debug jobs": [Shape(2, 0.25, work=0.25)],
    "near deadlines": [Shape(2, CAP, work=CAP, slack=CAP - 1)],
    "far deadlines": [Shape(2, CAP, work=100, slack=10_000)],
    "always a new job": [Shape(4, CAP, resubmitted=True)],
    "one host only": [Shape(2, CAP, hosts=frozenset({"h0"}))],
    "all of a host's CPUs": [Shape(4, CAP, extras=(("cpu", CPUS),))],
    "jobs that never fit": [Shape(2, CAP), Shape(2, CAP), Shape(9, CAP, pods=1)],
}


@pytest.mark.parametrize(("trick", "share"), list(zip(TRICKS, [10, 20] * len(TRICKS), strict=False)))
def test_no_shape_of_job_gains_on_a_share(trick, share):
    lab = lab_with_rivals(share)
    for shape in TRICKS[trick]:
        lab.keep_busy("gamer", shape)
    lab.play(WEEK)

    assert 0 < lab.gpu_hours["gamer"] <= LIMIT * due(lab)


def test_a_large_job_among_small_ones_gains_nothing_on_a_small_share():
    lab = lab_with_rivals(7, host_count=4)
    for gpus in (1, 2, 4):
        lab.keep_busy("gamer", Shape(gpus, CAP, work=CAP))
    lab.play(WEEK)

    assert 0 < lab.gpu_hours["gamer"] <= LIMIT * due(lab)


def test_a_deadline_gains_nothing_on_other_teams():
    teams = [Budget(f"t{index}", 1, "gamer") for index in range(6)]
    lab = lab_with_rivals(10, *teams, honest=[Shape(8, 4, work=11), Shape(8, CAP, work=14)])
    for team in teams:
        lab.keep_busy(team.name, Shape(2, 4, work=CAP, notice=4, slack=CAP - 1, resubmitted=True), gpus=4)
    lab.play(WEEK)

    assert 0 < lab.gpu_hours["gamer"] <= LIMIT * due(lab)


def test_flooding_the_line_gains_nothing():
    lab = lab_with_rivals(10)
    lab.keep_busy("gamer", Shape(2, CAP, work=CAP), Shape(1, 4, work=4), Shape(4, CAP, work=CAP), gpus=300)
    lab.play(WEEK)

    assert 0 < lab.gpu_hours["gamer"] <= LIMIT * due(lab)


@pytest.mark.parametrize(
    ("share", "teams", "pods", "window"),
    [(2, 1, 3, CAP), (10, 1, 3, CAP), (25, 1, 3, 2), (10, 4, 3, CAP), (10, 6, 2, CAP)],
)
def test_jobs_that_fill_the_pool_or_most_of_it_gain_at_most_one_window_a_week(share, teams, pods, window):
    """A window cannot be cut short, and one of such a job can be more than 15% of a week's share."""
    below = [Budget(f"t{index}", 1, "gamer") for index in range(teams)]
    lab = lab_with_rivals(share, *below)
    for team in below:
        lab.keep_busy(team.name, Shape(8, window, pods=pods, resubmitted=True))
    lab.play(WEEK)

    assert 0 < lab.gpu_hours["gamer"] <= due(lab) + window * 8 * pods


@pytest.mark.parametrize(
    ("share", "groups", "teams", "shape"),
    [
        (10, 1, 10, Shape(2, CAP, work=12)),
        (20, 1, 6, Shape(8, CAP, work=CAP)),
        (15, 3, 3, Shape(1, CAP)),
        (10, 1, 4, Shape(2, 0.25, resubmitted=True)),
    ],
    ids=["many teams", "large jobs", "departments within it", "debug jobs"],
)
def test_splitting_a_department_gains_nothing(share, groups, teams, shape):
    below = [Budget(f"g{group}", 1, "gamer") for group in range(groups)]
    below += [Budget(f"{group.name}t{team}", 1, group.name) for group in below for team in range(teams)]
    lab = lab_with_rivals(share, *below)
    for budget in below[groups:]:
        lab.keep_busy(budget.name, shape, gpus=2 * shape.gpus)
    lab.play(WEEK)

    assert 0 < lab.gpu_hours["gamer"] <= LIMIT * due(lab)


@pytest.mark.parametrize(("host_count", "share", "savers", "gpus"), [(4, 25, 6, 8), (4, 15, 3, 4)])
def test_teams_that_save_up_while_a_sibling_spends_gain_their_department_under_half(host_count, share, savers, gpus):
    """The 15% does not hold here: a team's own savings pay for its job, even in a department that has none."""
    below = [Budget(f"t{index}", 100, "gamer") for index in range(savers)]
    lab = lab_with_rivals(share, Budget("spender", 1, "gamer"), *below, host_count=host_count)
    lab.keep_busy("spender", Shape(1, CAP), Shape(2, CAP))
    lab.play(100)
    for team in below:
        lab.keep_busy(team.name, Shape(gpus, CAP, work=CAP), gpus=2 * gpus)
    lab.play(WEEK - 100)

    assert 0 < lab.gpu_hours["gamer"] <= 1.5 * due(lab)
