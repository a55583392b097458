"""What the rest of the cluster adds to a job's pods, and asks of them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtime.kube import kinds
from fairtime.kube.kinds import Key, Kind, Object
from fairtime.kueue.observe import volumes
from fairtime.kueue.observe.volumes import Claim

READERS: Mapping[Kind, Callable[[Object], Any]] = {
    kinds.LIMIT_RANGE: lambda obj: obj["spec"].get("limits", []),
    kinds.RESOURCE_QUOTA: lambda obj: obj.get("spec", {}),
    kinds.RUNTIME_CLASS: lambda obj: {field: obj.get(field, {}) for field in ("overhead", "scheduling")},
    kinds.VOLUME_CLAIM: volumes.read_claim,
    kinds.VOLUME: volumes.read_volume,
    kinds.STORAGE_CLASS: volumes.read_storage_class,
}


@dataclass(frozen=True)
class Environment:
    namespaces: Mapping[str, Mapping[str, str]]
    """Each one's labels."""
    objects: Mapping[Kind, Mapping[Key, Any]]
    """As `READERS` made them."""

    def limits(self, namespace: str) -> list[Object]:
        return [entry for entries in self._by_namespace[kinds.LIMIT_RANGE, namespace] for entry in entries]

    def quotas(self, namespace: str) -> list[Object]:
        return self._by_namespace[kinds.RESOURCE_QUOTA, namespace]

    def runtime_class(self, name: str) -> Object:
        found: Object = self.objects[kinds.RUNTIME_CLASS].get(Key("", name), {})
        return found

    def claim(self, key: Key) -> Claim | None:
        return self.objects[kinds.VOLUME_CLAIM].get(key)

    @cached_property
    def _by_namespace(self) -> Mapping[tuple[Kind, str], list[Any]]:
        found = defaultdict(list)
        for kind in (kinds.LIMIT_RANGE, kinds.RESOURCE_QUOTA):
            for key in sorted(self.objects[kind]):
                found[kind, key.namespace].append(self.objects[kind][key])
        return found
