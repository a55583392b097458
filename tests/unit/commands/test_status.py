"""The table that `fairtime status` prints."""

import pytest

from fairtime.commands.display import shown
from fairtime.commands.status import summary_lines
from fairtime.model.durations import HOUR
from fairtime.model.health import HostState
from fairtime.model.summary import BudgetSummary, HealthSummary, HostSummary, PoolSummary, Summary, UserSummary
from fairtime.model.tree import Budget
from tests.unit.policy.test_growth import growing
from tests.unit.web.support import committed, data_of


def lines(*pools, **more):
    summary = Summary(usage_window_seconds=168 * HOUR, coverage=0.143, pools=pools, **more)
    return [shown(line) for line in summary_lines(summary) if line]


def pool(*budgets):
    return PoolSummary(name="training", gpus=16, free=3, budgets=budgets)


LAB = pool(
    BudgetSummary(
        name="language", share=0.6, used_gpu_seconds=3000 * 3600, target=7.27, held=6, waiting=4, quota=7, spare=1
    ),
    BudgetSummary(name="evals", parent="language", share=0.6, used_gpu_seconds=3000 * 3600),
    BudgetSummary(name="robotics", share=0.4, used_gpu_seconds=1000 * 3600),
)


def test_each_figure_is_under_its_heading():
    _, headings, language, *_ = lines(LAB)

    assert " ".join(headings.split()) == "BUDGET SHARE USE (7d) GPU-HOURS TARGET HELD WAITING QUOTA SPARE"
    assert language.split() == ["language", "60.0%", "75.0%", "3,000.0", "7.3", "6", "4", "7", "1"]


def test_a_status_that_the_release_wrote_has_no_targets_and_is_still_read():
    budgets = [{"name": "evals", "share": 1.0, "usedGpuSeconds": 3600, "standing": 1.0, "held": 4, "quota": 4}]
    stored = {"usageWindowSeconds": 604800.0, "pools": [{"name": "training", "gpus": 8, "budgets": budgets}]}

    assert lines(*Summary.model_validate(stored).pools)[2].split()[3:6] == ["1.00", "-", "4"]


def test_a_team_is_indented_under_its_department():
    assert [len(line) - len(line.lstrip()) for line in lines(LAB)[2:5]] == [0, 2, 0]


def test_with_no_usage_there_is_no_percentage():
    assert lines(pool(BudgetSummary(name="new", share=1)))[2].split()[:4] == ["new", "100.0%", "-", "0.00"]


def test_each_pool_has_a_title_and_coverage_comes_last():
    text = lines(LAB, PoolSummary(name="desk", gpus=1))

    titles = [line for line in text if line.startswith("Pool")]
    assert titles == ["Pool training: 16 GPUs, 3 free", "Pool desk: 1 GPU, 0 free"]
    assert text[-1] == "Prometheus covers 14% of the last 7d."


@pytest.mark.parametrize("state", sorted(set(HostState) - {HostState.HEALTHY}))
def test_a_sick_host_shows_its_state_and_its_reason_as_typed(state):
    health = HealthSummary(hosts=[HostSummary(name="gpu-1", state=state, reason="a [red] fan", empty_by=60)])

    heading, reason = lines(health=health)[1:3]

    assert heading.startswith(f"gpu-1: {state}, ")
    assert heading.endswith("1970-01-01T00:01:00Z") == (state not in (HostState.SUSPECT, HostState.DISMISSED))
    assert reason == "  a [red] fan"


def test_grants_guarantees_and_reservations_follow_their_pool():
    text = lines(*data_of(committed()).summary.pools)

    assert text[text.index("Grants") : -2] == [
        "Grants",
        "research to evals: 4 GPUs, until 2026-01-02T00:00:00Z",
        "  Launch week",
        "Guarantees",
        "serving: 8 GPUs, 4 in use. That is more than the team's share of the pool, which is 4.8 GPUs.",
        "Dated reservations",
        "demo: 8 GPUs for evals, in force until 2026-01-01T08:00:00Z",
        "  Board meeting",
        "  Hosts: h4",
        "  evals leaves 5 of them unused, and is charged for those too.",
        "launch: 8 GPUs for evals, from 2026-01-01T03:00:00Z to 2026-01-01T09:00:00Z",
        "  Hosts: h1",
        "  It will not be whole until 2026-01-01T06:00:00Z. In the way: Job research-002.",
        "rack-2: 8 GPUs for maintenance, from 2026-01-01T04:00:00Z to 2026-01-01T06:00:00Z",
        "  New cables",
        "  Hosts: h2",
    ]


def test_no_figure_loses_digits_beside_a_long_name():
    budget = BudgetSummary(name="t" * 40, share=1, used_gpu_seconds=172_032 * 3600, held=1024, waiting=20_480)

    assert lines(pool(budget))[2].split()[1:7] == ["100.0%", "100.0%", "172,032.0", "-", "1024", "20480"]


def test_a_reason_cannot_drive_the_terminal():
    host = HostSummary(name="gpu-1", state=HostState.SUSPECT, reason="fan\x1b[2J")

    assert lines(health=HealthSummary(hosts=[host]))[2] == r"  fan\x1b[2J"


def test_the_heaviest_users_are_listed_and_their_names_stay_text():
    eve = UserSummary(team="evals", name="=eve\x1b[2J", used_gpu_seconds=5400, held=8, waiting=4, target=6.04)
    users = [eve, UserSummary(team="evals"), *(UserSummary(team="evals", name=f"u{number}") for number in range(10))]
    printed = lines(PoolSummary(name="training", users=users, more_users=3), users_problem="It timed out.")

    assert [line.split() for line in printed[2:5]] == [
        ["USER", "TEAM", "GPU-HOURS", "TARGET", "HELD", "WAITING"],
        ["=eve\\x1b[2J", "evals", "1.50", "6", "8", "4"],
        ["(nobody)", "evals", "0.00", "-", "0", "0"],
    ]
    assert printed[-3].startswith("And 5 more users.")
    assert printed[-1].endswith("not current: It timed out.")


@pytest.mark.parametrize(("spent", "use"), [({"a": 5400}, ", 1.5 used"), (None, ". Its use is not known yet.")])
def test_a_pool_that_grows_shows_its_largest_size_its_requests_and_monthly_limits(spent, use):
    lab = growing(4, Budget("a", 1, pool_monthly_gpu_hours={"training": 500}), Budget("b", 1))
    lab.state.spent = spent
    lab.submit("b", 8)

    printed = lines(*data_of(lab).summary.pools)

    assert printed[0] == "Pool training: 0 GPUs of at most 32, 0 free, 1 more host asked for"
    assert printed[-3:-1] == ["Monthly limits", f"a: 500 GPU-hours{use}"]
