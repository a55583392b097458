from dataclasses import replace

import pytest

from e2e.stack import Process, StackError, records
from e2e.stack.background import down, up
from e2e.stack.records import Record


@pytest.fixture
def child(tmp_path):
    process = Process("child", ["sleep", "600"], tmp_path / "log")
    yield process
    process.kill()


def gone(name, child):
    """A record of an earlier process that had the child's id."""
    record = Record.of(name, child.pid)
    return replace(record, born=record.born - 60)


def test_down_with_nothing_up_is_fine_and_creates_nothing(tmp_path):
    assert down(tmp_path / "local") == "No stack is up."
    assert not (tmp_path / "local").exists()


def test_down_spares_a_process_that_inherited_a_recorded_id(tmp_path, child):
    records.save(tmp_path / "processes.json", [gone("supervisor", child)])

    assert down(tmp_path) == "No stack is up."
    assert child.alive


def test_down_stops_what_a_killed_supervisor_left(tmp_path, child):
    records.save(tmp_path / "processes.json", [gone("supervisor", child), Record.of("etcd", child.pid)])

    assert down(tmp_path) == "The stack is down."
    assert not child.alive


def test_a_second_up_starts_nothing(tmp_path, child):
    records.save(tmp_path / "processes.json", [Record.of("supervisor", child.pid)])

    assert up(tmp_path).startswith("The stack is already up.")


def test_a_second_up_names_what_has_died(tmp_path, child):
    records.save(tmp_path / "processes.json", [Record.of("supervisor", child.pid), gone("kueue", child)])

    with pytest.raises(StackError, match="without: kueue"):
        up(tmp_path)
