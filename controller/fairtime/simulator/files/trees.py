"""A Tree as the BudgetTree that would be read into it."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from fairtime.budget.schema import GROUP, KIND, NO_GPUS, VERSION
from fairtime.model.durations import format_duration
from fairtime.model.health import HealthRules
from fairtime.model.pools import MIG_PREFIX, MIG_PROFILE, Pool, Toleration, mig_cost
from fairtime.model.tree import Budget, Grant, Rules, Tree
from fairtime.model.wording import format_time


class Name(str):
    """Always quoted, since PyYAML leaves bare some names that kubectl reads as something else, such as `y`."""


class Dumper(yaml.SafeDumper):
    def represent_name(self, name: Name) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", str(name), style='"')


Dumper.add_representer(Name, Dumper.represent_name)


def tree_document(tree: Tree) -> dict[str, Any]:
    """Raises `ValueError` for a pool whose costs no BudgetTree can state."""
    spec = {
        "pools": list(map(_pool, tree.pools)),
        "budgets": list(map(_budget, tree.budgets)),
        "grants": list(map(_grant, tree.grants)),
        "policy": _policy(tree.rules),
        "health": _health(tree.health),
    }
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": Name(tree.name)}, "spec": spec}


def _pool(pool: Pool) -> dict[str, Any]:
    """A pool made in Python needs no labels, but a BudgetTree's must have one."""
    labels = {Name(key): Name(value) for key, value in (pool.node_labels or {"gpu-class": pool.name}).items()}
    optional = {"cardMemoryGb": pool.card_memory, "tolerations": list(map(_toleration, pool.tolerations))}
    return {"name": Name(pool.name), "nodeLabels": labels} | _offer(pool) | _given(optional)


def _offer(pool: Pool) -> dict[str, Any]:
    if not pool.costs:
        return {"resource": NO_GPUS}
    profiles = {name.removeprefix(MIG_PREFIX): cost for name, cost in pool.costs.items()}
    if all(re.match(MIG_PROFILE, name) and cost == mig_cost(name, pool.card_memory) for name, cost in profiles.items()):
        return {"migProfiles": list(profiles)}
    if pool.mixed or pool.unit.numerator != 1:
        raise ValueError(f"the costs of pool {pool.name!r} follow neither from migProfiles nor from perCard")
    return {"resource": next(iter(pool.costs)), "perCard": pool.unit.denominator}


def _toleration(toleration: Toleration) -> dict[str, Name]:
    return {field: Name(text) for field, text in toleration._asdict().items() if text is not None}


def _budget(budget: Budget) -> dict[str, Any]:
    optional = {
        "poolShares": {Name(pool): _share(share) for pool, share in budget.pool_shares.items()},
        "poolMaxGpus": {Name(pool): gpus for pool, gpus in budget.pool_max_gpus.items()},
        "queueAliases": list(map(Name, budget.queue_aliases)),
        "defaultPool": Name(budget.default_pool or ""),
        "parent": Name(budget.parent),
        "namespaces": list(map(Name, budget.namespaces)),
        "formerNames": list(map(Name, budget.former_names)),
    }
    limit = {} if budget.max_gpus is None else {"maxGpus": budget.max_gpus}
    return {"name": Name(budget.name), "share": _share(budget.share)} | limit | _given(optional)


def _grant(grant: Grant) -> dict[str, Any]:
    texts = {"from": grant.giver, "to": grant.taker, "reason": grant.reason, "pool": grant.pool}
    texts |= {"start": format_time(grant.start), "end": format_time(grant.end)}
    return {field: Name(text) for field, text in texts.items()} | {"percentOfPool": round(100 * grant.fraction, 9)}


def _policy(rules: Rules) -> dict[str, Any]:
    return {
        "usageWindow": _duration(rules.usage_window),
        "maxMinRuntime": _duration(rules.max_window),
        "defaultMinRuntime": _duration(rules.default_window),
        "debugMinRuntime": _duration(rules.debug_window),
        "debugGpus": rules.debug_gpus,
        "idleAfter": _duration(rules.idle_after),
        "maxGracePeriod": _duration(rules.max_grace),
    }


def _health(health: HealthRules) -> dict[str, Any]:
    return {
        "alerts": list(map(Name, health.alerts)),
        "conditions": [f"{kind}={status}" for kind, status in health.conditions],
        "healthyFor": _duration(health.healthy_for),
        "brakeAbove": f"{health.brake_percent}%",
    }


def _given(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}


def _share(share: float) -> float:
    return int(share) if isinstance(share, float) and share.is_integer() else share


def _duration(seconds: float) -> str:
    return f"{seconds:.6f}s" if seconds % 1 else format_duration(seconds)
