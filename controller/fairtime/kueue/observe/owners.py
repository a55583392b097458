"""The objects that people submit, and what their `fairtime.dev/` annotations ask for.

Kueue does not copy a job's annotations to its Workload, so the owners are watched too, up the chain to the object that
the user wrote: a Pod, its ReplicaSet, their Deployment. The outermost one that states a term decides it.
"""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

from fairtime.kube.api import Api
from fairtime.kube.informer import Filter, Informer
from fairtime.kube.kinds import DEPLOYMENT, POD, Key, Kind, Object
from fairtime.kueue.lifecycle import Contract
from fairtime.kueue.names import PREFIX
from fairtime.kueue.observe.endings import Endings
from fairtime.kueue.observe.fields import Ref, controller
from fairtime.model.durations import format_duration, parse_duration
from fairtime.model.errors import InputError, Problem
from fairtime.model.jobs import shared
from fairtime.model.tree import SPARE_QUEUE, Rules

_FOLLOWED = {"ReplicaSet", "Deployment", "StatefulSet", "LeaderWorkerSet", "CronJob"}
"""Kueue queues the pods or the Jobs of these kinds, but people write the annotations further up."""

USER_NAME = r"[^\x00-\x1f\x7f-\x9f]{1,512}"
"""Any text without control characters. It is bounded because it becomes a label in Prometheus."""

_REVISION = "deployment.kubernetes.io/revision"

Terms = tuple[tuple[str, str], ...]
"""The annotations on one object or pod template, without their prefix."""


@dataclass(frozen=True)
class Goal:
    """Unlike the contract, it may be edited at any time, since it only chooses among a team's own work."""

    deadline: float | None = None
    expected_runtime: float | None = None
    guaranteed: bool = False
    user: str = ""
    priority: int | None = None
    extend_to: float | None = None


def terms_on(obj: Object) -> Terms:
    annotations = (obj.get("metadata") or {}).get("annotations") or {}
    own = ((key.removeprefix(PREFIX), value) for key, value in annotations.items() if key.startswith(PREFIX))
    return shared(tuple(own))


def read_contract(layers: Sequence[Iterable[Terms]], rules: Rules, spare_queue: bool) -> Contract:
    """The first layer that states a term decides it. Raises `InputError`: nothing is ever clamped or guessed."""
    resumable = _flag(layers, "resumable", default=True)
    window = _window(_stated(layers, "min-runtime"), rules, spare_queue)
    if not window and _flag(layers, "guaranteed"):
        fix = "give the job your team's queue and a min-runtime above 0, or remove this"
        raise _refuse("guaranteed", "is true, but a spare job pays nothing and is promised nothing", fix)
    return Contract(window, resumable, _notice(_stated(layers, "notice"), window, rules))


def read_goal(layers: Sequence[Iterable[Terms]]) -> Goal:
    deadline, expected = _stated(layers, "deadline"), _stated(layers, "expected-runtime")
    priority, extend_to = _stated(layers, "priority"), _stated(layers, "extend-until")
    return Goal(
        None if deadline is None else _moment("deadline", deadline),
        None if expected is None else _duration("expected-runtime", expected),
        _flag(layers, "guaranteed"),
        read_user(layers),
        None if priority is None else _whole_number("priority", priority),
        None if extend_to is None else _moment("extend-until", extend_to),
    )


def read_pools(layers: Sequence[Iterable[Terms]], known: Sequence[str], queued_in: str) -> tuple[str, ...]:
    """Empty if it lists none. Raises `InputError`."""
    if (text := _stated(layers, "pools")) is None:
        return ()
    pools = tuple(dict.fromkeys(name.strip() for name in text.split(",")))
    if (unknown := next((name for name in pools if name not in known), None)) is not None:
        raise _refuse("pools", f"has {_quoted(unknown)}, which is not a pool", f"choose from {', '.join(known)}")
    if queued_in not in pools:
        fix = f"submit it to a queue of pool {pools[0]}, or add {queued_in} to the list"
        raise _refuse("pools", f"does not have {queued_in}, the pool that its queue leads to", fix)
    return pools


def read_user(layers: Sequence[Iterable[Terms]]) -> str:
    """Empty for nobody. Raises `InputError`."""
    if (name := _stated(layers, "user")) is not None and not re.fullmatch(USER_NAME, name):
        cause = f"is {_quoted(name)}, which is not a name of 1 to 512 characters on one line"
        raise _refuse("user", cause, "write the one that `kubectl auth whoami` shows, or remove this")
    return name or ""


def _whole_number(term: str, text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
        raise _refuse(
            term, f"is {_quoted(text)}, which is not a whole number", 'write up to 9 digits, such as "10" or "-1"'
        )
    return int(text)


def _flag(layers: Sequence[Iterable[Terms]], term: str, default: bool = False) -> bool:
    if (text := _stated(layers, term)) not in (None, "true", "false"):
        raise _refuse(term, f"is {_quoted(text)}", 'write "true" or "false"')
    return default if text is None else text == "true"


def _moment(term: str, text: str) -> float:
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text.upper())).tzinfo:
            return moment.astimezone(UTC).timestamp()
    fix = "write a date and time with its zone, such as 2030-01-31T17:00:00Z"
    raise _refuse(term, f"is {_quoted(text)}, which is not an RFC 3339 time", fix)


def _window(text: str | None, rules: Rules, spare_queue: bool) -> float:
    if text is None:
        return 0.0 if spare_queue else rules.default_window
    window = _duration("min-runtime", text)
    if window > rules.max_window:
        cap = format_duration(rules.max_window)
        fix = f"ask for {cap} or less; the job runs on after that until someone is owed its GPUs"
        raise _refuse("min-runtime", f"is {text}, and the most allowed is {cap}", fix)
    if window and spare_queue:
        fix = "name your team's queue, or remove the annotation"
        raise _refuse("min-runtime", f"is {text}, but the {SPARE_QUEUE} queue protects nothing", fix)
    return window


