"""One budget over two real clusters, with one real Prometheus as their common store."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.lab.load import Load, Mix, broken_windows, percent_held
from e2e.stack.waiting import eventually

pytestmark = pytest.mark.flags("--totals-interval=2s")

MIX = Mix(gpus=(2,), windows=(3,), seconds=(15, 25))
LONG = "10m"


def clusters(lab):
    return {each["name"]: each for each in lab.status()["summary"].get("fleet", {}).get("clusters", ())}


def used_in(lab, cluster, team):
    pools = clusters(lab).get(cluster, {}).get("pools", [{}])
    return pools[0].get("usedGpuSeconds", {}).get(team, 0)


def fleet_use(lab):
    return {each["name"]: 100 * each.get("use", 0) for each in lab.status()["summary"]["fleet"]["budgets"]}


def test_a_team_that_can_use_one_of_two_equal_clusters_gets_its_quarter_of_both(fleet):
    east, west = fleet.labs.values()
    for lab in (east, west):
        lab.add_hosts(2)
    fleet.commit({"tied": 25, "roaming": 75}, usageWindow="3m", maxMinRuntime="1m")
    demands = {east: {"tied": 16, "roaming": 16}, west: {"roaming": 24}}
    began = time.time()

    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda lab: Load(lab, seed=1, mix=MIX).sustain(demands[lab], seconds=75), demands))

    held = percent_held([*east.runs(), *west.runs()], began, time.time())
    print(f"held {held}")
    assert held["tied"] == pytest.approx(25, abs=5)  # With each cluster for itself it would be 12.5.
    assert broken_windows(east) == broken_windows(west) == []

    for lab in (east, west):
        lab.clear()
    eventually(lambda: not (east.running() or west.running()), "the jobs to go")
    held = percent_held([*east.runs(), *west.runs()], began, time.time())
    eventually(lambda: fleet_use(east) == pytest.approx(held, abs=2) == fleet_use(west), "both to have measured that")


def test_no_cluster_waits_for_another_or_for_the_store(fleet, replicas, west):
    (here, there), (far, _) = fleet.labs.values(), west
    for lab in (here, there):
        lab.add_hosts(1)
    fleet.commit({"heavy": 1, "light": 1}, usageWindow="10m")
    there.until_running(there.submit("fills", "heavy", 8, LONG))
    eventually(lambda: used_in(here, "west", "heavy") >= 40, "east to count what west was used for")
    assert (here.standing("heavy")["standing"], here.standing("heavy").get("usedGpuSeconds", 0)) == (2, 0)

    far.kill()
    eventually(lambda: "stopped reporting" in clusters(here)["west"].get("problem", ""), "west to be missed")
    last = used_in(here, "west", "heavy")
    assert last >= 40
    assert [replicas.metric("fairtime_fleet_current", member=name) for name in ("east", "west")] == [1, 0]

    far.stack.stop_component("prometheus")
    try:
        flags = replicas.args()
        replicas.stop()
        here.submit("older", "heavy", 8, "5s")
        time.sleep(1)  # Ages are kept to the second.
        here.submit("owed", "light", 8, "5s")
        replicas.only(*flags)

        here.until_running("owed")
        eventually(lambda: "cannot reach" in clusters(here)["west"].get("problem", ""), "the store to be missed")
        assert (here.runs()[0].job, used_in(here, "west", "heavy")) == ("owed", last)
    finally:
        far.stack.start_component("prometheus")


def test_what_the_store_loses_is_filled_in_from_a_clusters_totals_and_read_by_the_other(fleet):
    east, west = fleet.labs.values()
    east.add_hosts(1)
    fleet.commit({"a": 1}, usageWindow="10m")
    east.until_running(east.submit("long", "a", 8, LONG))
    eventually(lambda: used_in(west, "east", "a") >= 8 * 15, "some usage")

    west.stack.wipe_prometheus()
    wiped = time.time()

    # Remembered figures would lack the time until the first new scrape, and would not be called filled.
    eventually(lambda: used_in(west, "east", "a") >= 8 * (wiped + 10 - east.runs()[0].start), "usage to go on")
    summary, held_for = east.status()["summary"], time.time() - east.runs()[0].start
    assert 15 <= summary["filled"] * 600 <= summary["coverage"] * 600
    assert 8 * (held_for - 6) <= east.standing("a")["usedGpuSeconds"] <= 8 * (held_for + 2)
