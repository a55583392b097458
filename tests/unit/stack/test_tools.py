import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.stack import StackError
from e2e.stack.cache import cache_folder, cached
from e2e.stack.tools import ensure_control_plane, ensure_kueue


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """An empty cache, and a PATH that holds only the scripts that a test puts there."""
    monkeypatch.setenv("FAIRTIME_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("FAIRTIME_KUEUE", raising=False)
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    monkeypatch.delenv("CONDA_EXE", raising=False)

    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return add


def test_without_conda_one_line_says_what_to_install():
    with pytest.raises(StackError, match=r"^Install micromamba [^\n]*$"):
        ensure_control_plane()


def test_a_failed_install_shows_what_the_installer_said(programs):
    programs("conda", "echo no route to the channel; exit 1")

    with pytest.raises(StackError, match="no route to the channel"):
        ensure_control_plane()


def test_a_go_that_is_too_old_is_passed_over_for_conda_forges(programs):
    programs("go", "echo go version go1.9.7 linux/amd64")

    with pytest.raises(StackError, match="needed to fetch Go"):
        ensure_kueue()


def test_a_ready_kueue_is_taken_as_it_is_and_an_incomplete_one_is_refused(programs, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTIME_KUEUE", str(tmp_path))
    programs("kueue", "")
    with pytest.raises(StackError, match="must hold the program `kueue` and that version's folder `config`"):
        ensure_kueue()

    (tmp_path / "config" / "default").mkdir(parents=True)
    assert ensure_kueue().binary == tmp_path / "kueue"


def test_an_interrupted_install_starts_again_from_nothing():
    def interrupted(entry):
        entry.mkdir()
        (entry / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("tool", "1.0", interrupted)

    assert not (cached("tool", "1.0", lambda entry: entry.mkdir()) / "half").exists()


def test_concurrent_callers_install_each_version_once():
    filled = []

    def fill(entry):
        filled.append(entry)
        time.sleep(0.1)
        entry.mkdir()

    with ThreadPoolExecutor(6) as pool:
        entries = set(pool.map(lambda version: cached("tool", version, fill), ["1.0", "2.0"] * 3))

    assert len(filled) == len(entries) == 2


def test_the_cache_follows_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_folder() == tmp_path / "cache"
    monkeypatch.delenv("FAIRTIME_CACHE")
    assert cache_folder() == tmp_path / "xdg" / "fairtime"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache_folder() == tmp_path / ".cache" / "fairtime"
