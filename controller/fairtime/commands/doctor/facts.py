"""What goes into a check, and what comes out: facts and findings.

The caller may lack a right, or Prometheus may be down, so any fact may be unknown. It then holds the reason, which
`known` raises in the check that needs it. That check is reported as unchecked, and the others go on.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypeVar

from fairtime.commands.doctor.rights import Right
from fairtime.kube.kinds import Key, Object
from fairtime.kube.lease import LeaseState
from fairtime.kueue.observe.cluster import Configured, TreeObject
from fairtime.kueue.observe.nodes import Node, Pools
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.workloads import Workload
from fairtime.model.errors import Problem
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage
from fairtime.model.wording import abridged

T = TypeVar("T")


class UnknownError(Exception):
    """Stands in for a fact that could not be read, and is raised in the check that needs it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix


def known(fact: T | UnknownError) -> T:
    if isinstance(fact, UnknownError):
        raise fact
    return fact


@dataclass(frozen=True)
class Deployment:
    key: Key
    replicas: int
    ready: int
    pod: Object
    """The spec of its pods."""


@dataclass(frozen=True)
class Kueue:
    deployment: Deployment
    image: str
    args: tuple[str, ...] = ()

    def flag(self, name: str) -> str | None:
        """As Go reads it: with one dash or two, with `=` or a space, and the last one counts."""
        found = None
        for arg, following in zip(self.args, [*self.args[1:], ""], strict=False):
            flag, equals, value = arg.partition("=")
            if flag in (f"-{name}", f"--{name}"):
                found = value if equals else following
        return found


class PriorityClass(NamedTuple):
    name: str
    value: int
    preempts: bool = True
    default: bool = False


_UNREAD = UnknownError("a fact that it needs was not read", "report this as a bug in fairtime")


@dataclass(frozen=True)
class Facts:
    now: float
    namespace: str

    kueue_api: bool | UnknownError = _UNREAD
    """Whether the API server serves the version of Kueue's API that fairtime speaks."""
    kueue: Kueue | UnknownError = _UNREAD
    kueue_settings: Object | UnknownError = _UNREAD
    cluster_queues: Mapping[str, Configured] | UnknownError = _UNREAD
    cohorts: Mapping[str, Configured] | UnknownError = _UNREAD
    flavors: Mapping[str, Configured] | UnknownError = _UNREAD
    waiting: Mapping[str, Sequence[Workload]] | UnknownError = _UNREAD
    """By ClusterQueue."""
    without_requests: Sequence[str] | UnknownError = _UNREAD
    """The jobs on hosts of Kueue's choosing that have a pod with only limits."""

    controller: Deployment | UnknownError | None = _UNREAD
    lease: LeaseState | UnknownError | None = _UNREAD
    denied: Sequence[Right] | UnknownError = _UNREAD
    """The rights that the controller lacks."""
    policies: frozenset[str] | UnknownError = _UNREAD
    enforced_policies: frozenset[str] | UnknownError = _UNREAD
    """Those that a binding refuses jobs for."""
    followed: TreeObject | UnknownError | None = _UNREAD
    tree: Tree | UnknownError = _UNREAD
    """The one in force."""

    nodes: Sequence[Node] | UnknownError = _UNREAD
    pods: Sequence[Pod] | UnknownError = _UNREAD
    priority_classes: Sequence[PriorityClass] | UnknownError = _UNREAD

    leaders: int | UnknownError | None = _UNREAD
    """How many leaders Prometheus scrapes now. None if it scrapes no replica."""
    usage: Usage | Problem | UnknownError | None = _UNREAD
    """What the controller's own queries come to, or why their answer would be refused. None if it is empty."""
    users_problem: Problem | None = None
    """With the usage of users, if that of teams can be read."""
    retention: float | UnknownError = _UNREAD
    alert_rules: frozenset[str] | UnknownError = _UNREAD
    gpu_series: Sequence[Mapping[str, str]] | UnknownError = _UNREAD
    """The labels of dcgm-exporter's series, with `__name__`."""

    def pools(self) -> Pools:
        return Pools(known(self.tree), known(self.nodes))


class Severity(StrEnum):
    """The gravest first."""

    ERROR = "error"
    """A promise is broken, or jobs cannot start."""
    WARNING = "warning"
    """That may happen, or GPUs go to waste."""
    UNCHECKED = "unchecked"
    """The check could not run, or not to its end."""


@dataclass(frozen=True)
class Finding:
    severity: Severity
    cause: str
    fix: str


def error(cause: str, fix: str) -> Finding:
    return Finding(Severity.ERROR, cause, fix)


def warning(cause: str, fix: str) -> Finding:
    return Finding(Severity.WARNING, cause, fix)


def unchecked(cause: str, fix: str) -> Finding:
    return Finding(Severity.UNCHECKED, cause, fix)


def some(names: Iterable[object]) -> str:
    return abridged(sorted({str(name) for name in names}))
