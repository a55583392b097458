import gzip
import json
import random
from collections import Counter
from datetime import date, timedelta

import pytest

from fairtime.model.totals import PoolTotals, Tally, Totals
from fairtime.runtime.totals_store import (
    KEPT_BYTES,
    KEPT_DAYS,
    Page,
    decode,
    encode,
    expired,
    gap_batch,
    is_counted,
    with_batch,
)

TODAY = date(2030, 1, 31)
STORED = """{"version": 1, "through": 1896134400, "trimmed": false, "batches": ["3f9c0a7e51b2"],
  "pools": {"training": {"covered": 86400.0, "rows": [
    ["evals", "language", 691200, 345600, 400000, 7200, 1800, 95, 90, [1, 0, 1], {"TurnOver": 2}]]}}}"""
"""Clusters hold days like this one for over a year. It must stay readable."""


def busy_day(teams):
    dice = random.Random(0)

    def tally(number):
        waits = Counter({index: dice.randrange(12) for index in range(11)})
        stops = Counter(TurnOver=dice.randrange(30), SpareGPUsNeeded=dice.randrange(30))
        amounts = [dice.randrange(1_000_000) for _ in range(5)]
        return Tally(
            f"department-{number // 25}", *amounts, dice.randrange(200_000), dice.randrange(90_000), waits, stops
        )

    rows = {f"team-{dice.getrandbits(24):x}": tally(number) for number in range(teams)}
    return Totals({"training": PoolTotals(86_400, {"": Tally(share=1e9, delivered=9e8), **rows})})


def test_version_1_is_read_and_written_as_it_was():
    tally = Tally("language", 691_200, 345_600, 400_000, 7200, 1800, 95, 90, Counter({0: 1, 2: 1}), Counter(TurnOver=2))
    page = Page(Totals({"training": PoolTotals(86_400, {"evals": tally})}, 1_896_134_400), ("3f9c0a7e51b2",))

    assert decode(gzip.compress(STORED.encode())) == page
    assert json.loads(gzip.decompress(encode(page))) == json.loads(STORED)


@pytest.mark.parametrize(
    "data",
    [b"", b"text", gzip.compress(STORED.encode())[:-20], gzip.compress(STORED.replace(": 1,", ": 2,").encode())],
    ids=["empty", "not gzip", "cut short", "a later version"],
)
def test_what_cannot_be_read_is_not_guessed_at(data):
    assert decode(data) is None


def test_a_thousand_busy_teams_and_their_departments_fit_for_the_whole_retention():
    assert len(encode(Page(busy_day(1040)))) * KEPT_DAYS < KEPT_BYTES


def test_a_day_that_is_too_big_loses_its_smallest_budgets_and_says_so():
    data = encode(Page(busy_day(1000)), most_bytes=10_000)

    totals = decode(data).totals
    assert len(data) <= 10_000
    assert totals.trimmed
    assert totals.pools["training"].budgets[""].delivered == 9e8


@pytest.mark.parametrize(("size", "kept"), [(1000, KEPT_DAYS), (KEPT_BYTES // 100, 100)])
def test_the_oldest_days_go_for_age_or_for_room(size, kept):
    days = [TODAY - timedelta(age) for age in range(500)]

    assert list(expired(dict.fromkeys(days, size), TODAY)) == days[kept:]


@pytest.mark.parametrize(
    ("batch", "through", "counted"),
    [
        ("first", 90, True),
        ("late", 100, False),
        ("thawed", 150, True),
        ("next", 210, False),
        (gap_batch(100, 205), 205, True),
        (gap_batch(200, 300), 300, False),
    ],
)
def test_time_that_a_bypass_has_charged_for_is_not_added_again(batch, through, counted):
    assert is_counted(batch, through, ["first", gap_batch(100, 200)]) is counted


def test_a_long_bypass_does_not_push_its_own_start_out_of_memory():
    stored = ("first",)
    for since in range(100, 10_000, 100):
        stored = with_batch(stored, gap_batch(since, since + 100))

    assert stored == ("first", gap_batch(100, 10_000))
    assert is_counted(gap_batch(9900, 10_001), 10_001, stored)
