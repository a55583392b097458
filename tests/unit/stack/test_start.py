import psutil
import pytest

from e2e.stack import Stack, StackError
from e2e.stack.tools import Release


def test_a_failed_start_shows_the_log_stops_the_rest_and_frees_the_folder(tmp_path, monkeypatch):
    for name, script in {"etcd": "echo no space left; exit 1", "prometheus": "exec sleep 600"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr("e2e.stack.stack.ensure_control_plane", lambda: tmp_path)
    monkeypatch.setattr("e2e.stack.kueue.ensure_kueue", lambda: Release(tmp_path, tmp_path))
    before = set(psutil.Process().children())

    for _ in range(2):
        with pytest.raises(StackError, match=r"(?s)etcd exited .*no space left"):
            Stack(tmp_path / "stack").start()

    assert set(psutil.Process().children()) <= before
