"""The settings of an imported queue or Cohort that a BudgetTree has no place for."""

from collections.abc import Callable, Iterable, Iterator

from fairtime.commands.import_.budgets import Source, weight
from fairtime.commands.import_.stock import GPU_LIKE, Stock, quotas
from fairtime.kube.kinds import Object
from fairtime.kueue.observe.resources import number

_LOSSES: dict[str, Callable[[Object], object]] = {
    "Quotas for anything but GPUs: they never bind": lambda spec: any(
        not GPU_LIKE.fullmatch(entry["name"]) for _, entry in quotas(spec)
    ),
    "lendingLimit: idle GPUs go to anyone": lambda spec: any("lendingLimit" in entry for _, entry in quotas(spec)),
    "Fair sharing weights: shares follow the quotas, where siblings have any": lambda spec: number(weight(spec)) != 1,
    "Preemption policies: jobs take turns as their windows end": lambda spec: any(
        spec.get("preemption", {}).get(policy, "Never") != "Never"
        for policy in ("reclaimWithinCohort", "withinClusterQueue")
    ),
    "StrictFIFO: a big job gets a reserved start instead": lambda spec: spec.get("queueingStrategy") == "StrictFIFO",
    "Admission checks: fairtime's queues have only its own": lambda spec: spec.get("admissionChecksStrategy"),
    "Admission fair sharing: usage is counted by team": lambda spec: spec.get("admissionScope"),
    "stopPolicy: the new queues admit jobs": lambda spec: spec.get("stopPolicy", "None") != "None",
    "namespaceSelector: a team gets the namespaces that have a LocalQueue to it today, and labels no longer count": (
        lambda spec: spec.get("namespaceSelector") is not None
    ),
}


def losses(stock: Stock, imported: Iterable[Source]) -> Iterator[str]:
    """Each names all the objects that it concerns, however many: most change who may use what."""
    queues = {each.name: stock.cluster_queues[each.name] for each in sorted(imported) if each.kind == "ClusterQueue"}
    specs = {f"ClusterQueue {name}": spec for name, spec in queues.items()}
    specs |= {f"Cohort {name}": spec for name, spec in stock.cohorts.items()}
    specs |= {
        f"LocalQueue {key}": spec for key, spec in stock.local_queues.items() if spec.get("clusterQueue") in queues
    }
    for loss, applies in _LOSSES.items():
        if found := [name for name, spec in specs.items() if applies(spec)]:
            yield f"{loss} ({', '.join(found)})."
    if alone := [f"ClusterQueue {name}" for name, spec in queues.items() if not spec.get("cohortName")]:
        yield f"Having no Cohort: the team may borrow and lend, unless you give it maxGpus ({', '.join(alone)})."
    roots = {_root(stock, spec["cohortName"]) for spec in queues.values() if spec.get("cohortName")}
    if len(roots) > 1:
        yield f"Separate trees of Cohorts: they now borrow from each other ({', '.join(sorted(roots))})."


def _root(stock: Stock, cohort: str) -> str:
    seen = {cohort}
    while (parent := stock.cohorts.get(cohort, {}).get("parentName")) and parent not in seen:
        seen.add(cohort := parent)
    return cohort
