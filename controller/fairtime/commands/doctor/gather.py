"""Reads the facts from the API server and from Prometheus, with the caller's rights. It changes nothing.

Each fact is read in an attempt of its own, so that one which cannot be read does not hide the others.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import TypeVar

import yaml

from fairtime.commands.doctor.facts import Deployment, Facts, Kueue, PriorityClass, UnknownError, known, some
from fairtime.commands.doctor.monitoring import METRICS
from fairtime.commands.doctor.rights import ESSENTIAL, ON_JOBS, SERVICE_ACCOUNT, TO_MOVE, Right
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import (
    ADMISSION_POLICY,
    ADMISSION_POLICY_BINDING,
    BUDGET_TREE,
    CLUSTER_QUEUE,
    COHORT,
    CONFIG_MAP,
    DEPLOYMENT,
    FLAVOR,
    LEASE,
    LOCAL_QUEUE,
    NODE,
    POD,
    WORKLOAD,
    Key,
    Kind,
    Object,
)
from fairtime.kube.lease import LeaseState
from fairtime.kueue.names import LEASE_NAME
from fairtime.kueue.observe.cluster import (
    LAST_GOOD,
    LAST_GOOD_KEY,
    Configured,
    TreeObject,
    read_configured,
    read_stored,
    reported_on,
)
from fairtime.kueue.observe.devices import Devices
from fairtime.kueue.observe.environment import states_requests
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.pods import ON_A_NODE, read_pod
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.kueue.reader import INSTALL, find, list_devices
from fairtime.model.errors import Problem
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage
from fairtime.usage import PrometheusSettings
from fairtime.usage.prometheus import ReadingError, ask, look_up
from fairtime.usage.reading import HELD_METRIC, USER_METRIC, Grid, fetch, judge, read_users

T = TypeVar("T")

_FIXES: dict[int, str] = {
    HTTPStatus.FORBIDDEN: "run doctor with that right",
    HTTPStatus.NOT_FOUND: INSTALL,
}


_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview")


_LABELS = "app.kubernetes.io/name=kueue,control-plane=controller-manager"
"""Both Kueue's manifests and its Helm chart set these."""
_BY_HAND = "compare Kueue's version and settings with manifests/kueue/settings.yaml yourself"
_SECTIONS = ("fairSharing", "waitForPodsReady", "featureGates", "resources")

_DEPLOYMENT_NAME = "fairtime"

_SECONDS = {"y": 365 * 86_400, "w": 7 * 86_400, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}


def ask_cluster(api: Api, namespace: str, now: float) -> Facts:
    kueue = _attempt("Kueue's Deployment", lambda: _find_kueue(api))
    controller = _attempt("the controller's Deployment", lambda: _find_controller(api, namespace))
    followed = _attempt("the BudgetTree", lambda: _find_followed(api))
    workloads = _attempt("the jobs", lambda: list(filter(None, map(read_workload, api.items(WORKLOAD)))))
    tree = _attempt("the last good tree", lambda: _tree_in_force(api, namespace, known(followed)))
    devices = _attempt("DRA's devices", lambda: _devices(api, tree))
    return Facts(
        now=now,
        namespace=namespace,
        kueue_api=_attempt("the list of APIs", lambda: _serves_api(api)),
        kueue=kueue,
        kueue_settings=_attempt("Kueue's ConfigMap", lambda: _read_settings(api, known(kueue))),
        cluster_queues=_attempt("ClusterQueues", lambda: _configured(api, CLUSTER_QUEUE)),
        cohorts=_attempt("Cohorts", lambda: _configured(api, COHORT)),
        flavors=_attempt("ResourceFlavors", lambda: _configured(api, FLAVOR)),
        waiting=_attempt("the waiting jobs", lambda: _waiting(api, known(workloads))),
        without_requests=_attempt("the jobs", lambda: _without_requests(known(workloads))),
        controller=controller,
        lease=_attempt("the Lease", lambda: _lease(api, namespace)),
        denied=_attempt("its rights", lambda: _denied_rights(api, namespace, known(controller))),
        policies=_attempt(
            "admission policies", lambda: frozenset(Key.of(obj).name for obj in api.items(ADMISSION_POLICY))
        ),
        enforced_policies=_attempt("the bindings of admission policies", lambda: _enforced(api)),
        followed=followed,
        tree=tree,
        nodes=_attempt("Nodes", lambda: known(devices).on_nodes(map(read_node, api.items(NODE)))),
        pods=_attempt("Pods", lambda: known(devices).in_pods(map(read_pod, api.items(POD, query=ON_A_NODE)))),
        priority_classes=_attempt("PriorityClasses", lambda: _priority_classes(api)),
    )


