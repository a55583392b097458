"""What Kueue did, read from the Workloads' own conditions. It shares no code with the controller."""

import json
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from e2e.lab.placement import hosts_of
from e2e.stack.access import Access, Object
from e2e.stack.watch import watch

WORKLOADS = "/apis/kueue.x-k8s.io/v1beta2/workloads"
TURN = "fairtime.dev/Turn"


@dataclass
class Run:
    """One stretch on GPUs. Times are when the watch brought the news, unless they say `stated`."""

    uid: str
    job: str
    namespace: str
    queue: str
    gpus: int
    hosts: tuple[str, ...]
    """One for each pod."""
    start: float
    stated_start: float
    end: float | None = None
    stated_end: float | None = None
    outcome: str = "running"
    """Or `finished`, `deleted`, or Kueue's reason for evicting it."""
    successor: str | None = None
    """The uid of the Workload that it makes way for. Kueue names it, unless fairtime had to ask for the eviction."""

    @property
    def stopped(self) -> bool:
        return self.outcome not in ("running", "finished", "deleted")

    @property
    def stated_length(self) -> float:
        """Of one that has ended: what its window is judged by."""
        return (self.stated_end or self.end or 0) - self.stated_start

    def gpu_seconds(self, since: float, until: float) -> float:
        return self.gpus * max(0.0, min(self.end or until, until) - max(self.start, since))


@dataclass(frozen=True)
class Verdict:
    """Something new that fairtime told a job, and when the watch brought it."""

    job: str
    namespace: str
    reason: str
    message: str
    at: float

    @property
    def promised(self) -> float | None:
        """The start time that it reserves, if any."""
        found = re.search(r"Its start is reserved for (\S+) at the latest", self.message)
        return datetime.fromisoformat(found[1]).timestamp() if found else None


@dataclass
class History:
    runs: list[Run] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    workloads: dict[str, Object] = field(default_factory=dict)
    """The latest version of each that exists, by uid."""
    _open: dict[str, Run] = field(default_factory=dict)

    def follow(self, access: Access) -> None:
        connected = threading.Event()
        threading.Thread(target=self._record, args=(access, connected.set), daemon=True).start()
        connected.wait()

    def _record(self, access: Access, on_connect: Callable[[], None]) -> None:
        for event in watch(access, WORKLOADS, on_connect=on_connect):
            self.see(event["object"], event["type"] == "DELETED", time.time())

    def see(self, workload: Object, deleted: bool, now: float) -> None:
        uid = workload["metadata"]["uid"]
        true = {name: each for name, each in conditions(workload).items() if each["status"] == "True"}
        admitted = "Admitted" in true and not true.keys() & {"Evicted", "Finished"} and not deleted
        if admitted and uid not in self._open:
            self._open[uid] = _begin(workload, now, _stated(true["Admitted"]))
            self.runs.append(self._open[uid])
        elif admitted:
            self._open[uid].successor = state_of(workload).get("stop", {}).get("successor") or self._open[uid].successor
        elif run := self._open.pop(uid, None):
            _end(run, true, now)
        if (told := _told(workload)) and told != _told(self.workloads.get(uid, {})):
            self.verdicts.append(Verdict(job_name(workload), workload["metadata"]["namespace"], *told, now))
        if deleted:
            self.workloads.pop(uid, None)
        else:
            self.workloads[uid] = workload


def conditions(obj: Object) -> dict[str, Object]:
    return {each["type"]: each for each in obj.get("status", {}).get("conditions", ())}


def state_of(workload: Object) -> Object:
    """What the controller has noted on it."""
    state: Object = json.loads(workload["metadata"].get("annotations", {}).get("fairtime.dev/state", "{}"))
    return state


def job_name(workload: Object) -> str:
    """The name that was submitted: the `app` label, or for a bare Pod its own."""
    labels = workload["spec"]["podSets"][0]["template"].get("metadata", {}).get("labels", {})
    name: str = labels.get("app") or workload["metadata"].get("ownerReferences", [workload["metadata"]])[0]["name"]
    return name


def _told(workload: Object) -> tuple[str, str] | None:
    turn = conditions(workload).get(TURN)
    return (turn["reason"], turn["message"]) if turn else None


def _begin(workload: Object, now: float, stated: float) -> Run:
    metadata = workload["metadata"]
    usages = [each.get("resourceUsage", {}) for each in workload["status"]["admission"]["podSetAssignments"]]
    amounts = [amount for usage in usages for resource, amount in usage.items() if "/" in resource]
    gpus = sum(int(amount.replace("k", "000")) for amount in amounts)
    queue = workload["spec"]["queueName"]
    return Run(metadata["uid"], job_name(workload), metadata["namespace"], queue, gpus, hosts_of(workload), now, stated)


def _end(run: Run, true: dict[str, Object], now: float) -> None:
    if eviction := true.get("Evicted"):
        successor = re.search(r"\(UID: ([0-9a-f-]+)", eviction["message"])
        run.outcome, run.successor = eviction["reason"], successor[1] if successor else run.successor
        run.stated_end = _stated(eviction)
    else:
        # From v0.19 Kueue also finishes the Workload of a job that was deleted.
        run.outcome = "finished" if "Finished" in true and true["Finished"]["reason"] != "OwnerNotFound" else "deleted"
    run.end = now


def _stated(condition: Object) -> float:
    return datetime.fromisoformat(condition["lastTransitionTime"]).timestamp()
