"""Events on the objects that people submit, so that `kubectl describe` shows why they wait, start and stop."""

import logging
import threading
import time
from contextlib import suppress
from queue import Full, Queue

from fairtime.kube.api import ApiError
from fairtime.kube.kinds import EVENT, Object
from fairtime.kueue.apply.writer import NotLeaderError, Writer
from fairtime.kueue.observe.cases import Case
from fairtime.model.reasons import Reason
from fairtime.model.wording import format_time

log = logging.getLogger(__name__)

_BACKLOG = 10_000
_LONGEST_MESSAGE = 1024


class Events:
    """Sent in the background, and dropped under pressure: the Workload's condition is the lasting record."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._backlog: Queue[Object] = Queue(_BACKLOG)
        threading.Thread(target=self._run, name="events", daemon=True).start()

    def tell(self, case: Case, reason: Reason, warning: bool = False) -> None:
        subject, namespace, now = case.subject, case.workload.key.namespace, format_time(time.time())
        event = {
            "metadata": {"generateName": f"{subject.name[:50]}-fairtime-", "namespace": namespace},
            "involvedObject": {
                "apiVersion": subject.kind.api_version,
                "kind": subject.kind.name,
                "namespace": namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason.code,
            "message": str(reason)[:_LONGEST_MESSAGE],
            "source": {"component": "fairtime"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(Full):
            self._backlog.put_nowait(event)

    def _run(self) -> None:
        while True:
            try:
                self._writer.create(EVENT, self._backlog.get())
            except (ApiError, NotLeaderError) as error:
                log.debug("An Event was not sent: %r", error)
