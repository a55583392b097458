"""fairtime on the stack: its shipped manifests, and the controller as a local process with the shipped rights."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from e2e.stack.crds import wait_for_crd
from e2e.stack.ports import LOOPBACK
from e2e.stack.process import Process
from e2e.stack.stack import Stack
from e2e.stack.tools import CHECKOUT
from e2e.stack.web import answers

NAMESPACE = "fairtime-system"
SERVICE_ACCOUNT = "fairtime"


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


def install(stack: Stack) -> None:
    stack.kubectl("apply", "--kustomize", str(CHECKOUT / "manifests"))
    # Its pods would look healthy, take room on the hosts, and run nothing.
    stack.kubectl("scale", "deployment", "--all", "--replicas=0", f"--namespace={NAMESPACE}")
    wait_for_crd(stack.admin, "budgettrees.fairtime.dev")


def start_controller(stack: Stack, name: str = "controller", args: Sequence[str] = ()) -> Controller:
    """Returns once it is ready and Prometheus scrapes it. The same name gets the same port again."""
    port, web_port = stack.port_for(name), stack.port_for(f"{name}-web")
    flags = [
        *("--kubeconfig", str(stack.kubeconfig_for(NAMESPACE, SERVICE_ACCOUNT))),
        *("--namespace", NAMESPACE),
        *("--listen", f"{LOOPBACK}:{port}"),
        *("--web", f"{LOOPBACK}:{web_port}"),
        *("--prometheus-url", stack.prometheus_url),
    ]
    process = stack.spawn(name, [sys.executable, "-m", "fairtime", "run", *flags, *args])
    controller = Controller(port, web_port, process)
    try:
        stack.scrape(*stack.scraped_ports, port)
        controller.process.wait_until(lambda: answers(f"{controller.url}/readyz"))
    except BaseException:
        controller.process.kill()  # The caller gets no handle, and a stray controller would keep the Lease.
        raise
    return controller
