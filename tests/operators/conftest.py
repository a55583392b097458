import pytest

from e2e.lab import History
from e2e.lab.kinds import TenantLab
from e2e.stack import Stack
from e2e.stack.controller import install
from e2e.stack.operators import OPERATORS, Trainer
from tests.e2e.replicas import Replicas


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One cluster for the whole run, with every operator, Trainer's own runtime for PyTorch, and fairtime."""
    with Stack(tmp_path_factory.mktemp("stack"), OPERATORS) as stack:
        install(stack)
        stack.kubectl("create", f"--filename={Trainer.ensure().config / 'base/runtimes/torch_distributed.yaml'}")
        yield stack


@pytest.fixture(scope="session")
def replicas(stack):
    return Replicas(stack)


@pytest.fixture(scope="module")
def lab(stack, replicas):
    """One for each file, with a controller running."""
    replicas.usual()
    history = History()
    history.follow(stack.admin)
    lab = TenantLab(stack, history)
    yield lab
    lab.close()
    replicas.check_logs()
