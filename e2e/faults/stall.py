"""A replica whose loop hangs while its other threads live on. It only observes, so it can run beside the others."""

import json
import os
import sys
import time
from pathlib import Path

from e2e.stack import Stack
from e2e.stack.access import Object
from e2e.stack.controller import NAMESPACE, SERVICE_ACCOUNT
from e2e.stack.ports import LOOPBACK
from e2e.stack.web import answers, direct_session

_PATIENCE = 75.0


def time_a_stall(stack: Stack, tree: Object, folder: Path) -> float | None:
    """Seconds from the hang until /healthz fails. None if it does not."""
    address, budget, pipe = f"{LOOPBACK}:{stack.port_for('stalled')}", folder / "budget.yaml", folder / "pipe"
    budget.write_text(json.dumps(tree))
    flags = [
        f"--kubeconfig={stack.kubeconfig_for(NAMESPACE, SERVICE_ACCOUNT)}",
        f"--listen={address}",
        f"--prometheus-url={stack.prometheus_url}",
        f"--budget={budget}",
    ]
    process = stack.spawn("stalled", [sys.executable, "-m", "fairtime", "run", "--observe", *flags])
    try:
        process.wait_until(lambda: answers(f"http://{address}/readyz"))
        os.mkfifo(pipe)
        pipe.replace(budget)  # Reading it blocks for good, as on a file server that has gone away.
        began = time.monotonic()
        with direct_session() as session:
            while process.wait(1) is None and time.monotonic() < began + _PATIENCE:
                if not session.get(f"http://{address}/healthz", timeout=30).ok:
                    return time.monotonic() - began
        return None
    finally:
        process.kill()
