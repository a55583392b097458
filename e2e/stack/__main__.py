"""python -m e2e.stack up|down|prepare|prepare-operators"""

import argparse
import signal
import sys

from e2e.stack.background import down, up
from e2e.stack.cache import cache_folder, say
from e2e.stack.errors import StackError
from e2e.stack.gitops import ensure_argocd
from e2e.stack.operators import OPERATORS, Karpenter
from e2e.stack.promtool import ensure_promtool
from e2e.stack.tools import CHECKOUT, ensure_control_plane, ensure_helm, ensure_kueue, ensure_prometheus_3


def prepare() -> str:
    """Everything that `make test` runs, so that no install or build falls under a test's time limit."""
    for ensure in (ensure_control_plane, ensure_helm, ensure_kueue, ensure_prometheus_3):
        ensure()
    try:
        ensure_promtool()
    except StackError as error:
        say(f"The tests of the alert rules will be skipped. {error}")
    return f"The programs that the tests run are in {cache_folder()}."


def prepare_operators() -> str:
    """The same for `make test-operators`."""
    operators = [operator.ensure for operator in OPERATORS]
    for ensure in (ensure_control_plane, ensure_helm, ensure_argocd, ensure_kueue, Karpenter.ensure, *operators):
        ensure()
    return f"The programs that those tests run are in {cache_folder()}."


_COMMANDS = {
    "up": lambda: up(CHECKOUT / ".local"),
    "down": lambda: down(CHECKOUT / ".local"),
    "prepare": prepare,
    "prepare-operators": prepare_operators,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m e2e.stack", description="Start or stop the stack in .local/, or only install its programs."
    )
    parser.add_argument("command", choices=_COMMANDS)
    command = _COMMANDS[parser.parse_args().command]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a half-started stack is stopped too.
    try:
        print(command())
    except StackError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
