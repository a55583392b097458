import pytest

from e2e.lab import History, Lab
from e2e.lab.fleet import Fleet, join
from e2e.stack import Stack
from e2e.stack.controller import NAMESPACE, install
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


@pytest.fixture(scope="module")
def west(tmp_path_factory):
    """A second cluster, for one module at a time: its replicas, and its history."""
    with Stack(tmp_path_factory.mktemp("west")) as stack:
        install(stack)
        history = History()
        history.follow(stack.admin)
        yield Replicas(stack), history


@pytest.fixture
def fleet(replicas, history, west, tmp_path, request):
    """Two empty labs, `east` on the usual stack and `west`, each with a controller. The store is west's Prometheus.

    Neither has a past: the store would lack what the totals say of earlier tests, and usage would count as lost.
    """
    clusters, labs = {"east": (replicas, history), "west": west}, {}
    flags = request.node.get_closest_marker("flags")
    for own, _ in clusters.values():
        own.stop()
        own.stack.kubectl("delete", "configmaps", "--all", f"--namespace={NAMESPACE}")
    west[0].stack.wipe_prometheus()
    for name, (own, past) in clusters.items():
        own.only(*join(west[0].stack, name, own.stack.port_for("controller")), *flags.args if flags else ())
        labs[name] = Lab(own.stack, past, labs["east"].name if labs else None)
    yield Fleet(labs, tmp_path / "kubeconfig")
    for name, (own, _) in clusters.items():
        labs[name].close()
        own.check_logs()
