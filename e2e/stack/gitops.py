"""The two judges of a BudgetTree's status: Argo CD's health check, and kstatus, the library that Flux goes by."""

import json
import os
import re
import subprocess
from pathlib import Path

from e2e.stack.access import Object
from e2e.stack.errors import StackError
from e2e.stack.helm import Helm
from e2e.stack.tools import CHECKOUT, conda_environment

_HEALTH_CHECK = CHECKOUT / "examples" / "gitops" / "argocd-health.yaml"


def ensure_argocd() -> Path:
    return conda_environment("argocd", "Argo CD", ("argocd-cli=3.4.3",)) / "argocd"


def argocd_health(stored: Object, folder: Path) -> tuple[str, str]:
    """The health and the message that the shipped check gives, under Argo CD's own command. It asks no cluster."""
    file = folder / "stored.json"
    file.write_text(json.dumps(stored))
    health = ["admin", "settings", "resource-overrides", "health", str(file), f"--argocd-cm-path={_HEALTH_CHECK}"]
    said = subprocess.check_output(
        [ensure_argocd(), *health], env={"HOME": str(folder), "KUBECONFIG": os.devnull}, text=True
    )
    if not (found := re.search(r"STATUS: (\w+)\nMESSAGE: (.*)", said)):
        raise StackError(f"Argo CD gave no health: {said}")
    return found[1], found[2]


def apply_and_wait(helm: Helm, namespace: str, obj: Object, seconds: int) -> str:
    """Current, InProgress or Failed: what kstatus says in the end. Helm's `--wait` runs it."""
    chart = helm.home / "chart"
    (chart / "templates").mkdir(parents=True, exist_ok=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: object, version: 1.0.0}")
    (chart / "templates" / "object.yaml").write_text(json.dumps(obj))
    flags = [f"--namespace={namespace}", "--install", "--wait=watcher", f"--timeout={seconds}s"]
    result = helm("upgrade", obj["metadata"]["name"], chart, *flags, check=False)
    if result.returncode == 0:
        return "Current"
    if not (found := re.search(r"status: (\w+)", result.stderr)):
        raise StackError(f"Helm gave no status: {result.stderr}")
    return found[1]
