"""The facts that the API server has."""

from collections import defaultdict

from fairtime.commands.doctor.facts import Facts, PriorityClass, known
from fairtime.commands.doctor.gather import installation
from fairtime.commands.doctor.gather.attempts import attempt
from fairtime.commands.doctor.gather.kueue import find_kueue, read_settings, serves_api
from fairtime.kube.api import Api
from fairtime.kube.kinds import CLUSTER_QUEUE, COHORT, FLAVOR, LOCAL_QUEUE, NODE, POD, WORKLOAD, Key, Kind
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.pods import ON_A_NODE, read_pod
from fairtime.kueue.observe.queues import Configured, read_configured
from fairtime.kueue.observe.sizes import states_requests
from fairtime.kueue.observe.workloads import Workload, read_workload

_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
_POLICY = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy")
_BINDING = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding")


def ask_cluster(api: Api, namespace: str, now: float) -> Facts:
    kueue = attempt("Kueue's Deployment", lambda: find_kueue(api))
    controller = attempt("the controller's Deployment", lambda: installation.find_controller(api, namespace))
    followed = attempt("the BudgetTree", lambda: installation.find_followed(api))
    workloads = attempt("the jobs", lambda: list(filter(None, map(read_workload, api.items(WORKLOAD)))))
    return Facts(
        now=now,
        namespace=namespace,
        kueue_api=attempt("the list of APIs", lambda: serves_api(api)),
        kueue=kueue,
        kueue_settings=attempt("Kueue's ConfigMap", lambda: read_settings(api, known(kueue))),
        cluster_queues=attempt("ClusterQueues", lambda: _configured(api, CLUSTER_QUEUE)),
        cohorts=attempt("Cohorts", lambda: _configured(api, COHORT)),
        flavors=attempt("ResourceFlavors", lambda: _configured(api, FLAVOR)),
        waiting=attempt("the waiting jobs", lambda: _waiting(api, known(workloads))),
        without_requests=attempt("the jobs", lambda: _without_requests(known(workloads))),
        controller=controller,
        lease_end=attempt("the Lease", lambda: installation.lease_end(api, namespace)),
        denied=attempt("its rights", lambda: installation.denied_rights(api, namespace, known(controller))),
        policies=attempt("admission policies", lambda: frozenset(Key.of(obj).name for obj in api.items(_POLICY))),
        enforced_policies=attempt("the bindings of admission policies", lambda: _enforced(api)),
        followed=followed,
        tree=attempt("the last good tree", lambda: installation.tree_in_force(api, namespace, known(followed))),
        nodes=attempt("Nodes", lambda: [read_node(obj) for obj in api.items(NODE)]),
        pods=attempt("Pods", lambda: [read_pod(obj) for obj in api.items(POD, query=ON_A_NODE)]),
        priority_classes=attempt("PriorityClasses", lambda: _priority_classes(api)),
    )


def _configured(api: Api, kind: Kind) -> dict[str, Configured]:
    return {Key.of(obj).name: read_configured(obj) for obj in api.items(kind)}


def _waiting(api: Api, workloads: list[Workload]) -> dict[str, list[Workload]]:
    leads_to = {Key.of(obj): obj["spec"].get("clusterQueue", "") for obj in api.items(LOCAL_QUEUE)}
    waiting = defaultdict(list)
    for workload in workloads:
        if workload.active and not workload.reserved:
            waiting[leads_to.get(Key(workload.key.namespace, workload.local_queue), "")].append(workload)
    return waiting


def _without_requests(workloads: list[Workload]) -> list[str]:
    placed = ((each, each.pod_sets[placement.pod_set]) for each in workloads for placement in each.placements)
    return sorted({each.job_name for each, pod_set in placed if not states_requests(pod_set.sizing)})


def _enforced(api: Api) -> frozenset[str]:
    bindings = (obj["spec"] for obj in api.items(_BINDING))
    return frozenset(spec["policyName"] for spec in bindings if "Deny" in spec.get("validationActions", ()))


def _priority_classes(api: Api) -> list[PriorityClass]:
    return [
        PriorityClass(
            name=Key.of(obj).name,
            value=obj.get("value", 0),
            preempts=obj.get("preemptionPolicy") != "Never",
            default=obj.get("globalDefault", False),
        )
        for obj in api.items(_PRIORITY_CLASS)
    ]
