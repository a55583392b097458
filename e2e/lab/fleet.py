"""Labs on several stacks, which follow one budget and report to one Prometheus."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from e2e.lab.lab import Lab
from e2e.stack import Stack
from e2e.stack.access import Object, write_private

LABEL = "cluster"


def join(store: Stack, cluster: str, port: int) -> list[str]:
    """Has the Prometheus of `store` scrape a cluster's controller, and returns the flags for that controller."""
    store.label_target(port, **{LABEL: cluster})
    store.scrape(*store.scraped_ports, port)
    selector = f'--prometheus-selector={LABEL}="{cluster}"'
    return [f"--prometheus-url={store.prometheus_url}", selector, f"--fleet-label={LABEL}"]


class Fleet:
    """Its labs have one name, and so the same pool and the same namespace."""

    def __init__(self, labs: Mapping[str, Lab], kubeconfig: Path) -> None:
        self.labs, self.kubeconfig = labs, kubeconfig
        """It has a context for each cluster, under the cluster's name. The first is the current one."""
        configs = {name: yaml.safe_load(lab.stack.kubeconfig.read_text()) for name, lab in labs.items()}
        merged = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [each["clusters"][0] for each in configs.values()],
            "users": [each["users"][0] for each in configs.values()],
            "contexts": [each["contexts"][0] | {"name": name} for name, each in configs.items()],
            "current-context": next(iter(labs)),
        }
        write_private(kubeconfig, yaml.safe_dump(merged))

    def commit(self, budgets: Mapping[str, float] | Sequence[Object], **policy: str) -> None:
        """Puts the same tree in force everywhere, with one shared pool."""
        for lab in self.labs.values():
            lab.commit(budgets, [lab.pool(shared=True)], **policy)
