import subprocess
import sys

import pytest
from typer.main import get_group

from fairtime.commands.app import app

SLOW_TO_IMPORT = {"bs4", "jinja2", "kr8s", "kubernetes", "networkx", "pydantic", "requests", "yaml"}
COMMANDS = get_group(app).commands


def test_the_help_loads_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "fairtime", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "fairtime.commands.status" in loaded
    assert not loaded & SLOW_TO_IMPORT


def parsed(command, *args):
    values, rest, _ = command.make_parser(command.context_class(command, **command.context_settings)).parse_args(
        [*args]
    )
    return values, rest


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_short_flag_takes_its_value_in_each_way_that_kubectls_do(command):
    with_values = (each for each in command.params if not getattr(each, "is_flag", True))
    for option, flag in ((each, flag) for each in with_values for flag in each.opts if len(flag) == 2):
        for spelling in ([flag, "a=b"], [f"{flag}=a=b"], [f"{flag}a=b"]):
            assert parsed(command, *spelling)[0][option.name] in ("a=b", ["a=b"])


def test_the_flags_of_a_submitted_program_stay_as_they_are():
    values, _ = parsed(COMMANDS["submit"], "-o=json", "train.py", "-o=out")

    assert (values["output"], values["command"]) == ("json", ("train.py", "-o=out"))
