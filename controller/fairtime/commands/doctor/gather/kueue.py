"""Kueue's Deployment, and the configuration that it mounts."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import yaml

from fairtime.commands.doctor.facts import Deployment, Kueue, UnknownError
from fairtime.commands.doctor.findings import some
from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP, DEPLOYMENT, WORKLOAD, Key, Object
from fairtime.kueue.reader import find

_LABELS = "app.kubernetes.io/name=kueue,control-plane=controller-manager"
"""Both Kueue's manifests and its Helm chart set these."""
_BY_HAND = "compare Kueue's version and settings with manifests/kueue/settings.yaml yourself"
_SECTIONS = ("fairSharing", "waitForPodsReady", "featureGates", "resources")


def serves_api(api: Api) -> bool:
    groups = api.request("GET", "/apis")["groups"]
    return any(version["groupVersion"] == WORKLOAD.api_version for group in groups for version in group["versions"])


def read_deployment(obj: Object) -> Deployment:
    ready = obj.get("status", {}).get("readyReplicas", 0)
    return Deployment(Key.of(obj), obj["spec"].get("replicas", 1), ready, obj["spec"]["template"]["spec"])


def find_kueue(api: Api) -> Kueue:
    found = [read_deployment(obj) for obj in api.items(DEPLOYMENT, query={"labelSelector": _LABELS})]
    if not found:
        raise UnknownError(f"no Deployment has Kueue's labels, {_LABELS}", _BY_HAND)
    deployment, *others = [each for each in found if each.wanted] or found[:1]
    if others:
        raise UnknownError(f"several Deployments run Kueue: {some(each.key for each in found)}", "keep one")
    manager = _manager(deployment.pod)
    return Kueue(deployment, manager["image"], (*manager.get("command", ()), *manager.get("args", ())))


def read_settings(api: Api, kueue: Kueue) -> Object:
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
