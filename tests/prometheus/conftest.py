import os
import subprocess
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pytest
import yaml

from e2e.stack import StackError
from e2e.stack.promtool import ensure_promtool
from e2e.stack.tools import ensure_control_plane, ensure_prometheus_3
from tests.prometheus.support import Cluster, run_prometheus

_RELEASES = {"prometheus-2": lambda: ensure_control_plane() / "prometheus", "prometheus-3": ensure_prometheus_3}
if _other := os.environ.get("FAIRTIME_TEST_PROMETHEUS"):
    _RELEASES = {"other": lambda: Path(_other)}


@pytest.fixture(scope="session", params=_RELEASES)
def prometheus_binary(request: pytest.FixtureRequest) -> Path:
    """Each test runs on both major versions, or on the binary that FAIRTIME_TEST_PROMETHEUS names."""
    return _RELEASES[request.param]()


@pytest.fixture(scope="module")
def prometheus_url(prometheus_binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with run_prometheus(prometheus_binary, tmp_path_factory.mktemp("prometheus"), {}) as url:
        yield url


@pytest.fixture
def cluster(prometheus_url: str) -> Cluster:
    return Cluster(prometheus_url, uuid.uuid4().hex)


@pytest.fixture(scope="session")
def promtool() -> Path:
    try:
        return ensure_promtool()
    except StackError as error:
        pytest.skip(f"THE ALERT RULES ARE NOT TESTED. {error}")


@pytest.fixture
def check_rules(promtool: Path, tmp_path: Path) -> Callable[[Mapping[str, object]], None]:
    """Asserts that a suite passes `promtool test rules`."""

    def check(suite: Mapping[str, object]) -> None:
        file = tmp_path / "suite.yaml"
        file.write_text(yaml.safe_dump(suite))
        result = subprocess.run([promtool, "test", "rules", file], capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr

    return check
