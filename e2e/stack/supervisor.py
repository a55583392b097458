"""The background process behind `up`: it holds a stack, with free hosts and the controller, until SIGTERM.

Once all is ready it prints one line of JSON, a `Report`. Errors go to stderr.
"""

import json
import signal
import sys
from pathlib import Path
from typing import TypedDict

from e2e.stack.controller import install, start_controller
from e2e.stack.errors import StackError
from e2e.stack.stack import Stack

PAGE = "Web page"
HOSTS = 4
HOST_LABELS = {"gpu-class": "training"}


class Report(TypedDict):
    pids: dict[str, int]
    urls: dict[str, str]


def serve(folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with Stack(folder) as stack:
        install(stack)
        for number in range(1, HOSTS + 1):
            stack.add_host(f"host-{number}", HOST_LABELS)
        controller = start_controller(stack)
        report = Report(
            pids={name: process.pid for name, process in stack.processes.items()},
            urls={PAGE: controller.page, "Controller": controller.url, "Prometheus": stack.prometheus_url},
        )
        print(json.dumps(report), flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]))
    except StackError as error:
        sys.exit(str(error))
