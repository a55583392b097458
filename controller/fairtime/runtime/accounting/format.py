"""A day's totals as bytes: gzipped JSON, with a row for each budget. Stored days outlive many upgrades."""

import gzip
import math
import zlib
from collections import Counter
from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from fairtime.model.totals import PoolTotals, Tally, Totals
from fairtime.model.tree import ROOT

MOST_BYTES = 700_000
"""A ConfigMap holds 1 MiB."""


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
