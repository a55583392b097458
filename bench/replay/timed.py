"""`python -m bench.replay.timed FILE ARGS`: fairtime, which also notes in FILE when each cycle makes its plan."""

import sys
import time
from pathlib import Path
from unittest.mock import patch

from fairtime import policy
from fairtime.commands.app import main
from fairtime.model.plan import Plan
from fairtime.model.snapshot import Snapshot

if __name__ == "__main__":
    real = policy.plan
    with Path(sys.argv.pop(1)).open("w", buffering=1) as notes:

        def plan(snapshot: Snapshot) -> Plan:
            print(time.time(), file=notes)
            return real(snapshot)

        with patch.object(policy, "plan", plan):
            main()
