"""Kueue, installed from its own manifests and run as a local process under its own ServiceAccount."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from e2e.stack.access import Access, Object, write_private
from e2e.stack.component import Component
from e2e.stack.crds import wait_for_crd
from e2e.stack.kubectl import Kubectl
from e2e.stack.ports import LOOPBACK, free_port
from e2e.stack.process import Argv
from e2e.stack.tools import CHECKOUT, Release
from e2e.stack.web import answers

NAMESPACE = "kueue-system"
SERVICE_ACCOUNT = "kueue-controller-manager"

_SETTINGS = CHECKOUT / "manifests" / "kueue" / "settings.yaml"
# An APIService with no server behind it breaks discovery, and with it the deletion of namespaces.
_NOT_INSTALLED = ("Deployment", "APIService", "ConfigMap")
# The pure Python loader takes seconds over Kueue's CRDs.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Kueue:
    def __init__(self, release: Release, state: Path, admin: Access) -> None:
        self._release = release
        self._admin = admin
        self._folder = state / "kueue"
        self._folder.mkdir()
        self._webhook_port = free_port()
        self._health_port = free_port()

    def render(self, kubectl: Kubectl) -> list[Object]:
        """Kueue's default installation, with its webhooks pointed at this machine."""
        text = kubectl("kustomize", str(self._release.config / "default")).stdout
        objects = [each for each in yaml.load_all(text, _LOADER) if each["kind"] not in _NOT_INSTALLED]
        for each in objects:
            if (each["kind"], each["metadata"]["name"]) == ("Service", "kueue-webhook-service"):
                # Still a Service, and not a URL, because Kueue issues its certificate for the Service's name.
                each["spec"] = {"type": "ExternalName", "externalName": LOOPBACK}
            for client in _webhook_clients(each):
                client["service"]["port"] = self._webhook_port
        return objects

    def install(self, kubectl: Kubectl, objects: list[Object]) -> None:
        kubectl("create", "--validate=false", "--filename=-", input="\n".join(map(json.dumps, objects)))
        for each in objects:
            if each["kind"] == "CustomResourceDefinition":
                wait_for_crd(self._admin, each["metadata"]["name"])

    def component(self, kubeconfig: Path) -> Component:
        config = self._folder / "config.yaml"
        config.write_text(yaml.safe_dump(self._configuration()))
        argv: Argv = [self._release.binary, f"--config={config}", f"--kubeconfig={kubeconfig}", "--zap-log-level=2"]
        return Component("kueue", argv, self._ready)

    def _configuration(self) -> Object:
        defaults = self._release.config / "components" / "manager" / "controller_manager_config.yaml"
        local = {
            "namespace": NAMESPACE,
            "health": {"healthProbeBindAddress": f"{LOOPBACK}:{self._health_port}"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": LOOPBACK, "port": self._webhook_port, "certDir": str(self._folder)},
            "leaderElection": {"leaderElect": False},  # Or each restart waits for the old lease to run out.
            "featureGates": {"VisibilityOnDemand": False},  # Its server listens on every interface.
        }
        return overlay(overlay(yaml.safe_load(defaults.read_text()), yaml.safe_load(_SETTINGS.read_text())), local)

    def _ready(self) -> bool:
        self._mount_certificate()
        return answers(f"http://{LOOPBACK}:{self._health_port}/readyz") and self._webhooks_work()

    def _mount_certificate(self) -> None:
        """Kueue writes its certificate to a Secret, then waits for a kubelet to turn that into files."""
        if (self._folder / "tls.crt").exists():
            return
        secret = self._admin.call("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/kueue-webhook-server-cert")
        if data := secret.get("data"):
            for name in ("tls.key", "tls.crt"):  # The key first: Kueue goes ahead once it sees the certificate.
                write_private(self._folder / name, base64.b64decode(data[name]).decode())

    def _webhooks_work(self) -> bool:
        """Kueue can be ready before the API server has picked up its CA, and the first job would then be refused."""
        group = "kueue.x-k8s.io/v1beta2"
        probe = {"apiVersion": group, "kind": "ResourceFlavor", "metadata": {"generateName": "probe-"}}
        return self._admin.request("POST", f"/apis/{group}/resourceflavors?dryRun=All", probe).ok


def overlay(base: Object, top: Object) -> Object:
    """Mappings merge, at any depth. Anything else in `top` replaces what `base` has."""
    merged = dict(base)
    for key, value in top.items():
        both_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlay(base[key], value) if both_mappings else value
    return merged


def _webhook_clients(manifest: Object) -> Iterator[Object]:
    for webhook in manifest.get("webhooks", []):
        yield webhook["clientConfig"]
    if conversion := manifest.get("spec", {}).get("conversion", {}).get("webhook"):
        yield conversion["clientConfig"]
