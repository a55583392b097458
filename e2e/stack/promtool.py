"""promtool, which conda-forge's Prometheus lacks. Debian's package has it, and is unpacked without being installed."""

import platform
import shutil
import subprocess
from pathlib import Path

from e2e.stack.cache import cached, run_step
from e2e.stack.errors import StackError


def ensure_promtool() -> Path:
    if found := shutil.which("promtool"):
        return Path(found)
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise StackError("Put promtool on the PATH: it comes with Prometheus, and there is no apt-get to fetch it.")
    return cached("promtool", f"{platform.machine()} {platform.libc_ver()}", _unpack) / "usr" / "bin" / "promtool"


def _unpack(entry: Path) -> None:
    # With package lists of its own, apt needs no root, and works where the machine's lists have been emptied.
    apt = entry / "apt"
    (apt / "partial").mkdir(parents=True)
    own = ["-o", f"Dir::State::Lists={apt}", "-o", f"Dir::Cache={apt}"]
    run_step("Reading apt's package lists, for promtool", ["apt-get", *own, "update"], entry)
    split_off = subprocess.run(["apt-cache", *own, "show", "promtool"], capture_output=True, check=False).stdout
    package = "promtool" if split_off else "prometheus"
    run_step("Fetching promtool", ["apt-get", *own, "download", package], entry, cwd=apt)
    run_step("Unpacking promtool", ["dpkg-deb", "--extract", *apt.glob("*.deb"), entry], entry)
    shutil.rmtree(apt)
