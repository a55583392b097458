"""fairtime on the stack: its shipped manifests, and the controller as a local process with the shipped rights."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from e2e.stack.crds import wait_for_crd
from e2e.stack.ports import LOOPBACK
from e2e.stack.process import Process
from e2e.stack.stack import Stack
from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually
from e2e.stack.web import answers

NAMESPACE = "fairtime-system"
SERVICE_ACCOUNT = "fairtime"
MANIFESTS = CHECKOUT / "manifests"
FAIRTIME = (sys.executable, "-m", "fairtime")


@dataclass(frozen=True)
class Controller:
    port: int
    web_port: int
    process: Process

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def page(self) -> str:
        return f"http://{LOOPBACK}:{self.web_port}/"


def install(stack: Stack, manifests: Path = MANIFESTS) -> None:
    stack.kubectl("apply", "--kustomize", str(manifests))
    # Its pods would look healthy, take room on the hosts, and run nothing.
    stack.kubectl("scale", "deployment", "--all", "--replicas=0", f"--namespace={NAMESPACE}")
    wait_for_crd(stack.admin, "budgettrees.fairtime.dev")


def remove(stack: Stack) -> None:
    """Deletes all that `install` made, and what the controller has stored. The namespace stays, as it is slow to go."""
    objects = yaml.safe_load_all(stack.kubectl("kustomize", str(MANIFESTS)).stdout)
    # Last made, first deleted: the policies must not outlive the CRD of their parameter.
    doomed = yaml.safe_dump_all(each for each in reversed(list(objects)) if each["kind"] != "Namespace")
    stack.kubectl("delete", "--ignore-not-found", "--filename=-", input=doomed)
    stack.kubectl("delete", "configmaps,leases", "--all", f"--namespace={NAMESPACE}")


def wait_for_policies(stack: Stack) -> None:
    """The API server takes up new admission policies within a second or so."""
    pod = {
        "metadata": {"name": "probe", "annotations": {"fairtime.dev/min-runtime": "soon"}},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    }
    path = "/api/v1/namespaces/default/pods?dryRun=All"
    eventually(lambda: "fairtime-syntax" in stack.admin.request("POST", path, pod).text, "the policies to be in force")


def start_controller(
    stack: Stack,
    name: str = "controller",
    args: Sequence[str] = (),
    namespace: str = NAMESPACE,
    program: Sequence[str] = FAIRTIME,
) -> Controller:
    """Returns once it is ready and Prometheus scrapes it. The same name gets the same port again."""
    port, web_port = stack.port_for(name), stack.port_for(f"{name}-web")
    flags = [
        *("--kubeconfig", str(stack.kubeconfig_for(namespace, SERVICE_ACCOUNT))),
        *("--namespace", namespace),
        *("--listen", f"{LOOPBACK}:{port}"),
        *("--web", f"{LOOPBACK}:{web_port}"),
        *("--prometheus-url", stack.prometheus_url),
    ]
    process = stack.spawn(name, [*program, "run", *flags, *args])
    controller = Controller(port, web_port, process)
    try:
        stack.scrape(*stack.scraped_ports, port)
        controller.process.wait_until(lambda: answers(f"{controller.url}/readyz"))
    except BaseException:
        controller.process.kill()  # The caller gets no handle, and a stray controller would keep the Lease.
        raise
    return controller
