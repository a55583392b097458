"""Reads, adds to and expires the stored days."""

import logging
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from datetime import date

from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP, Key, Object
from fairtime.kueue import names
from fairtime.kueue.names import DAY_LABEL
from fairtime.model.totals import Totals
from fairtime.runtime.accounting.format import Page, decode, encode

log = logging.getLogger(__name__)

KEPT_DAYS = 400
KEPT_BYTES = 32 * 2**20

_KEY = "totals.json.gz"
_KEPT_BATCHES = 32


class TotalsStore:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace

    def read(self, first: date, last: date) -> Iterator[tuple[date, Totals | None]]:
        """Oldest first, with None for a day that cannot be read."""
        for day, obj in self._days(first, last).items():
            page = decode(_data(obj))
            yield day, page.totals if page else None

    def add(self, day: date, totals: Totals, batch: str) -> None:
        """Safe to repeat with the same `batch`, and from two replicas at once: the later one gets a conflict."""
        stored = self._days(day, day).get(day)
        page = decode(_data(stored)) if stored else Page(Totals())
        if page is None:
            log.warning("ConfigMap %s is damaged or from a newer fairtime, so nothing is added to it.", _name(day))
            return
        if batch in page.batches:
            return
        page.totals.add(totals)
        data = encode(Page(page.totals, (*page.batches, batch)[-_KEPT_BATCHES:]))
        key, content = Key(self._namespace, _name(day)), {"binaryData": {_KEY: b64encode(data).decode()}}
        if stored:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            self._api.patch(CONFIG_MAP, key, content | {"metadata": version})
        else:
            labels = names.MANAGED_BY | {DAY_LABEL: str(_number(day))}
            self._api.create(CONFIG_MAP, CONFIG_MAP.envelope(key, labels=labels) | content)

    def expire(self, today: date) -> None:
        stored = self._days(date.min, today)
        for day in expired({day: len(_data(obj)) for day, obj in stored.items()}, today):
            self._api.delete(CONFIG_MAP, Key.of(stored[day]), stored[day]["metadata"]["uid"])

    def _days(self, first: date, last: date) -> dict[date, Object]:
        """Copies that someone has made under another name are passed over."""
        selector = f"{DAY_LABEL}>{_number(first) - 1},{DAY_LABEL}<{_number(last) + 1}"
        found = {}
        for obj in self._api.items(CONFIG_MAP, self._namespace, {"labelSelector": selector}):
            if (day := _day(obj["metadata"]["labels"][DAY_LABEL])) and obj["metadata"]["name"] == _name(day):
                found[day] = obj
        return dict(sorted(found.items()))


def expired(sizes: Mapping[date, int], today: date) -> Iterator[date]:
    """The days that are too old, and the oldest of those for which there is no room."""
    total = 0
    for day in sorted(sizes, reverse=True):
        total += sizes[day]
        if total > KEPT_BYTES or (today - day).days >= KEPT_DAYS:
            yield day


def _name(day: date) -> str:
    return f"fairtime-totals-{day}"


def _number(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def _day(number: str) -> date | None:
    try:
        return date.fromisoformat(number)
    except ValueError:
        return None


def _data(obj: Object) -> bytes:
    return b64decode(obj.get("binaryData", {}).get(_KEY, ""))
