"""What holds in every cycle of any history: promises 1, 4 and 7, and the purity of `plan`."""

from dataclasses import replace
from random import Random

from fairtime.model.reasons import Code
from fairtime.model.snapshot import PoolState
from fairtime.policy import plan
from tests.unit.policy import invariants, rulebook
from tests.unit.policy.harness import POOL, tree
from tests.unit.policy.strategies import any_lab, cycles, seeded


@seeded(40)
def test_every_plan_keeps_the_promises(seed):
    lab = any_lab(random := Random(seed))
    for result in cycles(lab, random):
        invariants.no_job_is_stopped_inside_its_window(lab, result)
        invariants.no_job_is_stopped_before_the_time_it_was_told_and_each_notice_is_whole(lab, result)
        invariants.every_stop_is_for_a_budgeted_job_that_then_starts(lab, result)
        invariants.no_victim_is_needless_and_spare_jobs_go_first(lab, result)
        invariants.every_wait_and_every_stop_has_a_reason(lab, result)
        invariants.no_host_is_overfilled_and_every_pod_has_a_spot_it_may_use(lab, result)
        invariants.reserved_starts_are_within_a_cap_and_share_no_host(lab, result)
        invariants.sick_hosts_get_no_job_and_keep_none_past_its_window(lab, result)
        invariants.quotas_cover_each_waiter_and_leave_each_victims_queue_borrowing(lab, result)
        invariants.targets_add_up_and_none_exceeds_its_demand(lab, result)
        rulebook.every_victim_may_be_stopped_by_the_rule_on_its_record(lab, result)
        rulebook.every_reservation_names_only_jobs_that_may_be_stopped_at_its_time(lab, result)


@seeded(30)
def test_under_random_limits_none_is_passed_and_no_window_is_broken(seed):
    lab = any_lab(random := Random(seed))
    lab.tree = tree(*(replace(budget, max_gpus=random.choice([None, 2, 4, 8])) for budget in lab.tree.budgets))
    for result in cycles(lab, random):
        invariants.no_job_is_stopped_inside_its_window(lab, result)
        invariants.no_job_is_stopped_before_the_time_it_was_told_and_each_notice_is_whole(lab, result)
        invariants.every_stop_is_for_a_budgeted_job_that_then_starts(lab, result)
        invariants.every_wait_and_every_stop_has_a_reason(lab, result)
        invariants.no_host_is_overfilled_and_every_pod_has_a_spot_it_may_use(lab, result)
        invariants.no_budget_runs_more_than_its_limit(lab, result)


def contents(snapshot, state):
    """All but the state's memo, in which a cycle notes what follows from the hosts alone."""
    return repr((snapshot, {**vars(state), "memo": None}))


@seeded(8)
def test_the_plan_depends_on_no_order_and_changes_nothing(seed):
    lab = any_lab(random := Random(seed))
    for result in cycles(lab, random):
        machines, jobs = list(lab.state.hosts.values()), list(lab.jobs.values())
        state = PoolState(POOL, random.sample(machines, len(machines)), random.sample(jobs, len(jobs)))
        snapshot = replace(lab.snapshot(), pools={POOL.name: state})
        before = contents(snapshot, state)
        assert plan(snapshot)[POOL.name] == result
        assert contents(snapshot, state) == before


@seeded(10)
def test_left_alone_a_pool_settles_with_no_job_waiting_beside_room_for_it(seed):
    lab = any_lab(random := Random(seed))
    for _ in cycles(lab, random):
        lab.refusal = None
    lab.slow_exits = False
    lab.pods_exit()
    lab.wait(seconds=300)

    result = lab.settle()
    assert (result.starts, result.stops, result.withdrawals, lab.state.starting) == ([], [], [], {})
    for job in (lab.jobs[name] for name in result.reasons):
        assert result.reasons[job.id].code is not Code.NEXT
        if len(job.pod_sets) == 1 and not job.miss and (job.spare or not result.reservations):
            assert not invariants.fits_beside(lab, job.pod_sets[0], list(lab.state.running.values()))
