"""Helm, tied to one cluster or to none, and kept from the user's own settings."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from e2e.stack.errors import StackError
from e2e.stack.tools import CHECKOUT, ensure_helm

CHART = CHECKOUT / "manifests" / "chart"


@dataclass(frozen=True)
class Helm:
    home: Path
    kubeconfig: Path = Path(os.devnull)

    def __call__(self, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        env = {"HOME": str(self.home), "KUBECONFIG": str(self.kubeconfig)}
        result = subprocess.run([ensure_helm(), *args], env=env, capture_output=True, text=True, check=False)
        if check and result.returncode != 0:
            raise StackError(f"helm {' '.join(map(str, args))} failed: {result.stderr.strip()}")
        return result
