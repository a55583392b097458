"""`explain -f`: what would become of jobs that have not been submitted. It creates nothing.

Each manifest goes through admission as a dry run, which also fills in what admission would. Those that pass are put in
line together, in a copy of the controller's snapshot, and the policy is run on that.
"""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from yaml.reader import Reader

from fairtime import policy
from fairtime.budget.document import MAX_FILE_BYTES, Node, decode, read_documents
from fairtime.commands.explain.answer import Answer, Explanation, Finding, Layer, Outlook, Unread, found
from fairtime.commands.explain.causes import explain_unsubmitted
from fairtime.commands.explain.facts import JobFacts, Remark, WorkloadRecord, read_queues
from fairtime.commands.line import Line, LineReader
from fairtime.commands.options import checked_namespace
from fairtime.kube.api import ApiError
from fairtime.kube.caller import Caller, Gap
from fairtime.kube.kinds import DEVICE_TEMPLATE, VOLUME_CLAIM, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.observe.devices import DEVICE_READERS
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.kueue.published import entry_of
from fairtime.kueue.submissions import GROUP_LABEL, MALFORMED, UnsizedError, is_job, queue_label, workloads_for
from fairtime.model.errors import InputError, Problem, show
from fairtime.model.pools import class_resource
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Chooser

_NOT_THE_JOBS_FAULT = (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)


class Manifest(NamedTuple):
    obj: Object
    source: str
    """Such as its file and line."""


def read_manifests(name: str) -> list[Manifest]:
    """`-` is the standard input."""
    source = "<stdin>" if name == "-" else name
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError([Problem(f"it cannot be read: {error.strerror}", "give a manifest's path", source)]) from None
    if len(data) > MAX_FILE_BYTES or Reader.NON_PRINTABLE.search(text := decode(data)):
        raise InputError([Problem("it is not a text of 1 MiB or less", "give a YAML or JSON manifest", source)])
    documents = read_documents(text, source)
    nodes = [node for document in documents for node in document.objects()]
    problems = [problem for document in documents for problem in document.problems]
    if problems := problems + [problem for node in nodes for problem in _faults(node, source)]:
        raise InputError(problems)
    return [Manifest(node.value, f"{source}:{node.line}") for node in nodes]


def _faults(node: Node, source: str) -> Iterator[Problem]:
    """Only those that keep the object from being sent, or from being read by someone who may not send it."""
    obj = node.value if isinstance(node.value, dict) else {}
    metadata = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
    needed = obj.get("apiVersion"), obj.get("kind"), metadata.get("name") or metadata.get("generateName")
    if not all(isinstance(each, str) and each for each in needed) or not isinstance(obj.get("spec") or {}, dict):
        fix = "give it an apiVersion, a kind, a metadata.name, and a spec that is a mapping"
        yield Problem("this is not a Kubernetes object", fix, source, node.line)
    elif not re.fullmatch(r"([a-z0-9][a-z0-9.-]*/)?v[a-z0-9]+", version := obj["apiVersion"]):
        line = node.children["apiVersion"].line
        yield Problem(f"{show(version)} is not an apiVersion", "write it like batch/v1", source, line)
    yield from _not_text(node, source)


def _not_text(node: Node, source: str) -> Iterator[Problem]:
    for key, child in node.children.items():
        for part in filter(None, map(child.children.get, ("labels", "annotations") if key == "metadata" else ())):
            if part.value is not None and not isinstance(part.value, dict):
                yield Problem(f"{show(part.value)} is not a mapping", "write 'key: value' pairs", source, part.line)
            for name, value in part.children.items():
                if not isinstance(value.value, str):
                    yield Problem(f"the value of {name} is not text", "put it in quotes", source, value.line)
        yield from _not_text(child, source)


@dataclass
class _Candidate:
    source: str
    objects: list[Object]
    """One, or the pods of a plain group."""
    verdict: Answer | None = None
    """If it would get no further than its submission."""
    also: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    workloads: list[Workload] = field(default_factory=list)


def foresee(
    caller: Caller, manifests: Sequence[Manifest], namespace: str, controller_namespace: str
) -> list[Explanation]:
    """One for each job among the manifests. `namespace` is for those with none."""
    return _Foresight(caller, manifests, namespace, controller_namespace).explain()


