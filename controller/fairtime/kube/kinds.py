"""The kinds of object that fairtime reads or writes, and where the API server keeps them."""

import sys
from typing import Any, NamedTuple

Object = dict[str, Any]


class Key(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Key":
        return cls(sys.intern(obj["metadata"].get("namespace", "")), obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")


class Kind(NamedTuple):
    api_version: str
    name: str

    @property
    def root(self) -> str:
        """The path of its API group and version, which also answers with the kinds that are served there."""
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}"

    def envelope(self, key: Key, **metadata: object) -> Object:
        scope = {"namespace": key.namespace} if key.namespace else {}
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": {"name": key.name, **scope, **metadata}}


_KUEUE = "kueue.x-k8s.io/v1beta2"
_DRA = "resource.k8s.io/v1"

ADMISSION_CHECK = Kind(_KUEUE, "AdmissionCheck")
BUDGET_TREE = Kind("fairtime.dev/v1alpha1", "BudgetTree")
CLUSTER_QUEUE = Kind(_KUEUE, "ClusterQueue")
COHORT = Kind(_KUEUE, "Cohort")
CONFIG_MAP = Kind("v1", "ConfigMap")
EVENT = Kind("v1", "Event")
FLAVOR = Kind(_KUEUE, "ResourceFlavor")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
LOCAL_QUEUE = Kind(_KUEUE, "LocalQueue")
NAMESPACE = Kind("v1", "Namespace")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
TOPOLOGY = Kind(_KUEUE, "Topology")
WORKLOAD = Kind(_KUEUE, "Workload")
WORKLOAD_PRIORITY_CLASS = Kind(_KUEUE, "WorkloadPriorityClass")
LIMIT_RANGE = Kind("v1", "LimitRange")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass")
VOLUME = Kind("v1", "PersistentVolume")
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim")
DEVICE_CLASS = Kind(_DRA, "DeviceClass")
DEVICE_SLICE = Kind(_DRA, "ResourceSlice")
DEVICE_TEMPLATE = Kind(_DRA, "ResourceClaimTemplate")
DEVICE_CLAIM = Kind(_DRA, "ResourceClaim")
ADMISSION_POLICY = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy")
ADMISSION_POLICY_BINDING = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding")
DEPLOYMENT = Kind("apps/v1", "Deployment")
