"""How much of the usage window Prometheus should know."""


def expected_coverage(window: float, installed_at: float, now: float) -> float:
    """A new install has nothing to miss."""
    return min(1.0, max(0.0, now - installed_at) / window)
