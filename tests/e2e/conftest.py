import pytest

from e2e.lab import History, Lab
from e2e.stack import Stack
from e2e.stack.controller import install
from tests.e2e.replicas import Replicas


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One cluster for the whole run, with fairtime's manifests installed and no controller."""
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        install(stack)
        yield stack


@pytest.fixture(scope="session")
def history(stack):
    history = History()
    history.follow(stack.admin)
    return history


@pytest.fixture(scope="session")
def replicas(stack):
    return Replicas(stack)


@pytest.fixture
def lab(stack, history, replicas, request):
    """An empty lab, with a controller running."""
    flags = request.node.get_closest_marker("flags")
    replicas.only(*flags.args if flags else ())
    lab = Lab(stack, history)
    yield lab
    lab.close()
    replicas.check_logs()
