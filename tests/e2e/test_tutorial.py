"""The tutorial, typed into a shell line by line. Each command must print what the page shows under it."""

import os
import re
import subprocess
import sys
import time

import pytest

from e2e.stack.background import down, up
from e2e.stack.tools import CHECKOUT
from tests.unit.docs.pages import page

LOOKS = ("fairtime explain", "fairtime status", "kubectl get")
"""These change nothing, and may run a moment before the cluster has caught up. A reader would ask again."""

VARIES = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:]+Z"  # A time.
    r"|(?<=in )(\d+[hms])+\b|\b(\d+[hms])+(?= ago)"  # How far off that is.
    r"|(?<=-)[0-9a-f]{5}\b"  # The end of a Workload's name.
    r"|(?<=127\.0\.0\.1:)\d+"  # A port.
)


def shows(shown, printed):
    """On the page, `…` stands for whatever is left out, and long lines are wrapped."""
    shown, printed = ("".join(VARIES.sub("*", " ".join(text.split())).split()) for text in (shown, printed))
    return re.fullmatch(".*".join(map(re.escape, shown.split("…"))), printed)


class Shell:
    """Its folder stands in for the checkout, so that a stack which is up in the real one is left alone."""

    def __init__(self, folder):
        self.folder = folder
        self.exports = []
        for name, target in {"policies": CHECKOUT / "policies", "examples": CHECKOUT / "examples"}.items():
            (folder / name).symlink_to(target)
        (folder / ".venv").symlink_to(sys.prefix)

    def run(self, line):
        if target := {"make up": up, "make down": down}.get(line):
            return target(self.folder / ".local")
        if line.startswith("export "):
            self.exports.append(line)
        # Nothing of the developer's own cluster is within reach.
        env = {key: value for key, value in os.environ.items() if not key.startswith(("KUBE", "FAIRTIME_"))}
        env |= {"HOME": str(self.folder), "NO_PROXY": "*"}
        script = "\n".join([*self.exports, line])
        result = subprocess.run(["sh", "-ec", script], cwd=self.folder, env=env, capture_output=True, text=True)
        assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
        return result.stdout


@pytest.fixture
def shell(tmp_path):
    yield Shell(tmp_path)
    down(tmp_path / ".local")


def test_each_command_prints_what_the_tutorial_shows(shell):
    session = page("getting-started/tutorial.md").session
    assert (session[0][0], session[-1][0]) == ("make up", "make down")

    for line, shown in session:
        give_up = time.monotonic() + 20
        printed = shell.run(line)
        while line.startswith(LOOKS) and not shows(shown, printed) and time.monotonic() < give_up:
            printed = shell.run(line)

        assert shows(shown, printed), f"$ {line}\n{printed}\nThe page shows:\n{shown}"
