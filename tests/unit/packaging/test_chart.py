"""What Helm renders, against what kustomize builds. No cluster is needed."""

import json
import os
import re
import subprocess
import tomllib

import pytest
import yaml

from e2e.stack.helm import CHART, Helm
from e2e.stack.tools import CHECKOUT, ensure_control_plane
from manifests.generate import COMMAND, chart_base
from tests.unit.monitoring.rules import ALERTS

OPERATOR = "--api-versions=monitoring.coreos.com/v1"
CRD = ("CustomResourceDefinition", "budgettrees.fairtime.dev")
DASHBOARD = ("ConfigMap", "fairtime-dashboard")
SELECTED = (("ServiceMonitor", "fairtime"), ("PrometheusRule", "fairtime"))
DEFAULT_USER = {(f"MutatingAdmissionPolicy{part}", "fairtime-default-user") for part in ("", "Binding")}
RUNBOOK = "https://wiki.example.com/gpus/runbook"


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.load_all(text, yaml.CSafeLoader)}


def runbook_urls(objects):
    groups = objects["PrometheusRule", "fairtime"]["spec"]["groups"]
    return {rule["annotations"]["runbook_url"] for group in groups for rule in group["rules"] if "alert" in rule}


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


@pytest.fixture
def render(helm, tmp_path):
    def render(*flags, namespace="fairtime-system", **values):
        file = tmp_path / "values.json"
        file.write_text(json.dumps(values))
        return by_name(helm("template", "any", CHART, f"--namespace={namespace}", f"--values={file}", *flags).stdout)

    return render


def test_the_base_is_what_kustomize_builds_today():
    fresh = (CHART / "base.yaml").read_text() == chart_base()  # A diff of the two would take pytest minutes.

    assert fresh, f"run: {COMMAND}"


def test_it_is_the_kustomize_tree_less_the_namespace_and_keeps_the_crd(render, helm):
    built = by_name((CHART / "base.yaml").read_text())
    del built["Namespace", "fairtime-system"]
    built[CRD]["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}

    assert render(OPERATOR, admission={"defaultUser": True}, watchdog={"enabled": True}) == built
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART).stdout


def test_the_chart_and_the_image_have_the_packages_version():
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert chart["version"] == chart["appVersion"] == version


@pytest.mark.parametrize("namespace", ["gpus", "2030", "no"])
def test_everything_moves_to_the_namespace_of_the_release(render, namespace):
    objects = render(OPERATOR, namespace=namespace)

    assert "fairtime-system" not in json.dumps(list(objects.values()))
    assert {each["metadata"].get("namespace") for each in objects.values()} == {None, namespace}
    assert objects["ClusterRoleBinding", "fairtime"]["subjects"][0]["namespace"] == namespace


@pytest.mark.parametrize(
    ("enabled", "flags", "made"),
    [("auto", [], False), ("auto", [OPERATOR], True), (True, [], True), (False, [OPERATOR], False)],
)
def test_monitoring_follows_the_cluster_unless_it_is_told(render, enabled, flags, made):
    monitoring = {DASHBOARD, *SELECTED}

    assert render(*flags, monitoring={"enabled": enabled}).keys() & monitoring == (monitoring if made else set())