def ask_prometheus(settings: PrometheusSettings, facts: Facts) -> Facts:
    leaders = _attempt("the leaders", lambda: _leaders(settings, facts.now))
    if isinstance(leaders, UnknownError):  # Each further question could take a whole timeout to fail the same way.
        return replace(
            facts, leaders=leaders, usage=leaders, retention=leaders, alert_rules=leaders, gpu_series=leaders
        )
    gpus = f'{{__name__=~"{"|".join(METRICS)}",{settings.selector}}}'
    read = _attempt("usage", lambda: _usage(settings, facts))
    usage, users_problem = (read, None) if isinstance(read, UnknownError) else read
    return replace(
        facts,
        leaders=leaders,
        usage=usage,
        users_problem=users_problem,
        retention=_attempt("the retention", lambda: _retention(settings)),
        alert_rules=_attempt("the rules", lambda: _alert_rules(settings)),
        gpu_series=_attempt("dcgm-exporter's series", lambda: [row.labels for row in ask(settings, gpus, facts.now)]),
    )


def _attempt(what: str, read: Callable[[], T]) -> T | UnknownError:
    """Raises `ApiError` only if the cluster is out of reach, or does not know the caller."""
    try:
        return read()
    except UnknownError as unknown:
        return unknown
    except ReadingError as error:
        return UnknownError(error.problem.cause, error.problem.fix)
    except ApiError as error:
        if error.status in (0, HTTPStatus.UNAUTHORIZED):
            raise
        return UnknownError(f"cannot read {what}: {str(error).rstrip('.')}", _FIXES.get(error.status, "try again"))


def _devices(api: Api, tree: Tree | UnknownError) -> Devices:
    """Without them, the nodes of a pool whose GPUs are claimed would seem to have none."""
    devices = list_devices(api)
    if devices.forbidden and isinstance(tree, Tree) and any(pool.device_class for pool in tree.pools):
        raise ApiError(HTTPStatus.FORBIDDEN, devices.forbidden)
    return devices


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
    bindings = (obj["spec"] for obj in api.items(ADMISSION_POLICY_BINDING))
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


def _serves_api(api: Api) -> bool:
    groups = api.request("GET", "/apis")["groups"]
    return any(version["groupVersion"] == WORKLOAD.api_version for group in groups for version in group["versions"])


def _read_deployment(obj: Object) -> Deployment:
    ready = obj.get("status", {}).get("readyReplicas", 0)
    return Deployment(Key.of(obj), obj["spec"].get("replicas", 1), ready, obj["spec"]["template"]["spec"])


def _find_kueue(api: Api) -> Kueue:
    found = [_read_deployment(obj) for obj in api.items(DEPLOYMENT, query={"labelSelector": _LABELS})]
    if not found:
        raise UnknownError(f"no Deployment has Kueue's labels, {_LABELS}", _BY_HAND)
    deployment, *others = [each for each in found if each.replicas] or found[:1]
    if others:
        raise UnknownError(f"several Deployments run Kueue: {some(each.key for each in found)}", "keep one")
    manager = _manager(deployment.pod)
    return Kueue(deployment, manager["image"], (*manager.get("command", ()), *manager.get("args", ())))


def _read_settings(api: Api, kueue: Kueue) -> Object:
    if not (path := config_path(kueue)):
        return {}
    for name, entry in mounted_at(path, kueue.deployment.pod):
        key = Key(kueue.deployment.key.namespace, name)
        if (text := (find(api, CONFIG_MAP, key) or {}).get("data", {}).get(entry)) is not None:
            return parse_settings(text, f"ConfigMap {key}")
    raise UnknownError(f"Kueue's configuration, {path}, is in no ConfigMap that its Deployment mounts", _BY_HAND)


def config_path(kueue: Kueue) -> PurePosixPath | None:
    return PurePosixPath("/", path) if (path := kueue.flag("config")) else None


def mounted_at(path: PurePosixPath, pod: Object) -> Iterator[tuple[str, str]]:
    """The names and keys of the ConfigMaps that may supply the file."""
    sources = {volume["name"]: volume.get("configMap") for volume in pod.get("volumes", ())}
    for mount in _manager(pod).get("volumeMounts", ()):
        if (source := sources.get(mount["name"])) and path.is_relative_to(mount["mountPath"]):
            file = str(PurePosixPath(mount.get("subPath", ""), path.relative_to(mount["mountPath"])))
            yield source["name"], next((item["key"] for item in source.get("items", ()) if item["path"] == file), file)


def parse_settings(text: str, source: str) -> Object:
    try:
        settings = yaml.safe_load(text)
    except yaml.YAMLError:
        settings = None
    if not isinstance(settings, dict) or not all(isinstance(settings.get(name), dict | None) for name in _SECTIONS):
        raise UnknownError(f"{source} does not hold a configuration of Kueue", "mend it before Kueue next restarts")
    return settings


