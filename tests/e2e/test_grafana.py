"""Each query of the Grafana dashboard, on real Prometheus, while it scrapes both replicas of a busy controller."""

import json
import math
import re
import time
from string import Template

import pytest

from e2e.lab.fleet import join
from e2e.stack.controller import MANIFESTS
from e2e.stack.exporter import Exporter
from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session
from tests.e2e.test_growth import GROWS

DASHBOARD = json.loads((MANIFESTS / "monitoring" / "dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}


class Positive:
    def __eq__(self, value):
        return value > 0


@pytest.fixture
def exporter(stack):
    with Exporter() as exporter:
        stack.scrape(*stack.scraped_ports, exporter.port)
        yield exporter
        stack.scrape(*stack.scraped_ports - {exporter.port})


def ask(stack, endpoint, **params):
    answer = direct_session().get(f"{stack.prometheus_url}/api/v1/{endpoint}", params=params, timeout=10).json()
    assert answer["status"] == "success", answer
    return answer["data"]


def shown(stack, panel, variables):
    """The panel's values now, by legend."""
    values = {}
    for target in panel["targets"]:
        for series in ask(stack, "query", query=Template(target["expr"]).substitute(variables))["result"]:
            legend = target.get("legendFormat", "").replace("{{", "{").replace("}}", "}").format(**series["metric"])
            assert legend not in values, f"{panel['title']} shows {legend!r} twice"
            values[legend] = float(series["value"][1])
    return values


def choices(stack, name, variables):
    (query,) = (each["query"] for each in DASHBOARD["templating"]["list"] if each["name"] == name)
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", Template(query).substitute(variables)).groups()
    return ask(stack, f"label/{label}/values", **{"match[]": selector})


def test_every_panel_shows_what_is_so(lab, stack, replicas, exporter):
    began, pool = time.time(), lab.name
    replicas.start(name="second")
    empty, *_ = lab.add_hosts(3)
    lab.commit({"a": 1, "b": 3}, usageWindow="10m", idleAfter="2s")
    assert lab.fairtime("drain", empty, "--reason=a fan").returncode == 0
    lab.until_running(lab.submit("filler", "b", 8, "0"), lab.submit("long", "a", 8, "1h"))
    (idle,) = lab.running_pods(lab.submit("idle", "a", 4, "1h"))
    lab.delete("filler")
    owner = {"namespace": lab.name, "pod": idle["metadata"]["name"]}
    for gpu in range(4):
        exporter.set("DCGM_FI_DEV_GPU_UTIL", 90 if gpu else 0, [idle["spec"]["nodeName"]], UUID=str(gpu), **owner)
    lab.until_running(lab.submit("small", "b", 2, "0"))
    assert lab.fairtime("drain", lab.runs("long")[0].hosts[0], "--reason=a fan").returncode == 0
    lab.submit("waiter", "b", 5, "1h")

    def by_team(a, b):
        return {f"a in {pool}": a, f"b in {pool}": b}

    both = {replicas.started[name].url.removeprefix("http://"): Positive() for name in ("controller", "second")}
    exactly = {
        "Leader": {"": 1},
        "Budget tree": {"": 1},
        "Turns": {"": 0},
        "Usage": {"": 1},
        "Usage window known": {"": Positive()},
        "Windows broken": {"": 0},
        "GPUs by pool": {f"{pool}: in service": 8, f"{pool}: charged": 12, f"{pool}: spare": 2},
        "GPUs charged": by_team(12, 0),
        "Usage against share": by_team(4, 0),
        "GPUs waited for": by_team(0, 5),
        "GPUs owed": by_team(0, 5),
        "Spare GPUs": by_team(0, 2),
        "GPUs charged and idle": by_team(1, 0),
        "Sick hosts": {f"{pool}: draining": 1, f"{pool}: drained": 1},
        "Time for a cycle": both,
        "Memory": both,
        "Hosts asked for": {},
        "Monthly limit used": {},
        "Fleet usage against share": {},
    }
    # These also count what earlier tests did.
    among_others = {"Stops in the hour before": "SpareGPUsNeeded", "Writes": "Workload"}
    assert exactly.keys() | among_others.keys() == PANELS.keys()
    wrong = {}

    def right():
        span = f"{math.floor(time.time() - began)}s"
        variables = {"pool": pool, "team": ".+", "__range": span, "__rate_interval": span}
        panels = {title: shown(stack, panel, variables) for title, panel in PANELS.items()}
        wrong.clear()
        wrong.update({title: panels[title] for title, values in exactly.items() if panels[title] != values})
        wrong.update({title: panels[title] for title, legend in among_others.items() if not panels[title].get(legend)})
        return not wrong

    try:
        eventually(right, "the panels to settle", 30)
    finally:
        assert wrong == {}
    assert shown(stack, PANELS["Usage against share"], {"pool": pool, "team": "a"}) == {f"a in {pool}": 4}
    assert pool in choices(stack, "pool", {})
    assert choices(stack, "team", {"pool": pool}) == ["a", "b"]


@pytest.mark.flags("--totals-interval=2s")
def test_so_do_those_of_pools_that_grow_and_are_shared(fleet, replicas):
    east, west = fleet.labs.values()
    pool, budgets = east.name, [{"name": "a", "share": 1}, {"name": "b", "share": 3}]
    replicas.start(*join(west.stack, "east", east.stack.port_for("second")), name="second")
    east.add_hosts(1)
    west.add_hosts(1)
    budgets[0]["poolMonthlyGpuHours"] = {pool: 100}
    for lab, hosts in ((east, 3), (west, 1)):
        lab.commit(budgets, [lab.pool(shared=True, autoscaling=GROWS | {"maxHosts": hosts})], usageWindow="10m")
    east.until_running(east.submit("runner", "a", 8, "5m"))
    east.submit("gang", "b", 8, "1m", pods=2)

    def values(title):
        return shown(west.stack, PANELS[title], {"pool": pool, "team": ".+"})

    def reported(metric):
        return [float(each["value"][1]) for each in ask(west.stack, "query", query=f"{metric} > 0")["result"]]

    eventually(lambda: reported(f'fairtime_hosts_wanted{{pool="{pool}"}}') == [2, 2], "both replicas to ask for hosts")
    assert values("Hosts asked for") == {pool: 2}
    eventually(lambda: values("Fleet usage against share") == {"a": 4, "b": 0}, "the only user to show")
    east.delete("runner")
    month = f'fairtime_monthly_used_gpu_seconds{{pool="{pool}"}}'

    def month_is_shown():
        used = reported(month)
        return len(used) == 2 and values("Monthly limit used") == {f"a in {pool}": pytest.approx(max(used) / 360_000)}

    eventually(month_is_shown, "its part of the 100 GPU-hours to show")
