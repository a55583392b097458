"""Rewrites the manifests that are made from others. Run `python -m manifests.generate` after editing any of those."""

import subprocess
from pathlib import Path
from textwrap import indent

from e2e.stack.tools import ensure_control_plane

COMMAND = "python -m manifests.generate"
FOLDER = Path(__file__).parent

_RULE = """\
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fairtime
  namespace: fairtime-system
  labels:
    app.kubernetes.io/name: fairtime
    release: kube-prometheus-stack
spec:
  groups:
"""


def prometheus_rule() -> str:
    """The files of rules, as one object for the Prometheus Operator."""
    files = sorted((FOLDER / "monitoring").glob("*.rules.yaml"))
    groups = (file.read_text().partition("\ngroups:\n")[2] for file in files)
    return _header("the *.rules.yaml files beside it") + _RULE + indent("\n".join(groups), "  ")


def chart_base() -> str:
    """What kustomize builds. The Helm chart is an overlay on this, so that no object is written twice."""
    kubectl = ensure_control_plane() / "kubectl"
    paths = (FOLDER, FOLDER / "monitoring", FOLDER / "default-user", FOLDER / "watchdog")
    built = (subprocess.check_output([kubectl, "kustomize", path], text=True) for path in paths)
    return _header("the kustomize tree") + "---\n".join(built)


def _header(source: str) -> str:
    return f"# Generated from {source}. Do not edit; run: {COMMAND}\n"


if __name__ == "__main__":
    (FOLDER / "monitoring" / "prometheus-rule.yaml").write_text(prometheus_rule())
    (FOLDER / "chart" / "base.yaml").write_text(chart_base())
