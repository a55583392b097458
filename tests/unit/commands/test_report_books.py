"""Reports by user and by job, money, hours that are given back, and the jobs of a scenario."""

import csv
import io
from collections import Counter
from dataclasses import replace
from datetime import date

import pytest

from fairtime.commands.report import days_of_month
from fairtime.commands.report.breakdown import breakdown_csv, build_breakdown, render_breakdown
from fairtime.commands.report.period import Period
from fairtime.commands.report.scenario import past_jobs
from fairtime.commands.report.totals import build_report, render_report, report_csv
from fairtime.model.credits import Refund
from fairtime.model.durations import DAY, HOUR
from fairtime.model.errors import InputError
from fairtime.model.runs import Ending, JobEnd, JobFacts, JobRecord, JobTerms, Rest, Run, RunLog
from fairtime.model.totals import PoolTotals, Tally, Totals
from fairtime.model.tree import Budget, Credit
from fairtime.runtime.totals_store import Page, decode, encode
from tests.unit.policy.harness import MIDNIGHT, POOL, tree

FIRST, SECOND = date(2026, 1, 1), date(2026, 1, 2)
TREE = tree(Budget("dept", 1), Budget("a", 1, "dept", former_names=("old",)), b=1)


def job(name, user, hours, at=0, team="a", ended=True, pool="training"):
    """It has one GPU, and starts a minute after it is submitted, which is `at` hours into the first day."""
    terms, start = JobTerms(pool, team, user, ((1, 1),), 1, HOUR), MIDNIGHT + at * HOUR + 60
    run = Run(start, start + hours * HOUR, Ending.SUCCEEDED if ended else "", hours * HOUR)
    facts = JobFacts(name, f"Job lab/{name}", f"lab/{name}", terms, start - 60)
    return JobRecord(
        facts, {0: run} if hours else {}, JobEnd(run.end, Ending.SUCCEEDED, hours * HOUR) if ended else None
    )


def day(*jobs, price=None, reserved=0, recorded=True):
    totals, log = Totals(through=MIDNIGHT + DAY), RunLog(covered=DAY, through=MIDNIGHT + DAY)
    held = [(*each.facts.terms[:2], each.charged) for each in jobs] + [("training", "a", reserved * HOUR)] * bool(
        reserved
    )
    for pool, team, seconds in held:
        own = totals.pools.setdefault(pool, PoolTotals(DAY, price=price))
        for budget, parent in (("", ""), ("dept", ""), (team, "dept")):
            own.of(budget, parent).add(Tally(parent, delivered=seconds))
    for each in jobs:
        log.of(each.facts).add(each)
    log.rest.update({("training", "a", Rest.RESERVED): reserved * HOUR} if reserved else {})
    return replace(totals, runs=log) if recorded else totals


def period(*days, credits=(), refunds=(), price=None):
    now = replace(TREE, pools=(replace(POOL, price=price),), credits=credits)
    return Period(zip((FIRST, SECOND), days, strict=False), FIRST, SECOND, MIDNIGHT + 9 * DAY, now, refunds)


def credit(hours, at=0):
    return Credit("a", hours, MIDNIGHT + at * HOUR, "An outage", "training")


def refund(name, user, hours):
    return Refund(name, 0, f"Job lab/{name}", "training", "a", user, MIDNIGHT, MIDNIGHT + 9, hours * HOUR, "HostLost")


def bills(books):
    rows = build_report(books).pools[0]
    return {row.name: (row.charged_gpu_hours, row.cost) for row in (rows.total, *rows.budgets)}


def test_users_and_jobs_add_up_to_the_team_with_the_rest_named():
    first = day(job("x", "ann", 10), job("y", "ann", 4), job("z", "", 1), reserved=5, price=2)
    first.runs.fold(2)
    second = day(job("lost", "bob", 7), recorded=False, price=3)
    books = period(first, second, credits=(credit(6),), refunds=[refund("y", "ann", 4)])

    users, jobs = build_breakdown(books, by="user"), build_breakdown(books, by="job")

    assert [(row.kind, row.user, row.jobs, row.charged_gpu_hours, row.cost) for row in users.rows] == [
        ("user", "ann", 2, 10, 20),
        ("user", "", 1, 1, 2),
        ("unused reservations", None, 0, 5, 10),
        ("not on record", None, 0, 7, 21),
        ("credits", None, 0, -6, -12),
    ]
    assert [(row.job.name, row.refunded_gpu_hours) for row in jobs.rows if row.job] == [
        ("Job lab/x", 0),
        ("Job lab/y", 4),
    ]
    assert bills(books) == dict.fromkeys(("", "dept", "a"), (17, 41))
    assert [(each.total.charged_gpu_hours, each.total.cost) for each in (users, jobs)] == [(17, 41)] * 2
    text = "\n".join(render_breakdown(jobs))
    assert "no record of runs for all or part of 2026-01-02" in text
    assert "1 small job is on record only in sums" in text


