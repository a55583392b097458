"""Whatever the files hold, the reader gives a sound scenario or problems that can be acted on."""

import csv
import io
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fairtime.budget import load_tree
from fairtime.model.errors import InputError
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Rules, Tree
from fairtime.simulator.files import load_scenario, write_scenario
from fairtime.simulator.scenario import Fault, HostGroup, Scenario, Submission

seeded = settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=[HealthCheck.too_slow])

TEAMS = ("evals", "no", "y", "1e3")
TREE = Tree(
    "lab",
    (Pool("main", {"class": "010"}),),
    tuple(Budget(team, 0.25, namespaces=(team,)) for team in TEAMS),
    Rules(usage_window=600, max_window=3600, default_window=1.5, debug_window=7, debug_gpus=4),
)
JOBS = (Submission("a", "evals", 0, 1.5, deadline=9), Submission("b", "no", 10, 2000, 2, 8, resumable=False))
BASE = Scenario("lab", TREE, (HostGroup("main", 4, 8),), JOBS, 2.5, 1, 30, 0.25, (Fault(3, 5, 50),))
TOKENS = [*",;\t\"'\n\r -.=[]{}:&*#\0\x85\ufeff", "nan", "1e999", "9" * 400, "²", "٣", "~", "true", "hosts", "pods"]

names = st.text('aé0 ,."|<', min_size=1, max_size=8).map(str.strip).filter(bool)


def traces(seconds):
    jobs = st.builds(
        Submission,
        job=names,
        team=st.sampled_from(TEAMS),
        submit=seconds,
        duration=seconds,
        pods=st.integers(1, 4),
        gpus_per_pod=st.integers(1, 8),
        window=st.sampled_from([0, 0.5, 3600]),
        deadline=st.none() | st.just(1e9),
        expected=st.none() | seconds,
        pool=st.sampled_from([None, "main"]),
        resumable=st.booleans(),
    )
    return st.lists(jobs, min_size=1, max_size=5, unique_by=lambda job: job.job).map(tuple)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """No test changes its budget.yaml, so that is read only once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fairtime.simulator.files.load_tree", cache(load_tree))
        folder = tmp_path_factory.mktemp("scenarios") / "lab"
        folder.mkdir()
        yield folder


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    write_scenario(BASE, folder)
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


@seeded
@given(traces(st.floats(0, 1e9)))
def test_what_is_written_is_read_back(folder, jobs):
    scenario = replace(BASE, jobs=jobs)
    write_scenario(scenario, folder)
    assert load_scenario(folder) == scenario


@seeded
@given(
    jobs=traces(st.integers(0, 10**8).map(lambda hundredths: hundredths / 100)),
    order=st.permutations(range(13)),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Jobs of the team, by pool\n"]),
)
def test_any_mix_of_spellings_gives_the_same_jobs(folder, jobs, order, delimiter, mark, ending, encoding, title):
    write_scenario(replace(BASE, jobs=jobs), folder)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    for name, *cells in csv.reader((folder / "jobs.csv").read_text("utf-8").splitlines()):
        row = [name, *(cell.replace(".", mark) for cell in cells)]
        writer.writerow(row[place] for place in order)
    (folder / "jobs.csv").write_bytes((title + text.getvalue()).encode(encoding))
    assert load_scenario(folder).jobs == jobs


@settings(seeded, max_examples=400)
@given(
    name=st.sampled_from(["jobs.csv", "faults.csv", "scenario.yaml"]),
    edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 3), st.sampled_from(TOKENS)), min_size=1, max_size=3),
)
def test_any_damage_gives_a_sound_scenario_or_problems(folder, sound_files, name, edits):
    text = sound_files[name]
    for where, length, token in edits:
        start = len(text) * where // 1000
        text = text[:start] + token + text[start + length :]
    for each, content in (sound_files | {name: text}).items():
        (folder / each).write_text(content, "utf-8")
    try:
        scenario, problems = load_scenario(folder), ()
    except InputError as error:
        scenario, problems = None, error.problems
    assert scenario or problems
    assert all(problem.source and problem.fix and str(problem).isprintable() for problem in problems)
    if scenario:
        assert 0 <= scenario.begin < scenario.end
        assert all(job.team in TEAMS and job.gpus > 0 and 0 <= job.duration <= 1e9 for job in scenario.jobs)
        assert all(fault.host < len(scenario.hosts) and fault.sick < fault.back for fault in scenario.faults)
