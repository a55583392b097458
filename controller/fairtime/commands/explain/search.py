"""Kinds and names, resolved as kubectl does, through kr8s."""

import asyncio
import re
import warnings
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

import kr8s
import kr8s.asyncio
from kr8s.asyncio.objects import new_class

from fairtime.commands.explain.caller import Caller
from fairtime.commands.explain.wanted import Wanted
from fairtime.kube.api import ApiError
from fairtime.kube.kinds import DEPLOYMENT, POD, WORKLOAD, Key, Kind, Object
from fairtime.model.errors import InputError, Problem

JOB = Kind("batch/v1", "Job")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")

_USUAL = (JOB, Kind("batch/v1", "CronJob"), DEPLOYMENT, STATEFUL_SET, POD, WORKLOAD)
_CUSTOM = re.compile(r"\w+Job|JobSet|RayCluster|RayService|LeaderWorkerSet|AppWrapper|SparkApplication")
_TIMEOUT = 30.0
"""For the whole search. kr8s sets none, and makes its first request before one can be given."""


class Matches(NamedTuple):
    objects: list[Object]
    refused: list[str]
    """The kinds that the caller may not look through."""


def search(caller: Caller, namespace: str, wanted: Wanted, queued_kinds: Iterable[Kind]) -> Matches:
    kinds: dict[Kind, str] = {}
    for kind in dict.fromkeys([*_USUAL, *queued_kinds]):
        with caller.optional(f"the kind {kind.name}"):
            kinds[kind] = caller.plural(kind)
    try:
        with warnings.catch_warnings(action="ignore"):  # kr8s warns of any Kubernetes newer than itself.
            return asyncio.run(asyncio.wait_for(_search(caller.credentials(), namespace, wanted, kinds), _TIMEOUT))
    except kr8s.ServerError as error:
        raise ApiError(_status(error), str(error).splitlines()[0]) from error
    except InputError:
        raise
    except Exception as error:  # kr8s lets the errors of its own HTTP client through.
        raise ApiError(0, f"no answer from the cluster: {error!r}") from error


async def _search(credentials: Object, namespace: str, wanted: Wanted, kinds: Mapping[Kind, str]) -> Matches:
    """Listing every kind takes a request for each API group, and fails if one is down, so it is the last resort."""
    api = await kr8s.asyncio.api(kubeconfig=credentials)  # type: ignore[arg-type]
    key, matches = Key(namespace, wanted.name), Matches([], [])
    if wanted.kind:
        named = ((kind, plural) for kind, plural in kinds.items() if wanted.kind in (kind.name.lower(), plural))
        await _look(api, *(next(named, None) or await _discover(api, wanted)), key, matches)
        return matches
    for kind, plural in kinds.items():
        await _look(api, kind, plural, key, matches)
    if not matches.objects:
        with suppress(kr8s.ServerError):
            for kind, plural in await _custom_kinds(api, kinds):
                await _look(api, kind, plural, key, matches)
    return matches


async def _discover(api: kr8s.asyncio.Api, wanted: Wanted) -> tuple[Kind, str]:
    try:
        full_name, plural, namespaced = await api.lookup_kind(wanted.kind)
    except ValueError:
        fix = f"see `kubectl api-resources`; if that is a namespace, write `{wanted.name} -n {wanted.kind}`"
        raise InputError([Problem(f"the cluster has no kind {wanted.kind}", fix, "JOB")]) from None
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
