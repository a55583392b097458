"""Where pods go: gangs, CPU and memory, host restrictions and packing."""

from fairtime.model.jobs import Placement, PodSet
from tests.unit.policy.harness import Lab, hosts, tree


def test_small_jobs_fill_one_host_before_breaking_another():
    lab = Lab(tree(a=1), hosts(8, 8, 8))
    for gpus in (5, 1, 2, 4, 1):
        lab.submit("a", gpus)

    lab.settle()
    assert sorted(lab.state.free.values()) == [0, 3, 8]


def test_a_job_keeps_the_host_that_kueue_offered_it():
    lab = Lab(tree(a=1), hosts(8, 8))
    job = lab.submit("a", 4)
    lab.update(job, placements=(Placement("h1", 0, 1),))

    lab.settle()
    assert lab.jobs[job].gpus_on == {"h1": 4}


def test_a_gang_starts_whole_or_not_at_all():
    lab = Lab(tree(a=1, b=99), hosts(8, 8), a=1000)
    lab.submit("a", 8, hours=1, on="h0")
    lab.submit("a", 1, hours=2, on="h1")
    gang = lab.submit("b", [PodSet(2, 8)])
    lab.wait(hours=1)
    lab.settle()
    assert lab.stopped == []

    lab.wait(hours=1)
    lab.settle()
    assert lab.running() == {gang}


def test_a_gang_is_stopped_only_when_no_smaller_job_will_do():
    lab = Lab(tree(a=1, b=99), hosts(8, 8, 8), a=1000)
    lab.submit("a", [PodSet(2, 8)])
    single = lab.submit("a", 8)
    lab.settle()
    lab.wait(hours=1)
    lab.submit("b", 8)

    lab.settle()
    assert lab.victims() == [single]


def test_a_gang_that_fits_on_what_one_stop_frees_makes_no_second():
    lab = Lab(tree(a=1, b=99), hosts(2, 8), a=1000)
    lab.submit("a", 2, on="h0")
    large = lab.submit("a", 8, on="h1")
    lab.wait(hours=1)
    lab.submit("b", [PodSet(3, 2)])

    lab.settle()
    assert lab.victims() == [large]


def test_pods_that_must_be_together_share_a_host():
    lab = Lab(tree(a=1), hosts(4, 8))
    job = lab.submit("a", [PodSet(3, 2, together=True)])

    lab.settle()
    assert lab.jobs[job].gpus_on == {"h1": 6}


def test_the_pods_with_fewest_hosts_to_choose_from_are_placed_first():
    lab = Lab(tree(a=1), hosts(8, 8))
    job = lab.submit("a", [PodSet(1, 8), PodSet(1, 8, hosts=frozenset({"h0"}))])

    lab.settle()
    assert set(lab.jobs[job].placements) == {Placement("h1", 0, 1), Placement("h0", 1, 1)}


def test_victims_are_sought_only_where_the_job_may_run():
    lab = Lab(tree(a=1, b=99), hosts(8, 8, 8), a=1000)
    lab.submit("a", 8, hours=0, on="h0")
    in_the_way = lab.submit("a", 8, on="h1")
    lab.submit("b", [PodSet(1, 8, hosts=frozenset({"h1"}))])
    lab.wait(hours=8)

    lab.settle()
    assert lab.victims() == [in_the_way]


def test_a_job_goes_where_there_is_cpu_as_well_as_gpus():
    lab = Lab(tree(a=1), hosts(8, 8, cpu=64))
    lab.submit("a", [PodSet(1, 1, (("cpu", 60),))], on="h0")
    job = lab.submit("a", [PodSet(1, 1, (("cpu", 8),))])

    lab.settle()
    assert lab.jobs[job].gpus_on == {"h1": 1}


def test_the_victim_is_the_job_that_holds_the_memory():
    lab = Lab(tree(a=1, b=99), hosts(8, memory=100), a=1000)
    lab.submit("a", [PodSet(1, 1, (("memory", 10),))], on="h0")
    hog = lab.submit("a", [PodSet(1, 2, (("memory", 80),))], on="h0")
    lab.submit("b", [PodSet(1, 1, (("memory", 50),))])
    lab.wait(hours=8)

    lab.settle()
    assert lab.victims() == [hog]


def test_a_launcher_with_no_gpus_starts_with_its_workers():
    lab = Lab(tree(a=1), hosts(8, 8, cpu=64))
    job = lab.submit("a", [PodSet(1, 0, (("cpu", 4),)), PodSet(2, 8, (("cpu", 60),))])

    lab.settle()
    assert lab.running() == {job}


def test_requests_of_zero_and_groups_with_no_pods_need_no_room():
    lab = Lab(tree(a=1), hosts(8))
    job = lab.submit("a", [PodSet(0, 16), PodSet(1, 8, (("cpu", 0),))])

    lab.settle()
    assert lab.running() == {job}


def test_a_job_that_finds_too_little_memory_keeps_out_none_that_asks_for_less_of_it():
    lab = Lab(tree(a=1), hosts(8, cpu=100, memory=100))
    holder = lab.submit("a", [PodSet(1, 1, (("cpu", 50), ("memory", 50)))], on="h0")
    asks = [(10, 60), (20, 70), (60, 10), (40, 40)]
    *_, fits = [lab.submit("a", [PodSet(1, 1, (("cpu", cpu), ("memory", memory)))], hours=0) for cpu, memory in asks]

    lab.settle()
    assert lab.running() == {holder, fits}
