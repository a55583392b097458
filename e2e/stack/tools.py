"""The programs that the stack runs: the control plane from conda-forge, and Kueue built from its pinned module."""

import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from e2e.stack.cache import cached, run_step
from e2e.stack.errors import StackError

CHECKOUT = Path(__file__).resolve().parents[2]

_CONTROL_PLANE = ("kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16", "prometheus=2.34.0")
_GO_MODULE = CHECKOUT / "e2e" / "kueue"
_KUEUE = "sigs.k8s.io/kueue"


@dataclass(frozen=True)
class KueueRelease:
    binary: Path
    config: Path
    """Kueue's own kustomize tree, from the same module version as the binary."""


def ensure_control_plane() -> Path:
    """The folder that holds etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl and prometheus."""
    return _conda_environment("control-plane", "Kubernetes, etcd and Prometheus", _CONTROL_PLANE)


def ensure_kueue() -> KueueRelease:
    pins = "".join((_GO_MODULE / name).read_text() for name in ("go.mod", "go.sum"))
    entry = cached("kueue", _platform() + pins, _build_kueue)
    return KueueRelease(binary=entry / "kueue", config=entry / "config")


def _platform() -> str:
    """Part of each key, since machines of different kinds may share a home folder."""
    return f"{platform.system()}-{platform.machine()}"


def _conda_environment(name: str, contents: str, packages: tuple[str, ...]) -> Path:
    def install(entry: Path) -> None:
        create = ["create", "--yes", "--prefix", str(entry), "--channel", "conda-forge", "--override-channels"]
        run_step(f"Installing {contents} from conda-forge", [_find_conda(contents), *create, *packages], entry)

    return cached(name, " ".join((_platform(), *packages)), install) / "bin"


def _find_conda(needed_for: str) -> str:
    # In an activated shell these commands are shell functions, and only the two variables name the programs.
    for candidate in ("micromamba", "mamba", "conda", os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE")):
        if candidate and (found := shutil.which(candidate)):
            return found
    raise StackError(f"Install micromamba (or mamba, or conda): it is needed to fetch {needed_for} from conda-forge.")


def _build_kueue(entry: Path) -> None:
    go, env = _find_go()
    env["GOWORK"] = "off"  # A go.work above the checkout would replace the pinned versions.
    build = [go, "build", "-v", "-o", str(entry / "kueue"), f"{_KUEUE}/cmd/kueue"]
    run_step("Building Kueue, which takes 5 to 10 minutes on 2 cores", build, entry, env, _GO_MODULE)
    locate = [go, "list", "-m", "-f", "{{.Dir}}", _KUEUE]
    source = Path(subprocess.check_output(locate, cwd=_GO_MODULE, env=os.environ | env, text=True).strip())
    # Not copytree: it would keep the module cache's read-only modes, and the entry could then not be deleted.
    for file in (source / "config").rglob("*"):
        if file.is_file():
            copy = entry / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _find_go() -> tuple[str, dict[str, str]]:
    """A Go that is new enough for the module, and the environment to run it in."""
    needed = _go_version((_GO_MODULE / "go.mod").read_text())
    if go := shutil.which("go"):
        reported = subprocess.run([go, "version"], capture_output=True, text=True, check=False).stdout
        if _go_version(reported) >= needed:
            return go, {}
    folder = _conda_environment("go", "Go", (f"go-nocgo>={'.'.join(map(str, needed))}",))
    # A GOROOT left over from an older Go would pair this compiler with the wrong standard library.
    return str(folder / "go"), {"GOROOT": "", "CGO_ENABLED": "0"}


def _go_version(text: str) -> tuple[int, ...]:
    """Reads a go.mod or the output of `go version`. No version at all sorts below every other."""
    found = re.search(r"\bgo ?(\d+(?:\.\d+)+)", text)
    return tuple(map(int, found[1].split("."))) if found else ()