class _Foresight:
    def __init__(self, caller: Caller, manifests: Sequence[Manifest], namespace: str, home: str) -> None:
        self._caller, self._reader = caller, LineReader(caller, home)
        self._may = cache(caller.may)
        self._manifests = [Manifest(_in_namespace(obj, namespace, source), source) for obj, source in manifests]

    def explain(self) -> list[Explanation]:
        candidates = self._candidates()
        line = self._reader.read(*{each.objects[0]["metadata"]["namespace"] for each in candidates})
        for number, candidate in enumerate(candidates):
            self._admit(candidate, number)
            if line and not candidate.verdict and queue_label(candidate.objects[0]):
                self._size(candidate, line)
        infos: dict[str, WorkloadInfo] = {}
        if line:
            workloads = [workload for each in candidates for workload in each.workloads]
            owners = [obj for each in candidates for obj in each.objects]
            infos = {info.workload.uid: info for info in self._reader.infos(line, workloads, owners)}
            line = _with(line, infos.values())
            for info, why in self._moved(line, list(infos.values()), owners):
                infos[info.workload.uid], line = info, _with(line, [info])
                (candidate,) = (each for each in candidates if info.workload.uid in (one.uid for one in each.workloads))
                candidate.also.append(Finding(code=why.code, message=why.summary, source="fairtime, if it came now"))
        return [self._explanation(each, line, [infos[one.uid] for one in each.workloads]) for each in candidates]

    def _moved(
        self, line: Line, infos: Sequence[WorkloadInfo], owners: Sequence[Object]
    ) -> list[tuple[WorkloadInfo, Reason]]:
        """Those that list pools and would be sent to another, each as it would be there."""
        listing = [each for each in infos if len(each.pools) > 1 and not line.published.paused]
        there: dict[str, dict[str, WorkloadInfo]] = {each.workload.uid: {} for each in listing}
        for each in listing:
            for pool in each.pools:
                relabelled = replace(each.workload, local_queue=f"{each.queue}.{pool}")
                (there[each.workload.uid][pool],) = self._reader.infos(line, [relabelled], owners)
        choosers = [
            Chooser(uid, info.pool, {pool: each.job for pool, each in by_pool.items() if each.job})
            for info, (uid, by_pool) in zip(listing, there.items(), strict=True)
        ]
        plans = policy.plan(line.published.with_choosers(choosers, line.now), explain=False).values()
        return [(there[uid][move.pool], move.reason) for plan in plans for uid, move in plan.moves.items()]

    def _candidates(self) -> list[_Candidate]:
        found: dict[object, _Candidate] = {}
        for number, (obj, source) in enumerate(self._manifests):
            if is_job(obj):
                group = obj["kind"] == "Pod" and (obj["metadata"].get("labels") or {}).get(GROUP_LABEL)
                key = (obj["metadata"]["namespace"], group) if group else number
                found.setdefault(key, _Candidate(source, [])).objects.append(obj)
        if not found:
            kinds = ", ".join(dict.fromkeys(obj["kind"] for obj, _ in self._manifests))
            cause = f"there is no job in it{kinds and f', only {kinds}'}"
            raise InputError([Problem(cause, "give the manifest of a Job, a Pod or the like", "--filename")])
        return list(found.values())

    def _admit(self, candidate: _Candidate, number: int) -> None:
        for index, obj in enumerate(candidate.objects):
            admitted = self._dry_run(candidate, obj) or self._as_callers(obj)
            name = obj["metadata"].get("name") or f"{obj['metadata']['generateName']}*"
            # Jobs of one second are in line by name, and then by this.
            metadata = admitted["metadata"] | {"name": name, "uid": f"unsubmitted-{number:06}-{index}"}
            candidate.objects[index] = admitted | {"metadata": metadata}

    def _dry_run(self, candidate: _Candidate, obj: Object) -> Object | None:
        kind, namespace = Kind(obj["apiVersion"], obj["kind"]), obj["metadata"]["namespace"]
        try:
            if not self._may("create", kind, namespace):
                why = f"you may not create {kind.name}s in namespace {namespace}"
                candidate.gaps.append(Gap("Whether admission would take it", why))
                return None
            admitted, warnings = self._caller.dry_run(kind, obj)
        except ApiError as error:
            if error.status in _NOT_THE_JOBS_FAULT or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise
            if error.status == HTTPStatus.CONFLICT:  # That is found only once admission has passed it.
                candidate.also.append(_from_server("AlreadyExists", f"{error}. This is for a second one like it."))
            else:
                refusal = _from_server("Refused", str(error))
                candidate.verdict = Answer(outlook=Outlook.NEVER, layer=Layer.JOB, reason=refusal)
            return None
        candidate.also += [_from_server("Warning", warning) for warning in warnings]
        return admitted

    @cached_property
    def _user(self) -> str:
        return self._caller.user()

    def _as_callers(self, obj: Object) -> Object:
        """With no word from admission, a job that names nobody is taken to be the caller's."""
        metadata = {key: value for key, value in obj["metadata"].items() if key != "creationTimestamp"}
        annotations = {names.USER: self._user} | (metadata.get("annotations") or {})
        return obj | {"metadata": metadata | {"annotations": annotations}}

    def _size(self, candidate: _Candidate, line: Line) -> None:
        try:
            made = workloads_for(candidate.objects, line.now)
            for pod_set in made[0]["spec"]["podSets"] if made else ():  # Replicas share them.
                self._count_devices(candidate, pod_set, line)
            candidate.workloads = list(filter(None, map(read_workload, made)))
        except UnsizedError as error:
            advice = "Submit it, and ask again by its name."
            candidate.verdict = found(Outlook.UNKNOWN, None, "Unsized", f"Its size is not known: {error}.", advice)
        except MALFORMED as error:
            cause = f"the pods of this {candidate.objects[0]['kind']} cannot be read from it ({error!r})"
            raise InputError([Problem(cause, "compare it with an example of its kind", candidate.source)]) from None
        for workload in candidate.workloads[:1]:
            self._check_surroundings(candidate, workload)

    def _count_devices(self, candidate: _Candidate, pod_set: Object, line: Line) -> None:
        """Claims of a pool's DeviceClass become plain requests, since a researcher cannot read the classes."""
        spec, namespace = pod_set["template"]["spec"], candidate.objects[0]["metadata"]["namespace"]
        priced = {resource for pool in line.published.tree.pools for resource in pool.costs}
        containers, claims = list(spec["containers"]), spec.get("resourceClaims") or ()
        for name in filter(None, (claim.get("resourceClaimTemplateName") for claim in claims)):
            if not (template := self._find(DEVICE_TEMPLATE, Key(namespace, name))):
                candidate.gaps.append(Gap(f"The devices of ResourceClaimTemplate {name}", "it cannot be found"))
            for request in DEVICE_READERS[DEVICE_TEMPLATE](template) if template else ():
                if (resource := class_resource(request.device_class)) in priced:
                    containers.append({"resources": {"requests": {resource: request.devices}}})
        shared = [claim for claim in claims if "resourceClaimName" in claim]
        pod_set["template"] = pod_set["template"] | {
            "spec": spec | {"containers": containers, "resourceClaims": shared}
        }

    def _check_surroundings(self, candidate: _Candidate, workload: Workload) -> None:
        claims = dict.fromkeys(claim for each in workload.pod_sets for claim in each.claims)
        for name in claims:
            key = Key(workload.key.namespace, name)
            if not self._find(VOLUME_CLAIM, key) and self._may("get", VOLUME_CLAIM, key.namespace):
                message, advice = f"Its PersistentVolumeClaim {name} does not exist.", "Create it, or mend the name."
                candidate.verdict = found(Outlook.NEVER, Layer.JOB, Code.VOLUME_NOT_READY, message, advice)
                candidate.workloads = []
                return
        ties = {
            "volumes": claims or any(each.ephemeral for each in workload.pod_sets),
            "pod affinities": any({"podAffinity", "podAntiAffinity"} & {*each.affinity} for each in workload.pod_sets),
            "RuntimeClass": any(each.runtime_class for each in workload.pod_sets),
        }
        if tied := " and ".join(what for what, applies in ties.items() if applies):
            candidate.gaps.append(Gap(f"Which hosts suit its {tied}", "only the controller can tell"))

    def _find(self, kind: Kind, key: Key) -> Object | None:
        """Among the manifests, or else in the cluster."""
        ours = (obj for obj, _ in self._manifests if obj["kind"] == kind.name and "name" in obj["metadata"])
        return next((obj for obj in ours if Key.of(obj) == key), None) or self._reader.find(kind, key)

    def _explanation(self, candidate: _Candidate, line: Line | None, infos: Sequence[WorkloadInfo]) -> Explanation:
        obj = candidate.objects[0]
        namespace, group = obj["metadata"]["namespace"], (obj["metadata"].get("labels") or {}).get(GROUP_LABEL)
        facts = JobFacts(
            now=line.now if line else time.time(),
            kind="PodGroup" if group else obj["kind"],
            namespace=namespace,
            name=group or obj["metadata"]["name"],
            queue=queue_label(obj),
            queues=read_queues(self._reader.local_queues(namespace)),
            outage=self._reader.outage,
            tree=line.published.tree if line else None,
        )
        records = [_record_of(info, line) for info in infos] if line else []
        answers = explain_unsubmitted(facts, candidate.verdict, records)
        return Explanation(
            kind=facts.kind,
            namespace=namespace,
            name=facts.name,
            at=facts.now,
            manifest=candidate.source,
            answers=tuple(each.but(also=(*each.also, *candidate.also)) for each in answers),
            not_checked=tuple(Unread(what=gap.what, why=gap.why) for gap in (*candidate.gaps, *self._caller.gaps)),
        )


def _with(line: Line, infos: Iterable[WorkloadInfo]) -> Line:
    return line.with_jobs(entry_of(info, line.published.tree) for info in infos)


def _record_of(info: WorkloadInfo, line: Line) -> WorkloadRecord:
    """With the reason that the controller would record."""
    prospect = line.prospect(line.published.entries[info.workload.uid])
    reason = info.obstacle or prospect.reason
    return WorkloadRecord(
        name="",
        owner=f"{info.subject.kind.name} {info.subject.name}",
        queue=info.workload.local_queue,
        verdict=Remark(reason.code, str(reason), line.now, reason) if reason else None,
        user=info.job.user if info.job else "",
        prospect=prospect,
    )


def _in_namespace(obj: Object, default: str, source: str) -> Object:
    namespace = checked_namespace(str(obj["metadata"].get("namespace") or default), source)
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


def _from_server(code: str, message: str) -> Finding:
    return Finding(code=code, message=message, source="the API server")
