"""The whole local cluster, as one object."""

import fcntl
import shutil
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import Self

import kr8s

from e2e.stack.component import Component
from e2e.stack.control_plane import ControlPlane
from e2e.stack.errors import StackError
from e2e.stack.hosts import kubelet_address, ready_node
from e2e.stack.kubectl import Kubectl
from e2e.stack.kueue import Kueue
from e2e.stack.operators import Operator
from e2e.stack.ports import free_port
from e2e.stack.process import Argv, Process
from e2e.stack.prometheus import Prometheus
from e2e.stack.tools import CHECKOUT, ensure_control_plane

# The API server calls Kueue's webhooks by their Service's name, which no exception for loopback would match.
_NO_PROXY = {"NO_PROXY": "*", "no_proxy": "*"}


class Stack:
    """Every start is a new, empty cluster: it replaces `folder/state` and `folder/logs`."""

    def __init__(self, folder: Path, operators: Sequence[type[Operator]] = ()) -> None:
        """`operators` are those to run besides Kueue."""
        self.folder = folder.absolute()
        self._operators: Sequence[type[Operator]] = (Kueue, *operators)
        self.kubeconfig = self.folder / "kubeconfig"
        self._state = self.folder / "state"
        self._logs = self.folder / "logs"
        self.audit_log = self._logs / "audit.log"
        self._components: dict[str, Component] = {}
        self.processes: dict[str, Process] = {}
        self._ports: defaultdict[str, int] = defaultdict(free_port)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._claim_folder()
        try:
            self._boot()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Stops every process, the newest first. Safe to repeat."""
        self._cleanup.close()

    def kubectl(self, *args: str, input: str | None = None, check: bool = True) -> CompletedProcess[str]:
        return self._kubectl(*args, input=input, check=check)

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """A kubeconfig with that ServiceAccount's rights. Each call puts a new token in the same token file."""
        token = self.kubectl("create", "token", service_account, f"--namespace={namespace}", "--duration=8760h")
        path = self._state / f"{namespace}.{service_account}.kubeconfig"
        replace(self.admin, token=token.stdout.strip()).write(path, token_file=path.with_suffix(".token"))
        return path

    def add_host(
        self,
        name: str,
        labels: Mapping[str, str],
        gpus: int = 8,
        resource: str = "nvidia.com/gpu",
        extra: Mapping[str, str | int] | None = None,
        taints: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        """`extra` adds resources, or overrides the 64 CPUs, 512Gi of memory and 110 pods."""
        node = ready_node(name, labels, {resource: gpus, **(extra or {})}, taints or ())
        node["status"] |= kubelet_address(self.port_for("kubelet"))
        self.admin.call("POST", "/api/v1/nodes", node)

    def remove_host(self, name: str) -> None:
        self.admin.call("DELETE", f"/api/v1/nodes/{name}")

    @property
    def scraped_ports(self) -> frozenset[int]:
        return self._prometheus.ports

    def scrape(self, *ports: int) -> None:
        """Replaces Prometheus' targets, and waits for it to follow: it looks at changes only every five seconds."""
        self._prometheus.set_targets(ports)
        if (process := self.processes["prometheus"]).alive:
            process.wait_until(self._prometheus.is_scraping, "scraping its new targets")

    def prometheus_says(self, query: str) -> list[float]:
        """The value of each series now. A gauge that was just set is not among them before the next scrape."""
        return self._prometheus.values(query)

    def label_target(self, port: int, **labels: str) -> None:
        """Once that port is scraped, its series have these labels, as a common store adds each cluster's."""
        self._prometheus.labels[port] = labels

    def load_rules(self, *files: Path) -> None:
        """Restarts Prometheus with these rule files in place of any others. It evaluates them once a second."""
        self._prometheus.set_rules(files)
        self.restart("prometheus")

    def wipe_prometheus(self) -> None:
        """Restarts Prometheus with its targets and without its history."""
        self.stop_component("prometheus")
        self._prometheus.erase()
        self.start_component("prometheus")

    def stop_component(self, name: str) -> None:
        self.processes[self._component(name).name].stop()

    def start_component(self, name: str) -> None:
        """Returns once it is ready. One that is running already is left as it is."""
        component = self._component(name)
        if not self.processes[name].alive:
            self._launch(component)
        self.processes[name].wait_until(component.ready)

    def restart(self, name: str) -> None:
        self.stop_component(name)
        self.start_component(name)

    def spawn(self, name: str, argv: Argv) -> Process:
        """Runs a child in the checkout until the stack stops. A name can be used again once its process has ended."""
        if name in self.processes and self.processes[name].alive:
            raise StackError(f"{name} is running already: stop it first, or choose another name.")
        process = Process(name, argv, self._logs / f"{name}.log", _NO_PROXY, CHECKOUT)
        self.processes[name] = process
        return process

    def port_for(self, name: str) -> int:
        """A free port that stays the same for `name`, so that a restarted server is still a scrape target."""
        return self._ports[name]

    def _claim_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = (self.folder / "stack.lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise StackError(f"A stack is running in {self.folder} already.") from None
        self._cleanup.enter_context(lock)
        self._cleanup.callback(self._stop_processes)

    def _stop_processes(self) -> None:
        with ExitStack() as stops:  # Goes on to the others if Ctrl-C interrupts one.
            for process in self.processes.values():
                stops.callback(process.stop, grace=3)

    def _boot(self) -> None:
        programs = ensure_control_plane()
        for folder in (self._state, self._logs):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
        self.audit_log.touch()
        self._components.clear()
        plane = ControlPlane(programs, self._state, self.kubeconfig, self.audit_log)
        self.admin = plane.admin
        self._kubectl = Kubectl(programs / "kubectl", self.kubeconfig, self._state / "kubectl")
        self._prometheus = Prometheus(programs, self._state)
        self.prometheus_url = self._prometheus.url
        operators = [operator(self._state, self.admin) for operator in self._operators]

        self._launch(plane.etcd(), self._prometheus.component())
        self._wait_for("etcd")
        self._launch(plane.apiserver())
        manifests = {operator: operator.render(self._kubectl) for operator in operators}
        self._wait_for("apiserver")
        for operator, objects in manifests.items():
            operator.install(self._kubectl, objects)
        # These start after all the CRDs: Kueue and the garbage collector are slow to notice a new kind.
        self._launch(
            *(each.component(self.kubeconfig_for(each.namespace, each.service_account)) for each in operators),
            plane.controller_manager(),
            plane.scheduler(),
            self._kubelet(),
        )
        self._wait_for(*self._components)
        # kr8s keeps one Api per set of arguments: without the context, a reused folder would get a dead cluster's.
        self.api = kr8s.api(kubeconfig=str(self.kubeconfig), context=self.admin.context)

    def _kubelet(self) -> Component:
        watching = self._state / "kubelet.watching"
        argv = [sys.executable, "-m", "e2e.stack.kubelet", f"--kubeconfig={self.kubeconfig}", f"--touch={watching}"]
        argv += [f"--port={self.port_for('kubelet')}", f"--certificate={self.admin.ca}"]
        return Component("kubelet", argv, watching.exists)

    def _launch(self, *components: Component) -> None:
        for component in components:
            self._components[component.name] = component
            self.spawn(component.name, component.argv)

    def _wait_for(self, *names: str) -> None:
        for name in names:
            self.processes[name].wait_until(self._components[name].ready)

    def _component(self, name: str) -> Component:
        if name not in self._components:
            raise StackError(f"No component is named {name!r}. There are: {', '.join(self._components)}.")
        return self._components[name]
