"""Grants, `maxGpus` and a pause, on real Kueue."""

import time

from e2e.stack.waiting import eventually
from fairtime.model.wording import format_time

LONG = "10m"


def test_a_grant_starts_and_ends_by_itself_and_a_limit_binds_all_but_spare_jobs(lab):
    lab.add_hosts(1)
    tree = lab.tree([{"name": "a", "share": 3, "maxGpus": 2}, {"name": "b", "share": 1}])
    period = {"start": format_time(time.time() + 3), "end": format_time(time.time() + 13)}
    tree["spec"]["grants"] = [{"from": "a", "to": "b", "percentOfPool": 50, "reason": "a paper", **period}]
    assert lab.apply(tree)["status"] == "True"

    eventually(lambda: lab.standing("b")["share"] == 0.75, "the grant to start")
    lab.until_running(lab.submit("first", "a", 2, LONG), lab.submit("free", "a", 4, "0"))
    assert "at most 2 GPUs" in lab.until_told(lab.submit("second", "a", 1, LONG), "AtMaxGpus")
    eventually(lambda: lab.standing("b")["share"] == 0.25, "the grant to end")


def test_a_pause_holds_stops_and_quotas_and_outlasts_a_commit(lab):
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 9})
    lab.until_running(lab.submit("old", "a", 6, "0"))

    assert lab.fairtime("pause", "--reason", "[upgrade]").returncode == 0
    lab.commit({"a": 1, "b": 19})
    quotas = [lab.quota(team) for team in ("", "a", "b")]
    lab.until_told(lab.submit("owed", "b", 4, LONG), "Paused")
    lab.until_running(lab.submit("fits", "b", 2, LONG))
    assert (lab.stops(), [lab.quota(team) for team in ("", "a", "b")]) == ([], quotas)
    assert "[upgrade]" in lab.fairtime("status").stdout

    assert lab.fairtime("resume").returncode == 0
    lab.until_running("owed")
