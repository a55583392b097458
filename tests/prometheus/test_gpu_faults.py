"""The shipped rules for dcgm-exporter, under `promtool test rules`."""

import pytest

from e2e.stack.exporter import ROW_REMAP_FAILURE, XID
from tests.unit.monitoring.rules import FOLDER

RULES = FOLDER / "gpu-faults.rules.yaml"
FATAL = (46, 48, 62, 64, 74, 79, 95, 119, 120, 140)
DISPUTED = (63, 92, 94, 109, 121)
HARMLESS = (0, 13, 31, 43, 45, 68)
FIRING = 'count by (alertname, Hostname, xid) (ALERTS{alertstate="firing"})'


def gauge(values, metric=XID, **labels):
    """One value for each 15 seconds."""
    text = ",".join(f'{name}="{value}"' for name, value in ({"Hostname": "gpu-1", "gpu": 0} | labels).items())
    return {"series": f"{metric}{{{text}}}", "values": values}


def xid(code, alert="GpuXidFatal"):
    return [f'{{alertname="{alert}",Hostname="gpu-1",xid="{code}"}}']


CASES = {
    **{f"XID {code} is fatal": ([gauge(f"{code}x9")], {"1m": xid(code)}) for code in FATAL},
    **{f"XID {code} only alerts": ([gauge(f"{code}x9")], {"1m": xid(code, "GpuXidSuspect")}) for code in DISPUTED},
    **{f"XID {code} is silent": ([gauge(f"{code}x9")], {"1m": []}) for code in HARMLESS},
    "a harmless code does not hide a fatal one": ([gauge("0x4 79 13x500")], {"2m": xid(79), "2h": xid(79)}),
    "nor does it with a series for each code and pod": (
        [gauge("_ 79 stale", err_code=79, pod="a"), gauge("_ _ 45x500", err_code=45, pod="b")],
        {"1m": xid(79), "2h": xid(79)},
    ),
    "nor do a few failed scrapes": ([gauge("79 13x40 stale _x12 13x200")], {"30m": xid(79)}),
    "a flapping code fires throughout": ([gauge("79 0x3 " * 10)], {f"{at}m": xid(79) for at in range(1, 9)}),
    "a reset clears it for good": ([gauge("79x8 0x20 13x100")], {"1m": xid(79), "6m": [], "10m": []}),
    "so does a long absence": ([gauge("79x8 stale _x80 13x100")], {"10m": [], "30m": []}),
    "a failed remap is fatal": (
        [gauge("0x4 1x9", ROW_REMAP_FAILURE)],
        {"1m": [], "2m": ['{alertname="GpuRowRemapFailed",Hostname="gpu-1"}']},
    ),
}


@pytest.mark.parametrize(("series", "firing"), CASES.values(), ids=CASES)
def test_exactly_these_alerts_fire(check_rules, series, firing):
    checks = [
        {"expr": FIRING, "eval_time": at, "exp_samples": [{"labels": labels, "value": 1} for labels in alerts]}
        for at, alerts in firing.items()
    ]
    test = {"interval": "15s", "input_series": series, "promql_expr_test": checks}

    check_rules({"rule_files": [str(RULES)], "evaluation_interval": "1m", "tests": [test]})
