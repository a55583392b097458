"""What fairtime leans on in Kueue, with queues made by hand and no controller. After an upgrade, look here first."""

import uuid
from datetime import UTC, datetime

import pytest

from e2e.stack.waiting import eventually

GROUP = "kueue.x-k8s.io/v1beta2"
GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
TOP = 2_147_483_647


def condition(resource, kind):
    return next((each for each in resource.get("status", {}).get("conditions", []) if each["type"] == kind), {})


def holds(resource, kind):
    return condition(resource, kind).get("status") == "True"


def is_current(resource, kind):
    return condition(resource, kind).get("observedGeneration") == resource["metadata"]["generation"]


class Lab:
    """Hosts of 8 GPUs and one cohort of queues. Its namespace, flavor, topology, cohort and check share its name."""

    def __init__(self, stack):
        self.stack, self.admin = stack, stack.admin
        self.name = f"facts-{uuid.uuid4().hex[:6]}"
        self.jobs = f"/apis/batch/v1/namespaces/{self.name}/jobs"
        self.pods = f"/api/v1/namespaces/{self.name}/pods"
        self.workloads = f"/apis/{GROUP}/namespaces/{self.name}/workloads"
        self._made = []

    def open(self):
        self.admin.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        self._add("Topology", "topologies", self.name, {"levels": [{"nodeLabel": HOSTNAME}]})
        flavor = {"nodeLabels": {"lab": self.name}, "topologyName": self.name}
        self._add("ResourceFlavor", "resourceflavors", self.name, flavor)
        check = self._add("AdmissionCheck", "admissionchecks", self.name, {"controllerName": "stack.test/by-hand"})
        active = {"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": now()}
        self.patch(f"{check}/status", {"status": {"conditions": [active]}})

    def close(self):
        self.admin.call("DELETE", f"{self.jobs}?propagationPolicy=Background")
        eventually(lambda: not self.list(self.workloads) and not self.list(self.pods), "the jobs to go")
        self.admin.delete_in_turn(reversed(self._made))
        self.admin.call("DELETE", f"/api/v1/namespaces/{self.name}")

    def host(self):
        name = f"{self.name}-{len(self._made)}"
        self.stack.add_host(name, {"lab": self.name})
        self._made.append(f"/api/v1/nodes/{name}")
        return name

    def queue(self, name, quota, weight=1, gated=False):
        spec = {
            "cohortName": self.name,
            "namespaceSelector": {},
            "resourceGroups": self._quota(quota),
            "fairSharing": {"weight": weight},
            "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "LowerPriority"},
            "admissionChecksStrategy": {"admissionChecks": [{"name": self.name}]} if gated else None,
        }
        path = self._add("ClusterQueue", "clusterqueues", f"{self.name}-{name}", spec)
        self._add("LocalQueue", f"namespaces/{self.name}/localqueues", name, {"clusterQueue": f"{self.name}-{name}"})
        eventually(lambda: holds(self.admin.call("GET", path), "Active"), f"the queue {name} to be active")

    def set_quota(self, name, quota):
        path = f"/apis/{GROUP}/clusterqueues/{self.name}-{name}"
        self.patch(path, {"spec": {"resourceGroups": self._quota(quota)}})
        eventually(lambda: is_current(self.admin.call("GET", path), "Active"), f"Kueue to see the quota of {name}")

    def priority_class(self, value):
        path = "/apis/scheduling.k8s.io/v1/priorityclasses"
        self.admin.call("POST", path, {"metadata": {"name": self.name}, "value": value})
        self._made.append(f"{path}/{self.name}")
        return self.name

    def submit(self, name, queue, **pod):
        """A Job of one pod that fills a host, with no retries."""
        container = {"name": "main", "image": "none", "resources": {"limits": {GPU: 8}}}
        spec = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container], **pod}}}
        metadata = {"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue}}
        uid = self.admin.call("POST", self.jobs, {"metadata": metadata, "spec": spec})["metadata"]["uid"]
        query = f"{self.workloads}?labelSelector=kueue.x-k8s.io/job-uid={uid}"
        (workload,) = eventually(lambda: self.list(query), f"the Workload of {name}")
        return Job(self, name, f"{self.workloads}/{workload['metadata']['name']}")

    def list(self, path):
        return self.admin.call("GET", path)["items"]

    def patch(self, path, body):
        headers = {"Content-Type": "application/merge-patch+json"}
        response = self.admin.session.patch(self.admin.server + path, json=body, headers=headers, timeout=30)
        assert response.ok, response.text

    def _quota(self, gpus):
        flavor = {"name": self.name, "resources": [{"name": GPU, "nominalQuota": gpus}]}
        return [{"coveredResources": [GPU], "flavors": [flavor]}]

    def _add(self, kind, collection, name, spec):
        path = f"/apis/{GROUP}/{collection}"
        self.admin.call("POST", path, {"apiVersion": GROUP, "kind": kind, "metadata": {"name": name}, "spec": spec})
        self._made.append(f"{path}/{name}")
        return self._made[-1]


class Job:
    def __init__(self, lab, name, workload_path):
        self.lab, self.name, self._path = lab, name, workload_path

    @property
    def workload(self):
        return self.lab.admin.call("GET", self._path)

    @property
    def job(self):
        return self.lab.admin.call("GET", f"{self.lab.jobs}/{self.name}")

    @property
    def pods(self):
        return self.lab.list(f"{self.lab.pods}?labelSelector=job-name={self.name}")

    @property
    def stops(self):
        stats = self.workload["status"].get("schedulingStats", {})
        return [each["reason"] for each in stats.get("evictions", [])]

    def edit(self, **spec):
        self.lab.patch(self._path, {"spec": spec})

    def answer_check(self, state, **more):
        eventually(lambda: self.workload.get("status", {}).get("admissionChecks"), f"a check on {self.name}")
        check = {"name": self.lab.name, "state": state, "message": "", "lastTransitionTime": now(), **more}
        self.lab.patch(f"{self._path}/status", {"status": {"admissionChecks": [check]}})

    def delete(self):
        self.lab.admin.call("DELETE", f"{self.lab.jobs}/{self.name}?propagationPolicy=Background")

    def reserves(self):
        eventually(lambda: holds(self.workload, "QuotaReserved"), f"{self.name} to reserve quota")

    def runs(self):
        """Returns its pod."""
        running = eventually(
            lambda: [pod for pod in self.pods if pod["status"]["phase"] == "Running"], f"{self.name} to run"
        )
        return running[0]

    def is_refused(self):
        """Waits for Kueue's answer to the Workload as it is now, and returns the reason that it gives."""
        workload = eventually(
            lambda: is_current(seen := self.workload, "QuotaReserved") and seen, f"Kueue to look at {self.name}"
        )
        assert not holds(workload, "QuotaReserved")
        message = condition(workload, "QuotaReserved")["message"]
        assert "Pending the preemption" not in message
        return message


def now():
    return datetime.now(UTC).isoformat(timespec="seconds")


@pytest.fixture
def lab(stack):
    lab = Lab(stack)
    lab.open()
    yield lab
    lab.close()


def test_the_top_priority_survives_an_owed_waiter_and_a_quota_of_zero(lab):
    lab.host()
    lab.queue("heavy", quota=8)
    lab.queue("owed", quota=0)
    holder = lab.submit("holder", "heavy")
    holder.runs()
    holder.edit(priority=TOP)
    lab.set_quota("owed", 8)
    lab.set_quota("heavy", 0)

    waiter = lab.submit("waiter", "owed")
    waiter.edit(priority=TOP)

    waiter.is_refused()
    assert holder.stops == []

    # Nothing but its priority kept it running.
    holder.edit(priority=TOP - 2)
    waiter.edit(priority=TOP - 1)
    waiter.runs()
    assert holder.stops == ["Preempted"]


def test_a_patched_priority_sticks_over_a_pod_priority_class(lab):
    lab.host()
    lab.queue("team", quota=0)
    job = lab.submit("pushy", "team", priorityClassName=lab.priority_class(1_000_000_000))
    assert job.workload["spec"]["priority"] == 1_000_000_000

    job.edit(priority=5)
    job.is_refused()
    lab.set_quota("team", 8)
    job.runs()
    assert job.workload["spec"]["priority"] == 5

    job.edit(priority=TOP)
    job.edit(active=False)
    eventually(lambda: job.job["spec"]["suspend"] and not job.pods, "Kueue to stop the job")
    assert job.workload["spec"]["priority"] == TOP


def test_retry_keeps_a_waiter_from_preempting_until_it_is_pending_and_its_spec_changes(lab):
    lab.host()
    lab.queue("team", quota=8, gated=True)
    holder = lab.submit("holder", "team")
    holder.reserves()
    holder.answer_check("Ready")
    holder.runs()
    waiter = lab.submit("waiter", "team")
    waiter.is_refused()

    waiter.answer_check("Retry")
    waiter.edit(priority=10)
    waiter.is_refused()
    assert holder.stops == []

    waiter.answer_check("Pending")
    # From 0.18, Kueue does not look at a job that is like one which did not fit.
    lab.submit("witness", "team", nodeSelector={"lab": lab.name}).is_refused()
    assert holder.stops == []

    waiter.edit(priority=11)
    waiter.reserves()
    assert holder.stops == ["Preempted"]


def test_retry_keeps_a_waiter_off_free_gpus(lab):
    lab.host()
    lab.queue("team", quota=0, gated=True)
    waiter = lab.submit("waiter", "team")
    waiter.is_refused()
    waiter.answer_check("Retry")
    waiter.edit(priority=10)
    waiter.is_refused()

    lab.set_quota("team", 8)
    lab.submit("witness", "team").reserves()

    assert not holds(waiter.workload, "QuotaReserved")
    assert [check["state"] for check in waiter.workload["status"]["admissionChecks"]] == ["Retry"]


def test_an_affinity_on_the_workload_decides_host_and_victim_and_stays_off_the_pods(lab):
    lab.host()
    lab.host()
    lab.queue("team", quota=16)
    cheaper, named = lab.submit("cheaper", "team"), lab.submit("named", "team")
    cheaper.runs()
    host = named.runs()["spec"]["nodeName"]
    waiter = lab.submit("waiter", "team")
    waiter.is_refused()
    named.edit(priority=5)  # Left to itself, Kueue would now stop the other.
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [host]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    (pod_set,) = waiter.workload["spec"]["podSets"]
    pod_set["template"]["spec"]["affinity"] = affinity

    waiter.edit(podSets=[pod_set], priority=10)
    pod = waiter.runs()

    assert pod["spec"]["nodeName"] == host
    assert named.stops == ["Preempted"]
    assert waiter.workload["spec"]["podSets"][0]["template"]["spec"]["affinity"] == affinity
    assert "affinity" not in pod["spec"]
    assert "affinity" not in waiter.job["spec"]["template"]["spec"]


def test_a_queue_with_no_quota_and_no_weight_is_preemptible_and_one_within_its_quota_is_not(lab):
    lab.host()
    lab.host()
    lab.queue("modest", quota=8)
    lab.queue("spare", quota=0, weight=0)
    lab.queue("owed", quota=16)
    modest, spare = lab.submit("modest", "modest"), lab.submit("spare", "spare")
    modest.runs()
    spare.runs()
    modest.edit(priority=-1000)

    first = lab.submit("first", "owed")
    first.edit(priority=TOP)
    first.runs()
    second = lab.submit("second", "owed")
    second.edit(priority=TOP)
    second.is_refused()

    assert spare.stops == ["Preempted"]
    assert modest.stops == []


def test_a_preempted_job_with_no_retries_counts_no_failure_and_resumes(lab):
    lab.host()
    lab.queue("team", quota=8)
    victim = lab.submit("victim", "team")
    stopped = victim.runs()
    waiter = lab.submit("waiter", "team")
    waiter.edit(priority=10)
    waiter.runs()
    # The controller knows by these words that an answer is no refusal. Kueue repeats each answer in an Event.
    assert "Pending the preemption" in str(lab.list(f"/api/v1/namespaces/{lab.name}/events"))

    waiter.delete()
    resumed = victim.runs()

    assert victim.stops == ["Preempted"]
    assert resumed["metadata"]["uid"] != stopped["metadata"]["uid"]
    assert victim.job["status"].get("failed", 0) == 0


def test_the_checks_annotations_reach_the_pods_and_leave_the_job_when_it_stops(lab):
    lab.host()
    lab.queue("team", quota=8, gated=True)
    job = lab.submit("job", "team")
    job.reserves()
    assert job.pods == []
    key, until = "fairtime.dev/protected-until", "2030-01-31T17:00:00Z"

    job.answer_check("Ready", podSetUpdates=[{"name": "main", "annotations": {key: until}}])

    assert job.runs()["metadata"]["annotations"][key] == until
    job.edit(active=False)
    eventually(lambda: key not in job.job["spec"]["template"]["metadata"].get("annotations", {}), "it to be removed")
