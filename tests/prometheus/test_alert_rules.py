"""Every shipped alert under `promtool test rules`: when it fires, once for both replicas, and when it does not."""

from typing import NamedTuple

import pytest

from tests.unit.monitoring.rules import ALERTS, FILES

JOB = {"name": "Job evals/nightly"}
TEAM = {"pool": "training", "budget": "evals"}
NODE = {"pool": "training", "node": "gpu-1"}
DEMO = {"pool": "training", "name": "demo"}
GPU = {"Hostname": "gpu-1", "gpu": "0"}


class Case(NamedTuple):
    story: str
    series: list
    at: str
    labels: dict | None = None
    """Those of the one alert that fires, or None if none does."""
    summary: str = ""


def series(metric, values, **labels):
    """One value for each minute."""
    text = ",".join(f'{name}="{value}"' for name, value in labels.items())
    return [{"series": f"{metric}{{{text}}}", "values": values}]


def both(metric, values, standby=None, **labels):
    name = f"fairtime_{metric}"
    return series(name, values, instance="a", **labels) + series(name, standby or values, instance="b", **labels)


def coverage(actual, expected=1, filled=0):
    figures = {"coverage": actual, "expected_coverage": expected, "filled": filled}
    return [each for name, value in figures.items() for each in both(f"usage_{name}", f"{value}x60")]


def team(owed, held):
    return both("gpus_owed", owed, **TEAM) + both("gpus_held", held, **TEAM)


def lasting(metric, labels, summary):
    """The cases of an alert on a gauge that is there only while something is wrong."""
    return [
        Case("it lasts", both(metric, "1x10", **labels), "8m", labels, summary),
        Case("it passes", both(metric, "1x3 stale", **labels), "8m"),
    ]


def late(values):
    return both("reserved_start_late_seconds", values, pool="training", **JOB)


def stops(values, reason):
    return both("stops_total", values, "0x60", reason=reason)


