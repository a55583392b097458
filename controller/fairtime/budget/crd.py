"""Prints the BudgetTree's CustomResourceDefinition."""

from typing import Any

import yaml

from fairtime.budget.schema import GROUP, KIND, VERSION, schema_at, tree_schema

REGENERATE = "python -m fairtime.budget.crd > manifests/crd.yaml"

_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
    {"name": "Revision", "type": "string", "jsonPath": ".status.revision"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
]
_UNSEEN = {"observedGeneration": -1}
"""The status of a new tree. Flux and Helm take an object with no status at all for one that is ready."""


def _served_schema() -> dict[str, Any]:
    """The API server checks an object's envelope itself, and lets a CRD constrain only the name."""
    envelope = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object", "properties": {"name": schema_at(("metadata", "name"))}},
    }
    schema = tree_schema()
    status = schema["properties"]["status"] | {"default": _UNSEEN}
    return schema | {"properties": schema["properties"] | envelope | {"status": status}, "required": ["spec"]}


def render() -> str:
    singular = KIND.lower()
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": KIND, "singular": singular, "plural": f"{singular}s", "shortNames": ["bt"]},
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": _COLUMNS,
                    "schema": {"openAPIV3Schema": _served_schema()},
                }
            ],
        },
    }
    return f"# Generated. Do not edit; run: {REGENERATE}\n{yaml.safe_dump(crd, sort_keys=False, width=100)}"


if __name__ == "__main__":
    print(render(), end="")
