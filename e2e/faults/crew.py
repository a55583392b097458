"""The replicas under trial, each behind a proxy of its own. One that ends is replaced, as a Deployment would."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from e2e.faults.evidence import Kill
from e2e.faults.proxy import Proxy
from e2e.faults.traffic import Traffic
from e2e.stack import Stack
from e2e.stack.access import write_private
from e2e.stack.controller import NAMESPACE, SERVICE_ACCOUNT
from e2e.stack.ports import LOOPBACK
from e2e.stack.process import Process
from e2e.stack.waiting import eventually
from e2e.stack.web import answers

_SIZE = 3
"""Leaders die faster than a replica starts, so a second standby keeps one ready."""
_TRACEBACK = re.compile(r"Traceback.*\n(?:[ \t].*\n)*(.*)")


@dataclass(frozen=True)
class Replica:
    port: int
    lease: float
    process: Process
    proxy: Proxy

    @property
    def name(self) -> str:
        return self.process.name

    def ready(self) -> bool:
        return answers(f"http://{LOOPBACK}:{self.port}/readyz")


class Crew:
    def __init__(self, stack: Stack, folder: Path, seed: int, lease: float) -> None:
        self.traffic = Traffic()
        self.kills: list[Kill] = []
        self.members: dict[str, Replica] = {}
        self._stack, self._folder, self._random, self.lease = stack, folder, Random(seed), lease
        self._token_file = folder / "token"
        self._logs: list[Path] = []

    def start(self) -> None:
        self._issue_token()
        ports = [self._stack.port_for(f"crew-{number}") for number in range(_SIZE)]
        for port in ports:
            self._launch(port)
        self._stack.scrape(*self._stack.scraped_ports, *ports)
        self.until_ready()

    def stop(self) -> None:
        for replica in self.members.values():
            replica.process.stop()
            replica.proxy.close()

    def until_ready(self) -> None:
        for replica in self.members.values():
            replica.process.wait_until(replica.ready)

    def leader(self) -> Replica:
        """Waits for a live replica to take or renew the Lease."""
        claims, since = self.traffic.claims, len(self.traffic.claims)
        return eventually(lambda: self.members.get(claims[-1].replica) if claims[since:] else None, "a leader")

    def kill(self, replica: Replica, moment: str) -> None:
        replica.process.kill()
        self.kills.append(Kill(replica.name, time.time(), moment, replica.lease))
        self._replace(replica)

    def roll(self, lease: float) -> None:
        """Restarts all with another Lease duration, the leader last."""
        self.lease, leader = lease, self.leader()
        for batch in ([each for each in self.members.values() if each is not leader], [leader]):
            for replica in batch:
                replica.process.stop()
                self._replace(replica)
            self.until_ready()

    @contextmanager
    def all_stopped(self) -> Iterator[None]:
        stopped = list(self.members.values())
        for replica in stopped:
            replica.process.stop()
        try:
            yield
        finally:
            for replica in stopped:
                self._replace(replica)
            self.until_ready()

    def rotate_token(self) -> str:
        """Returns the old one."""
        old = self._token_file.read_text()
        self._issue_token()
        return old

    def tracebacks(self) -> list[str]:
        return [cause for log in self._logs for cause in _TRACEBACK.findall(log.read_text())]

    def _issue_token(self) -> None:
        made = self._stack.kubectl("create", "token", SERVICE_ACCOUNT, f"--namespace={NAMESPACE}", "--duration=24h")
        write_private(self._token_file, made.stdout.strip())

    def _replace(self, replica: Replica) -> None:
        self._launch(replica.port)
        del self.members[replica.name]
        replica.proxy.close()

    def _launch(self, port: int) -> None:
        name, stack = f"replica-{len(self._logs) + 1}", self._stack
        proxy, kubeconfig = Proxy(name, stack.admin, self.traffic, self._random.random()), self._folder / name
        replace(stack.admin, server=proxy.url, token=self._token_file.read_text()).write(kubeconfig, self._token_file)
        flags = [
            f"--kubeconfig={kubeconfig}",
            f"--namespace={NAMESPACE}",
            f"--listen={LOOPBACK}:{port}",
            f"--prometheus-url={stack.prometheus_url}",
            f"--lease-duration={self.lease:g}s",
            "--totals-interval=4s",
        ]
        process = stack.spawn(name, [sys.executable, "-m", "fairtime", "run", *flags])
        self.members[name] = Replica(port, self.lease, process, proxy)
        self._logs.append(process.log)
