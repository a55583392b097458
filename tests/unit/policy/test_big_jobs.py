"""Reserved starts, and what runs on their hosts until then."""

import pytest

from fairtime.model.durations import HOUR
from fairtime.model.jobs import PodSet
from fairtime.model.reasons import Code
from tests.unit.policy.harness import MIDNIGHT, Lab, hosts, tree


def keep_busy(lab, team, hours):
    """Small jobs with overlapping windows: one ends each hour, and more always wait."""
    for _ in range(hours):
        while sum(job.team == team and job.gpus == 1 and not job.placements for job in lab.jobs.values()) < 4:
            lab.submit(team, 1, hours=8)
        lab.settle()
        lab.wait(hours=1)
        small = [job for job in lab.state.running.values() if job.gpus == 1]
        if small:
            lab.finish(min(small, key=lambda job: (job.started_at, job.id)).id)


@pytest.mark.parametrize("team", ["a", "b"])
@pytest.mark.parametrize("pods", [1, 2, 4])
def test_a_job_of_any_size_starts_within_a_cap_amid_endless_small_jobs(team, pods):
    lab = Lab(tree(a=1, b=1), hosts(4, 4, 4, 4), a=500)
    for host in [*lab.state.hosts] * 4:
        lab.submit("a", 1, hours=8, on=host)
    lab.wait(hours=1)
    big = lab.submit(team, [PodSet(pods, 4)], hours=4)
    submitted = lab.now
    promised = lab.settle().reservations[big].at

    keep_busy(lab, "a", hours=9)
    assert lab.jobs[big].started_at <= promised <= submitted + 8 * HOUR
    assert big in lab.running()


def test_reserved_hosts_run_spare_jobs_and_jobs_that_end_in_time_and_others_are_told_what_would_help():
    lab = Lab(tree(a=1, b=1), hosts(8), a=500)
    lab.submit("a", 2, hours=3, on="h0")
    big = lab.submit("b", 8)
    lab.settle()
    late, short, spare = lab.submit("a", 2, hours=4), lab.submit("a", 2, hours=2), lab.submit("a", 2, hours=0)

    reason = lab.settle().reasons[late]
    assert {short, spare} <= lab.running()
    assert reason.code is Code.HOSTS_RESERVED
    assert reason.summary.endswith("It could use them with a window that ends by 2026-01-01T02:59:45Z.")
    assert reason.ends_by == MIDNIGHT + 3 * HOUR - 15
    lab.wait(hours=3)
    lab.settle()
    assert lab.running() == {big}


def test_a_reserved_start_leaves_the_rest_of_its_host_open():
    lab = Lab(tree(a=1, b=1), hosts(8), a=500)
    lab.submit("a", 6, hours=1, on="h0")
    reserved = lab.submit("b", 4)
    lab.settle()
    late = lab.submit("a", 2, hours=8)

    assert reserved in lab.settle().reservations
    assert late in lab.running()


def test_the_hosts_that_clear_first_are_reserved_and_the_job_starts_sooner_when_they_clear_early():
    lab = Lab(tree(a=1, b=9), hosts(8, 8, 8), a=1000)
    jobs = [lab.submit("a", 8, hours=hours, on=f"h{index}") for index, hours in enumerate((8, 2, 6))]
    big = lab.submit("b", [PodSet(2, 8)])
    reservation = lab.settle().reservations[big]
    assert ({placement.host for placement in reservation.placements}, reservation.at) == (
        {"h1", "h2"},
        MIDNIGHT + 6 * HOUR,
    )

    lab.finish(jobs[2])
    lab.wait(hours=2)
    lab.settle()
    assert lab.running() == {jobs[0], big}


def test_a_reserved_start_moves_off_a_host_that_falls_sick_and_keeps_its_time():
    lab = Lab(tree(a=1, b=9), hosts(8, 8), a=1000)
    for host in lab.state.hosts:
        lab.submit("a", 8, hours=2, on=host)
    big = lab.submit("b", 8)
    first = lab.settle().reservations[big]

    lab.fall_sick(first.placements[0].host)
    second = lab.settle().reservations[big]
    assert second.placements != first.placements
    assert (second.made_at, second.at) == (first.made_at, first.at)


def test_reservations_take_half_the_pool_and_a_job_that_is_refused_one_is_next():
    lab = Lab(tree(a=1, b=9), hosts(*[8] * 6), a=5000)
    for host in lab.state.hosts:
        lab.submit("a", 8, hours=2, on=host)
    first, second, _refused, _behind = (lab.submit("b", [PodSet(pods, 8)]) for pods in (1, 1, 2, 1))

    assert lab.settle().reservations.keys() == {first, second}


