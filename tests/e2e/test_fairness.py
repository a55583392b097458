"""Protection, fairness and stops under seeded random load, judged from the Workloads' own history."""

import time

import pytest

from e2e.lab.load import Load, Mix, broken_windows, percent_held, pointless_stops

MIX = Mix(gpus=(1, 2, 2, 4), windows=(3, 5, 8), seconds=(10, 25))

pytestmark = pytest.mark.flags("--settle=2s")


def test_three_hungry_teams_get_their_shares_with_no_broken_window_and_no_pointless_stop(lab):
    shares = {"large": 60, "medium": 30, "small": 10}
    lab.add_hosts(4)
    lab.commit(shares, usageWindow="3m", maxMinRuntime="1m")
    began = time.time()

    Load(lab, seed=1, mix=MIX).sustain({"large": 32, "medium": 28, "small": 24, "spare": 4}, seconds=90)

    ended = time.time()
    held = percent_held(lab.runs(), began, ended)
    print(f"held {held}, {len(lab.stops())} stops, {len(lab.runs())} runs")
    assert held == pytest.approx(shares, abs=5)
    assert lab.stops()
    assert broken_windows(lab) == []
    assert pointless_stops(lab, within=30, before=ended - 30) == []


def test_a_team_that_was_idle_for_a_usage_window_then_holds_well_above_its_share(lab):
    lab.add_hosts(2)
    lab.commit({"busy": 1, "rested": 1}, usageWindow="40s", maxMinRuntime="1m")
    load = Load(lab, seed=2, mix=Mix(gpus=(2,), windows=(3,), seconds=(30, 60)))
    load.sustain({"busy": 20}, seconds=40)
    returned = time.time()

    load.sustain({"busy": 20, "rested": 20}, seconds=22)

    held = percent_held(lab.runs(), returned + 6, time.time())
    print(f"held {held}")
    assert 65 <= held["rested"] < 100  # Without usage it would be 50. The heavy team is slowed, not shut out.
    assert broken_windows(lab) == []
