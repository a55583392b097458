"""A request and a template, as the objects that run it. No I/O.

A job on several hosts is an Indexed Job with a headless Service, by which its pods find the first. That needs no
operator. torchrun reads each of its flags from a variable `PET_<FLAG>`, so the command needs none of them.
"""

import json
import re
from collections.abc import Iterable

from fairtime.commands.line import JOB
from fairtime.commands.submit.destination import Destination, Shape
from fairtime.commands.submit.request import SECRET, Mount, Request, refusal
from fairtime.kube.kinds import CONFIG_MAP, DEVICE_TEMPLATE, VOLUME_CLAIM, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.observe.owners import read_contract, read_goal, terms_on
from fairtime.model.durations import PATTERN, parse_duration
from fairtime.model.pools import ACCELERATOR, Pool

SERVICE = Kind("v1", "Service")
RANK = "batch.kubernetes.io/job-completion-index"
POOLS = "pools"
"""The term that lists a job's pools."""

_PORT = "29500"
_CLAIM = "fairtime-gpus"


def manifests(request: Request, template: Object, where: Destination, shape: Shape, level: str | None) -> list[Object]:
    """The Job, and then what goes with it."""
    template = json.loads(json.dumps(template))  # Unlike a deep copy, this parts what YAML's aliases have joined.
    key, pod, metadata = Key(where.namespace, request.name), template.get("spec", {}), template.get("metadata", {})
    main = pod.setdefault("containers", [{}])[0]
    _set_program(main, request)
    _drop_gpus(pod, where.pool)
    _set_resources(main, request, where, shape)
    _set_volumes(pod, request.mounts)
    _set_env(main, request, shape)
    pod["restartPolicy"] = "Never"

    annotations = {name: text for name, text in metadata.get("annotations", {}).items() if names.PREFIX not in name}
    if level:
        strength = "preferred" if request.rack == "prefer" else "required"
        annotations = {name: text for name, text in annotations.items() if not _is_rack_rule(name)}
        annotations[f"kueue.x-k8s.io/podset-{strength}-topology"] = level
        if request.rack not in ("any", "prefer"):
            pod.setdefault("nodeSelector", {})[level] = request.rack
    marks = {part: each for part, each in (("labels", metadata.get("labels")), ("annotations", annotations)) if each}

    job = JOB.envelope(key, labels={names.QUEUE_LABEL: where.queue}, annotations=_terms(request, template, where))
    job["spec"] = {
        # When one pod of a gang fails, so do the others. A stop suspends the Job, which counts no pod as failed.
        "backoffLimit": request.retries * shape.pods,
        "podFailurePolicy": {
            "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
        },
        "template": ({"metadata": marks} if marks else {}) | {"spec": pod},
    }
    objects = [job]
    if shape.pods > 1:
        objects.append(_make_gang(job, shape.pods))
    if shape.gpus and where.pool.device_class:
        objects.append(_claim_devices(job, where.pool.device_class, shape.gpus))
    return objects


def _is_rack_rule(annotation: str) -> bool:
    return bool(re.fullmatch(r"kueue\.x-k8s\.io/podset-(required|preferred|unconstrained)-topology", annotation))


def _terms(request: Request, template: Object, where: Destination) -> dict[str, str]:
    """The template's are defaults, and move up to the Job, where they can be edited. Raises what the gate would say."""
    defaults, window = dict(terms_on(template)), request.terms.get("min-runtime", "")
    if where.spare or (re.fullmatch(PATTERN, window) and not parse_duration(window)):
        defaults = {
            name: text for name, text in defaults.items() if name not in ("min-runtime", "notice", "guaranteed")
        }
    terms = {name: text for name, text in defaults.items() if name != POOLS} | dict(request.terms)
    if where.fallbacks:
        terms[POOLS] = ",".join(each.pool.name for each in where.choices)
    layers = [[tuple(terms.items())]]
    for each in where.choices:
        read_contract(layers, each.rules, where.spare)
    read_goal(layers)
    return {names.PREFIX + name: text for name, text in terms.items()}


def _set_program(main: Object, request: Request) -> None:
    main.setdefault("name", "main")
    if not (image := request.image or main.get("image")):
        raise refusal("--image", "it is not given, and no template has one", "name the image to run")
    main["image"] = image
    if request.command:
        main["command"] = [*map(_literal, request.command)]
        main.pop("args", None)
    if request.workdir:
        main["workingDir"] = request.workdir


def _literal(text: str) -> str:
    """Kubernetes would expand `$(NAME)`, and halve `$$`."""
    return re.sub(r"\$(?=[$(])|(?<=\$)\$", "$$", text)


def _drop_gpus(pod: Object, pool: Pool) -> None:
    """Those of any container would add to the job's size."""
    for container in (*pod["containers"], *pod.get("initContainers", ())):
        for part in ("limits", "requests"):
            amounts = container.get("resources", {}).get(part, {})
            for name in [name for name in amounts if name in pool.costs or ACCELERATOR.fullmatch(name)]:
                del amounts[name]


