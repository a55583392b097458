import pytest

from e2e.stack import Stack
from e2e.stack.controller import install


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One cluster for the whole run, with fairtime's manifests installed and no controller."""
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        install(stack)
        yield stack
