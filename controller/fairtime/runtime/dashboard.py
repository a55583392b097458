"""The web page, as a replica serves it: from its latest cycle, with no wait for the loop."""

import threading
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache

from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.published import entry_of
from fairtime.kueue.state import Observed
from fairtime.model.durations import format_duration
from fairtime.runtime.loop import Loop, Outcome, Settings
from fairtime.runtime.server import Reply
from fairtime.usage.timeline import TimelineReader
from fairtime.web import PageData, Sidelined, content_security_policy, render_page, render_unready

_HTML = "text/html; charset=utf-8"
_HEADERS = (
    ("Content-Security-Policy", f"{content_security_policy()}; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
)
_OLD = 30.0


class Dashboard:
    def __init__(self, loop: Loop, settings: Settings) -> None:
        self._loop, self._settings = loop, settings
        self._reader = lru_cache(maxsize=4)(lambda span: TimelineReader(settings.prometheus, span))
        self._one_at_a_time = threading.Lock()  # So that readers cannot crowd out the loop.
        self._data: PageData | None = None

    def page(self, query: Mapping[str, str]) -> Reply:
        if not (outcome := self._loop.latest):
            unsynced = ", ".join(self._loop.informers.unsynced())
            cause = f"The controller is waiting to read {unsynced}." if unsynced else "No valid BudgetTree is in force."
            return Reply(render_unready(cause, query).encode(), _HTML, headers=_HEADERS)
        with self._one_at_a_time:
            html = render_page(self._page_data(outcome), query, lambda span: self._reader(span).read())
        return Reply(html.encode(), _HTML, headers=_HEADERS)

    def _page_data(self, outcome: Outcome) -> PageData:
        """The same one while it is true, since it keeps what earlier readers had worked out."""
        snapshot, warnings = outcome.observation.snapshot, list(self._warnings(outcome))
        if not (self._data and self._data.snapshot is snapshot and self._data.warnings == warnings):
            sidelined = list(_sidelined(outcome.observation))
            self._data = PageData(snapshot, outcome.plan, outcome.summary, sidelined, warnings, Observed.TIME_STEP)
        return self._data

    def _warnings(self, outcome: Outcome) -> Iterator[str]:
        snapshot, followed = outcome.observation.snapshot, outcome.observation.cluster.followed
        if self._settings.observing:
            yield "Observing: this is what fairtime would do. It changes nothing in the cluster."
        if snapshot.paused:
            yield "An operator has paused fairtime: it stops no job, and starts jobs only on idle GPUs."
        if self._loop.lease.bypass:
            yield "fairtime is bypassed: Kueue starts jobs by itself, and the times on this page do not hold."
        if (age := time.time() - (self._loop.cycle_ended_at or snapshot.now)) > _OLD:
            yield f"This is {format_duration(age)} old: the controller has made no cycle since."
        if not (followed and followed.draft.tree):
            yield "The budget is invalid or missing, so the last good one is in force."


def _sidelined(observation: Observation) -> Iterator[Sidelined]:
    for info in observation.workloads.values():
        if info.obstacle:
            entry = entry_of(info, observation.snapshot.tree)
            yield Sidelined(entry.name, entry.team, entry.pool, entry.queued_at, info.obstacle, entry.user)
