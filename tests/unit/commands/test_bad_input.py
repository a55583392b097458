"""The commands that talk to a cluster, on input that they must refuse."""

import json
import logging
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.unit.commands import support


@pytest.fixture
def closed_url():
    """Bound and never listening, so nothing else can answer there."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture
def kubeconfig(tmp_path, closed_url):
    config = {
        "clusters": [{"name": "closed", "cluster": {"server": closed_url}}],
        "contexts": [{"name": "closed", "context": {"cluster": "closed"}}],
        "current-context": "closed",
    }
    path = tmp_path / "kubeconfig"
    path.write_text(json.dumps(config))
    return path


@pytest.fixture
def argv(tmp_path, kubeconfig, closed_url, monkeypatch):
    """Makes a command that is valid but for `flags`, with none of the developer's clusters or proxies in reach."""
    usual = {"drain": ["gpu-1"], "run": ["--prometheus-url", closed_url, "--listen", "127.0.0.1:0"]}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    with patch.dict(os.environ, {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}, clear=True):
        yield lambda command, *flags: [command, *usual.get(command, ()), f"--kubeconfig={kubeconfig}", *flags]


@pytest.fixture
def fairtime(argv, caplog):
    caplog.set_level(logging.INFO, "fairtime")  # `run` sets it too, and this puts it back afterwards.
    return lambda *args: support.fairtime(*argv(*args))


def refusal(result):
    """The cause and the fix, from the one line that a refusal prints."""
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    [line] = result.stderr.splitlines()
    cause, fix = line.split(". Fix: ")
    return cause, fix


@pytest.mark.parametrize(
    ("flag", "value", "cause", "fix"),
    [
        ("--settle", "2", "'2' is not a time above zero", "like 2s"),
        ("--handover-timeout", "0", "'0' is not a time above zero", "like 2s"),
        ("--lease-duration", "soon", "'soon' is not a time above zero", "like 2s"),
        ("--prometheus-timeout", "-1s", "'-1s' is not a time above zero", "like 2s"),
        ("--listen", "127.0.0.1", "is not an address", "HOST:PORT"),
        ("--listen", "127.0.0.1:65536", "is not an address", "HOST:PORT"),
        ("--web", "8081", "'8081' is not an address", "HOST:PORT"),
        ("--budget", "empty", "only an observer follows a file", "add --observe"),
        ("--prometheus-url", "127.0.0.1", "not a base URL", "like http://"),
        ("--prometheus-header", "X-Scope-OrgID", "has no '='", "NAME=VALUE"),
        ("--prometheus-token-file", "missing", "cannot read missing", "a readable file"),
        ("--prometheus-selector", '{cluster="a"}', "not a list of label matchers", "no braces"),
        ("--usage-query", "up[$range]", "$range is not a placeholder", "$window"),
    ],
)
def test_run_names_the_bad_flag(fairtime, flag, value, cause, fix):
    said, advised = refusal(fairtime("run", f"{flag}={value}"))

    assert said.startswith(f"{flag}: ")
    assert cause in said
    assert fix in advised


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--kubeconfig=missing"], "cannot load a kubeconfig"), (["--observe", "--budget=empty"], "empty: it is empty")],
)
def test_the_installed_controller_does_not_start_on_a_bad_file(argv, flags, cause):
    command = [Path(sys.executable).with_name("fairtime"), *argv("run", *flags)]

    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)

    assert refusal(result)[0].startswith(cause)


def test_a_missing_kubeconfig(fairtime):
    cause, fix = refusal(fairtime("status", "--kubeconfig", "missing"))

    assert cause.startswith("cannot load a kubeconfig")
    assert "--kubeconfig" in fix


@pytest.mark.parametrize("content", [b"", b"clusters: [", b"kind: BudgetTree", b"- a list", b"words"])
def test_a_file_that_is_no_kubeconfig(fairtime, kubeconfig, content):
    kubeconfig.write_bytes(content)

    assert refusal(fairtime("status"))[0].startswith("cannot load a kubeconfig")


def test_an_unknown_context(fairtime):
    assert "elsewhere" in refusal(fairtime("status", "--context", "elsewhere"))[0]


@pytest.mark.parametrize("output", ["text", "json"])
@pytest.mark.parametrize("command", ["status", "report", "doctor", "drain", "pause", "resume", "import", "uninstall"])
def test_a_cluster_that_does_not_answer_is_named(fairtime, closed_url, command, output):
    cause, fix = refusal(fairtime(command, "-o", output))

    assert cause.startswith(f"no answer from {closed_url}")
    assert "that the cluster is up" in fix


def test_an_unknown_format_lists_the_known_ones(fairtime):
    result = fairtime("status", "-o", "yaml")

    assert (result.returncode, result.stdout) == (2, "")
    assert all(word in result.stderr for word in ("'yaml'", "'text'", "'json'"))


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (["--cancel", "--now"], "only one"),
        (["--cancel", "--reason=fan"], "only one"),
        (["--cancel", "--at=1h"], "only one"),
        (["--cancel", "--until=1h"], "only one"),
        (["--now", "--at=1h"], "only one"),
        (["--selector=rack=r2"], "only one"),
        (["--at=tomorrow"], "2030-01-31T17:00:00Z"),
        (["--at=2030-01-31T17:00:00"], "2030-01-31T17:00:00Z"),
        (["--until=2030-02-30"], "2030-01-31T17:00:00Z"),
        (["--at=2020-01-31"], "a later time"),
        (["--until=0"], "a later time"),
        (["--at=2h", "--until=1h"], "counts from now"),
        (["--reason= "], "one line"),
        (["--reason=two\nlines"], "one line"),
    ],
)
def test_drain_refuses_flags_that_make_no_sense(fairtime, flags, fix):
    assert fix in refusal(fairtime("drain", *flags))[1]


@pytest.mark.parametrize(("flags", "words"), [([], "no Node is named"), (["-l", " "], "would match every Node")])
def test_drain_never_takes_no_names_for_all_nodes(kubeconfig, flags, words):
    assert words in refusal(support.fairtime("drain", f"--kubeconfig={kubeconfig}", *flags))[0]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["report", "--from=yesterday"], "--from: 'yesterday' is not a day"),
        (["report", "--to=0001-01-01"], "--to: '0001-01-01' is not a day"),
        (["report", "--from=2030-02-01", "--to=2030-01-31"], "is after the last day"),
        (["report", "--scenario=."], "it is not empty"),
        (["report", "--scenario=empty"], "cannot write there"),
        (["report", "--scenario=new", "-o", "csv"], "a scenario is a folder"),
        (["doctor", "--skip=kueue"], "--skip: no check is named 'kueue'"),
        (["doctor", "--prometheus-url="], "--prometheus-url: this is not a base URL"),
        (["doctor", '--prometheus-selector=cluster="a"'], "--prometheus-url: other Prometheus flags need it"),
        (["import", "--dry-run"], "--dry-run: a draft writes nothing"),
    ],
)
def test_bad_flags_are_refused_before_the_cluster_is_asked(fairtime, args, words):
    assert words in refusal(fairtime(*args))[0]


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *((each, "--namespace") for each in ("report", "pause", "uninstall", "doctor", "drain")),
        *((each, "--controller-namespace") for each in ("explain", "jobs", "status")),
    ],
)
def test_the_controllers_namespace_must_be_a_name(fairtime, command, flag):
    assert refusal(fairtime(command, flag, ""))[0] == f"{flag}: '' is not the name of a namespace"
