"""Carries out one pass."""

from collections import Counter
from functools import partial

from fairtime.cluster import names
from fairtime.cluster.apply.blueprint import as_kueue_counts, blueprint
from fairtime.cluster.apply.events import Events
from fairtime.cluster.apply.freeze import frozen
from fairtime.cluster.apply.hosts import tend_hosts
from fairtime.cluster.apply.status import StatusReporter
from fairtime.cluster.apply.steering import Steering
from fairtime.cluster.apply.sync import Sync
from fairtime.cluster.apply.writer import Task, Writer
from fairtime.cluster.client.kinds import CONFIG_MAP, Key
from fairtime.cluster.observe import trees
from fairtime.cluster.observe.scene import Scene
from fairtime.cluster.observe.trees import Draft
from fairtime.cluster.observe.watches import View
from fairtime.model.health import Review
from fairtime.model.plan import Plan
from fairtime.model.summary import Summary


class Applier:
    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._namespace = writer, namespace
        self._events = Events(writer)
        self._status = StatusReporter(writer)
        self.stops: Counter[str] = Counter()
        """By reason."""

    def carry_out(self, scene: Scene, plan: Plan, review: Review) -> list[str]:
        """Returns what stands in the way of the queues and hosts being as planned."""
        steering = Steering(scene, plan, self._writer, self._events, self.stops)
        steering.before_quotas()
        wanted = blueprint(scene, as_kueue_counts(scene, plan))
        problems = Sync(scene, frozen(wanted, scene.view) if scene.snapshot.paused else wanted, self._writer).run()
        steering.after_quotas()
        problems += tend_hosts(scene.view.nodes, review, self._writer)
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
