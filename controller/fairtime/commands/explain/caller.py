"""The API server as the person who asks sees it. A read that is refused leaves a gap, and ends nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from kubernetes.config.config_exception import ConfigException
from kubernetes.config.kube_config import list_kube_config_contexts

from fairtime.kube.api import Api, ApiError, Query
from fairtime.kube.kinds import Kind, Object
from fairtime.model.dossier import Gap

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Caller(Api):
    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        super().__init__(kubeconfig, context)
        self.gaps: list[Gap] = []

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
            whys = {HTTPStatus.FORBIDDEN: "you lack the right", HTTPStatus.NOT_FOUND: "not found in this cluster"}
            if error.status not in whys:
                raise
            if (gap := Gap(what, whys[HTTPStatus(error.status)])) not in self.gaps:
                self.gaps.append(gap)

    def default_namespace(self) -> str:
        """The one that kubectl would use."""
        with suppress(ConfigException):
            contexts, current = list_kube_config_contexts(self._kubeconfig and str(self._kubeconfig))  # type: ignore[no-untyped-call]
            chosen = next((each for each in contexts if each["name"] == self._context), current)
            return str(chosen["context"].get("namespace") or "default")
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
