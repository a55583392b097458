"""A team's pod template, from a file or from a ConfigMap.

Kubernetes has a kind PodTemplate, but its built-in roles let nobody in a namespace read or write one. Only the parts
that the flags are merged into are checked here. The API server judges the rest, as strictly as it does for kubectl.
"""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from fairtime.budget.document import read_documents, read_text
from fairtime.commands.submit.request import refusal
from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP, Key, Object
from fairtime.kueue.names import QUEUE_LABEL
from fairtime.kueue.reader import find
from fairtime.model.errors import InputError, Problem, show

_PREFIX = "fairtime-template-"
_SHAPE = "write a pod's `metadata` and `spec`, as under a Job's `template`"


class _Named(BaseModel):
    name: str


class _Mount(_Named):
    path: str = Field(alias="mountPath")


class _Resources(BaseModel):
    limits: dict[str, str | float] = {}
    requests: dict[str, str | float] = {}
    claims: list[_Named] = []


class _Container(BaseModel):
    env: list[_Named] = []
    mounts: list[_Mount] = Field([], alias="volumeMounts")
    resources: _Resources = _Resources()


class _Volume(_Named):
    claim: dict[str, object] = Field({}, alias="persistentVolumeClaim")


class _Spec(BaseModel):
    containers: Annotated[list[_Container], Field(min_length=1)] = []
    init_containers: list[_Container] = Field([], alias="initContainers")
    volumes: list[_Volume] = []
    claims: list[_Named] = Field([], alias="resourceClaims")
    selector: dict[str, str] = Field({}, alias="nodeSelector")


class _Metadata(BaseModel):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Template(BaseModel, extra="forbid"):
    api_version: str = Field("", alias="apiVersion")
    kind: str = ""
    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: object = None


def load_template(api: Api, namespace: str, team: str, asked: str | None) -> tuple[Object, str | None]:
    """The template and where it is from. With none, it is empty."""
    if asked == "none":
        return {}, None
    if asked and ("/" in asked or asked.endswith((".yaml", ".yml", ".json"))):
        return read_template(read_text(Path(asked)), asked), asked
    key = Key(namespace, _PREFIX + (asked or team))
    if not (stored := find(api, CONFIG_MAP, key)):
        if asked:
            cause = f"namespace {namespace} has no ConfigMap {show(key.name)}"
            raise refusal("--template", cause, "name one that it has, or a file such as ./template.yaml")
        return {}, None
    source, files = f"ConfigMap {key}", [*stored.get("data", {}).values()]
    if len(files) != 1:
        raise refusal(source, f"it has {len(files)} entries", "give it one, which is the pod template")
    return read_template(files[0], source), source


def read_template(text: str, source: str) -> Object:
    documents = [each for each in read_documents(text, source) if each.root.value is not None]
    if len(documents) != 1 or not isinstance(documents[0].root.value, dict):
        raise refusal(source, "it is not one pod template", _SHAPE)
    root, problems = documents[0].root, documents[0].problems

    def complain(path: tuple[str | int, ...], cause: str, fix: str) -> None:
        problems.append(Problem(cause, fix, source, root.trail(path)[-1].line))

    if root.value.get("kind", "Pod") != "Pod":
        complain(("kind",), f"its kind is {show(root.value['kind'])}", _SHAPE)
    try:
        if QUEUE_LABEL in _Template.model_validate(root.value).metadata.labels:
            complain(("metadata", "labels", QUEUE_LABEL), "a template names no queue", "remove this, and give --queue")
    except ValidationError as error:
        for each in error.errors():
            fix = "put the value in quotes" if each["type"] == "string_type" else _SHAPE
            cause = each["msg"].partition(" or instance of ")[0].lower()  # The rest names a class of this file.
            complain(each["loc"], f"{'.'.join(map(str, each['loc']))}: {cause}", fix)
    if problems:
        raise InputError(problems)
    template: Object = root.value
    return template
