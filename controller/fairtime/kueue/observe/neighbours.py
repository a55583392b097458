"""Which hosts the rules between pods leave to a job, given where the other pods are."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.admissibility import no_host
from fairtime.kueue.observe.affinity import Affinity, Labels, Term, TermIndex
from fairtime.kueue.observe.nodes import Node

Pick = Callable[[Sequence[list[Node]]], list[Node]]
"""Chooses the best of some domains for the job."""


class Resident(NamedTuple):
    """A pod on a node, or one that a turn is about to put there."""

    affinity: Affinity
    node: Node
    workload: str
    """The name of its Workload, if it has one."""
    turn: tuple[float, str] = (0.0, "")
    """When it was chosen, and its Workload's uid. Of two turns that rule each other out, the earlier stands."""


@dataclass
class Applicant:
    """One of a job's pod sets, and the nodes that are still open to it."""

    affinity: Affinity
    pods: int
    nodes: list[Node]
    together: bool = False
    anchors: list[Resident] = field(default_factory=list)
    """The pods that it is to be near."""

    def keep(self, level: str, values: Iterable[str | None], why: str) -> None:
        allowed = set(values)
        self.nodes = [node for node in self.nodes if node.labels.get(level) in allowed]
        if self.pods and not self.nodes:
            raise no_host(why)

    def domains(self, level: str) -> dict[str | None, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            found[node.labels.get(level)].append(node)
        return found


class Neighbours:
    """The cluster's pods, indexed when a rule first asks about them."""

    def __init__(self, residents: Iterable[Resident], namespaces: Mapping[str, Labels]) -> None:
        self._residents, self._namespaces = list(residents), namespaces
        self._found: dict[Term, list[Resident]] = {}
        self._repelling: dict[Term, list[Resident]] = defaultdict(list)
        for resident in self._residents:
            for term in resident.affinity.away:
                self._repelling[term].append(resident)
        self._repelling_index = TermIndex(self._repelling, namespaces)

    @cached_property
    def repellers(self) -> frozenset[Term]:
        """The rules by which pods keep newcomers away."""
        return frozenset(self._repelling)

    def concern(self, pod: Affinity) -> bool:
        return bool(pod.near or pod.away) or any(self._repelling_index.matching(pod))

    def narrow(self, job: Sequence[Applicant], counts: Callable[[Resident], bool], pick: Pick) -> None:
        """Raises `UnplaceableError` if a pod set is left with no node."""
        for applicant in job:
            self._keep_away(applicant, counts)
        for applicant in job:
            for term in applicant.affinity.near:
                self._keep_near(applicant, term, job, counts, pick)
        for applicant in job:
            for term in applicant.affinity.away:
                if term.level != HOSTNAME and applicant.pods > 1 and self._matches(term, applicant.affinity):
                    # One pod to a rack or zone. `Affinity.sole_uses` then keeps it to one on that host.
                    domains = applicant.domains(term.level).values()
                    applicant.nodes = [pick([[node] for node in nodes])[0] for nodes in domains]

    def _keep_away(self, applicant: Applicant, counts: Callable[[Resident], bool]) -> None:
        pod, takes_turns = applicant.affinity, applicant.affinity.sole_uses.keys()
        theirs = [(term, self._repelling[term]) for term in self._repelling_index.matching(pod)]
        for term, others in [*((term, self._matching(term)) for term in pod.away), *theirs]:
            if (
                term.level == HOSTNAME
            ):  # It may stop a pod with which it takes turns, and so is not kept from that host.
                others = [other for other in others if not takes_turns & other.affinity.sole_uses.keys()]
            closed = {other.node.labels.get(term.level) for other in others if counts(other)} - {None}
            why = f"an anti-affinity to {term}, by {term.level}, rules them all out"
            applicant.keep(term.level, applicant.domains(term.level).keys() - closed, why)

    def _keep_near(
        self, applicant: Applicant, term: Term, job: Sequence[Applicant], counts: Callable[[Resident], bool], pick: Pick
    ) -> None:
        why = f"its affinity to {term}, by {term.level}, is met on none"
        anchors = [other for other in self._matching(term) if counts(other)]
        applicant.anchors += anchors
        met = {other.node.labels.get(term.level) for other in anchors} - {None}
        own = [each for each in job if each.pods and self._matches(term, each.affinity)]
        if met or not own:
            applicant.keep(term.level, met, why)
        elif term.level == HOSTNAME and all(each is applicant for each in own):
            applicant.together = True
        else:  # It wants to be near its own pods, and the first of those may go anywhere.
            domains = applicant.domains(term.level)
            shared = sorted(filter(None, set(domains).intersection(*(each.domains(term.level) for each in own))))
            chosen = pick([domains[value] for value in shared])[:1] if shared else []
            for each in (applicant, *own):
                each.keep(term.level, (node.labels[term.level] for node in chosen), why)

    def _matches(self, term: Term, pod: Affinity) -> bool:
        return term.matches(pod, self._namespaces)

    def _matching(self, term: Term) -> list[Resident]:
        if term not in self._found:
            some = [each for label in term.labels for each in self._by_label[label]] if term.labels else self._residents
            self._found[term] = [each for each in some if self._matches(term, each.affinity)]
        return self._found[term]

    @cached_property
    def _by_label(self) -> dict[tuple[str, str], list[Resident]]:
        index = defaultdict(list)
        for resident in self._residents:
            for label in resident.affinity.labels.items():
                index[label].append(resident)
        return index
