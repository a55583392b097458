"""The one object that a name stands for, or an error that helps to find it."""

from collections.abc import Sequence
from difflib import get_close_matches

from fairtime.commands.explain import events
from fairtime.commands.explain.caller import Caller
from fairtime.commands.explain.family import owner_uids, uid
from fairtime.commands.explain.search import search
from fairtime.commands.explain.wanted import Wanted
from fairtime.kube.kinds import Object
from fairtime.kueue.observe.fields import Ref, owner
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import format_time


def find_subject(caller: Caller, namespace: str, wanted: Wanted, workloads: Sequence[Object]) -> Object:
    queued = [ref for workload in workloads if (ref := owner(workload))]
    found, refused = search(caller, namespace, wanted, (ref.kind for ref in queued))
    uids = set(map(uid, found))
    outermost = [obj for obj in found if not owner_uids(obj) & uids]
    if len(outermost) == 1:
        return outermost[0]
    if outermost:
        choices = " or ".join(f"{obj['kind'].lower()}/{wanted.name}" for obj in outermost)
        cause = f"{len(outermost)} objects in namespace {namespace} are named {wanted.name}"
        raise InputError([Problem(cause, f"write {choices}")])
    raise InputError([_absence(caller, namespace, wanted, queued, refused)])


def _absence(caller: Caller, namespace: str, wanted: Wanted, queued: Sequence[Ref], refused: Sequence[str]) -> Problem:
    if "jobs" in refused or (refused and wanted.kind):
        cause = f"you may not list {', '.join(refused)} in namespace {namespace}"
        return Problem(cause, "name your own namespace with -n, or ask an operator for the role `view` in this one")
    cause = f"namespace {namespace} has no {wanted.kind or 'job'} named {wanted.name}"
    if refused:
        cause += f", unless among the {', '.join(refused)}, which you may not list"
    if last := events.by_controller(events.about_name(caller, namespace, wanted.name)):
        cause += f". One of that name was last told, at {format_time(last.at)}: {last.message.rstrip('.')!r}"
        return Problem(cause, "if it was deleted, submit it again")
    kinds = {ref.name: ref.kind.name.lower() for ref in queued}
    if close := [f"{kinds[name]}/{name}" for name in get_close_matches(wanted.name, kinds)]:
        return Problem(cause, f"try {' or '.join(close)}")
    return Problem(cause, "check the name with `kubectl get workloads`, or name another namespace with -n")