def test_a_day_keeps_its_price_when_the_tree_gets_another():
    stored = decode(encode(Page(day(job("x", "ann", 10), price=2)))).totals

    assert bills(period(stored, price=9))["a"] == (10, 20)


def test_a_day_with_no_price_on_record_takes_todays_and_says_so():
    books = period(day(job("x", "ann", 10)), day(job("y", "ann", 1), price=2), price=3)

    assert bills(books)["a"] == (11, 32)
    assert "No price is on record for 2026-01-01, so today's is used." in render_report(build_report(books))


def test_with_no_price_there_is_no_money():
    report = build_report(period(day(job("x", "ann", 10))))

    assert report.all_pools.total.cost is None
    assert "COST" not in "".join(render_report(report))


def test_a_credit_stops_at_zero_and_one_from_another_period_does_not_count():
    books = period(
        day(job("x", "ann", 10), price=1), day(job("y", "ann", 2), price=5), credits=(credit(500, 24), credit(1, 48))
    )

    report = build_report(books)

    assert bills(books)["a"] == (0, 0)
    assert [(each.gpu_hours, each.credited_gpu_hours) for each in report.credits] == [(500, 12)]
    assert any("12.00 count" in caveat for caveat in report.caveats())


def test_a_credit_goes_first_to_the_name_that_its_team_had_that_day():
    books = period(day(job("x", "ann", 10, team="old")), day(job("y", "ann", 10)), credits=(credit(12),))

    assert {name: hours for name, (hours, _) in bills(books).items()} == {"": 8, "dept": 8, "old": 0, "a": 8}


def test_pools_add_up_each_at_its_own_price():
    both = day(job("x", "ann", 10), job("y", "ann", 5, pool="small"), price=2)
    both.pools["small"].price = 1
    books = period(both)

    report = build_report(books)

    assert [(row.name, row.delivered_gpu_hours, row.cost) for row in report.all_pools.budgets][1] == ("a", 15, 25)
    assert any(line.startswith("All pools") for line in render_report(report))
    sheet = csv.DictReader(io.StringIO(report_csv(build_report(books, sum_pools=True))))
    assert [(row["pool"], row["cost"]) for row in sheet] == [("(all)", "25.0")] * 3
    assert [(row.user, row.cost) for row in build_breakdown(books, by="user", sum_pools=True).rows] == [("ann", 25)]


@pytest.mark.parametrize("by", ["user", "job"])
@pytest.mark.parametrize(("user", "cell"), [("=1+1", "'=1+1"), ('oidc:"a,b"@lab', 'oidc:"a,b"@lab')])
def test_a_users_name_stays_text_and_a_negative_amount_a_number(by, user, cell):
    report = build_breakdown(period(day(job("x", user, 10)), credits=(credit(2),)), by=by)

    own, given = csv.DictReader(io.StringIO(breakdown_csv(report)))

    assert (own["user"], given["charged_gpu_hours"]) == (cell, "-2.0")
    assert user in "".join(render_breakdown(report))


def test_a_job_with_no_end_on_record_runs_only_if_it_was_just_seen():
    report = build_breakdown(
        period(day(job("on", "ann", 24, ended=False), job("off", "ann", 2, ended=False))), by="job"
    )

    assert [(row.job.outcome, row.job.ended_at) for row in report.rows] == [("Running", None), ("Unknown", None)]


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2028-02", "2028-02-01", "2028-02-29"),
        ("last", "2025-12-01", "2025-12-31"),
        ("this", "2026-01-01", "2026-01-31"),
    ],
)
def test_a_month_is_all_of_its_days(text, first, last):
    assert tuple(map(str, days_of_month(text, SECOND))) == (first, last)


@pytest.mark.parametrize("text", ["2026-13", "May", "2026-01-02", "", "0001-01"])
def test_what_is_no_month_is_refused(text):
    with pytest.raises(InputError, match="like 2030-01"):
        days_of_month(text, SECOND)


def played(days, live=(), since=0):
    return past_jobs(
        TREE, dict(zip((FIRST, SECOND), days, strict=False)), live, MIDNIGHT + since * HOUR, MIDNIGHT + 2 * DAY
    )


