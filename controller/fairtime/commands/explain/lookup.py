"""From a name as people type it to one object, and to the Events about it.

Kinds and names are resolved as kubectl does it, through kr8s. The person who asks may have few rights, so a read that
is refused leaves a gap in the answer, and ends nothing.
"""

import asyncio
import re
import warnings
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from http import HTTPStatus
from typing import NamedTuple, Self

import kr8s
import kr8s.asyncio
from kr8s.asyncio.objects import new_class

from fairtime.commands.explain.facts import Remark
from fairtime.commands.line import JOB
from fairtime.kube.api import ApiError
from fairtime.kube.caller import Caller
from fairtime.kube.kinds import DEPLOYMENT, EVENT, POD, WORKLOAD, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.observe.autoscaler import AUTOSCALERS, GROUP_FAILURES, source_of
from fairtime.kueue.observe.fields import Ref, owner
from fairtime.kueue.observe.pods import last_seen
from fairtime.model.errors import InputError, Problem
from fairtime.model.reasons import Details
from fairtime.model.wording import format_time

STATEFUL_SET = Kind("apps/v1", "StatefulSet")

_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
_USUAL = (JOB, Kind("batch/v1", "CronJob"), DEPLOYMENT, STATEFUL_SET, POD, WORKLOAD)
_CUSTOM = re.compile(r"\w+Job|JobSet|RayCluster|RayService|LeaderWorkerSet|AppWrapper|SparkApplication")
_TIMEOUT = 30.0
"""For the whole search. kr8s sets none, and makes its first request before one can be given."""
_AUTOSCALER_NAMESPACE = "kube-system"
_FAILED_CREATE = ("FailedCreate", "JobCreationFailed", "FailedToCreateHeadPod", "FailedToCreateWorkerPod")
"""As Kubernetes, JobSet and KubeRay call it."""


class JobName(NamedTuple):
    kind: str
    """As for kubectl, or empty for any."""
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(rf"((?P<kind>[A-Za-z][A-Za-z0-9.-]*)/)?(?P<name>{_NAME})", text)):
            fix = "write NAME or KIND/NAME, such as nightly or job/nightly"
            raise InputError([Problem(f"{text!r} is not the name of an object", fix, "JOB")])
        return cls((found["kind"] or "").lower(), found["name"])


def find_subject(caller: Caller, namespace: str, asked: JobName, workloads: Sequence[Object]) -> Object:
    queued = [ref for workload in workloads if (ref := owner(workload))]
    found, refused = search(caller, namespace, asked, (ref.kind for ref in queued))
    uids = set(map(uid, found))
    outermost = [obj for obj in found if not owner_uids(obj) & uids]
    if len(outermost) == 1:
        return outermost[0]
    if outermost:
        choices = " or ".join(f"{obj['kind'].lower()}/{asked.name}" for obj in outermost)
        cause = f"{len(outermost)} objects in namespace {namespace} are named {asked.name}"
        raise InputError([Problem(cause, f"write {choices}")])
    raise InputError([_absence(caller, namespace, asked, queued, refused)])


def _absence(caller: Caller, namespace: str, asked: JobName, queued: Sequence[Ref], refused: Sequence[str]) -> Problem:
    if "jobs" in refused or (refused and asked.kind):
        cause = f"you may not list {', '.join(refused)} in namespace {namespace}"
        return Problem(cause, "name your own namespace with -n, or ask an operator for the role `view` in this one")
    cause = f"namespace {namespace} has no {asked.kind or 'job'} named {asked.name}"
    if refused:
        cause += f", unless among the {', '.join(refused)}, which you may not list"
    if last := told_by_controller(events_about_name(caller, namespace, asked.name)):
        cause += f". One of that name was last told, at {format_time(last.at)}: {last.message.rstrip('.')!r}"
        return Problem(cause, "if it was deleted, submit it again")
    kinds = {ref.name: ref.kind.name.lower() for ref in queued}
    if close := [f"{kinds[name]}/{name}" for name in get_close_matches(asked.name, kinds)]:
        return Problem(cause, f"try {' or '.join(close)}")
    return Problem(cause, "check the name with `kubectl get workloads`, or name another namespace with -n")


class Matches(NamedTuple):
    objects: list[Object]
    refused: list[str]
    """The kinds that the caller may not look through."""


def search(caller: Caller, namespace: str, asked: JobName, queued_kinds: Iterable[Kind]) -> Matches:
    kinds: dict[Kind, str] = {}
    for kind in dict.fromkeys([*_USUAL, *queued_kinds]):
        with caller.optional(f"the kind {kind.name}"):
            kinds[kind] = caller.plural(kind)
    try:
        with warnings.catch_warnings(action="ignore"):  # kr8s warns of any Kubernetes newer than itself.
            return asyncio.run(asyncio.wait_for(_search(caller.credentials(), namespace, asked, kinds), _TIMEOUT))
    except kr8s.ServerError as error:
        raise ApiError(_status(error), str(error).splitlines()[0]) from error
    except InputError:
        raise
    except Exception as error:  # kr8s lets the errors of its own HTTP client through.
        raise ApiError(0, f"no answer from the cluster: {error!r}") from error


