"""Carries out one pass."""

from collections import Counter
from functools import partial

from fairtime.kube.kinds import CONFIG_MAP, Key
from fairtime.kueue import names
from fairtime.kueue.apply.blueprint import as_kueue_counts, blueprint
from fairtime.kueue.apply.events import Events
from fairtime.kueue.apply.freeze import frozen
from fairtime.kueue.apply.status import StatusReporter
from fairtime.kueue.apply.steering import Steering
from fairtime.kueue.apply.sync import Sync
from fairtime.kueue.apply.writer import Task, Writer
from fairtime.kueue.observe import trees
from fairtime.kueue.observe.scene import Scene
from fairtime.kueue.observe.trees import Draft
from fairtime.kueue.observe.watches import View
from fairtime.model.plan import Plan
from fairtime.model.summary import Summary


class Applier:
    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._namespace = writer, namespace
        self._events = Events(writer)
        self._status = StatusReporter(writer)
        self.stops: Counter[str] = Counter()
        """By reason."""

    def carry_out(self, scene: Scene, plan: Plan) -> list[str]:
        """Returns what stands in the way of the queues being as planned."""
        steering = Steering(scene, plan, self._writer, self._events, self.stops)
        steering.before_quotas()
        wanted = blueprint(scene, as_kueue_counts(scene, plan))
        problems = Sync(scene, frozen(wanted, scene.view) if scene.snapshot.paused else wanted, self._writer).run()
        steering.after_quotas()
        return problems + [f"Node {name} has the labels of two pools: remove one" for name in scene.pools.contested]

    def report(self, view: View, draft: Draft | None, summary: Summary | None, problems: list[str]) -> None:
        tasks: list[Task] = []
        if draft and draft != view.last_good:
            store = CONFIG_MAP.envelope(Key(self._namespace, trees.LAST_GOOD), labels=names.MANAGED_BY)
            tasks.append(partial(self._writer.apply, CONFIG_MAP, store | {"data": {trees.LAST_GOOD_KEY: draft.text}}))
        if followed := view.followed:
            tasks.append(partial(self._status.report, followed, draft, summary, problems))
            tasks += [partial(self._status.report_ignored, obj, followed) for obj in view.trees if obj is not followed]
        self._writer.run(tasks)
