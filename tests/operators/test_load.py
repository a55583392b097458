"""Every kind at once, at 2.5 times capacity, on tainted hosts with volumes and a LimitRange.

The load is judged by what the API server said of Workloads and pods, and not by fairtime's word.
FAIRTIME_TEST_SEED draws another load.
"""

import os
import random
import re
import statistics
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

from e2e.faults.evidence import Charge
from e2e.faults.judge import USAGE_TOLERANCE
from e2e.faults.record import Follower
from e2e.faults.site import workloads_of
from e2e.lab.history import conditions, job_name
from e2e.lab.kinds import API_VERSIONS, ENDLESS
from e2e.lab.manifests import GPU
from e2e.stack.waiting import eventually
from fairtime.model.durations import parse_duration

SEED = int(os.environ.get("FAIRTIME_TEST_SEED", "1"))
SECONDS = 240
WINDOWS, RUNTIMES = (16, 20, 28), (20, 70)
"""In seconds. Prometheus samples once a second, which alone moves the charge for turns half as long by up to 2%."""
HANDOVER = 25
"""The seconds after a stop in which the job that it was for must have all its pods running."""

KINDS = (*API_VERSIONS, "Job", "StatefulSet", "Deployment", "PodGroup")
HOSTS, ZONES = 8, ("east", "west")
SHARES = {"large": 50, "medium": 30, "small": 20}
DEMAND = {"large": 48, "medium": 40, "small": 36, "spare": 16}
"""A queue gets another job whenever it asks for less, so it asks for several GPUs more than this."""
DEFAULT_GPUS = 1
"""The LimitRange gives this many to each container that names no number."""
TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
ZONE, HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
CPU_HOSTS = {"example.com/pool": "cpu"}


def submitted_as(name):
    """Whatever is made for a job is named after it."""
    return re.match(r"[a-z]+-\d+", name)[0]


def size(work):
    """Kueue's own count will not do: it gives the LimitRange's default also to a container that has only a limit."""
    return (work.gpus or DEFAULT_GPUS) * work.pods


@dataclass
class PodLife:
    workload: str
    gpus: int
    running_at: float | None = None
    deleted_at: float | None = None
    gone: bool = False


class Ledger:
    """A job holds all that it asked for while its gate is open, and after that what its pods have until they end."""

    def __init__(self, lab):
        self.lab, self.pods, self.workloads, self.gpu_seconds = lab, {}, {}, Counter()
        self._reserved, self._since = Counter(), time.time()
        self._lock = threading.Lock()

    def see_workload(self, workload, deleted, now):
        true = {name for name, each in conditions(workload).items() if each["status"] == "True"}
        gate_open = any(each["state"] == "Ready" for each in workload.get("status", {}).get("admissionChecks", ()))
        holds = gate_open and "QuotaReserved" in true and not true & {"Evicted", "Finished"} and not deleted
        gpus = size(self.lab.submitted[submitted_as(job_name(workload))])
        with self._lock:
            self._accrue(now)
            self.workloads[workload["metadata"]["name"]] = workload
            self._reserved[workload["metadata"]["name"]] = gpus if holds else 0

    def see_pod(self, pod, deleted, now):
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        if "nodeName" not in pod["spec"]:
            return
        gpus = int(pod["spec"]["containers"][0]["resources"]["limits"][GPU])
        with self._lock:
            self._accrue(now)
            life = PodLife(metadata.get("annotations", {}).get("kueue.x-k8s.io/workload"), gpus)
            life = self.pods.setdefault(metadata["uid"], life)
            if phase == "Running":
                life.running_at = life.running_at or now
            if "deletionTimestamp" in metadata and not life.gone:
                life.deleted_at = life.deleted_at or now
            life.gone = deleted or phase in ("Succeeded", "Failed")

    def held(self):
        in_pods = Counter()
        for life in list(self.pods.values()):
            in_pods[life.workload] += 0 if life.gone else life.gpus
        return self._reserved | in_pods

    def pods_of(self, run):
        """Those that began to run in this turn."""
        name = next(name for name, each in list(self.workloads.items()) if each["metadata"]["uid"] == run.uid)
        own = [life for life in list(self.pods.values()) if life.workload == name and life.running_at]
        return [life for life in own if run.start - 1 <= life.running_at <= (run.end or life.running_at) + 1]

    def _accrue(self, now):
        for name, gpus in self.held().items():
            queue = self.workloads[name]["spec"]["queueName"] if name in self.workloads else "none"
            self.gpu_seconds[queue] += gpus * (now - self._since)
        self._since = now