PAUSED = both("paused", "1x700")
BYPASSED = both("bypassed", "1x700")
WEST_AWAY = both("fleet_current", "0x20", member="west") + both("fleet_current", "1x20", member="east")
CASES = {
    "FairtimeControllerDown": [
        Case("both replicas are gone", both("leader", "1x5 stale", "0x5 stale"), "12m", {}),
        Case("neither leads", both("leader", "0x10"), "6m", {}),
        Case("a bypass keeps both from leading", both("leader", "0x10") + BYPASSED, "6m"),
        Case("the standby takes over", both("leader", "1x5 stale", "0x6 1x10"), "12m"),
    ],
    "FairtimeControllerStalled": [
        Case(
            "one loop hangs",
            both("last_pass_timestamp_seconds", "0+60x20", "0+60x4 240x15"),
            "15m",
            {"instance": "b"},
            "The replica b of fairtime is up, and finishes no cycle.",
        ),
        Case("both pass", both("last_pass_timestamp_seconds", "0+60x20"), "15m"),
        Case("scrapes are rare", both("last_pass_timestamp_seconds", "0 _x3 240 _x3 480 _x3 720"), "15m"),
    ],
    "FairtimePoolFailed": [
        Case(
            "one pool keeps failing",
            both("pool_failed", "1x10", pool="training") + both("pool_failed", "0x10", pool="serving"),
            "8m",
            {"pool": "training"},
            "An error keeps fairtime from acting in pool training, so no job starts there.",
        ),
        Case("the job that set it off ends", both("pool_failed", "1x3 0x10", pool="training"), "8m"),
    ],
    "FairtimePaused": [
        Case("the pause lasts", PAUSED, "65m", {}),
        Case("it is resumed", both("paused", "1x50 0x20"), "65m"),
    ],
    "FairtimeBypassed": [
        Case("the bypass lasts", BYPASSED, "35m", {}),
        Case("it is ended", both("bypassed", "1x20 0x20"), "35m"),
    ],
    "FairtimeBudgetInvalid": [
        Case("the tree stays invalid", both("tree_valid", "0x20"), "12m", {}),
        Case("it is missing for one sync", both("tree_valid", "0x3 1x20"), "12m"),
    ],
    "FairtimeUsageStale": [
        Case("readings fail or are refused", both("usage_current", "0x20"), "18m", {}),
        Case("Prometheus restarts", both("usage_current", "0x5 1x20"), "18m"),
    ],
    "FairtimeFleetStale": [
        Case(
            "a cluster is away",
            WEST_AWAY,
            "18m",
            {"member": "west"},
            "Shared pools take turns on old figures of cluster west.",
        ),
        Case("the store is away, which has its own alert", WEST_AWAY + both("usage_current", "0x20"), "18m"),
        Case("its controller restarts", both("fleet_current", "0x5 1x20", member="west"), "18m"),
    ],
    "FairtimeUsageGap": [
        Case("a hole of 6 hours", coverage(162 / 168), "40m", {}, "Nobody is charged for 3.571% of the usage window."),
        Case("a hole of 1 hour", coverage(167 / 168), "40m"),
        Case("the daily totals fill it", coverage(1, filled=6 / 168), "40m"),
        Case("the graver alert fires", coverage(1 / 7), "40m"),
    ],
    "FairtimeRetentionTooShort": [
        Case(
            "1 day of history for 7",
            coverage(1, filled=6 / 7),
            "40m",
            {},
            "Prometheus has dropped, or never had, 85.71% of the usage window.",
        ),
        Case("the install is 1 day old", coverage(1 / 7, expected=1 / 7), "40m"),
        Case("a hole that counted twice would be enough", coverage(0.93), "40m"),
    ],
    "FairtimeTeamUnderserved": [
        Case(
            "it is kept waiting",
            team("12x700", "4x700"),
            "11h",
            TEAM,
            "Team evals holds under half of what it is due in pool training.",
        ),
        Case("it waits for one window", team("16x490 0x200", "0x490 16x200"), "11h"),
        Case("it holds most of its due", team("6x700", "10x700"), "11h"),
        Case("fairtime is paused", team("12x700", "4x700") + PAUSED, "11h"),
        Case("it is bypassed", team("12x700", "4x700") + BYPASSED, "11h"),
    ],
    "FairtimeWindowBroken": [
        Case("one breaks", stops("0x5 1x50", "WindowBroken"), "10m", {}),
        Case("it was long ago", stops("0x5 1x50", "WindowBroken"), "45m"),
        Case("the leader restarts", stops("3x5 0x50", "WindowBroken"), "10m"),
        Case("turns end", stops("0+1x50", "TurnOver"), "10m"),
    ],
    "FairtimeStopStuck": lasting("stop_overdue", JOB, "Job evals/nightly was stopped, and still holds its GPUs."),
    "FairtimeRepeatedStops": [
        Case(
            "it goes back and forth",
            both("job_stops", "1x4 2x4 3x4 4x4 5x4 6x4 stale", **JOB),
            "31m",
            JOB,
            "Job evals/nightly was stopped at least 5 times in an hour.",
        ),
        Case("a long job takes turns", both("job_stops", "40x15 41x15 42x15 43x15", **JOB), "60m"),
        Case("a new job takes its name", both("job_stops", "9x10 stale _x5 1x10", **JOB), "20m"),
    ],
    "FairtimeAdmittedWithoutPods": lasting(
        "admitted_without_pods", JOB, "Job evals/nightly holds GPUs, and none of its pods runs."
    ),
    "FairtimeReservedStartMissed": [
        Case(
            "it is well past",
            late("0+60x20"),
            "15m",
            JOB | {"pool": "training"},
            "Job evals/nightly is 15m 0s past its reserved start.",
        ),
        Case("its victims take their grace period", late("0+60x6 stale"), "6m"),
        Case("fairtime is paused", late("0+60x20") + PAUSED, "15m"),
        Case("it is bypassed", late("0+60x20") + BYPASSED, "15m"),
    ],
    "FairtimeReservationNotWhole": [
        Case(
            "windows are in its way",
            both("reservation_not_whole", "1x10", **DEMO),
            "8m",
            DEMO,
            "The dated reservation demo will not have all of its GPUs in pool training in time.",
        ),
        Case("a failed host is replaced", both("reservation_not_whole", "0 1x2 0x10", **DEMO), "8m"),
    ],
    "FairtimeDrainOverdue": lasting("drain_overdue", NODE, "The sick host gpu-1 should be empty by now."),
    "FairtimeDrainBrakeOn": [
        Case(
            "it holds",
            both("drain_brake", "1x10", pool="training") + both("drain_brake", "0x10", pool="serving"),
            "8m",
            {"pool": "training"},
            "So many hosts of pool training look sick that no more of them drain.",
        ),
        Case("it is off", both("drain_brake", "0x10", pool="training"), "8m"),
    ],
    "FairtimeFaultsUnreadable": [
        Case("reads keep failing", both("alerts_current", "0x20"), "18m", {}),
        Case("they recover", both("alerts_current", "0x5 1x20"), "18m"),
    ],
    "FairtimeFaultOnUnknownHost": lasting(
        "alert_unknown_host",
        {"alert": "GpuXidFatal", "host": "dcgm-x7k2p"},
        "GpuXidFatal fires for the host 'dcgm-x7k2p', which fits no one Node.",
    ),
    "GpuXidFatal": [
        Case(
            "a GPU falls off the bus",
            series("DCGM_FI_DEV_XID_ERRORS", "79x5", **GPU),
            "3m",
            GPU | {"xid": "79"},
            "GPU 0 reported XID 79, and needs a reset or a repair.",
        ),
        Case("an application faults", series("DCGM_FI_DEV_XID_ERRORS", "13x5", **GPU), "3m"),
    ],
    "GpuRowRemapFailed": [
        Case(
            "one fails",
            series("DCGM_FI_DEV_ROW_REMAP_FAILURE", "1x5", **GPU),
            "3m",
            GPU,
            "GPU 0 could not remap a failing row of memory, and needs replacing.",
        ),
        Case("none has", series("DCGM_FI_DEV_ROW_REMAP_FAILURE", "0x5", **GPU), "3m"),
    ],
    "GpuXidSuspect": [
        Case(
            "a disputed code",
            series("DCGM_FI_DEV_XID_ERRORS", "63x5", **GPU),
            "3m",
            GPU | {"xid": "63"},
            "GPU 0 reported XID 63, which may be a hardware fault.",
        ),
        Case("a fatal code", series("DCGM_FI_DEV_XID_ERRORS", "79x5", **GPU), "3m"),
    ],
}


def as_test(alert, case):
    rule, expected = ALERTS[alert], []
    if case.labels is not None:
        annotations = rule["annotations"] | ({"summary": case.summary} if case.summary else {})
        expected = [{"exp_labels": rule["labels"] | case.labels, "exp_annotations": annotations}]
    check = {"alertname": alert, "eval_time": case.at, "exp_alerts": expected}
    return {"name": case.story, "interval": "1m", "input_series": case.series, "alert_rule_test": [check]}


@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_fires_when_it_should_and_not_otherwise(check_rules, alert):
    assert {case.labels is None for case in CASES[alert]} == {True, False}

    check_rules({"rule_files": list(map(str, FILES)), "tests": [as_test(alert, case) for case in CASES[alert]]})
