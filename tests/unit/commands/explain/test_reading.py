"""`fairtime explain` reads some facts out of the policy's messages. These cases take the real ones."""

from fairtime.commands.explain.reading import lacks_hosts, read_wait
from fairtime.kueue.observe.admissibility import withheld
from fairtime.kueue.observe.sizes import size, sizing_of
from fairtime.model.dossier import Remark
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Miss, PodSet
from fairtime.model.reasons import Code
from fairtime.model.tree import Budget
from tests.unit.policy.harness import Lab, hosts, tree


def verdict(lab, job):
    reason = lab.plan().reasons[job]
    return Remark(reason.code, str(reason))


def test_a_job_above_max_gpus_is_held_by_the_budget_and_needs_no_new_host():
    lab = Lab(tree(Budget("a", 1, max_gpus=2)), hosts(8))
    told = verdict(lab, lab.submit("a", 4))

    answer = read_wait(told, None)

    assert (answer.outlook, answer.layer, lacks_hosts(told)) == ("never", "budget", False)
    assert answer.help == ("Ask for fewer, or for a higher maxGpus.",)


def test_new_hosts_might_help_only_a_job_whose_pods_fit_one():
    lab = Lab(tree(a=1), hosts(8))

    assert lacks_hosts(verdict(lab, lab.submit("a", [PodSet(2, 8)])))
    assert not lacks_hosts(verdict(lab, lab.submit("a", 16)))
    assert not lacks_hosts(verdict(lab, lab.submit("a", [PodSet(0, 8)])))


def test_the_end_of_the_windows_in_the_way_is_an_estimate():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), a=100)
    lab.submit("a", 8, hours=2, on="h0")
    lab.submit("a", 8, hours=3, on="h1")
    *_, unreserved = (lab.submit("b", 4) for _ in range(3))  # Each host takes one reserved start.

    start = read_wait(verdict(lab, unreserved), None).start

    assert (start.basis, start.at) == ("estimated", lab.now + 2 * HOUR)


def test_a_shorter_window_is_advised_where_it_would_end_before_a_reservation():
    lab = Lab(tree(a=1, b=1), hosts(8), a=100)
    lab.submit("a", 4, hours=2, on="h0")
    lab.submit("b", 8)
    lab.settle()

    [advice] = read_wait(verdict(lab, lab.submit("a", 4, hours=8)), None).help

    assert "ends before that reservation: 1h59m at most" in advice


def test_the_next_try_after_a_refusal_is_an_estimate():
    lab = Lab(tree(a=1), hosts(8))
    job = lab.submit("a", 8)
    lab.update(job, miss=Miss(count=3, at=lab.now, hosts=frozenset(), refusal="no room"))

    start = read_wait(verdict(lab, job), None).start

    assert start.basis == "estimated"
    assert start.at > lab.now


def test_a_job_that_lacks_another_resource_is_told_which():
    lab = Lab(tree(a=1, b=1), hosts(8, cpu=8))
    needy = [PodSet(1, 1, (("cpu", 8),))]
    lab.submit("a", needy, on="h0")
    *_, unreserved = (lab.submit("a", needy) for _ in range(2))

    answer = read_wait(verdict(lab, unreserved), None)

    assert (answer.layer, answer.help) == ("pool", ("Ask for less cpu.",))


def test_a_job_that_kueue_withholds_may_yet_start_unless_it_must_be_changed():
    backing_off = {"metadata": {}, "status": {"requeueState": {"requeueAt": "2030-01-01T00:00:00Z"}}}
    greedy = sizing_of({"containers": [{"resources": {"limits": {"cpu": "8"}}}]})
    whys = withheld(backing_off, {}).why, size(greedy, [{"type": "Container", "max": {"cpu": "4"}}], None).refusal

    later, never = (read_wait(Remark(Code.NOT_ADMISSIBLE, why), None) for why in whys)

    assert (later.outlook, later.layer, later.start.at) == ("notYet", "kueue", 1_893_456_000)
    assert (never.outlook, never.layer, never.help) == ("never", "job", ("Ask for less.",))


def test_every_reason_to_wait_has_a_meaning():
    codes = list(Code)
    waits = [*codes[: codes.index(Code.PROTECTED)], Code.PODS_DID_NOT_START]

    assert [code for code in waits if read_wait(Remark(code, ""), None).outlook == "unknown"] == []
