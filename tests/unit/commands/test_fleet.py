"""`--fleet`: who counts as having answered, how reports add up, and which cluster gets a job."""

import csv
import io
import json
import socket
import threading
from itertools import pairwise

import pytest

from fairtime.commands.explain.answer import Explanation, Outlook, Start, found
from fairtime.commands.fleet import Fleet, Member, Reply, Roll
from fairtime.commands.report.breakdown import breakdown_csv, build_breakdown, render_breakdown
from fairtime.commands.report.period import of_fleet
from fairtime.commands.report.totals import build_report, render_report, report_csv
from fairtime.commands.status import fleet_json, fleet_lines
from fairtime.commands.submit.choice import Choice, read_offer
from fairtime.kube.caller import Caller
from fairtime.kueue.observe.cluster import Draft, TreeObject
from fairtime.model.durations import DAY
from fairtime.model.summary import ClusterSummary, FleetBudgetSummary, FleetSummary, Summary
from fairtime.model.totals import PoolTotals, Totals
from tests.unit.commands.support import fairtime
from tests.unit.commands.test_report_books import credit, day, job, period, refund

NAMES = ("east", "west", "north", "alias")
BOTH = Roll(clusters=tuple(Member(context=name, state="answered") for name in NAMES[:2]))
NOW = 1_900_000_000


