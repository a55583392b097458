"""What a researcher submits."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from e2e.stack.access import Object

GPU = "nvidia.com/gpu"
QUEUE = "kueue.x-k8s.io/queue-name"
RESTART_SAFE = {"cpu": "1"}
"""Requests for a job that runs while Kueue restarts: v0.17.8 can crash on one that has only limits."""


@dataclass(frozen=True)
class Work:
    name: str
    queue: str
    gpus: int = 1
    """For each pod."""
    window: str | None = None
    seconds: float | None = None
    """How long its pods run. None is for ever."""
    pods: int = 1
    kind: str = "Job"
    resource: str = GPU
    terms: Mapping[str, str] = field(default_factory=dict)
    """More `fairtime.dev/` annotations, without the prefix."""
    labels: Mapping[str, str] = field(default_factory=dict)
    pod_annotations: Mapping[str, str] = field(default_factory=dict)
    pod_spec: Mapping[str, object] = field(default_factory=dict)
    requests: Mapping[str, str] = field(default_factory=dict)

    def manifest(self) -> Object:
        terms = {**self.terms, **({} if self.window is None else {"min-runtime": self.window})}
        annotations = {f"fairtime.dev/{name}": value for name, value in terms.items()}
        metadata = {"name": self.name, "labels": {QUEUE: self.queue, **self.labels}, "annotations": annotations}
        if self.kind == "Pod":
            metadata["annotations"] = {**annotations, **self.pod_annotations}
            return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self._pod("Never")}
        template = {"metadata": {"labels": {"app": self.name}, "annotations": dict(self.pod_annotations)}}
        if self.kind == "Job":
            spec = {"parallelism": self.pods, "completions": self.pods, "backoffLimit": 0}
            job = spec | {"template": template | {"spec": self._pod("Never")}}
            return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job}
        replicated = {
            "replicas": self.pods,
            "selector": {"matchLabels": {"app": self.name}},
            "template": template | {"spec": self._pod("Always")},
        } | ({"podManagementPolicy": "Parallel"} if self.kind == "StatefulSet" else {})
        return {"apiVersion": "apps/v1", "kind": self.kind, "metadata": metadata, "spec": replicated}

    def _pod(self, restart: str) -> Object:
        container = {
            "name": "main",
            "image": "none",
            "command": ["serve"] if self.seconds is None else ["sleep", f"{self.seconds:.2f}"],
            "resources": {"limits": {self.resource: self.gpus} if self.gpus else {}, "requests": dict(self.requests)},
        }
        return {"restartPolicy": restart, "containers": [container], **self.pod_spec}
