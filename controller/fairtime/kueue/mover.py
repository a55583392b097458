"""Sends a waiting job to another pool on its list, by giving it that pool's queue.

Both the job's label and its Workload are written: Kueue would undo a change to the Workload alone, and does not copy
the label of a job that it has evicted.
"""

from functools import partial

from fairtime.kube.api import ApiError
from fairtime.kube.kinds import WORKLOAD, Key
from fairtime.kueue import names
from fairtime.kueue.lifecycle import Decision, in_line
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.writer import Events, Task, Writer
from fairtime.model.plan import Move, Plan
from fairtime.model.reasons import Code, Reason

_RETRY = 300.0


class Mover:
    def __init__(self, writer: Writer, events: Events) -> None:
        self._writer, self._events = writer, events
        self._refused_at: dict[str, float] = {}
        """Such a job waits where it is, like any other."""

    def tasks(self, observation: Observation, plan: Plan) -> dict[str, Task]:
        """By job id. A job moves only once it is parked, or Kueue could place it in the new pool unasked."""
        now, infos = observation.snapshot.now, observation.workloads
        self._refused_at = {uid: at for uid, at in self._refused_at.items() if now < at + _RETRY}
        return {
            uid: partial(self._move, infos[uid], move, now)
            for pool in plan.values()
            for uid, move in pool.moves.items()
            if uid not in self._refused_at and infos[uid].workload.parked and in_line(infos[uid].workload, Decision())
        }

    def _move(self, info: WorkloadInfo, move: Move, now: float) -> None:
        workload, queue = info.workload, f"{info.queue}.{move.pool}"
        if self._writer.outdated(workload):
            return
        try:
            if owner := workload.owner:
                relabelled = {"metadata": {"uid": owner.uid, "labels": {names.QUEUE_LABEL: queue}}}
                self._writer.patch(owner.kind, Key(workload.key.namespace, owner.name), relabelled)
            self._events.tell(info, move.reason)  # Kueue may be first with the next write.
            requeued = {"metadata": {"resourceVersion": workload.version}, "spec": {"queueName": queue}}
            self._writer.patch(WORKLOAD, workload.key, requeued)
        except ApiError as error:
            if error.status and not error.outdated:
                self._refused_at[workload.uid] = now
                why = f"It could not be moved to pool {move.pool}: {error}"
                self._events.tell(info, Reason(Code.NOT_MOVED, why, fix="show this to an operator"), warning=True)
            raise