def _set_resources(main: Object, request: Request, where: Destination, shape: Shape) -> None:
    resources = main.get("resources", {})
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    if not where.pool.device_class:
        # A zero is stated too, or a LimitRange might fill in a GPU.
        limits |= {shape.resource: shape.gpus} if shape.resource else dict.fromkeys(where.pool.costs, 0)
    if request.cpu:
        requests["cpu"] = request.cpu
        limits |= {"cpu": request.cpu} if "cpu" in limits else {}
    elif "cpu" not in limits | requests and not (shape.gpus and not where.pool.device_class):
        requests["cpu"] = "1"  # Kueue cannot place a pod that asks for nothing.
    if request.memory:
        requests["memory"] = limits["memory"] = request.memory
    parts = resources | {"limits": limits, "requests": requests}
    main["resources"] = {part: each for part, each in parts.items() if each}


def _set_volumes(pod: Object, mounts: Iterable[Mount]) -> None:
    """The flags replace what the template has at a path, and the template what fairtime would put there."""
    main, volumes = pod["containers"][0], {each["name"]: each for each in pod.get("volumes", ())}
    mounted = {each["mountPath"].rstrip("/"): each for each in main.get("volumeMounts", ())}
    times = [
        {"path": name.removeprefix(names.PREFIX), **_annotation(name)}
        for name in (names.PROTECTED_UNTIL, names.STOP_AT)
    ]
    usual: list[tuple[str, str, Object]] = [
        # A container's own is 64 MB, too little for NCCL or a data loader. This one is bounded by the pod's memory.
        ("/dev/shm", "fairtime-shm", {"emptyDir": {"medium": "Memory"}}),
        ("/etc/fairtime", "fairtime-times", {"downwardAPI": {"items": times}}),
    ]
    for path, name, source in usual:
        if path not in mounted:
            mounted[path], volumes[name] = {"name": name, "mountPath": path}, {"name": name, **source}
    for mount in mounts:
        if not (name := _listed_claim(mount, volumes.values())):
            name = f"fairtime-{len(volumes)}"
            volumes[name] = {"name": name, **_source(mount)}
        mounted[mount.path] = {"name": name, "mountPath": mount.path} | ({"readOnly": True} if mount.read_only else {})
    main["volumeMounts"], pod["volumes"] = [*mounted.values()], [*volumes.values()]


def _listed_claim(mount: Mount, volumes: Iterable[Object]) -> str:
    """The name of the volume that has it already, if any. A pod that lists one claim twice may never start."""
    for volume in volumes if mount.kind == VOLUME_CLAIM else ():
        if (claim := volume.get("persistentVolumeClaim", {})).get("claimName") == mount.name:
            if claim.get("readOnly") and not mount.read_only:
                cause = f"the template has the claim {mount.name} as read-only"
                raise refusal("--volume", cause, "add :ro, or move the template's readOnly to its volumeMounts")
            return str(volume["name"])
    return ""


def _source(mount: Mount) -> Object:
    if mount.kind == SECRET:
        return {"secret": {"secretName": mount.name}}
    if mount.kind == CONFIG_MAP:
        return {"configMap": {"name": mount.name}}
    return {"persistentVolumeClaim": {"claimName": mount.name}}


def _annotation(name: str) -> Object:
    return {"fieldRef": {"fieldPath": f"metadata.annotations['{name}']"}}


def _set_env(main: Object, request: Request, shape: Shape) -> None:
    """torchrun's come first, so that the template's can refer to them, or replace them."""
    values = {"PET_NNODES": str(shape.pods), "PET_NPROC_PER_NODE": str(shape.gpus)} if shape.gpus else {}
    ranks: list[Object] = []
    if shape.pods > 1:
        master = {"MASTER_ADDR": f"{request.name}-0.{request.name}", "MASTER_PORT": _PORT}
        values |= master | {f"PET_{name}": f"$({name})" for name in master}
        ranks = [{"name": name, "valueFrom": _annotation(RANK)} for name in ("NODE_RANK", "PET_NODE_RANK")]
    ours: list[Object] = [{"name": name, "value": value} for name, value in values.items()]
    asked: list[Object] = [{"name": name, "value": _literal(value)} for name, value in request.env.items()]
    if env := {each["name"]: each for each in (*ours, *ranks, *main.get("env", ()), *asked)}:
        main["env"] = [*env.values()]


def _make_gang(job: Object, pods: int) -> Object:
    """Returns its Service. That names a pod before it is ready, since the pods must meet in order to become so."""
    key, pod = Key.of(job), job["spec"]["template"]["spec"]
    job["spec"] = {"completionMode": "Indexed", "completions": pods, "parallelism": pods} | job["spec"]
    pod["subdomain"] = key.name
    if pod.get("hostNetwork"):
        pod.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
    selector = {"batch.kubernetes.io/job-name": key.name}
    return SERVICE.envelope(key) | {
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    }


def _claim_devices(job: Object, device_class: str, count: int) -> Object:
    """Returns the ResourceClaimTemplate."""
    key, pod = Key.of(job), job["spec"]["template"]["spec"]
    pod.setdefault("resourceClaims", []).append({"name": _CLAIM, "resourceClaimTemplateName": key.name})
    pod["containers"][0]["resources"].setdefault("claims", []).append({"name": _CLAIM})
    requests = [{"name": "gpus", "exactly": {"deviceClassName": device_class, "count": count}}]
    return DEVICE_TEMPLATE.envelope(key) | {"spec": {"spec": {"devices": {"requests": requests}}}}
