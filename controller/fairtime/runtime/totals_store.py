"""Where the daily totals are kept: a ConfigMap for each day, which needs no volume or database.

A day is gzipped JSON with a row for each budget. Stored days outlive many upgrades, so the format has a version, and a
day that cannot be read is left as it is.
"""

import gzip
import logging
import math
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP, Key, Object
from fairtime.kueue import names
from fairtime.kueue.names import DAY_LABEL
from fairtime.model.totals import PoolTotals, Tally, Totals
from fairtime.model.tree import ROOT

log = logging.getLogger(__name__)

MOST_BYTES = 700_000
"""A ConfigMap holds 1 MiB."""
KEPT_DAYS = 400
KEPT_BYTES = 32 * 2**20

_KEY = "totals.json.gz"
_KEPT_BATCHES = 32


class Page(NamedTuple):
    totals: Totals
    batches: tuple[str, ...] = ()
    """The latest additions, by which one that is sent twice is known."""


class _Row(NamedTuple):
    name: str
    parent: str
    share: int
    owed: int
    delivered: int
    spare: int
    idle: int
    waited: int
    longest_wait: int
    waits: list[int]
    stops: dict[str, int]


class _Pool(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    covered: float
    rows: list[_Row]


class _Day(BaseModel):
    version: Literal[1]
    through: int
    trimmed: bool
    batches: tuple[str, ...]
    pools: dict[str, _Pool]


def encode(page: Page, most_bytes: int = MOST_BYTES) -> bytes:
    totals = page.totals
    while len(data := _pack(totals, page.batches)) > most_bytes and (smaller := _halved(totals)) != totals:
        totals = smaller
    return data


def decode(data: bytes) -> Page | None:
    """None if it is damaged, or of a later version."""
    try:
        day = _Day.model_validate_json(gzip.decompress(data))
    except (ValueError, OSError, EOFError, zlib.error):
        return None
    pools = {
        name: PoolTotals(pool.covered, {row.name: _tally(row) for row in pool.rows}) for name, pool in day.pools.items()
    }
    return Page(Totals(pools, day.through, day.trimmed), day.batches)


def _pack(totals: Totals, batches: tuple[str, ...]) -> bytes:
    pools = {
        name: _Pool(covered=round(pool.covered, 3), rows=[_row(*each) for each in pool.budgets.items()])
        for name, pool in totals.pools.items()
    }
    day = _Day(version=1, through=int(totals.through), trimmed=totals.trimmed, batches=batches, pools=pools)
    return gzip.compress(day.model_dump_json().encode(), compresslevel=6, mtime=0)


def _row(name: str, tally: Tally) -> _Row:
    amounts = tally.share, tally.owed, tally.delivered, tally.spare, tally.idle, tally.waited, tally.longest_wait
    waits = [tally.waits[index] for index in range(max(tally.waits, default=-1) + 1)]
    return _Row._make([name, tally.parent, *map(round, amounts), waits, dict(tally.stops)])


def _tally(row: _Row) -> Tally:
    amounts = row.share, row.owed, row.delivered, row.spare, row.idle, row.waited, row.longest_wait
    return Tally(row.parent, *amounts, +Counter(dict(enumerate(row.waits))), Counter(row.stops))


def _halved(totals: Totals) -> Totals:
    """Keeps the larger half of each pool's budgets. No budget is larger than its parent."""
    pools = {}
    for name, pool in totals.pools.items():
        size = {budget: tally.share + tally.delivered + tally.spare for budget, tally in pool.budgets.items()}
        kept = {ROOT, *sorted(size, key=size.__getitem__, reverse=True)[: math.ceil(len(size) / 2)]}
        pools[name] = replace(pool, budgets={budget: pool.budgets[budget] for budget in size if budget in kept})
    return Totals(pools, totals.through, trimmed=True)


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
