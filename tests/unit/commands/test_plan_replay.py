"""`fairtime plan --replay`, from the recorded jobs on. tests/e2e/test_replay.py reads them from a cluster."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fairtime.budget import read_tree
from fairtime.commands.plan.change import against_tree
from fairtime.commands.plan.replay import Replay, compare, under
from fairtime.commands.plan.text import as_json, as_markdown, as_text
from fairtime.model.durations import DAY, HOUR
from fairtime.simulator.scenario import HostGroup, Scenario, Submission
from tests.unit.commands.support import fairtime

START = datetime(2030, 5, 1, tzinfo=UTC).timestamp()
DOCS = Path(__file__).parents[3] / "docs/tasks/replay.md"
MAIN, SIDE = ({"name": name, "nodeLabels": {"gpu": name}} for name in ("main", "side"))


def team(name, share=1, **more):
    return {"name": name, "share": share, "namespaces": [name], **more}


def tree(*budgets, pools=(MAIN, SIDE), **more):
    spec = {"pools": list(pools), "budgets": list(budgets or (team("evals"), team("vision"))), **more}
    return read_tree(
        {"apiVersion": "fairtime.dev/v1alpha1", "kind": "BudgetTree", "metadata": {"name": "lab"}, "spec": spec}
    )


def grant(start, end):
    return {"from": "vision", "to": "evals", "percentOfPool": 25, "start": start, "end": end, "reason": "A paper"}


BUSY = [
    Submission(f"{name}-{n}", name, n * 2 * HOUR, 2 * HOUR, 1, 8, 2 * HOUR)
    for name in ("evals", "vision")
    for n in range(48)
]
FEW = [
    Submission("long", "evals", 0, 6 * HOUR, 1, 8, 6 * HOUR, pool="main"),
    Submission("short", "vision", HOUR, HOUR, 1, 8, HOUR, pool="main"),
    Submission("aside", "vision", 0, HOUR, 1, 4, 0, pool="side"),
]


def replayed(new, jobs=FEW, old=None, sizes=None):
    """Each pool has a host, of 8 GPUs unless `sizes` says otherwise."""

    def hosts(of, sizes):
        return [HostGroup(pool.name, 1, sizes.get(pool.name, 8)) for pool in of.pools]

    old = old or tree()
    recorded = Scenario("lab", old, hosts(old, {}), jobs, days=4, start=START)
    return compare(under(old, hosts(old, {}), recorded), under(new, hosts(new, sizes or {}), recorded))


def hours(replay):
    return {name: tuple(one and round(one.gpu_hours) for one in sides) for name, sides in replay.teams.items()}


def shown(render, replay):
    return render(against_tree(tree(), tree(), {}, START), replay)


def test_hours_and_waits_follow_the_shares_as_the_docs_show():
    replay = replayed(tree(team("evals", 3), team("vision")), BUSY)

    (was, gains), (_, loses) = hours(replay)["evals"], hours(replay)["vision"]
    assert (was, gains, loses) == pytest.approx((384, 576, 192), abs=17)
    medians = {name: [one.figures["wait_s"]["p50"] for one in sides] for name, sides in replay.teams.items()}
    assert medians["evals"][1] < medians["evals"][0] < medians["vision"][1]
    [example] = re.findall(r"```text\n(.*?)\n```", DOCS.read_text(), re.DOTALL)
    assert example in shown(as_text, replay)


def test_the_same_budget_changes_nothing():
    replay = replayed(tree())
    assert all(old == new for old, new in (*replay.teams.values(), replay.total))
    assert (hours(replay), replay.notes) == ({"evals": (48, 48), "vision": (8, 8)}, [])


@pytest.mark.parametrize(
    ("budgets", "expected", "note"),
    [
        (
            [team("tests", formerNames=["evals"]), team("vision")],
            {"tests": (48, 48), "vision": (8, 8)},
            "those of evals",
        ),
        ([team("all", formerNames=["evals"], queueAliases=["vision"])], {"all": (56, 56)}, "those of vision"),
        ([team("vision"), team("new")], {"evals": (48, None), "vision": (8, 8), "new": (None, 0)}, "no team evals"),
        ([team("new")], {"evals": (48, None), "vision": (8, None), "new": (None, 0)}, "new is new"),
        (
            [{"name": "evals", "share": 1}, team("safety", parent="evals"), team("vision")],
            {"evals": (48, None), "safety": (None, 0), "vision": (8, 8)},
            "1 job is not played",
        ),
    ],
    ids=["renamed", "merged", "one for another", "all gone", "now a department"],
)
def test_teams_that_come_go_or_change_their_names(budgets, expected, note):
    replay = replayed(tree(*budgets))
    assert hours(replay) == expected
    assert note in shown(as_text, replay)


@pytest.mark.parametrize(
    "new",
    [
        tree(policy={"maxMinRuntime": "2h"}),
        tree(team("evals", maxMinRuntime="2h"), team("vision")),
        tree(pools=(MAIN | {"maxMinRuntime": "2h"}, SIDE)),
    ],
    ids=["policy", "budget", "pool"],
)
def test_a_lower_cap_cuts_windows(new):
    replay = replayed(new)
    assert [one.waits[0].seconds for one in replay.teams["vision"]] == pytest.approx([5 * HOUR, HOUR], abs=10)
    assert [one.stops for one in replay.teams["evals"]] == [0, 1]
    assert "1 job is cut to a window of 2h" in replay.notes[0]


def test_jobs_with_the_default_window_follow_it():
    old, new = replayed(tree(policy={"defaultMinRuntime": "0"})).teams["vision"]
    assert [round(each) for each in (old.gpu_hours, old.spare_hours, new.gpu_hours, new.spare_hours)] == [8, 4, 0, 12]


def test_a_job_above_a_new_limit_never_starts():
    replay = replayed(tree(team("evals", maxGpus=4), team("vision")))
    assert [one.not_started for one in replay.teams["evals"]] == [0, 1]
    assert re.search(r"evals +\ds +4d\+ .* 0 +1\n.*A \+ means at least", shown(as_text, replay), re.DOTALL)


@pytest.mark.parametrize(
    ("new", "sizes", "spare", "note"),
    [
        (tree(pools=(MAIN, SIDE | {"name": "small"})), {}, 4, "1 job is moved from pool side to small"),
        (tree(pools=(MAIN,)), {}, 0, "1 job is not played, as there is no pool side"),
        (tree(), {"side": 2}, 0, "1 job is not played, as pool side has no room"),
        (tree(team("evals", defaultPool="side"), team("vision")), {}, 4, "1 job is moved from pool main to side"),
    ],
    ids=["renamed", "removed", "smaller", "another default"],
)
def test_pools_that_change(new, sizes, spare, note):
    replay = replayed(new, sizes=sizes)
    assert (round(replay.total.new.spare_hours), round(replay.total.new.gpu_hours)) == (spare, 56)
    assert note in replay.notes[0]


def test_a_grant_counts_on_its_own_dates():
    expired, past, future = (
        grant("2029-01-01", "2029-01-02"),
        grant("2030-05-01", "2030-05-09"),
        grant("2030-06-01", "2030-06-09"),
    )

    assert replayed(tree(grants=[past]), BUSY).teams["evals"].gain > 150
    tidied = replayed(tree(), BUSY, old=tree(grants=[past]))
    assert tidied.teams["evals"].gain < -150
    assert "The old figures include the grant from 'vision' to 'evals'" in tidied.notes[0]
    ahead = replayed(tree(grants=[expired, future]), old=tree(grants=[expired]))
    [note] = ahead.notes
    assert (ahead.total.gain, "in the new budget, the grant from 'vision' to 'evals' lies outside" in note) == (0, True)


def test_json_and_markdown_have_both_sides():
    replay = replayed(tree(team("vision")))

    gone, kept = json.loads(json.dumps(shown(as_json, replay)))["replay"]["teams"]
    assert (gone["name"], gone["old"]["gpuHours"], gone["new"], gone["gpuHoursChange"]) == ("evals", 48, None, -48)
    assert [kept[side]["waitSeconds"]["p90"] for side in ("old", "new")] == pytest.approx([5 * HOUR, 0], abs=10)
    markdown = shown(as_markdown, replace(replay, notes=["@all <b>"]))
    assert "| Team | Old GPU-hours | New GPU-hours | Change |" in markdown
    assert "| `evals` | 48.0 | - | -48.0 | 0 | - |" in markdown
    assert markdown.endswith("- `@all <b>`")
    assert "replay" not in shown(as_json, None)


def test_an_empty_record_is_said_so():
    empty = Replay(START, START + DAY)
    for render in as_text, as_markdown:
        assert "nothing to replay: the record has no job to play from 2030-05-01T00:00:00Z" in shown(render, empty)
    assert (shown(as_json, empty)["replay"]["jobs"], shown(as_json, empty)["replay"]["teams"]) == (0, [])


@pytest.mark.parametrize("length", ["30", "0", "", "a month"])
def test_a_length_that_is_none_exits_2(length):
    result = fairtime("plan", "new.yaml", "--replay", length)
    assert (result.returncode, result.stderr.startswith("--replay: ")) == (2, True)


def test_a_changed_monthly_limit_is_said_not_to_be_played():
    old, new = (tree(team("evals", poolMonthlyGpuHours={"main": hours}), team("vision")) for hours in (5000, 1))

    assert "In both columns, the monthly limits in pool 'main' are not played." in replayed(new, old=old).notes
