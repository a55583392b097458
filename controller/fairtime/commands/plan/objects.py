"""Which of Kueue's objects differ between two desired states."""

from collections.abc import Iterator

from fairtime.kube.kinds import LOCAL_QUEUE
from fairtime.kueue.desired import Desired, Objects
from fairtime.kueue.observe.watches import View
from fairtime.model.change import Action, ObjectChange

_FOLLOW_USAGE = ("nominalQuota", "weight")


def object_changes(before: Objects, after: Objects, view: View) -> Iterator[ObjectChange]:
    """Quotas and weights are left out, since the controller moves them all the time."""
    for (kind, key), desired in after.items():
        old, found = before.get((kind, key)), view.configured[kind].get(key)
        fields = _differing(old, desired) if old else ()
        if old and not fields:
            continue
        if found and not found.ours:
            action = Action.BLOCKED
        elif old:
            action = Action.REPLACE if kind == LOCAL_QUEUE else Action.UPDATE
        else:
            action = Action.CREATE
        yield ObjectChange(action, kind.name, str(key), fields)
    for kind, key in before:
        found = view.configured[kind].get(key)
        if (kind, key) not in after and not (found and not found.ours):
            yield ObjectChange(Action.DELETE, kind.name, str(key))


def _differing(old: Desired, new: Desired) -> tuple[str, ...]:
    return tuple(name for name in new.spec | old.spec if _steady(old.spec.get(name)) != _steady(new.spec.get(name)))


def _steady(value: object) -> object:
    if isinstance(value, dict):
        return {key: _steady(inner) for key, inner in value.items() if key not in _FOLLOW_USAGE}
    return list(map(_steady, value)) if isinstance(value, list) else value
