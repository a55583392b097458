"""Operators, each installed from its own manifests and run as a local process under its own ServiceAccount.

On a cluster, a Deployment would run the program and a Service would lead to its webhooks. Here the Deployment is left
out, and the API server calls the webhooks on loopback. Everything else is as shipped: CRDs, roles, and which requests
each webhook sees.
"""

import base64
import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import yaml

from e2e.stack.access import Access, Object
from e2e.stack.component import Component
from e2e.stack.crds import wait_for_crd
from e2e.stack.helm import Helm
from e2e.stack.kubectl import Kubectl
from e2e.stack.ports import LOOPBACK, free_port
from e2e.stack.process import Argv
from e2e.stack.tools import Edit, Release, go_release
from e2e.stack.web import answers

# An APIService with no server behind it breaks discovery, and with it the deletion of namespaces.
_NOT_INSTALLED = ("Deployment", "APIService", "ConfigMap")
# The pure Python loader takes seconds over the CRDs.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Operator(ABC):
    name: ClassVar[str]
    """Also that of its module in `e2e/programs`, and of its log."""
    namespace: ClassVar[str]
    service_account: ClassVar[str]

    def __init__(self, state: Path, admin: Access) -> None:
        self._release = self.ensure()
        self._admin = admin
        self._folder = state / self.name
        self._certificates = self._folder / "k8s-webhook-server" / "serving-certs"
        self._certificates.mkdir(parents=True)
        self._webhook_port = free_port()
        self._health_address = f"{LOOPBACK}:{free_port()}"
        self._webhooks: list[str] = []

    @classmethod
    def ensure(cls) -> Release:
        return go_release(cls.name)

    def render(self, kubectl: Kubectl) -> list[Object]:
        """Needs no API server."""
        objects = yaml.load_all(self._manifests(kubectl), _LOADER)
        return [each for each in objects if each and each["kind"] not in _NOT_INSTALLED]

    def install(self, kubectl: Kubectl, objects: list[Object]) -> None:
        self._route_webhooks(objects)
        kubectl("create", "--validate=false", "--filename=-", input="\n".join(map(json.dumps, objects)))
        for each in objects:
            if each["kind"] == "CustomResourceDefinition":
                wait_for_crd(self._admin, each["metadata"]["name"])

    def component(self, kubeconfig: Path) -> Component:
        return Component(self.name, [*self._command(), f"--kubeconfig={kubeconfig}"], self._ready)

    @abstractmethod
    def _command(self) -> Argv:
        """By default these programs listen on every interface, so each port must be set or turned off."""

    def _manifests(self, kubectl: Kubectl) -> str:
        return kubectl("kustomize", str(self._kustomization())).stdout

    def _kustomization(self) -> Path:
        return self._release.config / "default"

    def _configured(self, shipped: str, *changes: Object) -> Argv:
        """The command of a program that reads a Configuration: the one at `shipped`, with these changes."""
        settings = yaml.safe_load((self._release.config / shipped).read_text())
        local = {
            "health": {"healthProbeBindAddress": self._health_address},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": LOOPBACK, "port": self._webhook_port},
            "leaderElection": {"leaderElect": False},  # Or each restart waits for the old lease to run out.
        }
        for change in (*changes, local):
            settings = overlay(settings, change)
        config = self._folder / "config.yaml"
        config.write_text(yaml.safe_dump(settings))
        return [self._release.binary, f"--config={config}", "--zap-log-level=2"]

    def _route_webhooks(self, objects: list[Object]) -> None:
        """They borrow the API server's certificate. Some would wait for their own at one fixed path under /tmp."""
        certificate = self._admin.ca
        shutil.copy(certificate, self._certificates / "tls.crt")
        shutil.copy(certificate.with_suffix(".key"), self._certificates / "tls.key")
        for each in objects:
            for client in webhook_clients(each):
                client["url"] = f"https://{LOOPBACK}:{self._webhook_port}{client.pop('service')['path']}"
                client["caBundle"] = base64.b64encode(certificate.read_bytes()).decode()
            self._webhooks += [webhook["clientConfig"]["url"] for webhook in each.get("webhooks", ())]

    def _ready(self) -> bool:
        healthy = answers(f"http://{self._health_address}/readyz")
        return healthy and all(answers(url, self._admin.ca) for url in self._webhooks)


class JobSet(Operator):
    name, namespace, service_account = "jobset", "jobset-system", "jobset-controller-manager"

    def _command(self) -> Argv:
        certificates = {"internalCertManagement": {"enable": False}, "webhook": {"certDir": str(self._certificates)}}
        return self._configured("components/manager/controller_manager_config.yaml", certificates)


