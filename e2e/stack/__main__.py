"""python -m e2e.stack up|down"""

import argparse
import signal
import sys

from e2e.stack.background import down, up
from e2e.stack.errors import StackError
from e2e.stack.tools import CHECKOUT

_COMMANDS = {"up": up, "down": down}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m e2e.stack", description="Start or stop the stack in .local/.")
    parser.add_argument("command", choices=_COMMANDS)
    command = _COMMANDS[parser.parse_args().command]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a half-started stack is stopped too.
    try:
        print(command(CHECKOUT / ".local"))
    except StackError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
