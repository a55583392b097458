"""A pool's indexes stay true as jobs and hosts come and go."""

from dataclasses import replace

from fairtime.model.jobs import Job, Phase, Placement, PodSet
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, Leaver, PoolState

WAITING = Job("j", "Job j", "a", "a", (PodSet(2, 3),), window=60, queued_at=10)
RUNNING = replace(
    WAITING, phase=Phase.RUNNING, placements=(Placement("h0", 0, 1), Placement("h1", 0, 1)), started_at=100
)


def pool(*jobs):
    return PoolState(Pool("training"), [Host("h0", 8), Host("h1", 8)], jobs)


def test_a_job_holds_gpus_on_each_of_its_hosts_until_it_is_removed():
    state = pool(RUNNING)
    assert (state.free, state.held, state.queued) == ({"h0": 5, "h1": 5}, {"a": 6}, {"a": 6})

    state.remove(RUNNING)
    assert (state.free, +state.held, state.running) == ({"h0": 8, "h1": 8}, {}, {})


def test_a_spare_job_is_never_protected_and_is_counted_apart():
    spare = replace(RUNNING, window=0, queue="spare")
    state = pool(spare)
    assert (RUNNING.protected_until, spare.protected_until) == (160, 0)
    assert (state.held, state.spare_held, state.queued) == ({}, {"a": 6}, {"spare": 6})


def test_gpus_offered_to_a_waiting_job_are_still_free():
    state = pool(replace(WAITING, placements=RUNNING.placements))
    assert (state.free, state.offered) == ({"h0": 8, "h1": 8}, {"h0": 3, "h1": 3})


def test_a_host_that_comes_back_into_use_remembers_its_jobs():
    state = pool(RUNNING)
    state.put_host(Host("h0", 8, usable=False))
    assert (state.capacity, state.free) == (8, {"h1": 5})

    state.put_host(Host("h0", 7))
    assert (state.capacity, state.free) == (15, {"h0": 4, "h1": 5})


def test_only_overdue_leavers_take_from_what_is_free():
    state = pool()
    state.put_host(Host("h0", 8, leavers=(Leaver("Job x", 2), Leaver("Job y", 3, overdue=True))))
    assert (state.capacity, state.free["h0"]) == (16, 5)


def test_jobs_that_are_alike_share_a_lane_oldest_first_and_an_empty_line_goes():
    older, other = replace(WAITING, id="k", queued_at=5), replace(WAITING, id="l", pod_sets=(PodSet(1, 1),))
    state = pool(WAITING, older, other)
    assert list(state.lines["a"].values()) == [[older, WAITING], [other]]

    for job in (WAITING, older, other):
        state.remove(job)
    assert state.lines == {}