def _notice(text: str | None, window: float, rules: Rules) -> float:
    notice = 0.0 if text is None else _duration("notice", text)
    if notice and not window:
        raise _refuse("notice", f"is {text}, but a spare job gets none", "give the job a min-runtime, or remove this")
    if window + notice > rules.max_window:
        cause = (
            f"is {text}, which with a window of {format_duration(window)} is over {format_duration(rules.max_window)}"
        )
        raise _refuse("notice", cause, "shorten it or min-runtime")
    return notice


def _duration(term: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError:
        fix = "write a number with its unit, such as 30m, 4h or 1h30m, or 0"
        raise _refuse(term, f"is {_quoted(text)}, which is not a duration", fix) from None


def _stated(layers: Sequence[Iterable[Terms]], term: str) -> str | None:
    for layer in layers:
        values = {value for terms in layer for name, value in terms if name == term}
        if len(values) > 1:
            raise _refuse(term, "differs between the job's pod templates", "state it once, on the job itself")
        if values:
            return values.pop()
    return None


def _quoted(text: str | None) -> str:
    return repr((text or "")[:40])


def _refuse(term: str, cause: str, fix: str) -> InputError:
    return InputError([Problem(f"{PREFIX}{term} {cause}", fix)])


class Owner(NamedTuple):
    ref: Ref
    terms: Terms = ()
    templates: tuple[Terms, ...] = ()
    parent: Ref | None = None
    revision: int = 0
    """Of a Deployment's ReplicaSet."""
    overlaps: bool = True
    """A new pod may run beside the one that it replaces."""
    replicas: int = 0
    """How many a Deployment asks for."""
    suspended: bool = False


class Owners:
    """Starts a watch on each kind when it first meets one, so it needs no list of the kinds that Kueue manages."""

    def __init__(self, api: Api, on_change: Callable[[], None], stopped: threading.Event) -> None:
        self._api, self._on_change, self._stopped = api, on_change, stopped
        self._informers: dict[Kind, Informer[Owner]] = {}
        self.endings = Endings()

    def lineage(self, namespace: str, ref: Ref | None) -> tuple[Owner, ...] | None:
        """Outermost first. None while one of them has yet to be seen: its annotations must not be taken as absent."""
        found: list[Owner] = []
        while ref and len(found) <= len(_FOLLOWED):
            if not (known := self._owner(namespace, ref)):
                return None
            found.insert(0, _run_of(known, found[0]) if found and ref.kind.name == "CronJob" else known)
            ref = known.parent if known.parent and known.parent.kind.name in _FOLLOWED else None
        return tuple(found)

    def known(self) -> dict[Kind, dict[Key, Owner]]:
        return {kind: informer.items() for kind, informer in self._informers.items()}

    def _owner(self, namespace: str, ref: Ref) -> Owner | None:
        informer = self._informer(ref.kind)
        if (known := informer.get(Key(namespace, ref.name))) and known.ref.uid == ref.uid:
            return known
        unreadable = informer.error and informer.error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
        return Owner(ref) if unreadable else None

    def _informer(self, kind: Kind) -> Informer[Owner]:
        if kind not in self._informers:
            read = self.endings.noting(lambda obj: read_owner(kind, obj))
            informer = Informer(self._api, kind, read, self._on_change, only=owner_filter(kind))
            informer.start(self._stopped)
            self._informers[kind] = informer
        return self._informers[kind]


class KnownOwners(Owners):
    """For a command that may watch nothing. An owner that it cannot find is taken to state nothing."""

    def __init__(self, find: Callable[[str, Ref], Object | None]) -> None:
        self._find, self._informers = cache(find), {}

    def _owner(self, namespace: str, ref: Ref) -> Owner:
        obj = self._find(namespace, ref)
        return read_owner(ref.kind, obj) if obj else Owner(ref)


def _run_of(cronjob: Owner, job: Owner) -> Owner:
    """Each run is a job with its own name and its own copy of the templates. One started by hand has its own user."""
    own_user = "user" in dict(job.terms)
    return Owner(job.ref, tuple((name, value) for name, value in cronjob.terms if not (own_user and name == "user")))


def owner_filter(kind: Kind) -> Filter:
    """Few of a cluster's pods own a Workload."""
    return Filter(labels="kueue.x-k8s.io/managed=true" if kind == POD else "")


def read_owner(kind: Kind, obj: Object) -> Owner:
    ref = Ref(kind, obj["metadata"]["name"], obj["metadata"]["uid"])
    spec, revision = obj.get("spec") or {}, (obj["metadata"].get("annotations") or {}).get(_REVISION, "")
    overlaps = kind != DEPLOYMENT or spec.get("strategy", {}).get("type") != "Recreate"
    number = int(revision) if revision.isdecimal() else 0
    replicas = spec.get("replicas", 1) if kind == DEPLOYMENT else 0
    templates, suspended = shared(tuple(_templates(spec))), (spec.get("runPolicy") or spec).get("suspend") is True
    return Owner(ref, terms_on(obj), templates, controller(obj), number, overlaps, replicas, suspended)


def _templates(value: object, field: str = "") -> Iterator[Terms]:
    """Those of pods and of jobs. The admission policies do not look at a volume's or a Service's, so neither counts."""
    if isinstance(value, dict):
        is_template = field.lower().endswith("template") and isinstance(value.get("metadata"), dict)
        if is_template and (terms := terms_on(value)):
            yield terms
        for key, inner in value.items():
            if key not in ("metadata", "containers", "initContainers", "volumes"):
                yield from _templates(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _templates(inner)
