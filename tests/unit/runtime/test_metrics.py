from dataclasses import replace
from types import SimpleNamespace

import pytest

from fairtime.kueue.state import State, StopRecord
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Job, Phase, PodSet, Reservation, Spread
from fairtime.model.pools import Autoscaling
from fairtime.model.reasons import Code
from fairtime.model.snapshot import Host
from fairtime.model.tree import Budget, DatedReservation, Grant
from fairtime.runtime.metrics import growth, late_starts, owed_gpus, recent_stops
from tests.unit.policy.harness import MIDNIGHT, POOL, Lab, hosts, tree


def full(budgets=None, **used):
    """Team b holds all 16 GPUs, protected."""
    lab = Lab(budgets or tree(a=1, b=1), hosts(8, 8), **used)
    for host in ("h0", "h1"):
        lab.submit("b", 8, hours=8, on=host)
    return lab


def owed(lab):
    return owed_gpus(lab.snapshot(), POOL.name, lab.plan())


def test_a_team_is_owed_what_it_waits_for_up_to_its_share():
    lab = full(b=100)
    lab.submit("a", 2)
    lab.submit("b", 2)
    assert owed(lab) == {"a": 2, "b": 0}

    lab.submit("a", 8)
    assert owed(lab) == {"a": 8, "b": 0}


def test_a_grant_counts_towards_what_is_owed():
    grant = Grant("b", "a", 0.25, MIDNIGHT, MIDNIGHT + HOUR, "a paper", POOL.name)
    lab = full(replace(tree(a=1, b=1), grants=(grant,)), b=100)
    for _ in range(2):
        lab.submit("a", 8)

    assert owed(lab)["a"] == 12


def test_nothing_is_owed_for_spare_jobs_or_those_that_never_fit():
    lab = full(b=100)
    lab.submit("a", 4, hours=0)
    for _ in range(5):
        lab.submit("a", 9)

    assert owed(lab)["a"] == 0


def test_nothing_is_owed_to_a_light_team_in_a_heavy_department():
    lab = full(tree(Budget("dept", 1), Budget("a", 1, "dept"), Budget("heavy", 1, "dept"), b=1), heavy=100, b=1)
    lab.submit("a", 2)

    assert owed(lab)["a"] == 0


def test_nothing_is_owed_for_jobs_that_fit_only_without_guaranteed_ones():
    lab = Lab(tree(Budget("b", 1, guaranteed_gpus=1), a=1), hosts(8), b=100)
    lab.update(lab.submit("b", 1, on="h0"), guaranteed=True, covered=True)
    lab.submit("a", 8)

    assert owed(lab)["a"] == 0


@pytest.mark.parametrize(
    ("holder", "gpus", "sizes"), [("b", 16, range(1, 9)), ("b", 10, [8] * 9), ("a", 8, [[PodSet(2, 8)]])]
)
def test_nothing_is_owed_of_what_a_dated_reservation_keeps(holder, gpus, sizes):
    kept = DatedReservation("demo", MIDNIGHT, MIDNIGHT + 48 * HOUR, holder, gpus, pool=POOL.name)
    lab = Lab(replace(tree(a=1, b=1), reservations=(kept,)), hosts(8, 8), b=100)
    for size in sizes:
        lab.submit("a", size)

    assert owed(lab)["a"] == 0


def test_a_reserved_start_is_late_until_the_job_runs():
    lab = full()
    job = lab.submit("a", 8)
    lab.update(job, reservation=Reservation(lab.now, lab.now + 60, ()))
    assert late_starts(lab.state, lab.now) == {}

    for phase in (Phase.WAITING, Phase.CHOSEN, Phase.AT_GATE):
        lab.update(job, phase=phase)
        assert late_starts(lab.state, lab.now + 100) == {f"Job {job}": 40}

    lab.update(job, phase=Phase.RUNNING)
    assert late_starts(lab.state, lab.now + 100) == {}


def test_a_start_that_a_disruption_budget_puts_off_is_not_late():
    lab = Lab(tree(a=1, b=1), hosts(8), b=100)
    lab.update(lab.submit("b", 8, on="h0"), disrupts=(("web", 1),))
    lab.state.disruptions["web"] = 1
    lab.wait(seconds=3000)
    job = lab.submit("a", 8)
    lab.settle()
    lab.state.disruptions["web"] = 0

    for _ in range(3):
        lab.wait(seconds=600)
        assert lab.settle().reasons[job].code is Code.DISRUPTION_BUDGET
        assert late_starts(lab.state, lab.now) == {}


def test_nothing_is_owed_for_a_job_that_could_start_and_holds_out_for_a_rack():
    pool = replace(POOL, topology=("rack",))
    machines = [Host(f"h{number}", 8, labels={"rack": f"r{number // 2}"}) for number in range(4)]
    lab = Lab(replace(tree(a=1, b=1), pools=(pool,)), machines, b=100)
    for host in ("h0", "h2"):
        lab.submit("b", 8, on=host)
    job = lab.submit("a", [PodSet(2, 8, spread=Spread(preferred="rack"))])

    assert (lab.plan().reasons[job].code, owed(lab)["a"]) == (Code.PREFERS_DOMAIN, 0)


def stopped(name, stops, ago=60, window=HOUR):
    state = State(stops=stops, last_stop=StopRecord(at=MIDNIGHT - ago, code="TurnOver", message=""))
    job = Job(name, name, "a", "a", (), window, 0)
    return SimpleNamespace(name=name, job=job, workload=SimpleNamespace(state=state))


def test_stops_are_shown_once_for_each_name_and_only_while_recent():
    cases = [stopped("twin", 7), stopped("twin", 2), stopped("old", 9, ago=2 * HOUR), stopped("spare", 9, window=0)]

    assert recent_stops(cases, MIDNIGHT) == {"twin": 7}


def test_a_pool_that_grows_shows_the_hosts_it_wants_and_each_month_so_far():
    pool = replace(POOL, autoscaling=Autoscaling(8, {"nvidia.com/gpu": 8}))
    lab = Lab(replace(tree(Budget("a", 1, pool_monthly_gpu_hours={POOL.name: 100}), b=1), pools=(pool,)), ())
    lab.submit("b", 8)

    def figures(spent):
        lab.state.spent = spent
        return [[each.value for each in metric.samples] for metric in growth(lab.snapshot(), {POOL.name: lab.plan()})]

    assert figures({"a": 7 * HOUR, "b": HOUR}) == [[1], [100 * HOUR], [7 * HOUR]]
    assert figures(None) == [[1], [100 * HOUR], []]
