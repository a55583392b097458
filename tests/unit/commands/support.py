"""The command, run in this process: starting Python for each case would take most of the suite's time."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from fairtime.commands.app import main


def fairtime(*args):
    """Any exception but an exit fails the test, as a traceback would."""
    argv, out, err = ["fairtime", *map(str, args)], io.StringIO(), io.StringIO()
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as end:
        main()
    return CompletedProcess(argv, end.value.code, out.getvalue(), err.getvalue())
