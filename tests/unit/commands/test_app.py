import subprocess
import sys

SLOW_TO_IMPORT = {"bs4", "jinja2", "kr8s", "kubernetes", "networkx", "pydantic", "requests", "yaml"}


def test_the_help_loads_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "fairtime", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "fairtime.commands.status" in loaded
    assert not loaded & SLOW_TO_IMPORT
