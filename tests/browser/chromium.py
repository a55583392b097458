"""The machine's own Chromium, driven by Playwright."""

import os
import shutil
import warnings
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_MISSING = "THE WEB PAGE IS NOT TESTED IN A BROWSER: install Chromium, or set FAIRTIME_TEST_CHROMIUM to its path"


@contextmanager
def chromium():
    path = os.environ.get("FAIRTIME_TEST_CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if not path:
        warnings.warn(_MISSING, stacklevel=1)
        pytest.skip(_MISSING)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*_OFFLINE, "--no-proxy-server"])
        yield browser
        browser.close()
