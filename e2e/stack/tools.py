"""The programs that the stack runs: some from conda-forge, the others built from the modules in `e2e/programs`."""

import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from e2e.stack.cache import cached, run_step
from e2e.stack.errors import StackError

CHECKOUT = Path(__file__).resolve().parents[2]

_CONTROL_PLANE = ("kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16", "prometheus=2.34.0")
_GO_MODULES = CHECKOUT / "e2e" / "programs"
# Debug symbols cost build time, and the tag leaves Prometheus' cloud SDKs out.
_GO_FLAGS = ("-gcflags=all=-dwarf=false", "-ldflags=-s -w", "-tags=remove_all_sd")


@dataclass(frozen=True)
class Release:
    binary: Path
    config: Path
    """The program's own kustomize tree, from the same version as the binary."""


@dataclass(frozen=True)
class Edit:
    """A change to one file of a program's source, for what it has no setting for."""

    file: str
    old: str
    new: str


def ensure_control_plane() -> Path:
    """The folder that holds etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl and prometheus."""
    return conda_environment("control-plane", "Kubernetes, etcd and Prometheus", _CONTROL_PLANE)


def ensure_kueue() -> Release:
    """The pinned version, unless FAIRTIME_KUEUE names a folder with another."""
    if not (chosen := os.environ.get("FAIRTIME_KUEUE")):
        return go_release("kueue")
    folder = Path(chosen).expanduser().absolute()
    release = Release(folder / "kueue", folder / "config")
    if not (shutil.which(release.binary) and (release.config / "default").is_dir()):
        raise StackError(
            f"FAIRTIME_KUEUE is {folder}, which must hold the program `kueue` and that version's folder `config`. "
            "Put both there, or unset it to use the pinned version."
        )
    return release


def ensure_prometheus_3() -> Path:
    return go_release("prometheus", config=None).binary


def ensure_helm() -> Path:
    return conda_environment("helm", "Helm", ("kubernetes-helm=4.2.0",)) / "helm"


def go_release(name: str, config: str | None = "config", edit: Edit | None = None) -> Release:
    """Builds the tool of `e2e/programs/<name>/go.mod`. `config` is the folder of its module to keep beside it."""
    module = _GO_MODULES / name
    pins = "".join((module / file).read_text() for file in ("go.mod", "go.sum"))
    key = f"{_platform()} {config} {pins}{edit or ''}"
    entry = cached(name, key, lambda entry: _build(module, config, edit, entry))
    return Release(entry / name, entry / "config")


def conda_environment(name: str, contents: str, packages: tuple[str, ...]) -> Path:
    """The folder that holds the packages' programs."""

    def install(entry: Path) -> None:
        create = ["create", "--yes", "--prefix", str(entry), "--channel", "conda-forge", "--override-channels"]
        run_step(f"Installing {contents} from conda-forge", [_find_conda(contents), *create, *packages], entry)

    return cached(name, " ".join((_platform(), *packages)), install) / "bin"


def _platform() -> str:
    """Part of each key, since machines of different kinds may share a home folder."""
    return f"{platform.system()}-{platform.machine()}"


def _find_conda(needed_for: str) -> str:
    # In an activated shell these commands are shell functions, and only the two variables name the programs.
    for candidate in ("micromamba", "mamba", "conda", os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE")):
        if candidate and (found := shutil.which(candidate)):
            return found
    raise StackError(f"Install micromamba (or mamba, or conda): it is needed to fetch {needed_for} from conda-forge.")


def _build(module: Path, config: str | None, edit: Edit | None, entry: Path) -> None:
    go, env = _find_go(module)
    env |= {"GOWORK": "off", "CGO_ENABLED": "0"}  # A go.work above the checkout would replace the pinned versions.

    def about_the_tool(field: str) -> str:
        ask = [go, "list", "-f", f"{{{{.Module.{field}}}}}", "tool"]
        return subprocess.check_output(ask, cwd=module, env=os.environ | env, text=True).strip()

    with TemporaryDirectory() as scratch:
        folder = Path(scratch) if edit else module
        if edit:
            _copy_edited(module, about_the_tool("Path"), Path(about_the_tool("Dir")), edit, folder)
        build = [go, "build", "-v", *_GO_FLAGS, "-o", str(entry / module.name), "tool"]
        run_step(f"Building {module.name}, which takes up to 10 minutes on 2 cores", build, entry, env, folder)
    if config is not None:
        _copy(Path(about_the_tool("Dir")) / config, entry / "config")


def _copy_edited(module: Path, path: str, source: Path, edit: Edit, folder: Path) -> None:
    """A copy of the module that builds its tool from an edited copy of the source."""
    _copy(module, folder)
    _copy(source, folder / "source")
    if edit.old not in (text := (source / edit.file).read_text()):
        raise StackError(f"{edit.file} of {path} no longer has {edit.old!r}. Fit the edit to the pinned version.")
    (folder / "source" / edit.file).write_text(text.replace(edit.old, edit.new))
    (folder / "go.mod").write_text(f"{(module / 'go.mod').read_text()}\nreplace {path} => ./source\n")


def _copy(source: Path, target: Path) -> None:
    """Not copytree: it would keep the module cache's read-only modes, and the copy could then not be deleted."""
    for file in source.rglob("*"):
        if file.is_file():
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _find_go(module: Path) -> tuple[str, dict[str, str]]:
    """A Go that is new enough for the module, and the environment to run it in."""
    needed = _go_version((module / "go.mod").read_text())
    if go := shutil.which("go"):
        reported = subprocess.run([go, "version"], capture_output=True, text=True, check=False).stdout
        if _go_version(reported) >= needed:
            return go, {}
    folder = conda_environment("go", "Go", (f"go-nocgo>={'.'.join(map(str, needed))}",))
    # A GOROOT left over from an older Go would pair this compiler with the wrong standard library.
    return str(folder / "go"), {"GOROOT": ""}


def _go_version(text: str) -> tuple[int, ...]:
    """Reads a go.mod or the output of `go version`. No version at all sorts below every other."""
    found = re.search(r"\bgo ?(\d+(?:\.\d+)+)", text)
    return tuple(map(int, found[1].split("."))) if found else ()
