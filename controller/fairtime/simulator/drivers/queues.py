"""A budget tree as Cohorts and ClusterQueues."""

from fairtime.model.tree import ROOT, Tree
from fairtime.simulator.kueue import Cohort, Preempt, Queue


class Queues:
    """Weights start at the shares, and quotas at zero."""

    def __init__(self, tree: Tree, reclaim: Preempt) -> None:
        self.root = Cohort(ROOT)
        self.departments: dict[str, Cohort] = {}
        self.teams: dict[str, Queue] = {}
        for name in tree.top_down:
            parent, weight = self.departments.get(tree.by_name[name].parent, self.root), tree.sibling_share[name]
            if tree.children[name]:
                self.departments[name] = Cohort(name, parent, weight=weight)
            else:
                self.teams[name] = Queue(name, parent, weight=weight, reclaim=reclaim)
