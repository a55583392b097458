"""Long lines. Their Workloads are made directly, with Kueue stopped: it would take an hour to queue as many Jobs."""

from concurrent.futures import ThreadPoolExecutor

from e2e.lab import Lab
from e2e.lab.lab import KUEUE
from e2e.lab.manifests import QUEUE
from e2e.stack.access import Object


def set_kueue_aside(lab: Lab) -> None:
    lab.stack.stop_component("kueue")
    lab.stack.kubectl("delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all")


def add_sweep(lab: Lab, queue: str, user: str, numbers: range) -> None:
    """Suspended Jobs of 8 GPUs, each with its Workload."""

    def add(number: int) -> None:
        workload = _workload(number, queue)
        name, template = f"{queue}-{user}-{number}", workload["spec"]["podSets"][0]["template"]
        metadata = {"name": name, "labels": {QUEUE: queue}, "annotations": {"fairtime.dev/user": user}}
        job = {"metadata": metadata, "spec": {"suspend": True, "template": template}}
        uid = lab.admin.call("POST", lab.path("Job"), job)["metadata"]["uid"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": True}
        workload["metadata"] = {"name": f"job-{name}", "ownerReferences": [owner]}
        lab.admin.call("POST", f"{KUEUE}/namespaces/{lab.name}/workloads", workload)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(add, numbers))


def _workload(number: int, queue: str) -> Object:
    """A training job with a sidecar, 40 variables and 6 volumes: about 6 KB as it is stored."""
    volumes = [f"volume-{index}" for index in range(6)]
    main = {
        "name": "trainer",
        "image": f"example.com/research/trainer:{number}",
        "args": [f"--option-{index}=value-{number}-{index}" for index in range(20)],
        "env": [{"name": f"SETTING_{index}", "value": f"/data/runs/{number}/part-{index}"} for index in range(40)],
        "volumeMounts": [{"name": name, "mountPath": f"/mnt/{name}"} for name in volumes],
        "resources": {"limits": {"nvidia.com/gpu": 8}, "requests": {"cpu": "4", "memory": "32Gi"}},
    }
    pod = {
        "restartPolicy": "Never",
        "containers": [main, {"name": "logs", "image": "example.com/research/logs:1"}],
        "volumes": [{"name": name, "configMap": {"name": f"{name}-{number}"}} for name in volumes],
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    }
    template = {"metadata": {"annotations": {"fairtime.dev/min-runtime": "4h"}}, "spec": pod}
    return {
        "apiVersion": KUEUE.removeprefix("/apis/"),
        "kind": "Workload",
        "spec": {"queueName": queue, "podSets": [{"name": "main", "count": 1, "template": template}]},
    }
