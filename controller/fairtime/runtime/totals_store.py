"""Where the daily totals are kept: a ConfigMap for each day, which needs no volume or database.

A day is gzipped JSON with a row for each budget. Stored days outlive many upgrades, so the format has a version, and a
day that cannot be read is left as it is. Its record of runs is a second key of the same ConfigMap: one write adds to
both, so they agree, and a release that knows only the totals leaves the other alone.
"""

import gzip
import logging
import math
import re
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP, Key, Object
from fairtime.kueue import names
from fairtime.kueue.names import DAY_LABEL
from fairtime.model.runs import RunLog
from fairtime.model.totals import PoolTotals, Tally, Totals
from fairtime.model.tree import ROOT
from fairtime.runtime import runs_format

log = logging.getLogger(__name__)

MOST_BYTES = 700_000
"""A ConfigMap holds 1 MiB."""
KEPT_DAYS = 400
KEPT_BYTES = 32 * 2**20
KEPT_RUNS_BYTES = 32 * 2**20
OLD_RUNS_BYTES = 20_000
"""What the runs of a day beyond that are folded into."""

_KEY = "totals.json.gz"
_RUNS_KEY = "runs.json.gz"
_KEPT_BATCHES = 32
_GAP = re.compile(r"gap-(\d+)-(\d+)")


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
    price: float | None = None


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
        name: PoolTotals(pool.covered, {row.name: _tally(row) for row in pool.rows}, pool.price)
        for name, pool in day.pools.items()
    }
    return Page(Totals(pools, day.through, day.trimmed), day.batches)


def _pack(totals: Totals, batches: tuple[str, ...]) -> bytes:
    pools = {
        name: _Pool(
            covered=round(pool.covered, 3), rows=[_row(*each) for each in pool.budgets.items()], price=pool.price
        )
        for name, pool in totals.pools.items()
    }
    day = _Day(version=1, through=int(totals.through), trimmed=totals.trimmed, batches=batches, pools=pools)
    return gzip.compress(day.model_dump_json(exclude_none=True).encode(), compresslevel=6, mtime=0)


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

    def read(self, first: date, last: date, runs: bool = False) -> Iterator[tuple[date, Totals | None]]:
        """Oldest first, with None for a day that cannot be read. Runs that cannot be read cover none of their day."""
        for day, obj in self._days(first, last).items():
            page = decode(_data(obj))
            if page and runs:
                page.totals.runs = _runs(obj) or RunLog()
            yield day, page.totals if page else None

    def add(self, day: date, totals: Totals, batch: str) -> None:
        """Safe to repeat with the same `batch`, and from two replicas at once: the later one gets a conflict."""
        stored = self._days(day, day).get(day)
        page = decode(_data(stored)) if stored else Page(Totals())
        if page is None:
            log.warning("ConfigMap %s is damaged or from a newer fairtime, so nothing is added to it.", _name(day))
            return
        if is_counted(batch, totals.through, page.batches):
            return
        runs = _runs(stored or {})
        page.totals.runs = runs or RunLog()
        page.totals.add(totals)
        files = {_KEY: encode(Page(page.totals, with_batch(page.batches, batch)))}
        if runs:
            files[_RUNS_KEY] = runs_format.encode(runs)
        else:
            log.warning("The runs in ConfigMap %s are damaged or from a newer fairtime, and get no more.", _name(day))
        if stored:
            self._update(stored, files)
        else:
            key, labels = Key(self._namespace, _name(day)), names.MANAGED_BY | {DAY_LABEL: str(day_number(day))}
            self._api.create(CONFIG_MAP, CONFIG_MAP.envelope(key, labels=labels) | _content(files))

    def expire(self, today: date) -> None:
        stored = self._days(date.min, today)
        for day in expired({day: len(_data(obj)) for day, obj in stored.items()}, today):
            obj = stored.pop(day)
            self._api.delete(CONFIG_MAP, Key.of(obj), obj["metadata"]["uid"])
        sizes = {day: len(_data(obj, _RUNS_KEY)) for day, obj in stored.items()}
        for day in expired(sizes, today, KEPT_RUNS_BYTES):
            if sizes[day] > OLD_RUNS_BYTES and (runs := _runs(stored[day])):
                self._update(stored[day], {_RUNS_KEY: runs_format.encode(runs, OLD_RUNS_BYTES)})

    def _update(self, stored: Object, files: Mapping[str, bytes]) -> None:
        version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
        self._api.patch(CONFIG_MAP, Key.of(stored), _content(files) | {"metadata": version})

    def _days(self, first: date, last: date) -> dict[date, Object]:
        """Copies that someone has made under another name are passed over."""
        found = {}
        for obj in self._api.items(
            CONFIG_MAP, self._namespace, {"labelSelector": days_between(DAY_LABEL, first, last)}
        ):
            if (day := numbered_day(obj["metadata"]["labels"][DAY_LABEL])) and obj["metadata"]["name"] == _name(day):
                found[day] = obj
        return dict(sorted(found.items()))


def gap_batch(since: float, until: float) -> str:
    """The name of a batch that a bypass has worked out afterwards."""
    return f"gap-{since:.0f}-{until:.0f}"


def is_counted(batch: str, through: float, stored: Sequence[str]) -> bool:
    """A bypass also charges for what the last leader had not stored, and one that was only frozen sends that later.

    Two commands that charge at once begin at the same moment, and the second counts for nothing.
    """
    own = _GAP.fullmatch(batch)
    gaps = filter(None, map(_GAP.fullmatch, stored))
    moment = int(own[1]) + 1 if own else through
    return batch in stored or any(int(gap[1]) < moment <= int(gap[2]) for gap in gaps)


def with_batch(stored: tuple[str, ...], batch: str) -> tuple[str, ...]:
    """The charges of one bypass become one, so that however many there are, its start is remembered."""
    own, last = _GAP.fullmatch(batch), _GAP.fullmatch(stored[-1]) if stored else None
    if own and last and last[2] == own[1]:
        return (*stored[:-1], gap_batch(int(last[1]), int(own[2])))
    return (*stored, batch)[-_KEPT_BATCHES:]


def expired(sizes: Mapping[date, int], today: date, kept_bytes: int = KEPT_BYTES) -> Iterator[date]:
    """The days that are too old, and the oldest of those for which there is no room."""
    total = 0
    for day in sorted(sizes, reverse=True):
        total += sizes[day]
        if total > kept_bytes or (today - day).days >= KEPT_DAYS:
            yield day


def _name(day: date) -> str:
    return f"fairtime-totals-{day}"


def days_between(label: str, first: date, last: date) -> str:
    """A selector, for a label that holds a `day_number`."""
    return f"{label}>{day_number(first) - 1},{label}<{day_number(last) + 1}"


def day_number(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def numbered_day(number: str) -> date | None:
    try:
        return date.fromisoformat(number)
    except ValueError:
        return None


def _data(obj: Object, key: str = _KEY) -> bytes:
    return b64decode(obj.get("binaryData", {}).get(key, ""))


def _runs(obj: Object) -> RunLog | None:
    """None if they cannot be read. A day from before there was a record has an empty one."""
    return runs_format.decode(data) if (data := _data(obj, _RUNS_KEY)) else RunLog()


def _content(files: Mapping[str, bytes]) -> Object:
    return {"binaryData": {key: b64encode(data).decode() for key, data in files.items()}}