class Tenants:
    """They keep each queue at its demand, and delete a job that cannot finish once it has run for long enough."""

    def __init__(self, lab):
        self.lab, self.failures, self.deleted_at, self.demands = lab, {}, {}, []
        self._draw = {queue: random.Random(f"{SEED} {queue}") for queue in DEMAND}
        self._decks = defaultdict(list)
        for team in SHARES:
            self._submit(team, "CronJob")

    def tend(self):
        asked = Counter()
        finished = {submitted_as(job_name(each)) for each in self.lab.workloads() if "Finished" in conditions(each)}
        for job, work in list(self.lab.submitted.items()):
            if job not in self.deleted_at and work.kind != "CronJob" and not self._ends(job, finished):
                asked[work.queue] += size(work)
        self.demands.append(asked.total())
        for queue, gpus in DEMAND.items():
            if asked[queue] < gpus:
                self._submit(queue, self._next_kind(queue))

    def runs(self, job):
        return [run for run in self.lab.runs() if submitted_as(run.job) == job]

    def delete(self, job):
        self.failures[job] = self.lab.failures(job)
        self.deleted_at[job] = time.time()
        self.lab.delete(job)

    def _ends(self, job, finished):
        """A stopped pod group has lost its pods. Its Workload is left lying, and nobody must be stopped for it."""
        work, runs, now = self.lab.submitted[job], self.runs(job), time.time()
        if work.kind not in ENDLESS:
            lost = work.kind == "PodGroup" and any(run.stopped for run in runs)
            return lost or job in finished
        if any(run.end is None and now > run.start + work.seconds for run in runs):
            self.delete(job)
        return job in self.deleted_at

    def _next_kind(self, queue):
        if not self._decks[queue]:
            self._decks[queue] = self._draw[queue].sample(sorted({*KINDS} - {"CronJob"}), len(KINDS) - 1)
        return self._decks[queue].pop()

    def _submit(self, queue, kind):
        draw = self._draw[queue]
        gpus, pods = draw.choice((0, 1, 2, 4, 4, 8)), 1 if kind == "Deployment" else draw.choice((1, 2, 2))
        claim = draw.choice((None, None, *ZONES, "local" if gpus * pods <= 8 else None))
        self.lab.submit(
            f"{kind.lower()}-{len(self.lab.submitted)}",
            queue,
            gpus,
            "0" if queue == "spare" else f"{draw.choice(WINDOWS)}s",
            kind=kind,
            pods=pods,
            requests=draw.choice(({}, {GPU: str(gpus)})) if gpus else {},
            seconds=draw.uniform(*RUNTIMES),
            pod_spec={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]} if claim else {},
            leader=draw.choice((None, {"nodeSelector": CPU_HOSTS})),
        )


