import os
import time

import pytest

os.environ["TZ"] = "UTC"  # Commands print times in the local zone, and the tests must not depend on the machine's.
time.tzset()

collect_ignore = ["operators"]
"""It needs five more programs built, and runs only when it is named: `make test-operators`."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests on the stack mostly wait, so `make test` runs all the others beside them, on a second worker."""
    for item in items:
        on_the_stack = item.nodeid.startswith("tests/e2e/")
        item.add_marker(pytest.mark.xdist_group("stack" if on_the_stack else "rest"))
