"""Required pod affinity and anti-affinity. Kueue does not look at them, and would send a pod where it cannot run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fairtime.kube.kinds import Object
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.selectors import Requirement, Selector, read_selector, selects
from fairtime.kueue.pins import REQUIRED
from fairtime.model.jobs import SOLE_USE, WHOLE_HOST

Labels = Mapping[str, str]

_ANY = ("", "")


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
