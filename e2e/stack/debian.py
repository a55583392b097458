"""Debian's packages, unpacked into the cache. That needs no root, installs nothing and starts no service."""

import platform
import shutil
from pathlib import Path

from e2e.stack.cache import cached, run_step
from e2e.stack.errors import StackError


def debian_root(name: str, contents: str, packages: tuple[str, ...]) -> Path:
    """The folder that stands for `/` in the packages, and in those that they need and this machine lacks."""

    def unpack(entry: Path) -> None:
        if not shutil.which("apt-get"):
            raise StackError(f"Run this on Debian: apt-get is needed to fetch {contents}.")
        # With package lists of its own, apt needs no root, and works where the machine's lists have been emptied.
        folder = entry / "apt"
        (folder / "partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}", "-o", "Debug::NoLocking=1"]
        run_step(f"Reading apt's package lists, for {contents}", [*apt, "update"], entry)
        fetch = ["install", "--download-only", "--reinstall", "--no-install-recommends", "--yes"]
        run_step(f"Fetching {contents}", [*apt, *fetch, *packages], entry)
        extract = ["find", str(folder), "-name", "*.deb", "-exec", "dpkg-deb", "--extract", "{}", str(entry), ";"]
        run_step(f"Unpacking {contents}", extract, entry)
        shutil.rmtree(folder)

    return cached(name, f"{platform.machine()} {platform.libc_ver()} {packages}", unpack)