def test_a_scenario_has_each_job_once_whether_it_is_gone_folded_or_still_there():
    sweep = [job(f"sweep-{each}", "bob", 0.1, at=2 + each / 10) for each in range(5)]
    jobs = [
        job("gone", "ann", 5),
        job("kept", "ann", 4),
        job("on", "ann", 3, ended=False),
        job("lost", "ann", 2, ended=False),
    ]
    stored = day(*jobs, *sweep)
    stored.runs.fold(4)
    live = [jobs[1], sweep[0], job("on", "ann", 6, ended=False), job("queued", "cy", 0, at=2.2, ended=False)]

    past = played([stored], live)

    assert Counter((each.user, round(each.ran / HOUR, 3), each.finished) for each in past.jobs) == {
        ("ann", 5, True): 1,
        ("ann", 4, True): 1,
        ("ann", 6, False): 1,
        ("ann", 2, True): 1,
        ("cy", 0, False): 1,
        ("bob", 0.1, True): 5,
    }
    assert len({each.name for each in past.jobs}) == 10
    assert "5 small jobs" in past.caveats[0]


def test_a_job_from_before_the_period_comes_at_its_start_with_the_work_that_it_had_left():
    past = played([day(job("long", "ann", 10, team="old"), job("over", "ann", 1))], since=4)

    (long,) = past.jobs
    assert (long.team, long.submitted_at, long.ran) == ("a", MIDNIGHT + 4 * HOUR, 6 * HOUR + 60)


def test_a_scenario_says_what_it_lacks():
    past = played([day(job("x", "ann", 1), recorded=False), day(job("y", "ann", 1, team="departed"))])

    assert "no record of runs for all or part of 2026-01-01:" in past.caveats[0]
    assert past.left_out == {"of a team or a pool that the tree no longer has": 1}


def test_a_scenario_names_a_day_of_which_nothing_is_stored():
    past = past_jobs(TREE, {SECOND: day(job("y", "ann", 1, at=25))}, (), MIDNIGHT, MIDNIGHT + 2 * DAY)

    assert "no record of runs for all or part of 2026-01-01:" in past.caveats[0]


def renamed(**before):
    """A job that ran for 2 hours under other names, and then for 3 more to its end."""
    later = job("x", "ann", 5)
    later.runs[0].charged = 3 * HOUR
    return day(job("x", hours=2, ended=False, **{"user": "ann"} | before), later)


@pytest.mark.parametrize("before", [{"team": "old"}, {"pool": "former"}, {"user": ""}])
def test_a_job_has_its_outcome_and_its_own_hours_under_each_name(before):
    rows = build_breakdown(period(renamed(**before)), by="job").rows

    assert sorted((row.delivered_gpu_hours, row.job.runs[0].delivered_gpu_hours, row.job.outcome) for row in rows) == [
        (2, 2, "Succeeded"),
        (3, 3, "Succeeded"),
    ]


def test_in_the_sum_of_pools_a_job_has_the_runs_of_both():
    (row,) = build_breakdown(period(renamed(pool="former")), by="job", sum_pools=True).rows

    assert (row.delivered_gpu_hours, row.job.runs[0].delivered_gpu_hours) == (5, 5)


def test_a_job_whose_pool_was_renamed_while_it_ran_is_played_in_the_new_one():
    assert [(each.pool, each.ran) for each in played([renamed(pool="former")]).jobs] == [("training", 5 * HOUR)]


def test_a_credit_on_a_day_with_no_totals_says_that_it_takes_todays_price():
    books = period(day(job("x", "ann", 10), price=2), credits=(credit(1, at=24),), price=3)

    assert bills(books)["a"] == (9, 17)
    assert "No price is on record for 2026-01-02, so today's is used." in build_report(books).caveats()


def test_a_refund_that_the_period_has_no_room_for_is_named():
    def caveats(hours):
        return list(build_report(period(day(job("x", "ann", 2)), refunds=[refund("x", "ann", hours)])).caveats())

    assert caveats(48) == ["Refunds of 46.00 GPU-hours to a do not count: it was charged no more in this period."]
    assert caveats(2) == []


def test_a_report_that_cannot_read_the_tree_says_that_it_lacks_the_credits():
    books = Period([(FIRST, day(job("x", "ann", 2)))], FIRST, SECOND, MIDNIGHT + 9 * DAY, tree=None)

    assert ["Credits are left out" in caveat for caveat in build_report(books).caveats()] == [True]


def test_the_refund_of_a_run_that_is_not_on_record_is_its_users_and_no_folded_job():
    books = period(day(job("x", "ann", 10), recorded=False), refunds=[refund("x", "ann", 4)])

    jobs, users = build_breakdown(books, by="job"), build_breakdown(books, by="user")

    assert [(row.kind, row.user, row.charged_gpu_hours) for row in jobs.rows] == [
        ("not on record", None, 10),
        ("not on record", "ann", -4),
    ]
    assert (users.rows[0].kind, users.rows[0].user, users.rows[0].refunded_gpu_hours) == ("user", "ann", 4)