def build(lab):
    for zone in ZONES:
        lab.add_hosts(HOSTS // len(ZONES), labels={ZONE: zone}, taints=[TAINT])
        lab.add_volume(zone, {ZONE: zone})
    lab.add_volume("local", {HOSTNAME: lab.hosts[0]})
    lab.hosts.append(f"{lab.name}-cpu")
    lab.stack.add_host(lab.hosts[-1], CPU_HOSTS, gpus=0)
    lab.add_limit_range(default={GPU: DEFAULT_GPUS}, defaultRequest={"cpu": "100m", "memory": "64Mi"})
    pool = lab.pool(tolerations=[{"key": GPU, "effect": "NoSchedule"}])
    lab.commit(SHARES, [pool], usageWindow="30m", maxMinRuntime="1m", defaultMinRuntime="5s")


@dataclass
class Outcome:
    tenants: Tenants
    ledger: Ledger
    stops: list
    """Those that came early enough for their handover to be seen through."""
    charges: dict


@pytest.fixture(scope="module")
def outcome(lab):
    build(lab)
    ledger, closed = Ledger(lab), threading.Event()
    for path, see in (
        (workloads_of(lab), ledger.see_workload),
        (lab.path("Pod"), ledger.see_pod),
    ):
        threading.Thread(target=Follower(lab.admin, path, see).run, args=(closed,), daemon=True).start()
    tenants, until = Tenants(lab), time.time() + SECONDS
    while time.time() < until:
        tenants.tend()
        time.sleep(0.25)
    stops = lab.stops()
    while time.time() < until + HANDOVER and pointless(lab, ledger, stops):
        time.sleep(0.25)
    running = {submitted_as(job) for job in lab.running()}
    for job in sorted(lab.submitted.keys() - tenants.deleted_at.keys(), key=running.__contains__):
        tenants.delete(job)
    # A pod group whose pods were deleted awaits new ones, and keeps its GPUs for the minute of --pods-timeout.
    eventually(lambda: not ledger.held(), "every GPU to be free", timeout=120)
    ended = time.time()
    eventually(lambda: lab.status()["summary"].get("measuredAt", 0) > ended + 3, "a reading of usage")
    closed.set()
    charges = {team: Charge(lab.standing(team)["usedGpuSeconds"], ledger.gpu_seconds[team]) for team in SHARES}
    print(f"Seed {SEED}: {len(lab.submitted)} jobs, {len(lab.runs())} turns, {len(stops)} stops, {charges}")
    return Outcome(tenants, ledger, stops, charges)


def pointless(lab, ledger, stops):
    def followed(stop, run):
        in_time = [life for life in ledger.pods_of(run) if life.running_at <= stop.end + HANDOVER]
        return run.start >= stop.end - 1 and sum(life.gpus for life in in_time) >= size(
            lab.submitted[submitted_as(run.job)]
        )

    return [stop for stop in stops if not any(run.uid == stop.successor and followed(stop, run) for run in lab.runs())]


def test_the_load_is_what_it_claims_to_be(lab, outcome):
    ran = [lab.submitted[submitted_as(run.job)] for run in lab.runs() if outcome.ledger.pods_of(run)]
    print(f"Turns: {Counter(work.kind for work in ran)}. Held: {outcome.ledger.gpu_seconds}")

    assert 2 <= statistics.median(outcome.tenants.demands) / (8 * HOSTS) <= 3
    assert {work.kind for work in ran} == set(KINDS)
    assert any(work.pod_spec for work in ran), "no job with a volume ran"
    assert any(not work.gpus for work in ran), "no job got its GPUs from the LimitRange"
    assert len(outcome.stops) >= 10
    assert outcome.ledger.gpu_seconds.total() > 0.6 * 8 * HOSTS * SECONDS


def test_no_window_is_broken(lab, outcome):
    """Neither by an eviction, nor by an operator that deletes a pod."""
    broken = []
    for run in lab.runs():
        job = submitted_as(run.job)
        over = run.stated_start + parse_duration(lab.submitted[job].window)
        ends = [life.deleted_at for life in outcome.ledger.pods_of(run) if life.deleted_at]
        ends += [run.stated_end or run.end] if run.end and run.outcome != "finished" else []
        if any(end < min(over, outcome.tenants.deleted_at[job] - 1) for end in ends):
            broken.append(run)

    assert broken == []


def test_no_job_fails(lab, outcome):
    assert outcome.tenants.failures == {job: [] for job in lab.submitted}


def test_nobody_is_stopped_for_a_job_that_then_does_not_run(lab, outcome):
    assert pointless(lab, outcome.ledger, outcome.stops) == []


def test_each_team_is_charged_what_it_held(outcome):
    assert {team: charge for team, charge in outcome.charges.items() if charge.error > USAGE_TOLERANCE} == {}
    assert not outcome.ledger.gpu_seconds["none"], "pods held GPUs for no Workload"
