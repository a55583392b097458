"""docs/reference/versions.md, against the programs that the tests run and what doctor knows."""

import re

import pytest

from e2e.stack.tools import CHECKOUT
from fairtime.commands.doctor.installation import TESTED

TABLE = (CHECKOUT / "docs" / "reference" / "versions.md").read_text()
PROGRAMS = {
    "kueue": "Kueue",
    "jobset": "JobSet",
    "trainer": "Kubeflow Trainer",
    "kuberay": "KubeRay",
    "lws": "LeaderWorkerSet",
}


def pinned(folder):
    """The version of the module that holds the folder's tool."""
    text = (CHECKOUT / "e2e" / "programs" / folder / "go.mod").read_text()
    tool = re.search(r"^tool (\S+)", text, re.MULTILINE)[1]
    modules = re.findall(r"^\t(\S+) (v\S+)", text, re.MULTILINE)
    return max((module, version) for module, version in modules if f"{tool}/".startswith(f"{module}/"))[1]


@pytest.mark.parametrize(("folder", "name"), PROGRAMS.items())
def test_the_table_has_the_pinned_version(folder, name):
    assert f"| {name} | {pinned(folder)} |" in TABLE


def test_doctor_calls_the_same_releases_of_kueue_tested():
    assert re.findall(r"^\| Kueue \| (\S+) \|", TABLE, re.MULTILINE) == [str(release) for release in TESTED]
