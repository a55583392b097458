"""Each kind of fault. One returns when it is over, and raises `StackError` if the controller did not react to it."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from random import Random

from e2e.faults.crew import Crew, Replica
from e2e.faults.kills import MID_CYCLE, MID_HOLD, MID_STOP, ambush, kill_leader, until_caught
from e2e.faults.malformed import malformed_workloads
from e2e.faults.proxy import Sabotage
from e2e.faults.site import ODD_TEAM, Site, workloads_of
from e2e.lab.history import TURN, conditions
from e2e.lab.lab import KUEUE, TREE
from e2e.stack import StackError
from e2e.stack.waiting import eventually

Fault = Callable[[], object]

BLINDING = ("restart the API server", "restart Prometheus", "a silent watch")
"""While one of these lasts, starts and ends go unmeasured, and the last known figures are charged."""

_REFUSALS = 12


class Catalog:
    def __init__(self, site: Site, crew: Crew, dice: Random) -> None:
        self._site, self._crew, self._dice = site, crew, dice
        self._lab, self._stack = site.lab, site.lab.stack
        self._deleted: dict[str, str] = {}
        self._kill = partial(kill_leader, crew, dice)
        self._kill_mid_stop = partial(self._kill, MID_STOP)
        self._kill_mid_hold = partial(self._kill, MID_HOLD, site.provoke_a_hold)

    def each_once(self) -> dict[str, Fault]:
        """All but the wipe, after which usage is an estimate."""
        return {
            "kill the leader": self._kill,
            "kill it mid-stop": partial(until_caught, self._kill_mid_stop),
            "kill it mid-hold": partial(until_caught, self._kill_mid_hold),
            "freeze it past its Lease": self._freeze,
            "restart Kueue": partial(self._stack.restart, "kueue"),
            "restart the API server": self._crash_api_server,
            "restart Prometheus": partial(self._stack.restart, "prometheus"),
            "a silent watch": partial(self._break_watch, Sabotage(silenced="workloads")),
            "a 410": partial(self._break_watch, Sabotage(watch_error=HTTPStatus.GONE)),
            "429s": partial(self._refuse, HTTPStatus.TOO_MANY_REQUESTS),
            "500s": partial(self._refuse, HTTPStatus.INTERNAL_SERVER_ERROR),
            "rotate the token": self._rotate_token,
            "an invalid budget": self._spoil_budget,
            "delete generated queues": self._delete_queues,
            "malformed Workloads": self._submit_malformed,
        }

    def kill_up_to(self, count: int) -> None:
        while len(self._crew.kills) < count:
            self._dice.choice((self._kill, self._kill_mid_stop, self._kill_mid_stop, self._kill_mid_hold))()

    def wipe_prometheus(self) -> None:
        before = self._site.charges()
        self._stack.wipe_prometheus()
        for team, charge in self._site.charges().items():
            if charge.charged < 0.9 * before[team].charged:
                raise StackError(f"The usage of {team} fell from {before[team].charged} to {charge.charged}.")

    def until_queues_are_back(self) -> None:
        """A ClusterQueue goes, and can be made again, only once its last job has left."""

        def back(path: str, uid: str) -> bool:
            response = self._lab.admin.request("GET", path)
            return response.ok and response.json()["metadata"]["uid"] != uid

        for path, uid in self._deleted.items():
            eventually(partial(back, path, uid), f"{path} to be made again")

    def _freeze(self) -> None:
        """It is thawed once its successor has started a job."""
        with ambush(self._crew, (MID_CYCLE, MID_STOP, MID_HOLD), patience=30) as (leader, _):
            os.kill(leader.process.pid, signal.SIGSTOP)
        try:
            eventually(lambda: self._crew.leader() is not leader, "a successor")
            self._site.until_a_job_starts()
        finally:
            os.kill(leader.process.pid, signal.SIGCONT)

    def _crash_api_server(self) -> None:
        self._stack.processes["apiserver"].kill()
        self._stack.start_component("apiserver")

    def _break_watch(self, sabotage: Sabotage) -> None:
        with self._sabotaged(sabotage) as leader:
            self._until_dark(leader, True)
        self._until_dark(leader, False)

    def _refuse(self, status: HTTPStatus) -> None:
        """Every replica gets them, as from an API server in trouble."""
        sabotage = Sabotage(refusal=status)
        with self._sabotaged(sabotage, *self._crew.members.values()):
            time.sleep(2)
            eventually(lambda: sabotage.dealt.total() >= _REFUSALS, "requests to refuse")

    def _rotate_token(self) -> None:
        self._crew.until_ready()
        sabotage, claims = Sabotage(retired_token=self._crew.rotate_token()), self._crew.traffic.claims
        with self._sabotaged(sabotage, *self._crew.members.values()):
            eventually(lambda: sabotage.dealt, "the old token to be refused")
            since = len(claims)
            eventually(lambda: claims[since + 1 :], "the Lease to be renewed with the new token")

    def _spoil_budget(self) -> None:
        try:
            ready = self._lab.apply(self._site.tree([{"name": "orphan", "parent": "nobody", "share": 1}]))
            if ready["reason"] != "Invalid":
                raise StackError(f"An invalid tree was reported as {ready['reason']}.")
            self._site.until_a_job_starts()
        finally:
            self._lab.apply(self._site.tree())
        eventually(lambda: conditions(self._lab.admin.call("GET", TREE))["Ready"]["status"] == "True", "the tree")

    def _delete_queues(self) -> None:
        name = self._lab.name
        for path in (f"{KUEUE}/namespaces/{name}/localqueues/large", f"{KUEUE}/clusterqueues/fairtime.{name}.small"):
            self._deleted[path] = self._lab.admin.call("GET", path)["metadata"]["uid"]
            self._lab.admin.call("DELETE", path)

    def _submit_malformed(self) -> None:
        """Each must be answered too: one that is passed over could keep GPUs that Kueue has reserved for it."""
        annex, path = self._site.annex, workloads_of(self._site.annex)
        try:
            made = [annex.admin.call("POST", path, each) for each in malformed_workloads(ODD_TEAM)]
            for uid, name in ((each["metadata"]["uid"], each["metadata"]["name"]) for each in made):
                eventually(partial(self._answered, uid), f"Workload {name} to be answered", timeout=30)
            self._site.until_a_job_starts()
        finally:
            annex.admin.call("DELETE", f"{path}?labelSelector=malformed")

    def _answered(self, uid: str) -> bool:
        """An eviction counts: with no job behind it, a Workload never gives back its quota, and so is never parked."""
        return bool({TURN, "Evicted"} & conditions(self._lab.history.workloads.get(uid, {})).keys())

    def _until_dark(self, replica: Replica, dark: bool) -> None:
        what = "news of Workloads to keep back" if dark else f"{replica.name} to list Workloads again"
        eventually(lambda: self._crew.traffic.in_the_dark(replica.name, "workloads") == dark, what)

    @contextmanager
    def _sabotaged(self, sabotage: Sabotage, *others: Replica) -> Iterator[Replica]:
        """Yields the leader, which is always among the victims."""
        leader = self._crew.leader()
        for replica in (leader, *others):
            replica.proxy.sabotage = sabotage
        try:
            yield leader
        finally:
            for replica in (leader, *others):
                replica.proxy.sabotage = Sabotage()
