"""Whether an object in the cluster already says what is wanted."""

from decimal import Decimal

from fairtime.kube.kinds import Object
from fairtime.kueue.observe.resources import number

_WEIGHT_TOLERANCE = Decimal("0.1")
"""Weights follow usage, which never stands still. Each write to a queue makes Kueue look at all its waiting jobs."""


def satisfies(actual: object, wanted: object, field: str = "") -> bool:
    """Fields that `wanted` does not name are the API server's to default."""
    if wanted is None:
        return not actual
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(satisfies(actual.get(key), value, key) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(satisfies, actual, wanted))
    if field in ("nominalQuota", "weight") and actual is not None:
        tolerance = _WEIGHT_TOLERANCE * number(wanted) if field == "weight" else 0
        return abs(number(actual) - number(wanted)) <= tolerance
    return actual == wanted


def without_nulls(wanted: object) -> object:
    if isinstance(wanted, dict):
        return {key: without_nulls(value) for key, value in wanted.items() if value is not None}
    return list(map(without_nulls, wanted)) if isinstance(wanted, list) else wanted


def lowers_a_quota(actual: Object, wanted: Object) -> bool:
    """Between two specs of a ClusterQueue or Cohort. A pool of mixed MIG profiles has a quota for each."""
    after = _quotas(wanted)
    return any(after.get(resource, quota) < quota for resource, quota in _quotas(actual).items())


def _quotas(spec: Object) -> dict[str, Decimal]:
    flavors = (group["flavors"][0] for group in spec.get("resourceGroups") or ())  # A second one has no GPUs.
    return {each["name"]: number(each["nominalQuota"]) for flavor in flavors for each in flavor["resources"]}