def test_a_reserved_start_is_kept_when_the_budget_turns_against_it():
    lab = Lab(tree(a=1, b=1), hosts(8), a=500)
    lab.submit("a", 8, hours=2, on="h0")
    big = lab.submit("b", 8)
    lab.settle()

    lab.tree = tree(a=1000, b=0.001)
    lab.wait(hours=2)
    lab.settle()
    assert lab.running() == {big}


def test_a_job_of_the_whole_pool_gets_a_start_before_any_usage_is_known():
    lab = Lab(tree(a=1, b=1), hosts(8))
    lab.submit("a", 4, on="h0")
    whole = lab.submit("b", 8)

    assert lab.settle().reservations[whole].at == MIDNIGHT + HOUR


@pytest.mark.parametrize(("share", "hours"), [(1, 1), (0.01, 2)])
def test_before_any_usage_is_known_a_days_share_may_pay_for_a_first_run(share, hours):
    lab = Lab(tree(a=1, b=share), hosts(8))
    lab.submit("a", 8, on="h0")
    waiter = lab.submit("b", 8)

    assert lab.settle().reservations[waiter].at == MIDNIGHT + hours * HOUR


def test_hosts_that_clear_early_go_first_to_a_more_urgent_teammate():
    lab = Lab(tree(a=1, b=1), hosts(8), a=500)
    holder = lab.submit("a", 8, hours=8, on="h0")
    lab.submit("b", 8)
    lab.settle()
    urgent = lab.due(lab.submit("b", 8), in_hours=3, needs_hours=1)
    lab.finish(holder)

    lab.settle()
    assert lab.running() == {urgent}


def test_a_heavy_team_reserves_nothing_of_a_team_within_its_share():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), a=1000)
    lab.submit("b", 8, on="h0")
    lab.submit("a", 8, on="h1")
    lab.submit("a", [PodSet(2, 8)])

    assert lab.settle().reservations == {}


def test_a_job_that_can_never_fit_holds_up_no_reservation():
    lab = Lab(tree(a=1, b=9), hosts(8, 8), a=1000)
    for host in lab.state.hosts:
        lab.submit("a", 8, on=host)
    lab.submit("b", 9)
    fits = lab.submit("b", 8)

    assert list(lab.settle().reservations) == [fits]


def test_an_owed_job_behind_the_first_is_told_until_when_others_are_protected():
    lab = Lab(tree(a=1, b=9), hosts(8), a=1000)
    lab.submit("a", 8, hours=2, on="h0")
    lab.submit("b", 1)
    second = lab.submit("b", 1)

    reason = lab.settle().reasons[second]
    assert reason.code is Code.PROTECTED_JOBS
    assert reason.summary.endswith("protected until 2026-01-01T02:00:00Z.")


def test_a_reserved_start_waits_for_the_job_that_holds_the_cpu():
    lab = Lab(tree(a=1, b=9), hosts(8, cpu=16), a=1000)
    lab.submit("a", [PodSet(1, 2, (("cpu", 12),))], hours=2, on="h0")
    waiter = lab.submit("b", [PodSet(1, 4, (("cpu", 8),))])
    lab.settle()
    lab.wait(seconds=1)

    assert lab.settle().reservations[waiter].at == MIDNIGHT + 2 * HOUR


def test_jobs_picked_before_a_reservation_in_the_same_cycle_count_against_its_host():
    lab = Lab(tree(a=1, b=9), hosts(8), a=1000)
    lab.submit("a", 4, on="h0")
    _, reserved, _ = lab.submit("b", 2, hours=8), lab.submit("b", 6), lab.submit("b", 2, hours=8)

    assert lab.settle().reservations[reserved].at == MIDNIGHT + HOUR


def test_a_job_starts_before_its_reserved_time_once_the_victim_that_it_names_is_no_longer_owed():
    lab = Lab(tree(a=1, b=9), hosts(8))
    lab.submit("a", 8, on="h0")
    waiter = lab.submit("b", 8)
    lab.update(waiter, has_run=True, queued_at=lab.now - HOUR)  # A first run would not wait.
    assert lab.settle().reservations[waiter].at == MIDNIGHT + 2 * HOUR

    lab.wait(hours=1)
    lab.settle()
    assert lab.running() == {waiter}
