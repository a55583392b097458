"""The model of Kueue. tests/e2e/test_model_conformance.py plays the same cases on the real one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtime.simulator.kueue import Cohort, Kueue, Preempt, Queue, Workload
from tests.conformance.cases import CASES
from tests.conformance.on_model import OnModel


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_model_does_as_the_case_says(case):
    model = OnModel(case)
    for step, states in case.story():
        assert model.take(step) == states, f"after {step.action}{step.arguments}"


def submit(kueue, name, queue, gpus, priority=0):
    """Returns the Workload, and the names of those that were preempted."""
    workload = Workload(name, queue, 1, gpus, priority)
    kueue.submit(workload)
    return workload, [victim.name for admission in kueue.schedule() for victim in admission.victims]


def test_a_tainted_host_keeps_its_jobs_and_gets_no_more():
    root = Cohort("")
    queue, kueue = Queue("a", root, 8), Kueue(root, {"h": 8})
    old, _ = submit(kueue, "old", queue, 4)

    kueue.taint("h", True)
    new, _ = submit(kueue, "new", queue, 4)
    assert (old.admitted, new.admitted) == (True, False)

    kueue.taint("h", False)
    kueue.schedule()
    assert new.admitted


def test_the_latest_to_have_got_its_quota_is_preempted_first():
    root = Cohort("")
    owner, borrower, kueue = Queue("a", root, 8, reclaim=Preempt.ANY), Queue("b", root), Kueue(root, {"h": 8})
    submit(kueue, "early", borrower, 4)
    submit(kueue, "late", borrower, 4)

    assert submit(kueue, "own", owner, 4)[1] == ["late"]


def test_a_borrower_is_safe_from_outsiders_while_its_cohort_is_within_quota():
    root = Cohort("")
    department = Cohort("department", root)
    borrower, _ = Queue("borrower", department), Queue("lender", department, 8)
    outsider, kueue = Queue("outsider", root, 8, reclaim=Preempt.ANY), Kueue(root, {"h": 8})
    submit(kueue, "lent", borrower, 8)

    waiter, victims = submit(kueue, "waiter", outsider, 8)

    assert (waiter.admitted, victims) == (False, [])


def test_a_small_borrower_displaces_a_large_job_by_its_initial_share():
    root = Cohort("", nominal=8)
    large, small, kueue = Queue("a", root), Queue("b", root, reclaim=Preempt.ANY), Kueue(root, {"h": 8})
    submit(kueue, "large", large, 8)

    assert submit(kueue, "small", small, 1)[1] == ["large"]


def test_lowering_a_running_job_wakes_nobody():
    root = Cohort("")
    queue, kueue = Queue("a", root, 8, reclaim=Preempt.LOWER_PRIORITY), Kueue(root, {"h": 8})
    holder, _ = submit(kueue, "holder", queue, 8, priority=2)
    waiter, _ = submit(kueue, "waiter", queue, 8, priority=2)

    kueue.edit(holder, priority=1)
    assert kueue.schedule() == []

    kueue.edit(waiter, priority=2)
    assert [admission.victims for admission in kueue.schedule()] == [[holder]]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3), st.integers(1, 8), st.integers(0, 2)), max_size=30))
def test_hosts_and_quotas_are_never_overdrawn_and_only_lower_priorities_are_preempted(arrivals):
    hosts, root = {"h0": 8, "h1": 7, "h2": 8}, Cohort("", nominal=2)
    left = Cohort("left", root)
    queues = [Queue(str(n), parent, 6, n, Preempt.LOWER_PRIORITY) for n, parent in enumerate([left, left, root])]
    kueue, workloads = Kueue(root, hosts), []
    for number, (queue, pods, gpus, priority) in enumerate(arrivals):
        workloads.append(Workload(str(number), queues[queue], pods, gpus, priority))
        kueue.submit(workloads[-1])

        for admission in kueue.schedule():
            assert sum(pods for _, pods in admission.placement) == admission.workload.pods
            assert all(victim.priority < admission.workload.priority for victim in admission.victims)

        held = [(host, pods * each.gpus_per_pod) for each in workloads for host, pods in each.placement]
        assert sum(gpus for _, gpus in held) == root.usage <= 20
        assert all(sum(gpus for on, gpus in held if on == host) <= size for host, size in hosts.items())
