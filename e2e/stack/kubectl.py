"""kubectl, tied to one cluster."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from e2e.stack.errors import StackError


class KubectlError(StackError, subprocess.CalledProcessError):
    """A CalledProcessError that shows what kubectl said."""

    def __str__(self) -> str:
        return f"kubectl {' '.join(self.cmd)} exited with status {self.returncode}: {self.stderr.strip()}"


@dataclass(frozen=True)
class Kubectl:
    binary: Path
    kubeconfig: Path
    cache: Path

    def __call__(self, *args: str, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
        argv = [str(self.binary), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.cache}", *args]
        result = subprocess.run(argv, input=input or "", capture_output=True, text=True, check=False)
        if check and result.returncode != 0:
            raise KubectlError(result.returncode, args, result.stdout, result.stderr)
        return result