def test_kube_prometheus_stack_selects_it_by_default_and_under_another_name(render):
    usual = render(OPERATOR)
    labels = {"labels": {"release": "metrics"}, "dashboardLabels": {"grafana_dashboard": None, "board": "yes"}}
    other = render(OPERATOR, monitoring=labels | {"runbookUrl": RUNBOOK})

    for key in SELECTED:
        assert usual[key]["metadata"]["labels"]["release"] == "kube-prometheus-stack"
        assert other[key]["metadata"]["labels"]["release"] == "metrics"
    assert usual[DASHBOARD]["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert other[DASHBOARD]["metadata"]["labels"] == {"app.kubernetes.io/name": "fairtime", "board": "yes"}
    assert runbook_urls(other) == {f"{RUNBOOK}#{name.lower()}" for name in ALERTS}


def test_each_value_reaches_its_place(render):
    as_given = {
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"role": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "priorityClassName": "ours",
    }
    selector = '--prometheus-selector=cluster="a: {{ b }}"'
    variable, mount, volume = {"name": "TZ", "value": "UTC"}, {"name": "ca", "mountPath": "/ca"}, {"name": "ca"}

    objects = render(
        image={"repository": "registry.example.com:5000/fairtime", "tag": "1.10", "pullPolicy": "Always"},
        replicas=0,
        prometheus={"url": "http://[::1]:9090/prefix"},
        admission={"ordinaryPriority": 1_000_000},
        extraArgs=[selector],
        extraEnv=[variable],
        extraVolumeMounts=[mount],
        extraVolumes=[volume],
        resources={"limits": {"memory": "4Gi"}},
        podAnnotations={"note": "yes"},
        podLabels={"team": "platform", "app.kubernetes.io/name": "not what the selector asks for"},
        **as_given,
    )

    deployment = objects["Deployment", "fairtime"]["spec"]
    metadata, pod = deployment["template"]["metadata"], deployment["template"]["spec"]
    (container,) = pod["containers"]
    assert deployment["replicas"] == 0
    assert metadata["labels"] == deployment["selector"]["matchLabels"] | {"team": "platform"}
    assert metadata["annotations"] == {"note": "yes"}
    assert {field: pod[field] for field in as_given} == as_given
    assert ("PriorityClass", "fairtime-controller") not in objects
    assert ("PriorityClass", "fairtime-placeholder") in objects
    assert (container["image"], container["imagePullPolicy"]) == ("registry.example.com:5000/fairtime:1.10", "Always")
    assert (container["args"][0], container["args"][-1]) == ("run", selector)
    assert container["env"][1:] == [{"name": "PROMETHEUS_URL", "value": "http://[::1]:9090/prefix"}, variable]
    assert (container["volumeMounts"][1:], pod["volumes"][1:]) == ([mount], [volume])
    assert container["resources"] == {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "4Gi"}}
    variables = objects["ValidatingAdmissionPolicy", "fairtime-pods"]["spec"]["variables"]
    assert {"name": "ordinaryPriority", "expression": "1000000"} in variables


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("replicaCount=3", "replicaCount"),
        ("replicas=-1", "/replicas"),
        ("image.tag=1", "/image/tag"),
        ("image.repository=", "/image/repository"),
        ("image.repository=registry.example.com/fairtime:0.2.0", "/image/repository"),
        ("image.repository=https://registry.example.com/fairtime", "/image/repository"),
        ("prometheus.url=prometheus:9090", "/prometheus/url"),
        ("prometheus.url=http://::1:9090", "/prometheus/url"),
        ("prometheus.url=http://user:password@prometheus", "/prometheus/url"),
        ("monitoring.enabled=maybe", "/monitoring/enabled"),
        ("monitoring.runbookUrl=docs/tasks/runbook.md", "/monitoring/runbookUrl"),
        ("watchdog.after=soon", "/watchdog/after"),
        ("extraArgs=--verbose", "/extraArgs"),
    ],
)
def test_a_bad_value_is_refused_by_name(helm, setting, named):
    result = helm("template", "any", CHART, f"--set={setting}", check=False)

    assert (result.returncode, result.stdout) == (1, "")
    assert "specifications of the schema" in result.stderr
    assert named in result.stderr


def test_the_overlay_in_the_manual_does_with_kustomize_what_the_values_do(tmp_path):
    manual = (CHECKOUT / "docs" / "getting-started" / "install.md").read_text()
    (overlay,) = re.findall(r"```yaml\n(resources: .*?)```", manual, re.DOTALL)
    manifests = os.path.relpath(CHECKOUT / "manifests", tmp_path.resolve())
    (tmp_path / "kustomization.yaml").write_text(overlay.replace("../manifests", manifests))

    objects = by_name(subprocess.check_output([ensure_control_plane() / "kubectl", "kustomize", tmp_path], text=True))

    (container,) = objects["Deployment", "fairtime"]["spec"]["template"]["spec"]["containers"]
    assert container["image"].startswith("registry.example.com/fairtime:")
    assert {"name": "PROMETHEUS_URL", "value": "http://prometheus.monitoring:9090"} in container["env"]
    assert {objects[key]["metadata"]["labels"]["release"] for key in SELECTED} == {"metrics"}
    assert runbook_urls(objects) == {f"{RUNBOOK}#{name.lower()}" for name in ALERTS}


@pytest.mark.parametrize("version", ["v1beta1", "v1"])
def test_users_are_filled_in_on_request_at_the_version_that_the_cluster_serves(render, version):
    served = [f"--api-versions=admissionregistration.k8s.io/{version}/{kind}" for kind, _ in DEFAULT_USER]

    objects = render(*served, admission={"defaultUser": True})

    assert {objects[key]["apiVersion"] for key in DEFAULT_USER} == {f"admissionregistration.k8s.io/{version}"}
    assert not render(*served).keys() & DEFAULT_USER


def test_the_watchdog_comes_on_request_with_the_controllers_image_and_none_of_its_flags(render):
    def watchdog(**values):
        objects = render(watchdog={"enabled": True, "after": "10m"}, extraArgs=["--verbose"], **values)
        return objects["Deployment", "fairtime-watchdog"]["spec"]

    spec = watchdog(image={"repository": "ours", "tag": "1"}, nodeSelector={"role": "system"})

    (container,) = spec["template"]["spec"]["containers"]
    assert (container["image"], container["args"][2:]) == ("ours:1", ["--after=10m"])
    assert spec["template"]["spec"]["nodeSelector"] == {"role": "system"}
    assert (spec["replicas"], watchdog(replicas=0)["replicas"]) == (1, 0)
    assert "fairtime-watchdog" not in json.dumps(list(render().values()))
