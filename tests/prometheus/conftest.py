import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e.stack.tools import ensure_control_plane
from tests.prometheus.support import Cluster, run_prometheus


@pytest.fixture(scope="session")
def prometheus_binary() -> Path:
    """Set FAIRTIME_TEST_PROMETHEUS to run this folder against another release."""
    return Path(os.environ.get("FAIRTIME_TEST_PROMETHEUS") or ensure_control_plane() / "prometheus")


@pytest.fixture(scope="module")
def prometheus_url(prometheus_binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with run_prometheus(prometheus_binary, tmp_path_factory.mktemp("prometheus"), {}) as url:
        yield url


@pytest.fixture
def cluster(prometheus_url: str) -> Cluster:
    return Cluster(prometheus_url, uuid.uuid4().hex)
