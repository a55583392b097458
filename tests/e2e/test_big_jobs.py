"""On real Kueue, a big job gets a reserved start, and keeps it."""

import math
import time

import pytest

from e2e.lab.load import Load, Mix, broken_windows, pointless_stops
from e2e.stack.waiting import eventually

CAP = 15
HANDOVER = 30
"""Far more than one takes on an idle machine."""
ROUNDING = 2
"""Kubernetes cuts times to whole seconds, so fairtime adds one to each window, and a promise is rounded."""


def promises(lab, job):
    return [verdict for verdict in lab.verdicts(job) if verdict.promised]


@pytest.mark.flags("--settle=2s")
@pytest.mark.parametrize("team", ["other", "small"], ids=["of another team", "of the same team"])
def test_half_the_cluster_starts_within_a_cap_amid_endless_small_protected_jobs(lab, team):
    lab.add_hosts(4)
    lab.commit({"small": 1, "other": 1}, maxMinRuntime=f"{CAP}s")
    # Every GPU that comes free would be protected for a whole cap again, so no host would ever clear by itself.
    load = Load(lab, seed=1, mix=Mix(gpus=(2,), windows=(CAP,), seconds=(6, 22)))
    load.sustain({"small": 32}, seconds=0.1)
    eventually(lambda: len(lab.runs()) == 16, "the hosts to fill")
    submitted = time.time()

    lab.workload(lab.submit("big", team, 8, f"{CAP}s", pods=2))
    while not lab.runs("big") and time.time() < submitted + CAP + HANDOVER:
        load.sustain({"small": 56, "spare": 8}, seconds=0.1)

    (big,) = lab.runs("big")
    promise = promises(lab, "big")[0]
    assert promise.reason == "StartReserved"
    assert promise.promised <= promise.at + CAP + ROUNDING
    assert big.start <= promise.promised + HANDOVER
    meanwhile = [run for run in lab.runs() if promise.at < run.start < big.start and set(run.hosts) & set(big.hosts)]
    assert "spare" in {run.queue for run in meanwhile}
    eventually(lambda: "StartReserved" in lab.describe("big"), "the Event")
    assert broken_windows(lab) == []
    eventually(lambda: not pointless_stops(lab, HANDOVER, before=math.inf), "each stop's successor", HANDOVER)


def test_a_reserved_start_survives_a_controller_restart(lab, replicas):
    lab.add_hosts(2)
    lab.commit({"small": 1, "other": 1})
    lab.until_running(lab.submit("neighbour", "small", 8, "1h"), lab.submit("holder", "small", 4, "10m"))
    lab.until_told(lab.submit("big", "other", 8, "10m"), "StartReserved")
    reservation = lab.state("big")["booking"]

    replicas.kill()
    lab.workload(lab.submit("latecomer", "small", 4, "1h"))
    replicas.usual()

    lab.until_told("latecomer", "HostsReserved")
    assert lab.state("big")["booking"] == reservation
    assert len({verdict.promised for verdict in promises(lab, "big")}) == 1
    lab.delete("holder")
    lab.until_running("big")
    assert not lab.runs("latecomer")
