"""promtool, which conda-forge's Prometheus lacks. Debian's package has it."""

import shutil
from pathlib import Path

from e2e.stack.debian import debian_root

_PACKAGES = ("?or(?exact-name(prometheus),?exact-name(promtool))",)
"""A pattern for apt, since only later releases of Debian give it a package of its own."""


def ensure_promtool() -> Path:
    return Path(shutil.which("promtool") or debian_root("promtool", "promtool", _PACKAGES) / "usr" / "bin" / "promtool")
