"""One identity on the API server: its kubeconfig, and plain requests made as it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import requests
import yaml

from e2e.stack.errors import StackError
from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session

Object = dict[str, Any]


@dataclass(frozen=True)
class Access:
    server: str
    ca: Path
    token: str = field(repr=False)

    @classmethod
    def read(cls, kubeconfig: Path) -> Self:
        """Reads what `write` wrote without a token file."""
        config = yaml.safe_load(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        return cls(cluster["server"], Path(cluster["certificate-authority"]), user["token"])

    @property
    def context(self) -> str:
        return f"fairtime-{self.server.rpartition(':')[2]}"

    def write(self, kubeconfig: Path, token_file: Path | None = None) -> None:
        if token_file:
            write_private(token_file, self.token)
        name = self.context
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": self.server, "certificate-authority": str(self.ca)}}],
            "users": [{"name": name, "user": {"tokenFile": str(token_file)} if token_file else {"token": self.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        write_private(kubeconfig, yaml.safe_dump(config))

    @cached_property
    def session(self) -> requests.Session:
        return direct_session(self.ca, self.token)

    def request(self, method: str, path: str, body: Object | None = None) -> requests.Response:
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        return self.session.request(method, self.server + path, json=body, headers={"Content-Type": kind}, timeout=30)

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        """Like `request`, but a refusal is an error."""
        response = self.request(method, path, body)
        if not response.ok:
            raise StackError(f"{method} {path} returned {response.status_code}: {response.text.strip()}")
        answer: Object = response.json()
        return answer

    def delete_in_turn(self, paths: Iterable[str]) -> None:
        """Waits for each to go: Kueue can leave its finalizer on a Topology that is deleted along with its flavor."""
        for path in paths:
            self.call("DELETE", path)
            eventually(partial(self._lacks, path), f"{path} to go")

    def _lacks(self, path: str) -> bool:
        return not self.request("GET", path).ok


def write_private(path: Path, text: str) -> None:
    """For the owner's eyes only, and in one step, so that no reader sees half a file."""
    draft = path.with_name(f".{path.name}.draft")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)
