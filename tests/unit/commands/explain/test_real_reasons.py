"""The policy fills in each field that `fairtime explain` reads."""

from fairtime.commands.explain.causes import read_wait
from fairtime.commands.explain.facts import lacks_hosts
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Miss, PodSet
from fairtime.model.tree import Budget
from tests.unit.commands.explain.test_reading import stored
from tests.unit.policy.harness import Lab, hosts, tree


def verdict(lab, job):
    return stored(lab.plan().reasons[job])


def answer(lab, job):
    return read_wait(verdict(lab, job), None, lab.now)


def test_a_job_above_max_gpus_is_held_by_the_budget_and_needs_no_new_host():
    lab = Lab(tree(Budget("a", 1, max_gpus=2)), hosts(8))
    job = lab.submit("a", 4)

    assert (answer(lab, job).layer, lacks_hosts(verdict(lab, job))) == ("budget", False)
    assert answer(lab, job).help == ("Ask for fewer, or for a higher maxGpus.",)


def test_new_hosts_might_help_only_a_job_whose_pods_fit_one():
    lab = Lab(tree(a=1), hosts(8))

    assert lacks_hosts(verdict(lab, lab.submit("a", [PodSet(2, 8)])))
    assert not lacks_hosts(verdict(lab, lab.submit("a", 16)))


def test_the_end_of_the_windows_in_the_way_is_an_estimate():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), a=100)
    lab.submit("a", 8, hours=2, on="h0")
    lab.submit("a", 8, hours=3, on="h1")

    starts = [answer(lab, job).start for job in [lab.submit("b", 4) for _ in range(3)]]

    assert {(start.basis, start.at) for start in starts if start} == {("estimated", lab.now + 2 * HOUR)}


def test_a_shorter_window_is_advised_where_it_would_end_before_a_reservation():
    lab = Lab(tree(a=1, b=1), hosts(8), a=100)
    lab.submit("a", 4, hours=2, on="h0")
    lab.submit("b", 8)
    lab.settle()

    [advice] = answer(lab, lab.submit("a", 4, hours=8)).help

    assert "ends before that reservation: 1h59m at most" in advice


def test_the_next_try_after_a_refusal_is_an_estimate():
    lab = Lab(tree(a=1), hosts(8))
    job = lab.submit("a", 8)
    lab.update(job, miss=Miss(count=3, at=lab.now, hosts=frozenset(), refusal="no room"))

    start = answer(lab, job).start

    assert start.basis == "estimated"
    assert start.at > lab.now


def test_a_job_that_lacks_another_resource_is_told_which():
    lab = Lab(tree(a=1, b=1), hosts(8, cpu=8))
    needy = [PodSet(1, 1, (("cpu", 8),))]
    lab.submit("a", needy, on="h0")
    *_, unreserved = (lab.submit("a", needy) for _ in range(2))

    assert (answer(lab, unreserved).layer, answer(lab, unreserved).help) == ("pool", ("Ask for less cpu.",))