async def _search(credentials: Object, namespace: str, asked: JobName, kinds: Mapping[Kind, str]) -> Matches:
    """Listing every kind takes a request for each API group, and fails if one is down, so it is the last resort."""
    api = await kr8s.asyncio.api(kubeconfig=credentials)  # type: ignore[arg-type]
    key, matches = Key(namespace, asked.name), Matches([], [])
    if asked.kind:
        named = ((kind, plural) for kind, plural in kinds.items() if asked.kind in (kind.name.lower(), plural))
        await _look(api, *(next(named, None) or await _discover(api, asked)), key, matches)
        return matches
    for kind, plural in kinds.items():
        await _look(api, kind, plural, key, matches)
    if not matches.objects:
        with suppress(kr8s.ServerError):
            for kind, plural in await _custom_kinds(api, kinds):
                await _look(api, kind, plural, key, matches)
    return matches


async def _discover(api: kr8s.asyncio.Api, asked: JobName) -> tuple[Kind, str]:
    try:
        full_name, plural, namespaced = await api.lookup_kind(asked.kind)
    except ValueError:
        fix = f"see `kubectl api-resources`; if that is a namespace, write `{asked.name} -n {asked.kind}`"
        raise InputError([Problem(f"the cluster has no kind {asked.kind}", fix, "JOB")]) from None
    if not namespaced:
        raise InputError([Problem(f"{plural} are not jobs", "name a job, or one of its pods", "JOB")])
    singular, api_version = re.split("[./]", full_name, maxsplit=1)
    resources = await api.async_api_resources()
    name = next((each["kind"] for each in resources if (each["version"], each["name"]) == (api_version, plural)), None)
    return Kind(api_version, name or singular), plural


async def _custom_kinds(api: kr8s.asyncio.Api, known: Container[Kind]) -> list[tuple[Kind, str]]:
    """The installed kinds that Kueue can manage, each in one version."""
    found = {
        (each["version"].partition("/")[0], each["kind"]): (Kind(each["version"], each["kind"]), each["name"])
        for each in reversed(await api.async_api_resources())
        if each["namespaced"] and _CUSTOM.fullmatch(each["kind"])
    }
    return [(kind, plural) for kind, plural in found.values() if kind not in known]


async def _look(api: kr8s.asyncio.Api, kind: Kind, plural: str, key: Key, matches: Matches) -> None:
    resource = new_class(kind.name, kind.api_version, plural=plural)
    try:
        async for obj in api.get(resource, key.name, namespace=key.namespace, raw=True):
            matches.objects.append({**obj, "apiVersion": kind.api_version, "kind": kind.name})
    except kr8s.ServerError as error:
        if _status(error) == HTTPStatus.FORBIDDEN:
            matches.refused.append(plural)
        elif _status(error) != HTTPStatus.NOT_FOUND:
            raise


def _status(error: kr8s.ServerError) -> int:
    return error.response.status_code if error.response else 0


def uid(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def owner_uids(obj: Object) -> set[str]:
    return {ref["uid"] for ref in obj["metadata"].get("ownerReferences") or ()}


def events_about_name(caller: Caller, namespace: str, name: str) -> list[Object]:
    return caller.listing(EVENT, namespace, {"fieldSelector": f"involvedObject.name={name}"}) or []


def events_about_uid(caller: Caller, namespace: str, uid: str) -> list[Object]:
    return caller.listing(EVENT, namespace, {"fieldSelector": f"involvedObject.uid={uid}"}) or []


def told_by_controller(events: Iterable[Object]) -> Remark | None:
    return _latest(event for event in events if source_of(event) == "fairtime")


def told_by_autoscaler(events: Iterable[Object]) -> Remark | None:
    return _latest(event for event in events if source_of(event) in AUTOSCALERS)


def latest_event(events: Iterable[Object], *reasons: str) -> Remark | None:
    return _latest(event for event in events if event.get("reason") in reasons)


def failed_create(caller: Caller, namespace: str, uids: Collection[str]) -> Remark | None:
    """A refusal is told on the object that makes the pods, which may be far below the job."""
    warnings = caller.listing(EVENT, namespace, {"fieldSelector": "type=Warning"}) or ()
    return latest_event((event for event in warnings if event["involvedObject"].get("uid") in uids), *_FAILED_CREATE)


def failed_scale_up(caller: Caller) -> Remark | None:
    """The Cluster Autoscaler reports a cloud's refusal on a ConfigMap of its own, and names no pod."""
    failures = caller.listing(EVENT, _AUTOSCALER_NAMESPACE, {"fieldSelector": "source=cluster-autoscaler"})
    return latest_event(failures or (), *GROUP_FAILURES)


def _latest(events: Iterable[Object]) -> Remark | None:
    return max(map(_remark, reversed([*events])), key=lambda remark: remark.at, default=None)


def _remark(event: Object) -> Remark:
    details = Details.read(event["metadata"].get("annotations", {}).get(names.DETAILS))
    return Remark(event.get("reason", ""), event.get("message", ""), last_seen(event), details)
