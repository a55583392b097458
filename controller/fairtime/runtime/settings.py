"""How one replica runs."""

from dataclasses import dataclass
from pathlib import Path

from fairtime.kueue.observe.scene import Timing
from fairtime.usage import PrometheusSettings


@dataclass(frozen=True)
class Settings:
    kubeconfig: Path | None
    context: str | None
    namespace: str
    """Where the Lease, the last good tree and the daily totals are kept."""
    address: tuple[str, int]
    prometheus: PrometheusSettings
    timing: Timing
    lease_duration: float
    totals_interval: float
    web_address: tuple[str, int] | None = None
    observing: bool = False
    """It plans and explains, and writes nothing."""
    budget: Path | None = None
    """An observer's stand-in for the BudgetTree."""
