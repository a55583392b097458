"""What a job asks for in its `fairtime.dev/` annotations."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from fairtime.kube.kinds import Object
from fairtime.kueue.lifecycle import Contract
from fairtime.kueue.names import PREFIX
from fairtime.model.durations import format_duration, parse_duration
from fairtime.model.errors import InputError, Problem
from fairtime.model.tree import SPARE_QUEUE, Rules

Terms = tuple[tuple[str, str], ...]
"""The annotations on one object or pod template, without their prefix."""


@dataclass(frozen=True)
class Goal:
    """Unlike the contract, it may be edited at any time, since it only orders a team's own work."""

    deadline: float | None = None
    expected_runtime: float | None = None


def terms_on(obj: Object) -> Terms:
    annotations = (obj.get("metadata") or {}).get("annotations") or {}
    return tuple((key.removeprefix(PREFIX), value) for key, value in annotations.items() if key.startswith(PREFIX))


def read_contract(layers: Sequence[Iterable[Terms]], rules: Rules, spare_queue: bool) -> Contract:
    """The first layer that states a term decides it. Raises `InputError`: nothing is ever clamped or guessed."""
    resumable = _stated(layers, "resumable")
    if resumable not in (None, "true", "false"):
        raise _refuse("resumable", f"is {_quoted(resumable)}", 'write "true" or "false"')
    window = _window(_stated(layers, "min-runtime"), rules, spare_queue)
    return Contract(window, resumable != "false", _notice(_stated(layers, "notice"), window, rules))


def read_goal(layers: Sequence[Iterable[Terms]]) -> Goal:
    deadline, expected = _stated(layers, "deadline"), _stated(layers, "expected-runtime")
    return Goal(
        None if deadline is None else _moment("deadline", deadline),
        None if expected is None else _duration("expected-runtime", expected),
    )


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
