"""`python -m bench.replay.timed FILE ARGS`: fairtime, which also notes in FILE when each cycle makes its plan.

Beside that stands how long the controller has worked since the plan before. Its rests do not count: a change ends them.
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

from fairtime import policy
from fairtime.commands.app import main
from fairtime.model.plan import Plan
from fairtime.model.snapshot import Snapshot
from fairtime.runtime.loop import Loop

if __name__ == "__main__":
    real_plan, real_rest, since = policy.plan, Loop._rest, time.time()
    with Path(sys.argv.pop(1)).open("w", buffering=1) as notes:

        def plan(snapshot: Snapshot) -> Plan:
            global since
            now = time.time()
            print(now, now - since, file=notes)
            since = now
            return real_plan(snapshot)

        def rest(loop: Loop, wrote: bool) -> None:
            global since
            began = time.time()
            real_rest(loop, wrote)
            since += time.time() - began

        with patch.object(policy, "plan", plan), patch.object(Loop, "_rest", rest):
            main()
