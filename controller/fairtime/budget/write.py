"""A Tree as the text of the BudgetTree that would be read into it."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import yaml

from fairtime.budget.schema import GROUP, KIND, NO_GPUS, VERSION, field_name
from fairtime.model.durations import format_duration
from fairtime.model.pools import MIG_PREFIX, MIG_PROFILE, Pool, mig_cost
from fairtime.model.tree import Budget, Credit, DatedReservation, Grant, Tree
from fairtime.model.wording import format_time


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """PyYAML leaves bare some names that kubectl reads as something else, such as `y` and `1e3`."""
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=None if re.match("[a-z].", data) else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(data: Mapping[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120)


def tree_yaml(tree: Tree) -> str:
    """Raises `ValueError` for a pool whose costs no BudgetTree can state."""
    rules, health = asdict(tree.rules), tree.health
    spec = {
        "pools": [_pool(pool) for pool in tree.pools],
        "budgets": [_budget(budget) for budget in tree.budgets],
        "grants": [_grant(grant) for grant in tree.grants],
        "reservations": [_reservation(each) for each in tree.reservations],
        "credits": [_credit(credit) for credit in tree.credits],
        "policy": {"debugGpus": rules.pop("debug_gpus")}
        | {field_name(name): _duration(seconds) for name, seconds in rules.items()},
        "health": {
            "alerts": health.alerts,
            "conditions": ["=".join(condition) for condition in health.conditions],
            "healthyFor": _duration(health.healthy_for),
            "brakeAbove": f"{health.brake_percent}%",
        },
    }
    return to_yaml({"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": tree.name}, "spec": spec})


def _pool(pool: Pool) -> dict[str, Any]:
    labels = dict(pool.node_labels) or {"gpu-class": pool.name}  # One made in Python needs none.
    taints = [{key: text for key, text in each._asdict().items() if text is not None} for each in pool.tolerations]
    written = _given(name=pool.name, node_labels=labels, card_memory_gb=pool.card_memory, tolerations=taints)
    written |= _given(topology=pool.topology, device_class=pool.device_class, price=pool.price)
    written |= _given(max_window=pool.max_window and _duration(pool.max_window), shared=pool.shared or None)
    if grows := pool.autoscaling:
        written["autoscaling"] = _given(**asdict(grows) | {"host_resources": grows.quantities})
    profiles = {name.removeprefix(MIG_PREFIX): cost for name, cost in pool.costs.items()}
    if not profiles:
        return written | {"resource": NO_GPUS}
    if all(re.match(MIG_PROFILE, name) and cost == mig_cost(name, pool.card_memory) for name, cost in profiles.items()):
        return written | {"migProfiles": list(profiles)}
    if pool.mixed or pool.unit.numerator != 1:
        raise ValueError(f"the costs of pool {pool.name!r} follow neither from migProfiles nor from perCard")
    return written | {"resource": pool.in_kueue(next(iter(pool.costs))), "perCard": pool.unit.denominator}


def _budget(budget: Budget) -> dict[str, Any]:
    return _given(**asdict(budget) | {"max_window": budget.max_window and _duration(budget.max_window)})


def _credit(credit: Credit) -> dict[str, Any]:
    amount = {"to": credit.team, "gpuHours": credit.gpu_hours, "date": format_time(credit.at)}
    return amount | {"reason": credit.reason, "pool": credit.pool}


def _grant(grant: Grant) -> dict[str, Any]:
    texts = {"from": grant.giver, "to": grant.taker, "reason": grant.reason, "pool": grant.pool}
    amount = {"percentOfPool": round(100 * grant.fraction, 9)} if grant.gpus is None else {"gpus": grant.gpus}
    return texts | _dates(grant) | amount


def _reservation(reservation: DatedReservation) -> dict[str, Any]:
    return _given(**asdict(reservation) | _dates(reservation))


def _dates(dated: Grant | DatedReservation) -> dict[str, Any]:
    return {"start": format_time(dated.start), "end": format_time(dated.end)}


def _given(**fields: object) -> dict[str, object]:
    return {field_name(name): value for name, value in fields.items() if value or value == 0}


def _duration(seconds: float) -> str:
    return f"{seconds:.6f}s" if seconds % 1 else format_duration(seconds)
