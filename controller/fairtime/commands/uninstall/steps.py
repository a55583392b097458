"""A change to one object, decided apart from making it so that a dry run can show it."""

from dataclasses import dataclass
from typing import NamedTuple

from fairtime.kube.api import Api
from fairtime.kube.kinds import Key, Kind, Object


class Patch(NamedTuple):
    change: Object
    subresource: str = ""


@dataclass(frozen=True)
class Step:
    subject: str
    """What people call the object."""
    actions: tuple[str, ...]
    kind: Kind
    key: Key
    version: str
    """Empty if the step is right whatever else has changed."""
    patches: tuple[Patch, ...]

    def take(self, api: Api) -> None:
        """Fails with a conflict if the object has changed since the step was decided."""
        version = self.version
        for change, subresource in self.patches:
            metadata = change.get("metadata", {}) | ({"resourceVersion": version} if version else {})
            written = api.patch(self.kind, self.key, change | {"metadata": metadata}, subresource)
            version = written["metadata"]["resourceVersion"]
