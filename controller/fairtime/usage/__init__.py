"""Usage as Prometheus measured it, with its coverage."""

from fairtime.usage.alerts import AlertPoller
from fairtime.usage.idle import IdleMeter
from fairtime.usage.meter import UsageMeter
from fairtime.usage.queries import HELD_METRIC, POOL_METRIC
from fairtime.usage.settings import PrometheusSettings

__all__ = ["HELD_METRIC", "POOL_METRIC", "AlertPoller", "IdleMeter", "PrometheusSettings", "UsageMeter"]
