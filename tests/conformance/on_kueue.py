"""Plays a case on real Kueue, with queues made by hand and no controller."""

import time
import uuid
from datetime import UTC, datetime

from e2e.lab.manifests import GPU, Work
from e2e.stack.waiting import eventually
from fairtime.kueue import pins
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.workloads import read_workload
from tests.conformance.script import State

GROUP = "kueue.x-k8s.io/v1beta2"
_PATIENCE = 30
_RACK = "stack.test/rack"


class OnKueue:
    """Its namespace, flavor, topology, root Cohort and check share one name, with which all other names begin."""

    def __init__(self, stack, case):
        self._stack, self._admin, self._case = stack, stack.admin, case
        self._name = f"case-{uuid.uuid4().hex[:6]}"
        self._jobs = f"/apis/batch/v1/namespaces/{self._name}/jobs"
        self._workloads = f"/apis/{GROUP}/namespaces/{self._name}/workloads"
        self._hosts = [f"{self._name}-{number}" for number in range(len(case.hosts))]
        self._made = []

    def open(self):
        name, case = self._name, self._case
        self._admin.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for number, host in enumerate(self._hosts):
            self._stack.add_host(host, {"case": name, _RACK: str(case.rack_of(number))}, case.hosts[number])
            self._made.append(f"/api/v1/nodes/{host}")
        levels = [_RACK, HOSTNAME] if case.hosts_per_rack else [HOSTNAME]
        self._add("Topology", "topologies", name, {"levels": [{"nodeLabel": level} for level in levels]})
        self._add("ResourceFlavor", "resourceflavors", name, {"nodeLabels": {"case": name}, "topologyName": name})
        check = self._add("AdmissionCheck", "admissionchecks", name, {"controllerName": "stack.test/by-hand"})
        active = {"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": _now()}
        self._patch(f"{check}/status", {"status": {"conditions": [active]}})
        self._add("Cohort", "cohorts", name, {"resourceGroups": self._quota(case.unassigned)})
        for cohort in case.cohorts:
            self._add("Cohort", "cohorts", f"{name}-{cohort}", {"parentName": name})
        for path in [self._add_queue(*each) for each in case.queues.items()]:
            self._await_queue(path)

    def close(self):
        self._admin.call("DELETE", f"{self._jobs}?propagationPolicy=Background")
        pods = f"/api/v1/namespaces/{self._name}/pods"
        eventually(lambda: not self._list(self._workloads) and not self._list(pods), "the jobs to go")
        self._admin.delete_in_turn(reversed(self._made))
        self._admin.call("DELETE", f"/api/v1/namespaces/{self._name}")

    def take(self, step, expected):
        """Returns the state of every job, once Kueue has answered for each as expected, or has had ample time to.

        Stops are counted for good, so one that comes late still shows at the next step.
        """
        getattr(self, step.action)(*step.arguments)
        deadline = time.monotonic() + _PATIENCE
        while (states := self.states()) != expected and time.monotonic() < deadline:
            time.sleep(0.05)
        return states

    def states(self):
        """From v0.19 Kueue finishes the Workload of a deleted job, a moment before it goes."""
        unfinished = [each for each in self._list(self._workloads) if not _condition(each, "Finished")]
        return {_job_of(workload): self._state(workload) for workload in unfinished}

    def submit(self, job, queue, gpus, pods, rack):
        asks = {f"kueue.x-k8s.io/podset-{rack}-topology": _RACK} if rack else {}
        self._admin.call("POST", self._jobs, Work(job, queue, gpus, pods=pods, pod_annotations=asks).manifest())

    def delete(self, job):
        self._admin.call("DELETE", f"{self._jobs}/{job}?propagationPolicy=Background")

    def edit(self, job, priority, pin):
        path = self._path(job)
        spec = {"priority": priority}
        if pin:
            spec["podSets"] = self._admin.call("GET", path)["spec"]["podSets"]
            hosts = [self._hosts[number] for number in pin]
            spec["podSets"][0]["template"]["spec"]["affinity"] = pins.pin({}, hosts, "pinned")
        self._patch(path, {"spec": spec})

    def answer(self, job, check):
        path = self._path(job)
        eventually(lambda: self._admin.call("GET", path)["status"].get("admissionChecks"), f"a check on {job}")
        state = {"name": self._name, "state": check, "message": "", "lastTransitionTime": _now()}
        self._patch(f"{path}/status", {"status": {"admissionChecks": [state]}})

    def set_active(self, job, active):
        self._patch(self._path(job), {"spec": {"active": active}})

    def set_quota(self, queue, gpus):
        path = f"/apis/{GROUP}/clusterqueues/{self._name}-{queue}"
        self._patch(path, {"spec": {"resourceGroups": self._quota(gpus)}})
        self._await_queue(path)

    def _state(self, workload):
        evictions = workload.get("status", {}).get("schedulingStats", {}).get("evictions", [])
        hosts = [
            self._hosts.index(placement.host)
            for placement in read_workload(workload).placements
            for _ in range(placement.pods)
        ]
        return State(_phase(workload), tuple(sorted(hosts)), sum(each["count"] for each in evictions))

    def _add_queue(self, name, queue):
        full_name = f"{self._name}-{name}"
        within = "Never" if queue.reclaim == "Never" else "LowerPriority"
        spec = {
            "cohortName": f"{self._name}-{queue.cohort}" if queue.cohort else self._name,
            "namespaceSelector": {},
            "resourceGroups": self._quota(queue.quota),
            "fairSharing": {"weight": queue.weight},
            "preemption": {"withinClusterQueue": within, "reclaimWithinCohort": queue.reclaim},
            "admissionChecksStrategy": {"admissionChecks": [{"name": self._name}]} if queue.gated else None,
        }
        path = self._add("ClusterQueue", "clusterqueues", full_name, spec)
        self._add("LocalQueue", f"namespaces/{self._name}/localqueues", name, {"clusterQueue": full_name})
        return path

    def _await_queue(self, path):
        def active():
            queue = self._admin.call("GET", path)
            return _is_current(queue, "Active") and _condition(queue, "Active")["status"] == "True"

        eventually(active, f"Kueue to take up {path}")

    def _quota(self, gpus):
        flavor = {"name": self._name, "resources": [{"name": GPU, "nominalQuota": gpus}]}
        return [{"coveredResources": [GPU], "flavors": [flavor]}]

    def _path(self, job):
        (workload,) = (each for each in self._list(self._workloads) if _job_of(each) == job)
        return f"{self._workloads}/{workload['metadata']['name']}"

    def _add(self, kind, collection, name, spec):
        path = f"/apis/{GROUP}/{collection}"
        self._admin.call("POST", path, {"apiVersion": GROUP, "kind": kind, "metadata": {"name": name}, "spec": spec})
        self._made.append(f"{path}/{name}")
        return self._made[-1]

    def _list(self, path):
        return self._admin.call("GET", path)["items"]

    def _patch(self, path, body):
        headers = {"Content-Type": "application/merge-patch+json"}
        response = self._admin.session.patch(self._admin.server + path, json=body, headers=headers, timeout=30)
        assert response.ok, response.text


def _phase(workload):
    """A job waits only once Kueue has said so. Until then, and while it is being evicted, it is undecided."""
    reserved = _condition(workload, "QuotaReserved")
    if reserved.get("status") == "True":
        if _condition(workload, "Evicted").get("status") == "True":
            return "undecided"
        return "runs" if _condition(workload, "Admitted").get("status") == "True" else "gated"
    checks = workload.get("status", {}).get("admissionChecks", [])
    if not workload["spec"]["active"] or any(check["state"] == "Retry" for check in checks):
        return "waits"
    refused = _is_current(workload, "QuotaReserved") and "Pending the preemption" not in reserved["message"]
    return "waits" if refused else "undecided"


def _job_of(workload):
    return workload["metadata"]["ownerReferences"][0]["name"]


def _condition(resource, kind):
    return next((each for each in resource.get("status", {}).get("conditions", []) if each["type"] == kind), {})


def _is_current(resource, kind):
    return _condition(resource, kind).get("observedGeneration") == resource["metadata"]["generation"]


def _now():
    return datetime.now(UTC).isoformat(timespec="seconds")