def _manager(pod: Object) -> Object:
    container: Object = min(pod["containers"], key=lambda each: each["name"] != "manager")
    return container


def _find_controller(api: Api, namespace: str) -> Deployment | None:
    obj = find(api, DEPLOYMENT, Key(namespace, _DEPLOYMENT_NAME))
    return _read_deployment(obj) if obj else None


def _lease(api: Api, namespace: str) -> LeaseState | None:
    return LeaseState.read(obj) if (obj := find(api, LEASE, Key(namespace, LEASE_NAME))) else None


def _denied_rights(api: Api, namespace: str, controller: Deployment | None) -> list[Right]:
    account = controller.pod.get("serviceAccountName", "default") if controller else SERVICE_ACCOUNT
    subject = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
    }

    def allowed(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        what = {"verb": right.verb, "group": right.group, "resource": resource, "subresource": subresource}
        where = {"namespace": namespace if right.local else "", "name": right.name}
        review = api.request("POST", api.path(_REVIEW), {"spec": subject | {"resourceAttributes": what | where}})
        return bool(review["status"]["allowed"])

    return [right for right in (*ESSENTIAL, *ON_JOBS, *TO_MOVE) if not allowed(right)]


def _find_followed(api: Api) -> TreeObject | None:
    return reported_on(api.items(BUDGET_TREE))


def _tree_in_force(api: Api, namespace: str, followed: TreeObject | None) -> Tree:
    if followed and followed.draft.tree:
        return followed.draft.tree
    stored = (find(api, CONFIG_MAP, Key(namespace, LAST_GOOD)) or {}).get("data", {})
    if (draft := read_stored(stored.get(LAST_GOOD_KEY))) and draft.tree:
        return draft.tree
    raise UnknownError("no valid BudgetTree says which pools there are", "apply one")


def parse_retention(text: str) -> float | None:
    """Prometheus writes `15d`, `1y or 10GiB`, or `10GiB`, which sets no time."""
    limit = text.partition(" or ")[0]
    if re.fullmatch(r"(\d+(ms|[ywdhms]))+", limit):
        return math.fsum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(ms|[ywdhms])", limit))
    return None


def _leaders(settings: PrometheusSettings, now: float) -> int | None:
    # Two Prometheus servers that scrape one replica agree on its `instance`.
    rows = ask(settings, f"max by (instance) (fairtime_leader{{{settings.selector}}})", now)
    return sum(row.value == 1 for row in rows) if rows else None


def _usage(settings: PrometheusSettings, facts: Facts) -> tuple[Usage | Problem | None, Problem | None]:
    """That of teams, and what is wrong with that of users."""
    grid, capacity = Grid(known(facts.tree).rules.usage_window), _capacity(facts)
    try:
        answers = fetch(settings, grid, facts.now)
        usage = judge(answers, grid, capacity, facts.now)
    except ReadingError as error:
        return error.problem, None
    try:
        if usage and not read_users(settings, answers, grid, capacity, facts.now):
            _check_no_job_runs(settings, facts.now)
    except ReadingError as error:
        return usage, error.problem
    return usage, None


def _capacity(facts: Facts) -> dict[str, float]:
    """Each pool's GPUs, in service or not. Without the right to list Nodes, only what Prometheus has of them counts."""
    if isinstance(facts.nodes, UnknownError):
        return {}
    pools = facts.pools()
    return {
        name: pool.cards(sum(pool.units_of(node.allocatable) for node in pools.nodes[name]))
        for name, pool in pools.by_name.items()
    }


def _check_no_job_runs(settings: PrometheusSettings, now: float) -> None:
    held, reserved = (f"sum({name}{{{settings.selector}}})" for name in (HELD_METRIC, "fairtime_gpus_reserved"))
    if ask(settings, f"{held} - {reserved} > 0 unless count({USER_METRIC}{{{settings.selector}}})", now):
        raise ReadingError(f"Prometheus has no {USER_METRIC}, though jobs run", "have it keep that metric")


def _retention(settings: PrometheusSettings) -> float:
    try:
        seconds = parse_retention(look_up(settings, "status/runtimeinfo")["storageRetention"])
    except (ReadingError, LookupError, TypeError, AttributeError):
        seconds = None
    if not seconds:
        raise UnknownError("Prometheus states no time for its retention", "see that it outlasts the usage window")
    return seconds


def _alert_rules(settings: PrometheusSettings) -> frozenset[str]:
    try:
        groups = look_up(settings, "rules?type=alert&exclude_alerts=true")["groups"]
        return frozenset(rule["name"] for group in groups for rule in group["rules"])
    except (ReadingError, LookupError, TypeError):
        raise UnknownError(
            "Prometheus does not list its rules", "see that its ruler has manifests/monitoring"
        ) from None
