"""Who may jump the line on real Kueue: jobs with deadlines, and debug jobs."""

import time
from datetime import UTC, datetime
from itertools import accumulate

import pytest

from e2e.stack import StackError
from e2e.stack.waiting import eventually

LONG = "10m"


def due(at, expected):
    deadline = datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
    return {"deadline": deadline, "expected-runtime": f"{expected}s"}


def fill_the_only_host(lab):
    lab.add_hosts(1)
    lab.commit({"a": 1})
    lab.until_running(lab.submit("holder", "a", 8, LONG))


def until_in_line(lab, *jobs):
    eventually(lambda: all(lab.verdict(job) for job in jobs), f"{', '.join(jobs)} to be in line")


def test_deadlines_that_first_come_order_would_miss_are_met(lab):
    runtimes = {"first": 24, "second": 1, "third": 1}
    allowed = {"first": 90, "second": 24, "third": 18}
    in_order_of_arrival = dict(zip(runtimes, accumulate(runtimes.values()), strict=True))
    assert [job for job in runtimes if in_order_of_arrival[job] > allowed[job]] == ["second", "third"]
    fill_the_only_host(lab)
    began = int(time.time())
    for job, seconds in runtimes.items():
        until_in_line(lab, lab.submit(job, "a", 8, "1m", seconds=seconds, terms=due(began + allowed[job], seconds)))

    lab.delete("holder")

    eventually(lambda: [run.outcome for run in lab.runs()[1:]].count("finished") == 3, "all three to finish", 90)
    assert [run.job for run in lab.runs()] == ["holder", "third", "second", "first"]
    assert [job for job in runtimes if lab.runs(job)[0].end > began + allowed[job]] == []


def test_a_deadline_that_cannot_be_met_is_reported_and_jumps_no_line(lab):
    fill_the_only_host(lab)
    until_in_line(lab, lab.submit("earlier", "a", 8, LONG))
    time.sleep(1)  # Ages are kept to the second.

    until_in_line(lab, lab.submit("hopeless", "a", 8, LONG, terms=due(time.time() + 600, expected=3600)))

    eventually(lambda: "DeadlineOutOfReach" in lab.describe("hopeless"), "the report")
    lab.delete("holder")
    lab.until_running("earlier")
    assert not lab.runs("hopeless")


def test_a_bad_deadline_is_refused_with_its_fix(lab):
    with pytest.raises(StackError, match=r"friday.* is not an RFC 3339 time: write .* such as 2030-01-31T17:00:00Z"):
        lab.submit("vague", "a", terms={"deadline": "friday"})


def test_a_debug_job_of_a_team_over_budget_goes_first_on_a_full_cluster(lab):
    lab.add_hosts(1)
    lab.commit({"heavy": 1, "owed": 9}, usageWindow="10m")
    lab.until_running(lab.submit("stays", "heavy", 6, "1h"), lab.submit("leaves", "heavy", 2, "1h"))
    eventually(lambda: lab.standing("heavy").get("usedGpuSeconds"), "its usage to count")
    until_in_line(lab, lab.submit("earlier", "owed", 2, "1h"))
    until_in_line(lab, lab.submit("debug", "heavy", 2, "5m", seconds=1))

    lab.delete("leaves")

    lab.until_running("earlier")
    assert [(run.job, run.outcome) for run in lab.runs()[2:]] == [("debug", "finished"), ("earlier", "running")]
    assert not lab.stops()
