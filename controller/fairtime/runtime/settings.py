"""How one replica runs."""

from dataclasses import dataclass
from pathlib import Path

from fairtime.cluster.observe.scene import Timing
from fairtime.usage import PrometheusSettings


@dataclass(frozen=True)
class Settings:
    kubeconfig: Path | None
    context: str | None
    namespace: str
    """Where the Lease and the last good tree are kept."""
    address: tuple[str, int]
    prometheus: PrometheusSettings
    timing: Timing
    lease_duration: float
