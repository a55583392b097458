"""From a request to objects in the cluster, with the caller's own rights. It makes all of them or none."""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus

from fairtime.commands.line import JOB, LineReader
from fairtime.commands.options import job_namespace
from fairtime.commands.submit.destination import Destination, Shape, choose_destination, choose_layout
from fairtime.commands.submit.manifests import POOLS, manifests
from fairtime.commands.submit.request import Mount, Request, refusal
from fairtime.commands.submit.template import load_template
from fairtime.kube.api import Api, ApiError
from fairtime.kube.caller import Caller
from fairtime.kube.kinds import Key, Kind, Object
from fairtime.kueue.observe.owners import terms_on
from fairtime.kueue.reader import find, followed_tree
from fairtime.model.errors import InputError
from fairtime.model.snapshot import Host

_STRICT = {"fieldValidation": "Strict"}
_FIXES = {
    HTTPStatus.BAD_REQUEST: "mend that field in the template",
    HTTPStatus.UNPROCESSABLE_ENTITY: "mend the flag or the template that it comes from",
    HTTPStatus.CONFLICT: "give another --name, or delete that one",
}


@dataclass(frozen=True)
class Site:
    """What the cluster has to say about a job before it is made."""

    where: Destination
    hosts: dict[str, list[Host]]
    """By pool, if the controller has published them."""
    user: str
    template: Object
    template_source: str | None


def survey(
    caller: Caller,
    reader: LineReader,
    namespace: str | None,
    queue: str | None,
    pools: str | None,
    template: str | None,
) -> Site:
    namespace = job_namespace(caller, namespace)
    if not (line := reader.read()):
        raise InputError(followed_tree(caller).draft.problems)  # It is missing, out of the caller's reach, or invalid.
    tree = line.published.tree
    where = choose_destination(tree, namespace, queue, pools)
    pod, source = load_template(caller, namespace, where.team, template)
    if "." not in where.queue and (usual := dict(terms_on(pod)).get(POOLS)):  # No flag has named a pool.
        where = choose_destination(tree, namespace, queue, usual)
    hosts = {name: ground.hosts for name, ground in line.published.pools.items()}
    return Site(where, hosts, caller.user(), pod, source)


@dataclass(frozen=True)
class Submission:
    objects: list[Object]
    """The Job first."""
    shape: Shape
    site: Site
    context: str | None = None
    """Its cluster's, if that was chosen for it."""

    @property
    def key(self) -> Key:
        return Key.of(self.objects[0])

    def describe(self) -> str:
        template = f", from {self.site.template_source}" if self.site.template_source else ""
        others = "".join(f", or else pool {each.pool.name}" for each in self.site.where.fallbacks)
        return f"Job {self.key}: {self.shape} in queue {self.site.where.queue}{others}{template}"

    def address(self) -> str:
        """The words by which a command names the Job."""
        context = ["--context", self.context] if self.context else []
        return shlex.join([self.key.name, "-n", self.key.namespace, *context])

    def check(self, api: Api) -> None:
        """Asks the API server and its admission policies, and makes nothing."""
        for obj in self.objects:
            _create(api, obj, dry_run=True)

    def create(self, api: Api) -> Object:
        """Returns the Job. It owns the other objects, so that they go when it does."""
        job, *companions = self.objects
        for obj in companions:
            _create(api, obj, dry_run=True)
        job = _create(api, job)
        owner = {"apiVersion": JOB.api_version, "kind": JOB.name, "name": self.key.name, "uid": job["metadata"]["uid"]}
        try:
            for obj in companions:
                _create(api, obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner]}})
        except BaseException:
            with suppress(ApiError):
                delete_job(api, job)
            raise
        return job


def prepare(api: Api, site: Site, request: Request) -> Submission:
    shape, level = choose_layout(request, site.where, site.hosts)
    request = replace(request, terms={**request.terms, "user": site.user})
    objects = manifests(request, site.template, site.where, shape, level)
    _check_mounts(api, site.where.namespace, request.mounts)
    return Submission(objects, shape, site)


def delete_job(api: Api, job: Object) -> None:
    api.delete(JOB, Key.of(job), job["metadata"]["uid"], propagation="Background")


def _check_mounts(api: Api, namespace: str, mounts: Iterable[Mount]) -> None:
    """With a misspelt name, the job would wait for ever, or hold GPUs and never begin."""
    for mount in mounts:
        if not find(api, mount.kind, Key(namespace, mount.name)):
            fix = f"create it first, or see `kubectl get {mount.kind.name.lower()}s -n {namespace}`"
            raise refusal("--volume", f"namespace {namespace} has no {mount.kind.name} {mount.name}", fix)


def _create(api: Api, obj: Object, dry_run: bool = False) -> Object:
    try:
        return api.create(Kind(obj["apiVersion"], obj["kind"]), obj, _STRICT | ({"dryRun": "All"} if dry_run else {}))
    except ApiError as error:
        if error.status not in _FIXES:
            raise
        cause = str(error).rpartition("denied request: ")[2].rstrip(".")
        raise refusal(f"{obj['kind']} {Key.of(obj)}", cause, _FIXES[HTTPStatus(error.status)]) from None
