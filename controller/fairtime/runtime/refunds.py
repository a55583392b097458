"""Where refunds are kept: in ConfigMaps by day, with a key for each run.

That is their only record, so the reports and the standing cannot differ, and a run cannot be refunded twice. Every
replica watches it, and counts only what is there. What a replica has yet to find there, it writes when it leads.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import chain, islice

from pydantic import TypeAdapter, ValidationError

from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP, Key, Object
from fairtime.kueue import names
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.writer import Events, Writer
from fairtime.model.credits import Refund
from fairtime.model.durations import DAY, HOUR
from fairtime.model.reasons import Code, Reason
from fairtime.model.summary import Record, Summary
from fairtime.model.totals import day_of
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage
from fairtime.runtime.totals_store import day_number, days_between, expired, numbered_day

log = logging.getLogger(__name__)

DAY_LABEL = f"{names.PREFIX}refunds-day"
KEPT_BYTES = 8 * 2**20

_NAME = "fairtime-refunds-"
_PER_CONFIG_MAP = 250
"""So many fit with the longest of names. A day with more goes on in another."""
_KEY = "v1."
"""Begins each key, and is the version of its value."""
_JSON = TypeAdapter(Refund)
_CAUSES = {Code.HOST_LOST.value: "its host was lost", Code.DRAINED_NOW.value: "an operator emptied its host"}

Data = Mapping[str, str]


class Refunds:
    """A replica's view of them."""

    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._namespace, self._events = writer, namespace, Events(writer)
        self._maps: dict[str, Data] = {}
        self._unwritten: dict[str, tuple[Refund, WorkloadInfo]] = {}
        self.stored: dict[str, Refund] = {}

    def follow(self, config_maps: Mapping[Key, Data], since: float) -> None:
        """Older ones than `since` are not needed."""
        first = f"{_NAME}{day_of(max(0, since - DAY))}"
        maps = {key.name: data for key, data in config_maps.items() if key.name.startswith(_NAME) and key.name >= first}
        if maps != self._maps:
            self._maps, self.stored = maps, _read(maps.values())

    def note(self, due: Iterable[tuple[Refund, WorkloadInfo]], now: float) -> None:
        known = chain(due, self._unwritten.values())
        self._unwritten = {
            refund.id: (refund, info)
            for refund, info in known
            if refund.id not in self.stored and refund.end > now - DAY
        }

    def write(self) -> bool:
        """As many as one ConfigMap takes. Returns whether there were any."""
        if not self._unwritten:
            return False
        (error,) = self._writer.run([partial(self._write, day_of(next(iter(self._unwritten.values()))[0].end))])
        return not error

    def _write(self, day: date) -> None:
        sizes = Counter({name: len(data) for name, data in self._maps.items()})
        parts = (f"{_NAME}{day}-{part}" for part in range(len(sizes) + 1))
        name = next(name for name in parts if sizes[name] < _PER_CONFIG_MAP)
        of_the_day = (each for each in self._unwritten.values() if day_of(each[0].end) == day)
        batch = list(islice(of_the_day, _PER_CONFIG_MAP - sizes[name]))
        key = Key(self._namespace, name)
        content = {"data": {_KEY + refund.id: _JSON.dump_json(refund).decode() for refund, _ in batch}}
        if name in self._maps:
            self._writer.patch(CONFIG_MAP, key, content)
        else:
            labels = names.MANAGED_BY | {DAY_LABEL: str(day_number(day))}
            self._writer.create(CONFIG_MAP, CONFIG_MAP.envelope(key, labels=labels) | content)
        for refund, info in batch:
            del self._unwritten[refund.id]
            self._events.tell(info, reason := _told(refund))
            log.info("%s was cut short. %s", refund.job, reason)


def _told(refund: Refund) -> Reason:
    given = f"team {refund.team} gets back the {refund.gpu_seconds / HOUR:,.2f} GPU-hours of that run"
    return Reason(Code(refund.cause), f"It is refunded: {_CAUSES[refund.cause]} inside its window, so {given}.")


def _read(maps: Iterable[Data]) -> dict[str, Refund]:
    """By id, so that a copy of a ConfigMap gives nothing twice."""
    return {refund.id: refund for data in maps for refund in _entries(data)}


def _entries(data: Data) -> Iterator[Refund]:
    for text in (text for key, text in data.items() if key.startswith(_KEY)):
        with suppress(ValidationError):  # It was edited by hand.
            yield _JSON.validate_json(text)


def with_credited(summary: Summary, tree: Tree, measured: Usage, counted: Usage) -> Summary:
    """Adds what was taken off each usage, so that a replica that starts from the status can put it back."""
    if counted.gpu_seconds is measured.gpu_seconds:
        return summary
    pools = []
    for pool in summary.pools:
        of_budgets: defaultdict[str, float] = defaultdict(float)
        of_users: defaultdict[tuple[str | None, str], float] = defaultdict(float)
        for team, gpu_seconds in measured.gpu_seconds.get(pool.name, {}).items():
            for budget in tree.team_paths.get(team, ()):
                of_budgets[budget] += gpu_seconds - counted.gpu_seconds[pool.name][team]
        for team, users in measured.by_user.get(pool.name, {}).items():
            for user, gpu_seconds in users.items():
                of_users[tree.team_named.get(team), user] += gpu_seconds - counted.by_user[pool.name][team][user]
        rows = {
            "budgets": tuple(_with_taken(each, of_budgets[each.name]) for each in pool.budgets),
            "users": tuple(_with_taken(each, of_users[each.team, each.name]) for each in pool.users),
        }
        pools.append(pool.model_copy(update=rows))
    return summary.model_copy(update={"pools": tuple(pools)})


def _with_taken(row: Record, gpu_seconds: float) -> Record:
    return row.model_copy(update={"credited_gpu_seconds": round(gpu_seconds)}) if gpu_seconds else row


class RefundStore:
    """For those who do not watch."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace

    def read(self, first: date, last: date) -> list[Refund]:
        return list(_read(obj.get("data", {}) for obj in self._list(first, last)).values())

    def expire(self, today: date) -> None:
        found = self._list(date.min, today)
        stored = [(day, obj) for obj in found if (day := numbered_day(obj["metadata"]["labels"][DAY_LABEL]))]
        sizes = Counter[date]()
        for day, obj in stored:
            sizes[day] += sum(map(len, obj.get("data", {}).values()))
        old = set(expired(sizes, today, KEPT_BYTES))
        for obj in (obj for day, obj in stored if day in old):
            self._api.delete(CONFIG_MAP, Key.of(obj), obj["metadata"]["uid"])

    def _list(self, first: date, last: date) -> Iterator[Object]:
        found = self._api.items(CONFIG_MAP, self._namespace, {"labelSelector": days_between(DAY_LABEL, first, last)})
        return (obj for obj in found if obj["metadata"]["name"].startswith(_NAME))
