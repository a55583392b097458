"""The rights that the controller needs. A test keeps them the same as manifests/rbac."""

from collections.abc import Iterator
from typing import NamedTuple

from fairtime.kueue.names import SHIELD

SERVICE_ACCOUNT = "fairtime"


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    """With any subresource, after a slash."""
    name: str = ""
    local: bool = False
    """It is needed only in the controller's namespace."""

    def __str__(self) -> str:
        resource, slash, subresource = self.resource.partition("/")
        return f"{self.verb} {resource}{'.' if self.group else ''}{self.group}{slash}{subresource}"


def _rule(verbs: str, group: str, resources: str, name: str = "", local: bool = False) -> Iterator[Right]:
    return (Right(verb, group, resource, name, local) for resource in resources.split() for verb in verbs.split())


_KUEUE = "kueue.x-k8s.io"
_GENERATED = "admissionchecks clusterqueues cohorts localqueues resourceflavors topologies"
_ADMISSION = "validatingadmissionpolicies validatingadmissionpolicybindings"
_OWNERS = {
    "apps": "deployments replicasets statefulsets",
    "batch": "cronjobs jobs",
    "jobset.x-k8s.io": "jobsets",
    "kubeflow.org": "jaxjobs mpijobs paddlejobs pytorchjobs tfjobs xgboostjobs",
    "leaderworkerset.x-k8s.io": "leaderworkersets",
    "ray.io": "rayclusters rayjobs rayservices",
    "sparkoperator.k8s.io": "sparkapplications",
    "trainer.kubeflow.org": "trainjobs",
    "workload.codeflare.dev": "appwrappers",
}

ESSENTIAL = (
    *_rule("list watch", "fairtime.dev", "budgettrees"),
    *_rule("patch", "fairtime.dev", "budgettrees/status"),
    *_rule("list watch", "", "namespaces nodes pods"),
    *_rule("list watch", "", "events limitranges persistentvolumeclaims persistentvolumes resourcequotas"),
    *_rule("list watch", "storage.k8s.io", "storageclasses"),
    *_rule("list watch", "node.k8s.io", "runtimeclasses"),
    *_rule("list watch", "policy", "poddisruptionbudgets"),
    *_rule("list watch", "resource.k8s.io", "deviceclasses resourceclaims resourceclaimtemplates resourceslices"),
    *_rule("list watch", "admissionregistration.k8s.io", _ADMISSION, name=SHIELD),
    *_rule("patch", "", "nodes pods"),
    *_rule("create", "", "events"),
    *_rule("list watch patch", _KUEUE, "workloads"),
    *_rule("list watch", _KUEUE, "workloadpriorityclasses"),
    *_rule("patch", _KUEUE, "workloads/status admissionchecks/status"),
    *_rule("list watch create patch delete", _KUEUE, _GENERATED),
    *_rule("get update", "coordination.k8s.io", "leases", name="fairtime", local=True),
    *_rule("create", "coordination.k8s.io", "leases", local=True),
    *_rule("list watch create patch delete", "", "configmaps", local=True),
    *_rule("create delete", "", "pods", local=True),
)
ON_JOBS = tuple(right for group, kinds in _OWNERS.items() for right in _rule("list watch", group, kinds))
"""Without these, only the annotations on a job's pod templates count."""
TO_MOVE = tuple(
    right
    for group, kinds in _OWNERS.items()
    for right in _rule("patch", group, kinds)
    if right.resource not in ("cronjobs", "deployments", "replicasets", "statefulsets", "leaderworkersets")
)
"""Without these, a job that lists pools stays in the one that it was submitted to."""
