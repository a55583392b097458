"""Workloads that the API server and Kueue accept, and that fairtime could trip over."""

import json
from collections.abc import Iterator

from e2e.lab.manifests import GPU
from e2e.stack.access import Object

_FAR = 1e300
_STOP = {"at": _FAR, "code": "NoSuchCode", "message": ""}
_STATES: dict[str, object] = {
    "not-a-state": ["turn"],
    "no-such-pod-set": {"turn": {"at": 4e9, "window": 5, "spots": [["nowhere", 7, 1]]}},
    "far-off-turn": {"turn": {"at": _FAR, "window": _FAR}},
    "far-off-stop": {"stop": _STOP, "lastStop": _STOP, "stopAt": _FAR},
    "far-off-miss": {"miss": {"at": _FAR, "count": 2, "hosts": [], "refusal": ""}},
    "negative-miss": {"miss": {"at": 0, "count": -1, "hosts": [], "refusal": ""}},
    "far-off-booking": {"booking": {"madeAt": -_FAR, "at": _FAR, "spots": [["nowhere", 0, 1]]}},
}
_HALF_A_PIN = {
    "requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "fairtime.dev/pin", "operator": "DoesNotExist"}]}]
    }
}


def malformed_workloads(queue: str) -> Iterator[Object]:
    for name, state in _STATES.items():
        yield _workload(name, queue, {"annotations": {"fairtime.dev/state": json.dumps(state)}}, {})
    yield _workload("half-a-pin", queue, {}, {"affinity": {"nodeAffinity": _HALF_A_PIN}})


def _workload(name: str, queue: str, metadata: Object, pod_spec: Object) -> Object:
    container = {"name": "main", "image": "none", "resources": {"requests": {GPU: 1}, "limits": {GPU: 1}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container], **pod_spec}}
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"name": name, "labels": {"malformed": "true"}, **metadata},
        "spec": {"queueName": queue, "podSets": [{"name": "main", "count": 1, "template": template}]},
    }
