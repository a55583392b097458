"""A job that lists pools goes to the first that would take it."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtime import policy
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Job, Phase, Placement, PodSet
from fairtime.model.pools import Autoscaling, Pool
from fairtime.model.snapshot import Chooser, Host, PoolState, Snapshot
from fairtime.model.tree import Budget, Tree
from fairtime.model.usage import Usage
from tests.unit.policy.harness import MIDNIGHT

GROWS = Autoscaling(2, {"nvidia.com/gpu": 8})
POOLS = (Pool("owned"), Pool("old"), Pool("rented", autoscaling=GROWS))
LIST = ("owned", "old", "rented")


class Site:
    """`owned` and `old` have a host each, and `rented` can have two."""

    def __init__(self, **limits):
        self.tree = Tree("lab", POOLS, (Budget("a", 1, **limits), Budget("b", 1)))
        self.pools = {pool.name: PoolState(pool, [] if pool.autoscaling else [Host(pool.name, 8)]) for pool in POOLS}
        self.choosers, self.refusing = [], ()

    def fill(self, *pools, hours_left=4):
        for pool in pools:
            job = Job(pool, pool, "b", "b", (PodSet(1, 8),), 8 * HOUR, 0)
            started = MIDNIGHT + (hours_left - 8) * HOUR
            self.pools[pool].add(
                replace(job, phase=Phase.RUNNING, placements=(Placement(pool, 0, 1),), started_at=started)
            )

    def submit(self, name, waits_in="owned", pods=1, hours=1, pools=LIST, let_down=False, **terms):
        queued_at = MIDNIGHT - 100 + len(self.choosers)
        job = Job(name, name, "a", "a" if hours else "spare", (PodSet(pods, 8),), hours * HOUR, queued_at, pools=pools)
        self.pools[waits_in].add(job := replace(job, **terms))
        self.choosers.append(Chooser(name, waits_in, dict.fromkeys(pools, job), let_down))

    def carry_out(self, moves):
        for index, chooser in enumerate(self.choosers):
            if pool := moves.get(chooser.id):
                self.pools[chooser.pool].remove(chooser.as_in[pool])
                self.pools[pool].add(chooser.as_in[pool])
                self.choosers[index] = replace(chooser, pool=pool)

    def moves(self):
        snapshot = Snapshot(MIDNIGHT, self.tree, self.pools, Usage(), choosers=self.choosers, refusing=self.refusing)
        plans = policy.plan(snapshot).values()
        assert not any(plan.failure for plan in plans)
        return {job: move.pool for plan in plans for job, move in plan.moves.items()}


def test_jobs_fill_their_pools_in_order_and_the_rest_wait_in_the_first():
    site = Site()
    for name in "12345":
        site.submit(name)

    assert site.moves() == {"2": "old", "3": "rented", "4": "rented"}


def test_the_order_is_the_jobs_own():
    site = Site()
    site.fill("owned")
    site.submit("job", pools=("owned", "rented", "old"))

    assert site.moves() == {"job": "rented"}


def test_a_job_that_awaits_hosts_stays_until_a_better_pool_has_room():
    site = Site()
    site.fill("owned")
    site.submit("job", waits_in="rented", pools=("owned", "rented"))
    assert site.moves() == {}

    site.pools["owned"].remove(site.pools["owned"].running["owned"])
    assert site.moves() == {"job": "owned"}


def test_it_may_stop_in_another_pool_whom_a_job_submitted_there_may():
    site = Site()
    site.fill("owned")
    site.fill("old", hours_left=-1)
    site.submit("job")

    assert site.moves() == {"job": "old"}


@pytest.mark.parametrize(("hours_left", "moves"), [(0.1, {}), (1, {"job": "rented"})])
def test_no_host_is_rented_for_a_job_whose_start_is_near(hours_left, moves):
    site = Site()
    site.fill("owned", hours_left=hours_left)
    site.submit("job", pools=("owned", "rented"))

    assert site.moves() == moves


def test_a_job_whose_hosts_once_failed_it_keeps_its_reserved_start():
    site = Site()
    site.fill("owned")
    site.submit("job", pools=("owned", "rented"), let_down=True)

    assert site.moves() == {}


JOBS = st.fixed_dictionaries(
    {
        "pools": st.permutations(LIST).flatmap(lambda pools: st.sampled_from([tuple(pools), tuple(pools[:2])])),
        "pods": st.sampled_from([1, 1, 2]),
        "let_down": st.booleans(),
        "last_hosts": st.sampled_from([frozenset(), frozenset(["lost"])]),
    }
)


@settings(max_examples=200, deadline=None)
@given(st.lists(JOBS, min_size=1, max_size=4), st.tuples(*[st.sampled_from([None, -1, 0.2, 4])] * 3), st.booleans())
def test_jobs_come_to_rest_while_nothing_else_changes(jobs, hours_left, refusing):
    site = Site()
    site.refusing = {"rented"} if refusing else ()
    site.pools["rented"].put_host(Host("rented", 8))
    for pool, hours in zip(LIST, hours_left, strict=True):
        site.fill(*([] if hours is None else [pool]), hours_left=hours)
    for number, job in enumerate(jobs):
        site.submit(f"job-{number}", job["pools"][0], **job)

    for _ in range(3 * len(jobs)):
        site.carry_out(site.moves())

    assert site.moves() == {}


def test_in_a_pool_that_has_refused_it_takes_a_turn_and_does_not_count_on_hosts():
    site = Site()
    site.refusing = {"rented"}
    site.pools["rented"].put_host(Host("rented", 8))
    site.fill("owned", "old")
    site.fill("rented", hours_left=-1)
    site.submit("older")
    site.submit("newer")

    assert site.moves() == {"older": "rented"}
    site.carry_out(site.moves())
    assert site.moves() == {}


def test_a_pool_that_could_not_be_read_is_passed_over():
    site = Site()
    site.fill("owned")
    site.submit("job")
    site.submit("there", waits_in="old")
    del site.pools["old"]

    assert site.moves() == {"job": "rented"}


def test_while_the_cloud_refuses_they_wait_in_the_first_pool():
    site = Site()
    site.fill("owned", "old")
    site.refusing = {"rented"}
    site.submit("asked", waits_in="rented")
    site.submit("new")

    assert site.moves() == {"asked": "owned"}


def test_a_gang_is_not_sent_back_to_a_pool_that_could_never_hold_it():
    site = Site()
    site.refusing = {"rented"}
    site.submit("gang", waits_in="rented", pods=2)

    assert site.moves() == {}


@pytest.mark.parametrize(("limits", "hours"), [({"pool_monthly_gpu_hours": {"rented": 7}}, 1), ({}, 0)])
def test_no_pool_grows_past_a_monthly_limit_or_for_a_spare_job(limits, hours):
    site = Site(**limits)
    site.fill("owned", "old")
    site.submit("job", hours=hours)

    assert site.moves() == {}