class LeaderWorkerSet(Operator):
    name, namespace, service_account = "lws", "lws-system", "lws-controller-manager"

    def _command(self) -> Argv:
        certificates = {"internalCertManagement": {"enable": False}, "webhook": {"certDir": str(self._certificates)}}
        return self._configured("manager/controller_manager_config.yaml", certificates)


class Trainer(Operator):
    """Kubeflow's, which turns each TrainJob into a JobSet."""

    name, namespace, service_account = "trainer", "kubeflow-system", "kubeflow-trainer-controller-manager"

    @classmethod
    def ensure(cls) -> Release:
        return go_release(cls.name, config="manifests")

    def _kustomization(self) -> Path:
        """The parts of its own overlay, but for JobSet, which that would download."""
        parts = [self._release.config / "base" / part for part in ("crds", "manager", "rbac", "webhook")]
        shutil.copy(self._release.config / "overlays" / "manager" / "namespace.yaml", self._folder)
        resources = ["namespace.yaml", *(os.path.relpath(part.resolve(), self._folder.resolve()) for part in parts)]
        text = yaml.safe_dump({"namespace": self.namespace, "resources": resources})
        (self._folder / "kustomization.yaml").write_text(text)
        return self._folder

    def _command(self) -> Argv:
        """It has no setting for the folder of its certificate, and looks under TMPDIR."""
        command = self._configured("base/manager/controller_manager_config.yaml", {"certManagement": {"enable": False}})
        return ["env", f"TMPDIR={self._folder}", *command]


class KubeRay(Operator):
    name, namespace, service_account = "kuberay", "default", "kuberay-operator"

    def _command(self) -> Argv:
        return [
            self._release.binary,
            f"--health-probe-bind-address={self._health_address}",
            "--metrics-addr=0",
            "--enable-leader-election=false",
            # It asks each RayJob's head how the job is doing. With this flag it asks by way of the API server, which
            # knows no endpoint for the head's Service, and so answers with an error and dials nothing.
            "--use-kubernetes-proxy",
        ]


class Karpenter(Operator):
    """With its `kwok` provider, which makes a Node where a cloud would start a machine. It has one instance type."""

    name, namespace, service_account = "karpenter", "kube-system", "karpenter"
    HOST: ClassVar = {"nvidia.com/gpu": "8", "cpu": "64", "memory": "512Gi"}

    @classmethod
    def ensure(cls) -> Release:
        """Its two servers take only a port, and would listen on every interface."""
        return go_release(
            cls.name, "kwok", Edit("pkg/operator/operator.go", 'Sprintf(":%d"', f'Sprintf("{LOOPBACK}:%d"')
        )

    def component(self, kubeconfig: Path) -> Component:
        """It has no flag for a kubeconfig."""
        return Component(self.name, ["env", f"KUBECONFIG={kubeconfig}", *self._command()], self._ready)

    def _manifests(self, kubectl: Kubectl) -> str:
        config = self._release.config
        chart = Helm(self._folder)("template", self.name, config / "charts", f"--namespace={self.namespace}").stdout
        return "\n---\n".join([*(crd.read_text() for crd in sorted(config.glob("*/crds/*.yaml"))), chart])

    def _command(self) -> Argv:
        offered = {"karpenter.sh/capacity-type": "on-demand", "topology.kubernetes.io/zone": "a"}
        terms = [{"key": key, "operator": "In", "values": [value]} for key, value in offered.items()]
        kind = {"name": "gpu-8", "architecture": "amd64", "operatingSystems": ["linux"], "resources": self.HOST}
        kinds = self._folder / "instance-types.json"
        kinds.write_text(json.dumps([kind | {"offerings": [{"Price": 1, "Requirements": terms}]}]))
        return [
            self._release.binary,
            f"--instance-types-file-path={kinds}",
            f"--health-probe-port={self._health_address.rpartition(':')[2]}",
            f"--metrics-port={free_port()}",
            "--disable-leader-election",
        ]


OPERATORS: tuple[type[Operator], ...] = (JobSet, Trainer, KubeRay, LeaderWorkerSet)
"""Those of the kinds of job that Kubernetes does not have."""


def overlay(base: Object, top: Object) -> Object:
    """Mappings merge, at any depth. Anything else in `top` replaces what `base` has."""
    merged = dict(base)
    for key, value in top.items():
        both_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlay(base[key], value) if both_mappings else value
    return merged


def webhook_clients(manifest: Object) -> Iterator[Object]:
    for webhook in manifest.get("webhooks", []):
        yield webhook["clientConfig"]
    if conversion := manifest.get("spec", {}).get("conversion", {}).get("webhook"):
        yield conversion["clientConfig"]
