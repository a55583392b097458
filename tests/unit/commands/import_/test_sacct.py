"""`fairtime import --sacct`, from the file to the scenario that `simulate` reads."""

import csv
import gzip
import io
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fairtime.commands.import_.slurm.table import COMMAND
from fairtime.model.durations import HOUR
from fairtime.simulator.files import load_scenario
from fairtime.simulator.scenario import HostGroup
from tests.unit.commands.support import fairtime

MIDNIGHT = datetime(2030, 3, 4, tzinfo=UTC).timestamp()
DOCS = Path(__file__).parents[4] / "docs/tasks/slurm.md"
EXAMPLE = Path(__file__).parents[4] / "examples/slurm/sacct.txt"


def at(hour):
    return datetime.fromtimestamp(MIDNIGHT + hour * HOUR, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def job(job_id, submit=0, start=0, end=1, gpus=2, nodes=1, **cells):
    """A row. Times are in hours, and a cell that is None takes its column away."""
    tres = f"billing=8,cpu=8,gres/gpu={gpus},mem=64G,node={nodes}"
    row = {
        "JobID": str(job_id),
        "JobName": "train",
        "User": "ana",
        "Account": "physics",
        "Partition": "main",
        "State": "PENDING" if start is None else "RUNNING" if end is None else "COMPLETED",
        "Submit": at(submit),
        "Start": "Unknown" if start is None else at(start),
        "End": "Unknown" if None in (start, end) else at(end),
        "Timelimit": "04:00:00",
        "AllocTRES": "" if start is None else tres,
        "ReqTRES": tres,
    }
    return {title: cell for title, cell in (row | cells).items() if cell is not None}


def export(rows, delimiter="|", order=list):
    titles = order(rows[0])
    return "".join(f"{delimiter.join(cells)}\n" for cells in (titles, *([row[t] for t in titles] for row in rows)))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(content, *flags):
    content = export(content) if isinstance(content, list) else content
    Path("sacct.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    return fairtime("import", "--sacct", "sacct.txt", "--out", "out", *flags)


def imported(content, *flags):
    result = run(content, "--overwrite", "-o", "json", *flags)
    assert (result.returncode, result.stderr) == (0, "")
    return load_scenario("out"), json.loads(result.stdout)


def outline(scenario):
    """By job: its size, and in hours when it came, when it started and how long it needs."""
    return {
        each.job: (each.gpus, *(t and t / HOUR for t in (each.submit, each.real_start, each.duration)))
        for each in scenario.jobs
    }


def left_out(summary, word):
    return sum(count for cause, count in summary["leftOut"].items() if word in cause)


ROWS = [
    job(1, 0, 0.5, 3, gpus=16, nodes=2),
    job("1.batch", 0.5, 0.5, 3, gpus=8, User="", Partition=""),
    job("2_[1,3%1]", 1, None, Account="bio", User="bo", Partition="main,long"),
    job(3, 1, 3, 4, State="CANCELLED by 1001", User="=zoë"),
]
OUTLINE = {"1": (16, 0, 0.5, 2.5), "2_1": (2, 1, None, 1), "2_3": (2, 1, None, 1), "3": (2, 1, 3, 1)}


def test_jobs_get_their_teams_users_sizes_windows_and_dates():
    scenario, summary = imported(ROWS)

    assert outline(scenario) == OUTLINE
    assert [(each.team, each.user, each.pods, each.window / HOUR) for each in scenario.jobs] == [
        ("physics", "ana", 2, 4),
        ("bio", "bo", 1, 4),
        ("bio", "bo", 1, 4),
        ("physics", "=zoë", 1, 4),
    ]
    assert (scenario.start, scenario.end) == (MIDNIGHT, pytest.approx(4 * HOUR, abs=90))
    assert scenario.host_groups == (HostGroup("gpu", 2, 8),)
    assert (summary["jobs"], summary["users"], left_out(summary, "steps")) == (4, 3, 1)
    assert ",=" not in Path("out/jobs.csv").read_text()
    assert fairtime("validate", "out/budget.yaml").returncode == 0


def spreadsheet(delimiter, quoting=csv.QUOTE_MINIMAL, rows=ROWS):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def in_columns(rows, width=48):
    lines = (rows[0], ["-" * width] * len(rows[0]), *(row.values() for row in rows))
    return "".join(
        " ".join(c.rjust(width) if len(c) <= width else f"{c[: width - 1]}+" for c in line) + "\n" for line in lines
    )


CLEAN = export(ROWS)
FORMS = {
    **{f"delimiter {each!r}": export(ROWS, each) for each in (";", "\t", " ", "|#", "@@@", "\x1f", " | ", "¦")},
    "columns reversed": export(ROWS, order=lambda row: list(row)[::-1]),
    "delimiter ','": export(ROWS, ",", lambda row: [title for title in row if title != "JobName"]),
    "commas, with the lists of resources apart": export(ROWS, ",", sorted).replace("main,long", "main"),
    "--parsable": CLEAN.replace("\n", "|\n"),
    "no --parsable": in_columns(ROWS),
    "lower-case titles": CLEAN.replace(CLEAN.split()[0], CLEAN.split()[0].lower()),
    "a prompt and a warning above": f"$ sacct -P -o JobID,Start\nsacct: warning: slow\n\n{CLEAN}\n\n",
    "CRLF and a byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "twice over": CLEAN + CLEAN,
    "CSV": spreadsheet(","),
    "CSV, all quoted": spreadsheet(";", csv.QUOTE_ALL),
    "CSV that made a number of a step": spreadsheet(",").replace("1.batch", "1"),
    "spaces in times": re.sub(r"(\d)T(\d)", r"\1 \2", CLEAN),
    "seconds since 1970": re.sub(
        r"2030[-\dT:]+", lambda t: f"{datetime.fromisoformat(t[0] + 'Z').timestamp():.0f}", CLEAN
    ),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_each_form_of_a_file_reads_like_the_clean_one(content):
    assert imported(content)[0] == imported(CLEAN)[0]


@pytest.mark.parametrize("text", ["a|b", "two\nlines", "sh -c 'a || \n\n b | c'\n", '"quoted', "a|b|c|d\ne"])
@pytest.mark.parametrize("place", [0, 1, 7, 12])
def test_free_text_may_hold_the_delimiter_and_line_breaks(text, place):
    rows = [row | {"SubmitLine": text, "JobName": "x|y"} for row in ROWS]
    titles = list(ROWS[0])
    titles.insert(place, "SubmitLine")
    assert imported(export(rows, order=lambda _: titles))[0] == imported(CLEAN)[0]


def test_a_spreadsheets_line_breaks_are_in_quotes():
    rows = [row | {"Comment": 'one, "two"\nthree'} for row in ROWS]
    assert outline(imported(spreadsheet(",", rows=rows))[0]) == OUTLINE


@pytest.mark.parametrize(
    ("cells", "shape"),
    [
        ({"AllocTRES": "gres/gpu:a100=4,gres/gpu=4,node=1"}, (1, 4)),
        ({"AllocTRES": "gres/gpu:a100=4,gres/gpu:v100=2,node=2"}, (2, 3)),
        ({"AllocTRES": "gres/gpu=1,gres/gpumem=40G,gres/gpuutil=93,node=1"}, (1, 1)),
        ({"AllocTRES": "gres/gpu=8,node=1", "ReqTRES": "gres/gpu=1,node=1"}, (1, 8)),
        ({"AllocTRES": "gres/gpu=10,node=3"}, (5, 2)),
        ({"AllocTRES": "gres/gpu=2,node=4"}, (2, 1)),
        ({"AllocTRES": "gres/gpu=32", "ReqTRES": None}, (4, 8)),
        ({"AllocTRES": None, "ReqTRES": "gres/gpu=8,node=1", "NNodes": "2"}, (2, 4)),
        ({"AllocTRES": "cpu=8,node=2", "ReqTRES": None, "AllocGRES": "gpu:8,mic:1"}, (2, 4)),
        ({"AllocTRES": None, "ReqTRES": None, "AllocGRES": "7696487:4", "NNodes": "1"}, (1, 4)),
        ({"AllocTRES": None, "ReqTRES": None, "AllocGRES": "gpu:2080ti:2(IDX:0,1)", "NNodes": "1"}, (1, 2)),
        ({"AllocTRES": None, "ReqTRES": None, "ReqGRES": "PER_NODE:gpu:v100:4", "NNodes": "3"}, (3, 4)),
        ({"AllocTRES": None, "ReqTRES": None, "ReqGRES": "gpu", "NNodes": "1"}, (1, 1)),
    ],
)
def test_gpus_are_counted_once(cells, shape):
    [only] = imported([job(1, **cells)])[0].jobs
    assert (only.pods, only.gpus_per_pod) == shape


@pytest.mark.parametrize(
    ("cells", "duration", "window"),
    [
        ({"Elapsed": "1-02:03:04", "Timelimit": "7-00:00:00"}, 93_784, 8 * HOUR),
        ({"Elapsed": "05:30", "Timelimit": "10:00"}, 330, 600),
        ({"ElapsedRaw": "77", "Timelimit": None, "TimelimitRaw": "90"}, 77, 5400),
        ({"End": None, "Elapsed": "0:05:00", "Timelimit": "UNLIMITED"}, 300, 8 * HOUR),
        ({"Timelimit": "Partition_Limit"}, HOUR, 8 * HOUR),
    ],
)
def test_durations_and_limits_in_each_form(cells, duration, window):
    [only] = imported([job(1, **cells)])[0].jobs
    assert (only.duration, only.window) == (duration, window)


def test_the_runs_of_a_requeued_job_add_up_and_an_id_used_again_is_another_job():
    rows = [
        job(7, 3, 5, 6),
        job(7, 0, 1, 2, State="PREEMPTED"),
        job(7, 2, 2.5, 3, State="NODE_FAIL"),
        job(7, 100, 100, 101),
        job(8, 0, 0, 1, gpus=8, State="RESIZING"),
        job(8, 1, 1, 3, gpus=4),
    ]
    scenario, summary = imported(rows)
    assert outline(scenario) == {"7": (2, 0, 1, 2.5), "7#2": (2, 100, 100, 1), "8": (8, 0, 0, 2)}
    assert summary["requeuedJobs"] == 2


def test_of_exports_that_overlap_the_later_counts():
    earlier, later = [job(1, 0, 0, None), job("2_[1-2]", 0, None)], [job(1, 0, 0, 5), job("2_1", 0, 5, 6)]
    scenario, summary = imported(export(later) + export(earlier))
    assert outline(scenario) == {"1": (2, 0, 0, 5), "2_1": (2, 0, 5, 1), "2_2": (2, 0, None, 1)}
    assert left_out(summary, "repeat") == 2


def test_clusters_may_share_an_id():
    assert list(outline(imported([job(1, Cluster="a"), job(1, Cluster="b")])[0])) == ["1@a", "1@b"]


@pytest.mark.parametrize(
    ("tasks", "expected", "cut"),
    [("[4-6%2]", [4, 5, 6], 0), ("[0-9:4,20]", [0, 4, 8, 20], 0), ("[1,3,5-6,1...]", [1, 3, 5, 6], 1)],
)
def test_each_waiting_task_of_an_array_is_a_job(tasks, expected, cut):
    scenario, summary = imported([job("9_99"), job("9_99.0"), job(f"9_{tasks}", start=None)])
    assert list(outline(scenario)) == [f"9_{task}" for task in (99, *expected)]
    assert left_out(summary, "cut short") == cut


def test_a_heterogeneous_job_is_one_gang():
    cpus = {"AllocTRES": "cpu=4,node=1", "ReqTRES": ""}
    scenario, summary = imported([job("5+0", **cpus), job("5+1", gpus=8), job("5+2", gpus=4), job("5+1.0", gpus=8)])
    assert outline(scenario) == {"5": (12, 0, 0, 1)}
    assert (summary["heterogeneousJobs"], left_out(summary, "without GPUs")) == (1, 1)


def test_jobs_that_never_started_or_still_run():
    def row(job_id, *times, eligible=0, **cells):
        return job(job_id, *times, Eligible="Unknown" if eligible is None else at(eligible), **cells)

    rows = [
        row(1, 0, 0, 6),
        row(2, 0, 4, None, eligible=3),
        row(3, 0, None),
        row(4, 0, None, State="CANCELLED by 5", Start="None", End=at(1)),
        row(5, 0, 1, 1, State="CANCELLED by 5"),
        row(6, 0, None, eligible=None),
        row(7, 0, None, eligible=500),
        row(8, 0, None, gpus=64),
        row(9, AllocTRES="cpu=1,node=1", ReqTRES="cpu=1"),
    ]
    scenario, summary = imported(rows)
    assert outline(scenario) == {"1": (2, 0, 0, 6), "3": (2, 0, None, 4), "2": (2, 3, 4, 2)}
    counts = [left_out(summary, word) for word in ("before they started", "held", "too big", "without GPUs")]
    assert counts == [2, 2, 1, 1]
    assert sum(note.endswith(": 1 job.") for note in summary["guessed"]) == 2


def test_accounts_get_valid_names_that_do_not_clash():
    accounts = ["ML_Lab", "ml-lab", "ml.lab", "spare", "Zoë's", "物理", "", "123", "x" * 50, "x" * 51, "yes"]
    scenario, summary = imported([job(number, Account=account) for number, account in enumerate(accounts)])

    teams = summary["teams"]
    assert [each.team for each in scenario.jobs] == [teams[account] for account in accounts]
    assert len(scenario.tree.teams) == len(accounts)
    assert (teams["ml-lab"], teams["spare"], teams["Zoë's"]) == ("ml-lab", "spare-2", "zoe-s")
    assert f"'ML_Lab' is the team {teams['ML_Lab']}." in Path("out/budget.yaml").read_text()


MODELS = [
    job(1, end=3, AllocTRES="gres/gpu:A100_80=8,gres/gpu=8,node=1", QOS="normal"),
    job(2, Account="bio", Partition="old", AllocTRES="gres/gpu:v100=8,gres/gpu=8,node=2", QOS="scavenge"),
    job(3, start=None, Partition="old", QOS="normal"),
]


def test_each_model_is_a_pool_and_shares_follow_use():
    scenario, _ = imported(MODELS)
    assert scenario.host_groups == (HostGroup("a100-80", 1, 8), HostGroup("v100", 2, 4))
    assert [each.pool for each in scenario.jobs] == ["a100-80", "v100", "v100"]
    assert scenario.tree.pool_share["physics"] == 0.75
    assert scenario.tree.in_pool["v100"].pool_share["bio"] > 0.99


def test_the_guessed_hosts_hold_all_that_ran_at_once():
    rows = [job(1, gpus=8), job(2, 0, 1, 2, gpus=20, nodes=4), job(3, 0, 1, 2, gpus=5), job(4, 0, 2, 3)]
    assert imported(rows)[0].host_groups == (HostGroup("gpu", 5, 8),)


def test_flags_replace_the_guesses():
    flags = "--hosts 3x4 --hosts 1x2 --max-min-runtime 2h --spare scavenge --equal-shares --timezone Asia/Tokyo"
    scenario, summary = imported(MODELS, *flags.split())

    assert scenario.host_groups == (HostGroup("gpu", 3, 4), HostGroup("gpu", 1, 2))
    assert [(each.pods, each.window / HOUR) for each in scenario.jobs] == [(2, 2), (2, 0), (1, 2)]
    assert (scenario.tree.pool_share["bio"], scenario.start) == (0.5, MIDNIGHT - 9 * HOUR)
    assert not re.search("--hosts|--equal-shares|--timezone", " ".join(summary["guessed"]))
    assert imported(MODELS, "--hosts", "v100=9x4")[0].host_groups[1] == HostGroup("v100", 9, 4)


def test_a_wait_across_a_change_of_the_clocks_is_as_long_as_it_was():
    rows = [job(1, Submit="31.03.2030 01:30", Start="31.03.2030 03:30", End="31.03.2030 04:30")]
    scenario, _ = imported(rows, "--timezone", "Europe/Berlin", "--time-format", "%d.%m.%Y %H:%M")
    assert outline(scenario) == {"1": (2, 0, 1, 1)}


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("", "", f"sacct.txt: it is empty. Fix: export it again, with: {COMMAND}"),
        (CLEAN.partition("\n")[2], "", "no header row"),
        ('{"jobs": []}', "", "no header row"),
        (b"PK\x03\x04\0\0", "", "workbook"),
        (CLEAN.split()[0], "", "no job that can be played"),
        (CLEAN.replace("Start", "X"), "", "txt:1: it has no column Start"),
        ([job(1, AllocTRES=None, ReqTRES=None)], "", "no column AllocTRES or"),
        ([job(1, AllocTRES="cpu=1", ReqTRES="")], "", "without GPUs: 1). Fix: check that AccountingStorageTRES"),
        ([job(1), job(2, Submit="03/04/2030 00:00")], "", "txt:3: Submit: '03/04/2030 00:00' is not a time"),
        ([job(1, Submit="2030-03-04")], "", "--time-format"),
        ([job(1, Submit="Mon 12:00:00")], "--time-format %a_%X", "is not a time"),
        ([job(1, Timelimit="4h")], "", "Timelimit: '4h' is not a duration"),
        ([job(1, ElapsedRaw="3.600")], "", "not a whole number"),
        ([job(1, ElapsedRaw="5.9938E+04")], "", "with no separator or exponent"),
        ([job("1_[0-4000000]", start=None)], "", "txt:2: it has more than 500,000 jobs"),
        ([job(1), job(2, 30_000, 30_000, 30_001)], "", "it spans 1,250 days"),
        (CLEAN + "4|train|ana", "", "txt:6: this row has 3 cells"),
        (CLEAN.replace("\n3|", "\n4|cut\n3|"), "", "txt:5: this row has 2 cells"),
        (in_columns(ROWS, 20), "", "txt:3: AllocTRES: sacct has cut"),
        (
            export(
                [job(1, Comment="", JobName="a|b")], order=lambda row: [*list(row)[:5], "Comment", *list(row)[5:-1]]
            ),
            "",
            "cannot be told apart",
        ),
        (CLEAN, "--hosts 1x1", "Fix: give more with --hosts"),
        (CLEAN, "--hosts 16", "--hosts: '16' is not"),
        (CLEAN, "--hosts h100=1x8", "--hosts: no pool is named 'h100'. Fix: choose from gpu"),
        (CLEAN, "--hosts 1x8 --hosts gpu=1x8", "only some name a pool"),
        (CLEAN, "--timezone Mars", "--timezone: there is no time zone"),
        (CLEAN, "--spare low", "Fix: choose from long, main"),
        (CLEAN, "--max-min-runtime 8", "--max-min-runtime: '8'"),
        (CLEAN, "--take-over", "--take-over: it is for Kueue's queues"),
        (CLEAN, "--out sacct.txt", "--out: sacct.txt cannot be written"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_exits_2_and_writes_nothing(content, flags, words):
    result = run(content, *flags.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert not Path("out").exists()


def test_a_fault_in_every_row_is_told_once():
    assert len(run([job(n, Submit=f"{n}/4/2030") for n in range(1, 50)]).stderr.splitlines()) == 1


@pytest.mark.parametrize(("flags", "words"), [("--sacct x", "add --out"), ("--hosts 1x8", "add --sacct")])
def test_flags_that_need_each_other(flags, words):
    result = fairtime("import", *flags.split())
    assert (result.returncode, words in result.stderr) == (2, True)


def test_an_edited_budget_is_overwritten_only_if_asked():
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert run(CLEAN).returncode == 0
    Path("out/budget.yaml").write_text("edited")

    assert "--overwrite" in run(CLEAN).stderr
    assert run("broken", "--overwrite").returncode == 2
    assert Path("out/budget.yaml").read_text() == "edited"
    assert outline(imported(CLEAN)[0]) == OUTLINE
    assert Path("out/notes.txt").read_text() == "mine"


def test_the_command_that_it_names_sets_what_happened_beside_fairtime():
    rows = [job(1, 0, 0, 24, gpus=8), job(2, 1, 24, 25, gpus=8, Account="bio")]
    _, *command = run(rows, "--equal-shares").stdout.splitlines()[-1].split()

    summary = json.loads(fairtime(*command, "-o", "json").stdout)

    real, played = summary["actual"]["teams"], summary["teams"]
    assert (real["physics"]["gpu_hours"], real["bio"]["gpu_hours"], real["bio"]["wait_s"]["p50"]) == (192, 8, 23 * HOUR)
    assert played["bio"]["wait_s"]["p50"] == pytest.approx(3 * HOUR, abs=10)
    assert (played["physics"]["stops"], real["physics"]["stops"]) == (1, None)


def test_the_docs_give_the_same_command_and_what_the_example_prints():
    page = DOCS.read_text()
    assert COMMAND in re.sub(r" *\\\n *", " ", page)
    printed = fairtime("import", "--sacct", EXAMPLE, "--out", "lab").stdout
    printed += fairtime("simulate", "lab", "--out", "lab/results").stdout
    shown = [line for block in re.findall(r"```text\n(.*?)```", page, re.DOTALL) for line in block.splitlines()]
    assert "MEDIAN WAIT BY TEAM  actual  fairtime" in shown
    assert [line for line in shown if " ".join(line.split()) not in " ".join(printed.split())] == []
