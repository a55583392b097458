"""Required pod affinity and anti-affinity: the rules by which pods draw or repel one another.

Kueue does not look at them, and would send a pod where the scheduler refuses it, after other jobs had been stopped for
it. So `Neighbours` narrows a job's hosts beforehand, given where the other pods are. A rule of one pod to a host
becomes a resource instead, for which jobs take turns as they do for GPUs.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fairtime.kube.kinds import Object
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.fields import Requirement, Selector, read_selector, selects
from fairtime.kueue.observe.nodes import Node, no_host
from fairtime.kueue.pins import REQUIRED
from fairtime.model.jobs import SOLE_USE, WHOLE_HOST

_ANY = ("", "")

Labels = Mapping[str, str]
Pick = Callable[[Sequence[list[Node]]], list[Node]]
"""Chooses the best of some domains for the job."""


class Term(NamedTuple):
    level: str
    """The node label whose value two pods must share, or must not."""
    pods: Selector
    namespaces: frozenset[str]
    more_namespaces: Selector | None

    def matches(self, pod: "Affinity", namespaces: Mapping[str, Labels]) -> bool:
        return self.reaches(pod.namespace, namespaces) and selects(self.pods, pod.labels)

    def reaches(self, namespace: str, namespaces: Mapping[str, Labels]) -> bool:
        if namespace in self.namespaces or self.more_namespaces is None:
            return namespace in self.namespaces
        return selects(self.more_namespaces, namespaces.get(namespace) or {"kubernetes.io/metadata.name": namespace})

    @property
    def labels(self) -> list[tuple[str, str]]:
        """A pod that it matches has one of these, unless there are none."""
        asked = min((each for each in self.pods if each.operator == "In"), key=str, default=None)
        return [(asked.key, value) for value in asked.values] if asked else []

    @property
    def resource(self) -> str:
        """Stands for a host that has no other such pod."""
        return f"{SOLE_USE}a host among {self}"

    def __str__(self) -> str:
        where = [*sorted(self.namespaces), *(["other namespaces"] if self.more_namespaces is not None else [])]
        return f"the pods with {' and '.join(sorted(map(str, self.pods))) or 'any labels'} in {', '.join(where)}"


class Affinity(NamedTuple):
    """A pod as other pods' rules see it, and its own rules about them."""

    namespace: str
    labels: Labels
    near: tuple[Term, ...] = ()
    away: tuple[Term, ...] = ()

    @property
    def sole_uses(self) -> Counter[str]:
        """Pods that allow only one of their kind on a host take turns for it, as they do for its GPUs."""
        own = (term for term in self.away if term.matches(self, {}))
        return Counter({term.resource: WHOLE_HOST for term in own})


class TermIndex:
    """Finds the few of many terms that match a pod."""

    def __init__(self, terms: Iterable[Term], namespaces: Mapping[str, Labels]) -> None:
        self._namespaces = namespaces
        self._by_label: dict[tuple[str, str], list[Term]] = {}
        for term in terms:
            for label in term.labels or [_ANY]:
                self._by_label.setdefault(label, []).append(term)

    def matching(self, pod: Affinity) -> Iterator[Term]:
        for label in (_ANY, *pod.labels.items()) if self._by_label else ():
            yield from (term for term in self._by_label.get(label, ()) if term.matches(pod, self._namespaces))


def read_affinity(namespace: str, template: Object, job: Sequence[str] = ()) -> Affinity:
    """For a pod, or for a template of the job with this name and uid.

    Operators label pods with their job's name or uid, under keys that the template lacks. So a rule that asks for one
    of those, or for "my own value" of a label that is absent, is taken to mean the job's own pods.
    """
    labels, stated = (template.get("metadata") or {}).get("labels") or {}, template["spec"].get("affinity") or {}
    near, away = (
        [term for term in stated.get(kind, {}).get(REQUIRED, ()) if term.get("labelSelector") is not None]
        for kind in ("podAffinity", "podAntiAffinity")
    )
    for term in (*near, *away) if job else ():
        asked = (each for each in read_selector(term["labelSelector"]) if each.operator == "In")
        named = {each.key: min(own) for each in asked if (own := each.values.intersection(job))}
        labels = dict.fromkeys(term.get("matchLabelKeys", ()), job[0]) | named | labels
    return Affinity(
        namespace, labels, *(tuple(_term(each, namespace, labels) for each in kind) for kind in (near, away))
    )


def _term(term: Object, namespace: str, labels: Labels) -> Term:
    own = (
        Requirement(key, operator, frozenset([labels[key]]))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field, ())
        if key in labels
    )
    more = read_selector(term["namespaceSelector"]) if term.get("namespaceSelector") is not None else None
    listed = frozenset(term.get("namespaces") or ([namespace] if more is None else ()))
    return Term(term["topologyKey"], read_selector(term["labelSelector"]).union(own), listed, more)


def between_pod_sets(pod_sets: Sequence[tuple[Affinity, int]], job: str) -> list[Counter[str]]:
    """What keeps one pod set of a job off the hosts of another. The smaller side takes each of its hosts whole."""
    uses = [Counter[str]() for _ in pod_sets]
    for index, (affinity, pods) in enumerate(pod_sets):
        for term in (term for term in affinity.away if term.level == HOSTNAME):
            for other, (theirs, their_pods) in enumerate(pod_sets):
                if other != index and term.matches(theirs, {}):
                    smaller, larger = (index, other) if pods <= their_pods else (other, index)
                    name = f"{SOLE_USE}a host among the pod sets {index} and {other} of {job}"
                    uses[smaller][name], uses[larger][name] = WHOLE_HOST, 1
    return uses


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
