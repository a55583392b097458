"""The example training script, run as its Job runs it."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import yaml

from tests.unit.budget.support import REPO

EXAMPLE = REPO / "examples" / "training"
WHEN = "2030-01-31T17:00:00Z"
FOR_EVER = ("--steps=1000000000", "--step-seconds=0.001")


@contextmanager
def training(folder, *flags):
    """With the Job's own arguments, and `folder` in place of each mount."""
    _, job = yaml.safe_load_all((EXAMPLE / "job.yaml").read_text())
    (container,) = job["spec"]["template"]["spec"]["containers"]
    arguments = container["args"]
    for mount in container["volumeMounts"]:
        arguments = [argument.replace(f"={mount['mountPath']}/", f"={folder}/") for argument in arguments]
    argv = [sys.executable, "-u", EXAMPLE / "train.py", *arguments, *flags]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def checkpoint(folder):
    return json.loads((folder / "state.json").read_text())


def finish(folder, steps):
    folder.mkdir(exist_ok=True)
    with training(folder, f"--steps={steps}", "--step-seconds=0") as process:
        first_line = process.communicate()[0].splitlines()[0]
    assert process.returncode == 0
    return first_line, checkpoint(folder)


def test_it_saves_on_notice_and_on_sigterm_and_resumes_to_the_same_result(tmp_path):
    with training(tmp_path, *FOR_EVER, "--save-every=1000000000") as process:
        assert process.stdout.readline() == "Starting from step 0\n"
        (tmp_path / "notice").write_text(WHEN)
        (tmp_path / "notice").replace(tmp_path / "stop-at")
        assert process.stdout.readline().endswith(f"notice of a stop at {WHEN}\n")

        process.send_signal(signal.SIGTERM)

        assert process.wait() == 143
        step = checkpoint(tmp_path)["step"]
        assert process.stdout.read() == f"Saved step {step}: stopped\n"
    _, unbroken = finish(tmp_path / "unbroken", step + 50)
    assert finish(tmp_path, step + 50) == (f"Starting from step {step}", unbroken)


def test_killed_without_warning_it_resumes_from_a_routine_checkpoint(tmp_path):
    (tmp_path / "stop-at").touch()
    with training(tmp_path, *FOR_EVER, "--save-every=5") as process:
        process.stdout.readline()
        assert process.stdout.readline() == "Saved step 5: routine\n"

    step = checkpoint(tmp_path)["step"]
    _, unbroken = finish(tmp_path / "unbroken", step + 50)
    assert finish(tmp_path, step + 50) == (f"Starting from step {step}", unbroken)
