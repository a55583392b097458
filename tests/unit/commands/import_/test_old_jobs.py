"""What a job is told while jobs from before a take-over hold its room."""

from fairtime.model.jobs import PodSet
from fairtime.model.reasons import Code
from fairtime.model.snapshot import Host, Outsider
from tests.unit.policy.harness import Lab, tree


def held(name, by, gpus=8, cpu=0, **more):
    return Host(name, 8 - gpus, {"cpu": 64 - cpu}, outsiders=(Outsider(by, gpus, {"cpu": cpu}),), **more)


def told(machines, group):
    lab = Lab(tree(a=1), machines)
    job = lab.submit("a", [group])
    return lab.plan().reasons[job]


def test_a_job_is_told_which_old_jobs_it_waits_for():
    machines = [held("h0", "Job x/one"), held("h1", "Job x/one"), held("h2", "Job x/two", 3), Host("h3", 8)]

    reason = told([*machines, held("h4", "Job x/elsewhere")], PodSet(3, 8, hosts=frozenset({"h0", "h1", "h2", "h3"})))

    assert reason.code is Code.OUTSIDE_JOBS
    assert reason.figures == "They hold 19 GPUs on 3 hosts that it could use: Job x/one, Job x/two."


def test_old_jobs_can_keep_a_job_out_by_their_cpus_alone():
    assert told([held("h0", "Job x/etl", 0, cpu=60)], PodSet(1, 1, (("cpu", 8),))).code is Code.OUTSIDE_JOBS


def test_a_job_that_is_too_big_anyway_is_told_the_hosts_whole_size():
    reason = told([held("h0", "Job x/old", 6)], PodSet(1, 9))

    assert (reason.code, "the largest host has 8." in reason.summary) == (Code.NEVER_FITS, True)


def test_a_job_that_also_needs_a_cordoned_host_is_told_of_that():
    assert told([held("h0", "Job x/old"), Host("h1", 8, usable=False)], PodSet(2, 8)).code is Code.HOSTS_OUT_OF_SERVICE
