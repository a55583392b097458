"""The shipped manifests, as the API server sees them."""

import os

import pytest
import yaml

from e2e.stack.controller import NAMESPACE, SERVICE_ACCOUNT
from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually

CONTROLLER = f"system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}"
KUEUE = "kueue.x-k8s.io"
GENERATED = ("admissionchecks", "clusterqueues", "cohorts", "localqueues", "resourceflavors", "topologies")


def may(stack, verb, resource, namespace="", name="", user=CONTROLLER):
    """`resource` is written as for kubectl, such as `workloads.kueue.x-k8s.io/status`."""
    resource, _, subresource = resource.partition("/")
    resource, _, group = resource.partition(".")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    spec = {"user": user, "resourceAttributes": attributes | {"namespace": namespace, "name": name}}
    review = stack.admin.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    return review["status"]["allowed"]


def resources_in(rules):
    return {f"{name}.{group}" for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}


@pytest.fixture(scope="module")
def template(stack):
    return stack.admin.call("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/fairtime")["spec"]["template"]


@pytest.mark.parametrize(
    ("verbs", "resource", "namespace", "name"),
    [
        ("list watch", "budgettrees.fairtime.dev", "", ""),
        ("patch", "budgettrees.fairtime.dev/status", "", "lab"),
        *(("list watch", each, "", "") for each in ("namespaces", "nodes", "pods")),
        *(("list watch", each, "", "") for each in ("limitranges", "persistentvolumeclaims", "persistentvolumes")),
        *(("list watch", each, "", "") for each in ("runtimeclasses.node.k8s.io", "storageclasses.storage.k8s.io")),
        ("list watch", "cronjobs.batch", "", ""),
        ("create", "events", "default", ""),
        ("patch", "nodes", "", ""),
        ("patch", "pods", "default", ""),
        ("list watch patch", f"workloads.{KUEUE}", "", ""),
        ("patch", f"workloads.{KUEUE}/status", "", ""),
        ("patch", f"admissionchecks.{KUEUE}/status", "", ""),
        *(("list watch create patch delete", f"{each}.{KUEUE}", "", "") for each in GENERATED),
        ("create", "leases.coordination.k8s.io", NAMESPACE, ""),
        ("get update", "leases.coordination.k8s.io", NAMESPACE, "fairtime"),
        ("list watch create patch delete", "configmaps", NAMESPACE, ""),
    ],
)
def test_the_controller_may_do_its_work(stack, verbs, resource, namespace, name):
    assert [verb for verb in verbs.split() if not may(stack, verb, resource, namespace, name)] == []


@pytest.mark.parametrize(
    ("verbs", "resource", "namespace", "name"),
    [
        ("get list watch create", "secrets", NAMESPACE, ""),
        ("get list watch", "secrets", "default", ""),
        ("create update delete deletecollection", "pods", "default", ""),
        ("get create", "pods/exec", "default", ""),
        ("create", "pods/eviction", "default", ""),
        ("create update delete", "jobs.batch", "default", ""),  # test_pools.py has the bounds on its patches.
        ("patch", "cronjobs.batch", "default", ""),
        ("create patch update delete", "deployments.apps", NAMESPACE, ""),
        ("create delete", f"workloads.{KUEUE}", "default", ""),
        ("create patch update delete", "budgettrees.fairtime.dev", "", ""),
        ("create delete", "nodes", "", ""),
        ("create patch delete", "namespaces", "", ""),
        ("get list create patch delete", "configmaps", "kueue-system", ""),
        ("get update delete", "leases.coordination.k8s.io", NAMESPACE, "another"),
        ("get create update", "leases.coordination.k8s.io", "kube-system", "fairtime"),
        ("create", "serviceaccounts/token", NAMESPACE, ""),
        ("create patch bind escalate", "clusterroles.rbac.authorization.k8s.io", "", ""),
    ],
)
def test_the_controller_may_not_do_what_it_has_no_need_for(stack, verbs, resource, namespace, name):
    assert [verb for verb in verbs.split() if may(stack, verb, resource, namespace, name)] == []


def test_every_kind_that_kueue_manages_is_readable_and_judged_at_apply(stack):
    admission = "/apis/admissionregistration.k8s.io/v1"
    hooks = stack.admin.call(
        "GET", f"{admission}/validatingwebhookconfigurations/kueue-validating-webhook-configuration"
    )
    hooked = resources_in(rule for hook in hooks["webhooks"] for rule in hook["rules"])
    managed = {each for each in hooked if not each.endswith(KUEUE)}

    assert "jobs.batch" in managed
    assert {each for each in managed if not (may(stack, "list", each) and may(stack, "watch", each))} == set()
    for name in ("fairtime-syntax", "fairtime-limits"):
        policy = stack.admin.call("GET", f"{admission}/validatingadmissionpolicies/{name}")
        assert managed - resources_in(policy["spec"]["matchConstraints"]["resourceRules"]) == set()


def test_a_viewer_may_read_the_budgets_and_not_change_them(stack, request):
    stack.kubectl("create", "clusterrolebinding", "a-viewer", "--clusterrole=view", "--user=viewer")
    request.addfinalizer(lambda: stack.kubectl("delete", "clusterrolebinding", "a-viewer"))

    eventually(lambda: may(stack, "list", "budgettrees.fairtime.dev", user="viewer"), "the role view to gain the tree")

    assert may(stack, "get", "budgettrees.fairtime.dev", user="viewer")
    assert not may(stack, "patch", "budgettrees.fairtime.dev", user="viewer")


def test_the_controllers_pod_passes_restricted_pod_security(stack, template):
    def submit(spec):
        pod = {"metadata": {"name": "probe"}, "spec": spec}
        return stack.admin.request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", pod)

    shipped = submit(template["spec"])
    unhardened = submit(template["spec"] | {"securityContext": {}})

    assert shipped.ok, shipped.text
    assert 'violates PodSecurity "restricted' in unhardened.json()["message"]


def test_the_controllers_pod_goes_ahead_of_others_and_evicts_none(stack, template):
    pod = {"metadata": {"name": "probe"}, "spec": template["spec"]}

    admitted = stack.admin.call("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", pod)["spec"]

    assert (admitted["priority"], admitted["preemptionPolicy"]) == (1_000_000_000, "Never")


def test_the_service_and_the_disruption_budget_select_the_controllers_pods(stack, template):
    service = stack.admin.call("GET", f"/api/v1/namespaces/{NAMESPACE}/services/fairtime-metrics")["spec"]
    budget = stack.admin.call("GET", f"/apis/policy/v1/namespaces/{NAMESPACE}/poddisruptionbudgets/fairtime")["spec"]
    (container,) = template["spec"]["containers"]

    assert service["selector"] == budget["selector"]["matchLabels"] == template["metadata"]["labels"]
    assert [port["targetPort"] for port in service["ports"]] == [port["name"] for port in container["ports"]]


def test_an_overlay_can_add_a_service_monitor_for_the_metrics_service(stack, tmp_path):
    manifests = os.path.relpath(CHECKOUT / "manifests", tmp_path.resolve())
    overlay = {"resources": [manifests], "components": [f"{manifests}/monitoring"]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))

    by_kind = {each["kind"]: each for each in yaml.safe_load_all(stack.kubectl("kustomize", str(tmp_path)).stdout)}

    monitor, service = by_kind["ServiceMonitor"]["spec"], by_kind["Service"]
    (endpoint,) = monitor["endpoints"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assert endpoint["honorLabels"] is True
