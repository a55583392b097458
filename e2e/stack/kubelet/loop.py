"""Takes each pod's next step when it is due."""

import logging
import time
from queue import Empty, SimpleQueue
from typing import NoReturn

import requests

from e2e.stack.access import Access, Object
from e2e.stack.kubelet.lifecycle import Life, Step
from e2e.stack.kubelet.status import status_after

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


class Kubelet:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._lives: dict[str, Life] = {}
        self._due: dict[str, tuple[float, Step]] = {}

    def run(self, events: SimpleQueue[Object]) -> NoReturn:
        """Events go before steps, so that each step acts on the newest version of its pod."""
        while True:
            uid = min(self._due, key=lambda each: self._due[each][0], default=None)
            try:
                event = events.get(timeout=max(0, self._due[uid][0] - time.time()) if uid else None)
            except Empty:
                assert uid, "only a due step sets a timeout"
                self._take_step(uid)
            else:
                self._observe(event)

    def _observe(self, event: Object) -> None:
        pod = event["object"]
        uid = pod["metadata"]["uid"]
        self._due.pop(uid, None)
        if event["type"] == "DELETED":
            self._lives.pop(uid, None)
            return
        life = self._lives.setdefault(uid, Life(pod))
        life.observe(pod, time.time())
        try:
            if upcoming := life.next_step():
                self._due[uid] = upcoming
        except ValueError as error:
            log.error("%s is left as it is: %s", _path(pod), error)

    def _take_step(self, uid: str) -> None:
        _, step = self._due.pop(uid)
        life, now = self._lives[uid], time.time()
        try:
            response = self._write(step, life.pod, now)
            # After a conflict the watch brings the newer pod, and the step is decided again.
            if response.status_code not in (404, 409):
                response.raise_for_status()
        except requests.RequestException as error:
            detail = error if error.response is None else error.response.text
            log.warning("%s of %s failed, and will be tried again: %s", step.name, _path(life.pod), detail)
            self._due[uid] = (time.time() + _RETRY_SECONDS, step)
            return
        if response.ok:
            log.info("%s %s", step.name, _path(life.pod))
            if step is Step.START:
                life.started = now

    def _write(self, step: Step, pod: Object, now: float) -> requests.Response:
        """The preconditions keep a late write off a newer pod of the same name, as StatefulSets make them."""
        metadata = pod["metadata"]
        if step is Step.REMOVE:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            return self._access.request("DELETE", _path(pod), options)
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status_after(step, pod, now)}
        return self._access.request("PATCH", f"{_path(pod)}/status", patch)


def _path(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
