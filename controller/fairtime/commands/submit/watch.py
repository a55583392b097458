"""One Job with its Workload and its pods, kept current for as long as someone waits for it."""

import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

from fairtime.commands.display import warn
from fairtime.commands.line import JOB
from fairtime.commands.submit.manifests import POOLS
from fairtime.kube.api import Api
from fairtime.kube.informer import Filter, Informer
from fairtime.kube.kinds import POD, WORKLOAD, Key, Object
from fairtime.kueue import names
from fairtime.kueue.observe.fields import conditions
from fairtime.kueue.observe.owners import terms_on
from fairtime.kueue.observe.workloads import details_of
from fairtime.kueue.state import ANNOTATION, State
from fairtime.model.reasons import Code

_TICK_SECONDS = 0.5
_PATIENCE_SECONDS = 15.0
_HOPELESS = (Code.BAD_REQUEST, Code.NO_SUCH_QUEUE, Code.NOT_REQUEUED)
_USUAL_WAITS = (None, "ContainerCreating", "PodInitializing")


class Progress(NamedTuple):
    job: Object | None
    """None once it has been deleted."""
    workload: Object
    pods: list[Object]

    @property
    def ending(self) -> str | None:
        """`Complete`, `Failed`, `Deleted`, or `Refused` if waiting will not start it."""
        if not self.job or "deletionTimestamp" in self.job["metadata"]:
            return "Deleted"
        reached = (name for name, each in conditions(self.job).items() if name in ("Complete", "Failed") and each.true)
        return next(reached, "Refused" if self._hopeless else None)

    @property
    def _hopeless(self) -> bool:
        found = conditions(self.workload)
        verdict, details = found.get(names.CONDITION), details_of(found)
        if verdict and verdict.reason in _HOPELESS:
            return True
        may_move = "," in dict(terms_on(self.job or {})).get(POOLS, "")
        misfit = (verdict and verdict.reason == Code.NOT_OFFERED) or (
            details and (details.too_big or details.over_max_gpus)
        )
        return bool(misfit) and not may_move

    @property
    def state(self) -> State:
        return State.read(self.workload.get("metadata", {}).get("annotations", {}).get(ANNOTATION))

    def news(self) -> Iterator[tuple[str, str]]:
        """By subject, what there is to say of it now."""
        if stop := self.state.last_stop:
            yield "stop", f"Stop {self.state.stops}: {stop.message}"
        if verdict := conditions(self.workload).get(names.CONDITION):
            yield "turn", f"{verdict.reason}: {verdict.message}"
        for pod in self.pods:
            waiting = deciding_state(pod).get("waiting", {})
            if waiting.get("reason") not in _USUAL_WAITS:
                name = Key.of(pod).name
                yield (
                    f"{name} {waiting['reason']}",
                    f"Pod {name}: {waiting['reason']} {waiting.get('message', '')}".strip(),
                )


def main_state(pod: Object) -> Object:
    """That of its first container. Statuses are listed by name."""
    name, statuses = pod["spec"]["containers"][0]["name"], pod.get("status", {}).get("containerStatuses", ())
    state: Object = next((each["state"] for each in statuses if each["name"] == name), {})
    return state


def deciding_state(pod: Object) -> Object:
    """That of the first init container that is yet to do its part, or else the main one."""
    main, inits = main_state(pod), pod.get("status", {}).get("initContainerStatuses", ())
    if main.keys() & {"running", "terminated"}:
        return main
    helpers = {each["name"] for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always"}
    # A helper has done its part once it runs, and is killed when the pod fails.
    states = (each["state"] for each in inits if each["name"] not in helpers or "waiting" in each["state"])
    return next((state for state in states if state.get("terminated", {}).get("exitCode") != 0), main)


def pod_filter(job: Object) -> Filter:
    return Filter(labels=f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}")


def watch(api: Api, job: Object) -> Iterator[Progress]:
    """After each change and each tick, for ever. During an outage, it is what was last known."""
    key, uid, changed, stopped = Key.of(job), job["metadata"]["uid"], threading.Event(), threading.Event()
    jobs, workloads, pods = informers = [
        Informer[Object](api, kind, dict, changed.set, key.namespace, only)
        for kind, only in (
            (JOB, Filter(fields=f"metadata.name={key.name}")),
            (WORKLOAD, Filter(labels=f"kueue.x-k8s.io/job-uid={uid}")),
            (POD, pod_filter(job)),
        )
    ]
    try:
        for informer in informers:
            informer.start(stopped)
        while True:
            changed.wait(_TICK_SECONDS)
            changed.clear()
            for informer in informers:
                if informer.error and informer.error.status == HTTPStatus.FORBIDDEN:
                    raise informer.error
            if all(informer.sync.version for informer in informers):
                current = next((each for each in jobs.items().values() if each["metadata"]["uid"] == uid), None)
                yield Progress(current, next(iter(workloads.items().values()), {}), [*pods.items().values()])
    finally:
        stopped.set()


class Narrator:
    """Tells the user how a job fares, each piece of news once."""

    def __init__(self, address: str) -> None:
        self._silence = f"fairtime has said nothing of it yet. Ask: fairtime explain {address}"
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._told: dict[str, str] = {}

    def tell(self, progress: Progress) -> None:
        news = dict(progress.news())
        if "turn" not in news | self._told and not progress.pods and time.monotonic() > self._due:
            news["turn"] = self._silence
        for subject, line in news.items():
            if self._told.get(subject) != line:
                self._told[subject] = line
                warn(line)