@pytest.fixture
def kubeconfig(tmp_path):
    """It has no current context, and each has a namespace of its own name. Nothing listens at their address."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = {
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{closed.getsockname()[1]}"}}],
            "contexts": [{"name": name, "context": {"cluster": "it", "namespace": name}} for name in NAMES],
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
        yield path


def test_a_context_gives_its_namespace_though_none_is_current(kubeconfig):
    assert Caller(kubeconfig, "west").default_namespace() == "west"


def test_clusters_are_asked_side_by_side_and_one_that_hangs_costs_only_its_own_answer(kubeconfig):
    all_asked, released = threading.Barrier(len(NAMES)), threading.Event()

    def question(caller):
        name = caller.default_namespace()
        all_asked.wait(60)
        if name == "north":
            released.wait()
        return Reply(name, {"alias": "east"}.get(name, name), revision=f"r-{name}")

    replies, roll = Fleet.named("north,east,west,alias", "2s", kubeconfig, None).ask(question)
    released.set()

    assert {name: reply.value for name, reply in replies.items()} == {"east": "east", "west": "west"}
    assert (roll.describe(), roll.exit_code) == ("east, west (without north)", 1)
    assert [each.partition(" Fix")[0] for each in roll.remarks()] == [
        "north is missing: no answer within 2s.",
        "alias is the same cluster as east, and counts once.",
        "The budgets' revisions differ: r-east in east; r-west in west.",
    ]


@pytest.mark.parametrize("command", ["status", "report", "submit"])
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--fleet east,wst", "--fleet: the kubeconfig has no context 'wst'. Fix: write west."),
        ("--fleet east,,west", "has an empty name"),
        ("--fleet=", "has an empty name"),
        ("--fleet east,east", "it names 'east' twice"),
        ("--fleet east --context west", "leave out --context"),
        ("--fleet east --fleet-timeout 0", "--fleet-timeout: '0' is not a time above zero"),
        ("--fleet east,west", "\nwest: no answer from http://127.0.0.1"),
        ("--fleet east --kubeconfig /dev/null", "east: cannot load a kubeconfig"),
    ],
)
def test_bad_input_and_a_fleet_that_is_wholly_away_print_no_result(command, flags, said, kubeconfig):
    result = fairtime(command, f"--kubeconfig={kubeconfig}", *flags.split())

    assert (result.returncode, result.stdout, said in result.stderr) == (2, "", True), result.stderr


def books(**both):
    """East has both days on record, and west only the first."""
    east = period(day(job("x", "ann", 10), price=2), Totals({"training": PoolTotals(DAY, price=2)}), **both)
    return of_fleet({"east": east, "west": period(day(job("y", "ann", 4), job("z", "bob", 1), price=2), **both)})


def rows(sheet, *columns):
    return [tuple(row[column] for column in columns) for row in csv.DictReader(io.StringIO(sheet))]


def test_a_report_has_each_clusters_pools_and_their_sum_is_as_well_covered_as_the_worst_cluster():
    report = build_report(*books(), fleet=BOTH)

    assert [line.partition(" of the")[0] for line in render_report(report) if "covers" in line] == [
        "Pool training in east: the data covers 100.0%",
        "Pool training in west: the data covers 50.0%",
        "All pools: the data covers 50.0%",
    ]
    by_team = [row[1:] for row in rows(report_csv(report), "budget", "cluster", "cost") if row[0] == "a"]
    assert by_team == [("east", "20.0"), ("west", "10.0")]
    summed = report_csv(build_report(*books(), sum_pools=True, fleet=BOTH))
    assert rows(summed, "budget", "cluster", "cost")[-1] == ("a", "(all)", "30.0")


@pytest.mark.parametrize(("hours", "counted"), [(3, [3, 0]), (12, [10, 2]), (40, [10, 5])])
def test_a_credit_that_is_in_every_clusters_tree_counts_once(hours, counted):
    report = build_report(*books(credits=(credit(hours),)), fleet=BOTH)

    assert [pool.total.credited_gpu_hours for pool in report.pools] == counted
    assert [each.credited_gpu_hours for each in report.credits] == [sum(counted)]
    assert any("15.00 count" in caveat for caveat in report.caveats()) == (hours > 15)
    users = build_breakdown(*books(credits=(credit(hours),)), by="user", fleet=BOTH)
    assert users.total.cost == report.all_pools.total.cost == 2 * (15 - sum(counted))


def test_a_refund_stays_in_its_cluster():
    east, west = period(day(job("x", "ann", 10))), period(day(job("y", "ann", 4)), refunds=[refund("y", "ann", 3)])

    report = build_report(*of_fleet({"east": east, "west": west}), fleet=BOTH)

    assert [pool.total.charged_gpu_hours for pool in (*report.pools, report.all_pools)] == [10, 1, 11]


def test_a_users_hours_add_up_over_the_fleet_and_a_job_keeps_its_cluster():
    def sheet(by, sum_pools):
        report = build_breakdown(*books(), by=by, sum_pools=sum_pools, fleet=BOTH)
        assert render_breakdown(report)[2].startswith("CLUSTER")
        return rows(breakdown_csv(report), "cluster", "user", "delivered_gpu_hours")

    apart = [("east", "ann", "10.0"), ("west", "ann", "4.0"), ("west", "bob", "1.0")]
    assert sheet("user", False) == sheet("job", True) == apart
    assert sheet("user", True) == [("(all)", "ann", "14.0"), ("(all)", "bob", "1.0")]


def test_one_clusters_report_has_no_word_of_a_fleet():
    alone = period(day(job("x", "ann", 10)))
    report, jobs = build_report(alone), build_breakdown(alone, by="job")

    printed = "".join((report.model_dump_json(), report_csv(report), jobs.model_dump_json(), breakdown_csv(jobs)))

    assert "cluster" not in printed
    assert "fleet" not in printed


def status_of(*clusters, use, measured_at=NOW):
    budgets = (FleetBudgetSummary(name="evals", share=0.25, use=use, used_gpu_seconds=7200),)
    fleet = FleetSummary(clusters=clusters, budgets=budgets)
    summary = Summary(usage_window_seconds=3600, measured_at=measured_at, fleet=fleet)
    status = {"observedGeneration": 1, "summary": summary.model_dump(by_alias=True)}
    return Reply(TreeObject(Draft("lab", "", "", None), "", 1, status), "", None)


def test_the_shared_pools_are_shown_once_by_the_latest_count_that_has_every_cluster():
    known = ClusterSummary(name="east", coverage=1), ClusterSummary(name="west", coverage=0.5, problem="It is silent.")
    trees = {
        "north": status_of(ClusterSummary(), use=0.9, measured_at=NOW + 60),
        "west": status_of(*known, use=0.6, measured_at=NOW - 60),
        "east": status_of(*known, use=0.3),
    }

    assert [" ".join(line.split()) for line in fleet_lines(trees, BOTH)[-7:] if line] == [
        "All shared pools, weighted by price, as east counts them",
        "BUDGET SHARE USE (1h) GPU-HOURS",
        "evals 25.0% 30.0% 2.00",
        "The figures of east cover 100% of the last 1h.",
        "The figures of west cover 50% of the last 1h. They are not current: It is silent.",
        "north counts no other cluster's usage. Fix: give its controller --fleet-label.",
    ]
    assert fleet_json(trees, BOTH)["sharedPools"]["budgets"][0]["use"] == 0.3


def offer(context, code="ProtectedJobs", wait=None, reserved=None, outlook=Outlook.NOT_YET, asked_at=NOW):
    answer = found(outlook, None, code, "Why.").but(
        start=None if wait is None else Start(at=asked_at + wait, basis="estimated"),
        would_reserve=reserved and asked_at + reserved,
    )
    return read_offer(context, Explanation(kind="Job", namespace="n", name="j", at=asked_at, answers=(answer,)))


def test_offers_rank_by_their_start_and_then_by_how_little_is_known():
    best_first = [
        offer("now", "Starting"),
        offer("about now", wait=0),
        offer("reserved", wait=9000, reserved=300),
        offer("estimated", wait=600),
        offer("no estimate"),
        offer("no snapshot", "NoSnapshot", outlook=Outlook.UNKNOWN),
        offer("down", "ControllerDown"),
        offer("never", "NeverFits", outlook=Outlook.NEVER),
    ]

    assert all(better.rank < worse.rank for better, worse in pairwise(best_first))


@pytest.mark.parametrize(
    ("offers", "why"),
    [
        ((offer("east", wait=600), offer("west", wait=900)), "where it would start first"),
        ((offer("east", "Starting"), offer("west", "Starting", asked_at=NOW - 1)), "the first named of"),
        ((offer("east"), offer("west")), "though no cluster has an estimate"),
        ((offer("east"), offer("west", outlook=Outlook.NEVER)), "the only cluster"),
    ],
)
def test_the_choice_says_why(offers, why):
    assert next(Choice(context="east", offers=offers, fleet=BOTH).lines()).startswith(f"Chose east, {why}")
