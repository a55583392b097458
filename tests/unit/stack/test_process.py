import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from e2e.stack import Process, StackError
from e2e.stack.records import Record
from e2e.stack.tools import CHECKOUT

PARENT = """
import pathlib, sys, time
from e2e.stack import Process
log = pathlib.Path(sys.argv[1])
child = Process("child", ["sh", "-c", "sleep 600 & echo $!; wait"], log)
child.wait_until(log.read_text)
print(child.pid, log.read_text().strip(), flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_a_child_and_its_own_children_die_with_the_parent(tmp_path, death):
    argv = [sys.executable, "-c", PARENT, tmp_path / "log"]
    with subprocess.Popen(argv, cwd=CHECKOUT, stdout=subprocess.PIPE) as parent:
        descendants = [Record.of("descendant", int(pid)) for pid in parent.stdout.readline().split()]
        parent.send_signal(death)

    deadline = time.monotonic() + 60
    while any(each.find() for each in descendants) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert [each.find() for each in descendants] == [None, None]


def test_a_child_outlives_the_thread_that_started_it(tmp_path):
    started = []
    thread = threading.Thread(target=lambda: started.append(Process("child", ["sleep", "0.3"], tmp_path / "log")))
    thread.start()
    thread.join()

    assert started[0].wait(60) == 0
    started[0].stop()


def test_stop_ends_a_child_that_ignores_sigterm_and_leaves_nothing(tmp_path):
    before = set(psutil.Process().children())
    child = Process("child", ["sh", "-c", "trap '' TERM; echo deaf; exec sleep 600"], tmp_path / "log")
    child.wait_until(child.log.read_text)

    child.stop(grace=0.1)
    child.stop()

    assert not child.alive
    assert set(psutil.Process().children()) <= before


def test_a_child_that_dies_while_starting_shows_its_log(tmp_path):
    child = Process("etcd", ["sh", "-c", "echo $WHY >&2; exit 3"], tmp_path / "log", env={"WHY": "disk full"})

    with pytest.raises(StackError, match=r"(?s)etcd exited with status 3 .*disk full"):
        child.wait_until(lambda: False)
    child.stop()


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(StackError, match=r"etcd could not be started.*absent"):
        Process("etcd", [tmp_path / "absent"], tmp_path / "log")
