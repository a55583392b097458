"""Whether someone is there to look."""

import os
import sys
import threading
import webbrowser


def attended() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and "CI" not in os.environ


def show(url: str) -> None:
    """Only on a desktop: elsewhere, `webbrowser` would start a text browser in the terminal."""
    desktop = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if desktop and attended() and "SSH_CONNECTION" not in os.environ:
        opener = threading.Thread(target=webbrowser.open, args=(url,), daemon=True)
        opener.start()
        opener.join(timeout=2)  # Some browsers return only when they are closed.
