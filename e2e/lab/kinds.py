"""Every kind of job that labs submit, and a lab in which a tenant submits them."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from e2e.lab.history import History, conditions
from e2e.lab.lab import Lab
from e2e.lab.manifests import QUEUE, Work
from e2e.stack import Stack
from e2e.stack.access import Object
from e2e.stack.waiting import eventually
from e2e.stack.watch import watch

API_VERSIONS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "RayJob": "ray.io/v1",
    "RayCluster": "ray.io/v1",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "CronJob": "batch/v1",
}
"""The kinds that `Work` lacks, but for `PodSet`, which is only pods with a label."""

ENDLESS = ("RayJob", "RayCluster", "LeaderWorkerSet", "StatefulSet", "Deployment")
"""They run until they are deleted. A RayJob would end on the word of its head, in which nothing runs here."""

TORCH_RUNTIME = "torch-distributed"
"""One of the ClusterTrainingRuntimes that come with Trainer."""


@dataclass(frozen=True)
class Gang(Work):
    """`pods` pods with `gpus` each, of any kind. Every pod has the label `app`, with the job's name."""

    leader: Mapping[str, object] | None = None
    """The pod spec extras of one more pod, with no GPU: a JobSet's launcher, a LeaderWorkerSet's leader or a Ray head.
    Ray has its head in any case, and a RayJob a submitter too."""
    spec: Mapping[str, object] = field(default_factory=dict)
    """Replaces fields of the job's own spec."""

    def manifests(self) -> list[Object]:
        return [self._member(index) for index in range(self.pods)] if self.kind == "PodGroup" else [self.manifest()]

    def manifest(self) -> Object:
        if self.kind not in API_VERSIONS:
            return self._as(self.kind)
        specs: dict[str, Callable[[], Object]] = {
            "JobSet": self._job_set,
            "TrainJob": self._train_job,
            "RayJob": self._ray_job,
            "RayCluster": self._ray_cluster,
            "LeaderWorkerSet": self._leader_worker_set,
            "CronJob": self._cron_job,
        }
        metadata, spec = self._as("Job")["metadata"], specs[self.kind]() | dict(self.spec)
        return {"apiVersion": API_VERSIONS[self.kind], "kind": self.kind, "metadata": metadata, "spec": spec}

    def replicated_job(self, name: str, **changes: Any) -> Object:
        """One part of a JobSet."""
        return {"name": name, "template": {"spec": self._as("Job", **changes)["spec"]}}

    def _as(self, kind: str, **changes: Any) -> Object:
        plain = replace(self, kind=kind, seconds=None if self.kind in ENDLESS else self.seconds)
        return Work.manifest(replace(plain, **changes))

    def _template(self, kind: str) -> Object:
        template: Object = self._as(kind)["spec"]["template"]
        return template

    def _leader_spec(self, kind: str) -> Object:
        requests = {"cpu": "1", self.resource: "0"}
        spec: Object = self._as(kind, pods=1, pod_spec=self.leader or {}, requests=requests)["spec"]
        (container,) = spec["template"]["spec"]["containers"]
        container["resources"]["limits"] = {self.resource: 0}  # Or a LimitRange might give it some.
        return spec

    def _job_set(self) -> Object:
        launcher = [] if self.leader is None else [{"name": "launcher", "template": {"spec": self._leader_spec("Job")}}]
        return {"replicatedJobs": [*launcher, self.replicated_job("workers")]}

    def _train_job(self) -> Object:
        template = self._template("Job")
        (container,) = template["spec"]["containers"]
        # Kueue drops an empty map when it resumes the job, which Trainer refuses as a change.
        resources = {name: amounts for name, amounts in container["resources"].items() if amounts}
        trainer = {"numNodes": self.pods, "command": container["command"]}
        trainer |= {"resourcesPerNode": resources} if resources else {}
        node = {"name": "node", "template": {"spec": {"template": template | {"spec": dict(self.pod_spec)}}}}
        patch = {"manager": "stack.test/lab", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [node]}}}}
        return {"runtimeRef": {"name": TORCH_RUNTIME}, "trainer": trainer, "runtimePatches": [patch]}

    def _ray_cluster(self) -> Object:
        size = dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), self.pods)
        return {
            "headGroupSpec": {"rayStartParams": {}, "template": self._leader_spec("Job")["template"]},
            "workerGroupSpecs": [
                {"groupName": "workers", "rayStartParams": {}, **size, "template": self._template("Job")}
            ],
        }

    def _ray_job(self) -> Object:
        return {
            "entrypoint": "python train.py",
            "shutdownAfterJobFinishes": True,
            "rayClusterSpec": self._ray_cluster(),
            "submitterPodTemplate": self._leader_spec("Job")["template"],
        }

    def _leader_worker_set(self) -> Object:
        group = {"size": self.pods, "workerTemplate": self._template("Deployment")}
        if self.leader is not None:
            group |= {"size": self.pods + 1, "leaderTemplate": self._leader_spec("Deployment")["template"]}
        return {"replicas": 1, "leaderWorkerTemplate": group}

    def _cron_job(self) -> Object:
        job = {"metadata": {"labels": {QUEUE: self.queue}}, "spec": self._as("Job")["spec"]}
        return {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": job}

    def _member(self, index: int) -> Object:
        labels = {**self.labels, "app": self.name, "kueue.x-k8s.io/pod-group-name": self.name}
        size = {**self.pod_annotations, "kueue.x-k8s.io/pod-group-total-count": str(self.pods)}
        return self._as("Pod", name=f"{self.name}-{index}", labels=labels, pod_annotations=size)


class TenantLab(Lab):
    """Jobs are submitted and deleted by a tenant, who has `edit` and Kueue's role for users in this one namespace."""

    def __init__(self, stack: Stack, history: History, name: str | None = None) -> None:
        super().__init__(stack, history, name)
        here, account = f"--namespace={self.name}", f"--serviceaccount={self.name}:tenant"
        stack.kubectl("create", "serviceaccount", "tenant", here)
        for role in ("edit", "kueue-batch-user-role"):
            stack.kubectl("create", "rolebinding", role, f"--clusterrole={role}", account, here)
        stack.kubectl("create", "clusterrolebinding", self.name, "--clusterrole=fairtime-view", account)
        self.kubeconfig = stack.kubeconfig_for(self.name, "tenant")
        self.tenant = replace(self.admin, token=self.kubeconfig.with_suffix(".token").read_text())
        eventually(lambda: self.tenant.request("GET", self.path("JobSet")).ok, "the tenant to have its roles")
        self._pods: dict[str, Object] = {}
        threading.Thread(target=self._follow_pods, daemon=True).start()

    def close(self) -> None:
        super().close()
        self.stack.kubectl("delete", "clusterrolebinding", self.name)

    def clear(self) -> None:
        for kind in API_VERSIONS:
            self.admin.call("DELETE", f"{self.path(kind)}?propagationPolicy=Background")
        super().clear()

    def path(self, kind: str, name: str = "") -> str:
        if kind not in API_VERSIONS:
            return super().path(kind, name)
        return f"/apis/{API_VERSIONS[kind]}/namespaces/{self.name}/{kind.lower()}s/{name}".rstrip("/")

    def submit(self, name: str, queue: str, gpus: int = 1, window: str | None = None, **more: Any) -> str:
        gang = self.submitted[name] = Gang(name, queue, gpus, window, **more)
        for manifest in gang.manifests():
            self.tenant.call("POST", self.path(manifest["kind"]), manifest)
        return name

    def delete(self, job: str) -> None:
        work = self.submitted[job]
        if work.kind == "PodGroup":
            self.tenant.call("DELETE", f"{self.path('Pod')}?labelSelector=app={job}")
        else:
            self.tenant.call("DELETE", f"{self.path(work.kind, job)}?propagationPolicy=Background")

    def pods(self, job: str | None = None) -> list[Object]:
        """From a watch, since many threads that each polled for their pods would swamp the API server."""
        everyones = sorted(self._pods.copy().values(), key=lambda pod: pod["metadata"]["name"])
        return [pod for pod in everyones if job in (None, pod["metadata"].get("labels", {}).get("app"))]

    def explain(self, job: str) -> Object:
        """What `fairtime explain` tells the tenant."""
        flags = ["--output=json", f"--namespace={self.name}", f"--kubeconfig={self.kubeconfig}"]
        told: Object = json.loads(subprocess.check_output([sys.executable, "-m", "fairtime", "explain", job, *flags]))
        return told

    def failures(self, job: str) -> list[str]:
        """Whatever says that it has failed: its own status, its Jobs', or its pods'. A stop must leave none."""
        jobs = self.admin.call("GET", self.path("Job"))["items"]
        parts = [each for each in jobs if each["spec"]["template"]["metadata"]["labels"].get("app") == job]
        pods = [pod for pod in self.pods(job) if "deletionTimestamp" not in pod["metadata"]]
        whole = [] if self.submitted[job].kind == "PodGroup" else [self.get(job)]
        return [f"{each['metadata']['name']}: {each['status']}" for each in (*whole, *parts, *pods) if _failed(each)]

    def _follow_pods(self) -> None:
        for event in watch(self.admin, self.path("Pod")):
            pod = event["object"]
            if event["type"] == "DELETED":
                self._pods.pop(pod["metadata"]["uid"], None)
            else:
                self._pods[pod["metadata"]["uid"]] = pod


def _failed(obj: Object) -> bool:
    status = obj.get("status", {})
    return bool(
        conditions(obj).get("Failed", {}).get("status") == "True"
        or status.get("failed")
        or status.get("restarts")
        or status.get("phase") == "Failed"
        or status.get("jobDeploymentStatus") in ("Failed", "ValidationFailed")
    )
