"""What `fairtime doctor` reads from a real Prometheus."""

from dataclasses import replace

import pytest

from fairtime.commands.doctor.diagnosis import ON_PROMETHEUS, examine
from fairtime.commands.doctor.facts import UnknownError
from fairtime.commands.doctor.gather import ask_prometheus
from fairtime.model.errors import Problem
from fairtime.model.usage import Usage
from fairtime.usage import PrometheusSettings
from tests.prometheus.remote_write import encode_samples
from tests.prometheus.support import DAY, NOW, WEEK, run_prometheus
from tests.unit.commands.doctor.support import POOL, SOUND, dcgm, node
from tests.unit.monitoring.rules import ALERTS, FILES


@pytest.fixture(scope="module")
def prometheus_url(prometheus_binary, tmp_path_factory):
    config = {"rule_files": list(map(str, FILES))}
    with run_prometheus(prometheus_binary, tmp_path_factory.mktemp("prometheus"), config) as url:
        yield url


def record(cluster, since, **labels):
    cluster.scrape({"evals": 8}, -since, every=300, **labels)
    leaders = [{"__name__": "fairtime_leader", "instance": "a", "replica": server} for server in "12"]
    cluster.write((each, encode_samples([(NOW - 1, 1)])) for each in (*leaders, *SOUND.gpu_series))


def ask(cluster, path="", **facts):
    settings = PrometheusSettings(cluster.url + path, selector=f'cluster="{cluster.name}"')
    return ask_prometheus(settings, replace(SOUND, now=NOW, **facts))


def findings(facts):
    return {name: found for name in ON_PROMETHEUS if (found := examine(name, facts).findings)}


def test_a_sound_cluster_is_clean_beside_another_in_the_same_store(cluster):
    record(cluster, WEEK)
    replace(cluster, name="other").write((each, encode_samples([(NOW - 1, 1)])) for each in dcgm(Hostname="theirs"))

    facts = ask(cluster)

    assert findings(facts) == {}
    assert (facts.retention, facts.alert_rules) == (2 * 365 * DAY, set(ALERTS))


@pytest.mark.parametrize(
    ("since", "labels", "cause"),
    [(DAY, {}, "covers 14% of the last 7d"), (WEEK, {"exported_pool": "training"}, "renamed the label pool")],
)
def test_short_history_and_displaced_labels_are_found(cluster, since, labels, cause):
    record(cluster, since, **labels)

    (finding,) = findings(ask(cluster))["usage"]

    assert cause in finding.cause


@pytest.mark.parametrize(
    ("nodes", "believed"),
    [([node(), node("sick")], True), ([node()], False), (UnknownError("forbidden", "ask"), False)],
)
def test_usage_on_a_host_that_is_out_of_service_is_believed_as_the_controller_believes_it(cluster, nodes, believed):
    cluster.scrape({"evals": 16}, -WEEK, every=300, gpus=8, pool=POOL.name)

    assert isinstance(ask(cluster, nodes=nodes).usage, Usage if believed else Problem)


def test_a_wrong_url_leaves_every_check_unchecked(cluster):
    facts = ask(cluster, "/api/v1")

    assert {examine(name, facts).status for name in ON_PROMETHEUS} == {"unchecked"}


@pytest.mark.parametrize(
    ("users", "reserved", "cause"),
    [({"alice": 8}, 0, ""), ({}, 8, ""), ({}, 0, "has no fairtime_user_gpus_held"), ({"alice": -1}, 0, "negative")],
)
def test_the_series_of_users_are_missed_only_while_jobs_run(cluster, users, reserved, cause):
    record(cluster, WEEK, users=users)
    cluster.write([({"__name__": "fairtime_gpus_reserved"}, encode_samples([(NOW - 1, reserved)]))])

    found = findings(ask(cluster)).get("usage", ())

    assert [cause in each.cause for each in found] == ([True] if cause else [])
