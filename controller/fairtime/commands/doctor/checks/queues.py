"""Kueue queues that are not fairtime's, and could take its GPUs."""

from collections.abc import Iterator, Mapping

from fairtime.commands.doctor.facts import Facts, known
from fairtime.commands.doctor.findings import Finding, error, some, warning
from fairtime.kube.kinds import Object
from fairtime.kueue.observe.queues import Configured
from fairtime.model.pools import Pool


def in_our_cohorts(facts: Facts) -> Iterator[Finding]:
    cohorts = known(facts.cohorts)
    for name, queue in sorted(known(facts.cluster_queues).items()):
        if not queue.ours and (cohort := _our_cohort(queue.spec.get("cohortName"), cohorts)):
            ruthless = queue.spec.get("preemption", {}).get("reclaimWithinCohort") == "Any"
            harm = "borrow GPUs out of turn, for free"
            if ruthless:
                harm += ", and keep Kueue trying evictions that only the shield stops"
            cause = f"ClusterQueue {name} is under fairtime's Cohort {cohort}, where it can {harm}"
            yield error(cause, "take it out of that Cohort's tree, or make it a team in the BudgetTree")


def on_our_hosts(facts: Facts) -> Iterator[Finding]:
    queues = known(facts.cluster_queues)
    admitting = {name: queue for name, queue in queues.items() if not queue.ours and not _held(queue)}
    if not admitting:
        return
    pools, flavors = facts.pools(), known(facts.flavors)
    for pool in pools.by_name.values():
        reaching = {
            name
            for name, flavor in flavors.items()
            if any(flavor.spec.get("nodeLabels", {}).items() <= node.labels.items() for node in pools.nodes[pool.name])
        }
        if rivals := [name for name, queue in admitting.items() if _gpu_flavors(queue.spec, pool) & reaching]:
            cause = f"other ClusterQueues admit jobs to the hosts of pool {pool.name}, outside any budget"
            fix = "set their stopPolicy to Hold, or give their ResourceFlavors nodeLabels that leave those hosts out"
            yield warning(f"{cause}: {some(rivals)}", fix)


def _our_cohort(name: str | None, cohorts: Mapping[str, Configured]) -> str | None:
    """The nearest one at or above `name`. Kueue stores Cohorts that form a loop."""
    seen = set()
    while name and name in cohorts and name not in seen:
        if cohorts[name].ours:
            return name
        seen.add(name)
        name = cohorts[name].spec.get("parentName")
    return None


def _held(queue: Configured) -> bool:
    return queue.spec.get("stopPolicy") in ("Hold", "HoldAndDrain")


def _gpu_flavors(spec: Object, pool: Pool) -> set[str]:
    """For a pool with no GPUs, all of the queue's flavors."""
    groups = spec.get("resourceGroups") or ()
    covering = (group for group in groups if not pool.costs or pool.costs.keys() & set(group["coveredResources"]))
    return {flavor["name"] for group in covering for flavor in group["flavors"]}
