"""Each check passes a clean trial, and is the only one to fail when its promise is breached."""

import json
from dataclasses import replace

import pytest

from e2e.faults.evidence import BYPASS, Blackout, Charge, Claim, Evidence, Kill, Outage, Recovery, Refill, Write
from e2e.faults.figures import describe, figures
from e2e.faults.judge import breaches
from e2e.lab.history import Run

QUEUE = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues/fairtime.lab.a"
CONFIG_MAPS = "/api/v1/namespaces/fairtime-system/configmaps"


def run(start, end=None, outcome="running"):
    return Run("uid", "job", "lab", "a", 2, ("host",), start, start, end, end, outcome)


def job(**status):
    return {"metadata": {"name": "job"}, "status": status}


def workload(active=True, **state):
    metadata = {"name": "job", "annotations": {"fairtime.dev/state": json.dumps(state)}}
    return {"metadata": metadata, "spec": {"active": active, "podSets": [{"template": {}}]}}


CLEAN = Evidence(
    windows={"job": 5},
    runs=[run(0, 5, "Preempted"), run(9)],
    jobs=[job(active=1)],
    workloads=[workload()],
    writes=[Write("one", 1, QUEUE), Write("two", 130, QUEUE)],
    claims=[Claim("one", 0), Claim("one", 99), Claim("two", 119)],
    blackouts=[],
    kills=[Kill("one", 100, "random", 15)],
    recoveries=[Recovery("a 410", 1.5)],
    charges={"a": Charge(1019, 1000)},
    outages=[Outage([], {"a": Charge(340, 300)})],
    refills={"a": Refill(900, 890, 1000)},
    tracebacks=[],
    stall_noticed=61,
)

BREACHES = [
    ("No window is broken", {"runs": [run(0, 4, "Preempted"), run(9)]}),
    ("No window is broken", {"runs": [run(0, 4, "Deactivated"), run(9)]}),
    ("No window is broken", {"runs": [run(0, 4, "deleted"), run(9)]}),
    ("No job is lost or failed", {"jobs": []}),
    ("No job is lost or failed", {"jobs": [job(conditions=[{"type": "Failed", "status": "True"}])]}),
    ("No job is lost or failed", {"jobs": [job(failed=1)]}),
    ("No job is lost or failed", {"runs": [run(0, 5, "Preempted")]}),
    ("No job is left held", {"workloads": [workload(active=False)]}),
    ("No job is left held", {"workloads": [workload(held=True)]}),
    ("Only the Lease's holder writes", {"writes": [Write("one", 120, QUEUE)]}),
    ("Only the Lease's holder writes", {"writes": [Write("two", 118, QUEUE)]}),
    ("Only the Lease's holder writes", {"writes": [Write("one", -1, f"{CONFIG_MAPS}/fairtime-last-good-tree")]}),
    ("No write comes from a stale snapshot", {"blackouts": [Blackout("two", "workloads", True, 114)]}),
    ("No write comes from a stale snapshot", {"blackouts": [Blackout("two", "nodes", False, 127, 131)]}),
    (
        "No write comes from a stale snapshot",
        {
            "writes": [Write("two", 124, QUEUE), *CLEAN.writes],
            "blackouts": [Blackout("two", "clusterqueues", True, 123)],
        },
    ),
    ("Usage is within 2% of the truth", {"charges": {"a": Charge(279, 300)}}),
    ("Usage is within 2% of the truth", {"charges": {"a": Charge(1021, 1000)}}),
    ("Usage is within 2% of the truth", {"charges": {"a": Charge(979, 1000), "b": Charge(1021, 1021)}}),
    ("Usage is within 2% of the truth", {"charges": {"a": Charge(0, 0)}}),
    ("Only the Lease's holder writes", {"claims": [*CLEAN.claims, Claim(BYPASS, 125)]}),
    ("Commands tell of an outage", {"outages": [Outage(["status"], {"a": Charge(300, 300)})]}),
    ("A bypass is charged for", {"outages": [Outage([], {"a": Charge(240, 300)})]}),
    ("A bypass is charged for", {"outages": [Outage([], {"a": Charge(360, 300)})]}),
    ("A bypass is charged for", {"outages": []}),
    ("Lost usage is filled in", {"refills": {"a": Refill(900, 870, 1000)}}),
    ("Lost usage is filled in", {"refills": {"a": Refill(900, 1050, 1000)}}),
    ("Lost usage is filled in", {"refills": {}}),
    ("A standby takes over in time", {"kills": [Kill("one", 98, "random", 15)]}),
    ("A standby takes over in time", {"kills": [Kill("two", 140, "mid-stop", 3)]}),
    ("Jobs start after every fault", {"recoveries": [Recovery("malformed Workloads", None, "no job started")]}),
    ("No replica logs a traceback", {"tracebacks": ["IndexError: tuple index out of range"]}),
    ("Liveness fails when the loop stalls", {"stall_noticed": None}),
]


def breached(**changes):
    return [title for title, found in breaches(replace(CLEAN, **changes)).items() if found]


@pytest.mark.parametrize(("title", "changes"), BREACHES)
def test_a_breach_fails_its_own_check_and_is_shown(title, changes):
    evidence = replace(CLEAN, **changes)

    assert breached(**changes) == [title]
    assert [line.split("  ")[-1] for line in describe(evidence) if "BREACHED" in line] == [title]
    assert json.loads(json.dumps(figures(evidence)))["breaches"][title]


def test_every_check_is_shown_to_fail():
    assert {title for title, _ in BREACHES} == breaches(CLEAN).keys()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"runs": [run(0, 1, "finished")]},
        {"writes": [Write("one", 120, QUEUE, refused=True)]},
        {"writes": [Write("one", 120, f"{CONFIG_MAPS}/fairtime-totals-2030-01-31")]},
        {"blackouts": [Blackout("two", "workloads", True, 116)]},
        {"blackouts": [Blackout("two", "workloads", False, 100, 129)]},
        {"blackouts": [Blackout("three", "workloads", False, 100)]},
        {"charges": {"a": Charge(281, 300)}},
        {"kills": [Kill("one", 50, "random", 3)]},
    ],
)
def test_what_is_allowed_passes(changes):
    assert breached(**changes) == []
