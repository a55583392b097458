"""The client of a command that a researcher runs: who they are, where they work, and what they may do.

They may have few rights. So a read that is refused can leave a *gap* in the answer, and end nothing.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import yaml
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.kube_config import KUBE_CONFIG_DEFAULT_LOCATION, KubeConfigMerger

from fairtime.kube.api import Api, ApiError, Query
from fairtime.kube.kinds import Key, Kind, Object

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_WHO = Kind("authentication.k8s.io/v1", "SelfSubjectReview")
_MAY = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview")
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_WARNING = re.compile(r'\d{3} \S+ "(.*)"')
_WHYS = {HTTPStatus.FORBIDDEN: "you lack the right", HTTPStatus.NOT_FOUND: "not found in this cluster"}


class Gap(NamedTuple):
    """Something that could not be read."""

    what: str
    why: str


def read_contexts(kubeconfig: Path | None) -> tuple[dict[str, str], str | None]:
    """Each context's namespace, and the current one. Kubernetes' own list fails if none is current, as in many a fleet.

    There are none if the file cannot be read: connecting says why.
    """
    with suppress(ConfigException, OSError, TypeError, ValueError, LookupError, yaml.YAMLError):
        if merged := KubeConfigMerger(str(kubeconfig or KUBE_CONFIG_DEFAULT_LOCATION)).config:  # type: ignore[no-untyped-call]
            contexts = (each.value for each in merged["contexts"].value)
            namespaces = {each["name"]: each["context"].get("namespace") or "default" for each in contexts}
            return namespaces, merged.safe_get("current-context")
    return {}, None


class Caller(Api):
    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        super().__init__(kubeconfig, context)
        self.gaps: list[Gap] = []

    def user(self) -> str:
        """The name by which the API server, and so the admission policies, know the caller."""
        return str(self.create(_WHO, {"metadata": {}})["status"]["userInfo"]["username"])

    def may(self, verb: str, kind: Kind, namespace: str) -> bool:
        group = kind.api_version.rpartition("/")[0]
        asked = {"verb": verb, "group": group, "resource": self.plural(kind), "namespace": namespace}
        return bool(self.create(_MAY, {"metadata": {}, "spec": {"resourceAttributes": asked}})["status"]["allowed"])

    def dry_run(self, kind: Kind, obj: Object) -> tuple[Object, list[str]]:
        """The object as admission would leave it if it were created, and the warnings. A refusal is an `ApiError`."""
        query = {"dryRun": "All", "fieldValidation": "Strict"}
        with self._open("POST", self.path(kind, obj["metadata"]["namespace"]), obj, query) as response:
            quoted = filter(None, map(_WARNING.fullmatch, response.headers.getlist("Warning")))
            return json.loads(response.data), [re.sub(r"\\(.)", r"\1", each[1]) for each in quoted]

    def rows(self, kind: Kind, namespace: str, query: Query | None = None) -> dict[Key, Object]:
        """What `kubectl get` shows, by heading: far less to send and to parse than the objects.

        It comes from the API server's cache, which is milliseconds behind. From etcd, each object would be decoded.
        """
        query = {**(query or {}), "resourceVersion": "0", "includeObject": "None" if namespace else "Metadata"}
        with self._open("GET", self.path(kind, namespace), None, query, accept=_TABLE) as response:
            table = json.loads(response.data)
        headings = [column["name"] for column in table["columnDefinitions"]]
        rows = ((row, dict(zip(headings, row["cells"], strict=True))) for row in table["rows"] or ())
        return {Key(namespace, cells["Name"]) if namespace else Key.of(row["object"]): cells for row, cells in rows}

    def listing(self, kind: Kind, namespace: str = "", query: Query | None = None) -> list[Object] | None:
        """None if it is refused."""
        what = f"{kind.name}s" + (f" in namespace {namespace}" if namespace else "")
        with self.optional(what):
            return list(self.items(kind, namespace, query))
        return None

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status not in _WHYS:
                raise
            self.miss(what, _WHYS[HTTPStatus(error.status)])

    def miss(self, what: str, why: str) -> None:
        if (gap := Gap(what, why)) not in self.gaps:
            self.gaps.append(gap)

    def default_namespace(self) -> str:
        """The one that kubectl would use."""
        namespaces, current = read_contexts(self._kubeconfig)
        if namespace := namespaces.get(self._context or current or ""):
            return str(namespace)
        return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"

    def credentials(self) -> Object:
        """A kubeconfig for kr8s. Left to load its own, it would ignore `tokenFile` and run a login plugin again."""
        settings = self._client.configuration
        bearer = settings.auth_settings().get("BearerToken", {}).get("value") or ""
        user = {
            "token": bearer.rpartition(" ")[2],
            "client-certificate": settings.cert_file,
            "client-key": settings.key_file,
        }
        cluster = {
            "server": settings.host,
            "certificate-authority": settings.ssl_ca_cert,
            "insecure-skip-tls-verify": not settings.verify_ssl,
            "tls-server-name": settings.tls_server_name,
            "proxy-url": settings.proxy,
        }
        return {
            "clusters": [{"name": "it", "cluster": {key: value for key, value in cluster.items() if value}}],
            "users": [{"name": "it", "user": {key: value for key, value in user.items() if value}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
