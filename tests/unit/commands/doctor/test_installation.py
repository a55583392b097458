"""The checks on Kueue, on the controller, and on what could get around them."""

from dataclasses import replace
from pathlib import PurePosixPath

import pytest
import yaml

from e2e.stack.tools import CHECKOUT
from fairtime.commands.doctor.facts import PriorityClass, UnknownError
from fairtime.commands.doctor.gather import config_path, mounted_at, parse_settings
from fairtime.commands.doctor.installation import POLICIES, TESTED
from fairtime.commands.doctor.rights import ESSENTIAL, ON_JOBS, TO_MOVE, Right
from fairtime.kube.lease import Bypass, LeaseState
from fairtime.model.errors import Problem
from fairtime.model.pools import Autoscaling
from fairtime.model.tree import Rules
from tests.unit.commands.doctor.support import (
    DAY,
    GPU,
    NOW,
    SOUND,
    assert_found,
    configured,
    followed,
    kueue,
    pod,
    tree,
)

OLD_API = {"apiVersion": "config.kueue.x-k8s.io/v1beta1"}
ANY = {"reclaimWithinCohort": "Any"}
LONG_WINDOWS = {"tree": replace(SOUND.tree, rules=Rules(max_window=DAY))}


def gated(version, gates):
    return {"kueue": kueue(f"kueue:{version}", args=["--feature-gates", gates])}


def settings(**sections):
    return {"kueue_settings": SOUND.kueue_settings | sections}


def rival(covers=GPU, labels=None, **spec):
    groups = [{"coveredResources": [covers], "flavors": [{"name": "theirs"}]}]
    flavor = configured(**({"nodeLabels": labels} if labels else {}))
    return {"cluster_queues": {"legacy": configured(resourceGroups=groups, **spec)}, "flavors": {"theirs": flavor}}


def below(parent):
    """The facts of a queue whose Cohort has this parent."""
    return rival(cohortName="side") | {"cohorts": SOUND.cohorts | {"side": configured(parentName=parent)}}


@pytest.mark.parametrize(
    ("check", "changes", "expected"),
    [
        ("kueue-version", {"kueue_api": False}, "error: does not serve kueue.x-k8s.io/v1beta2"),
        ("kueue-version", {"kueue": kueue(ready=0)}, "error: no ready replica"),
        ("kueue-version", {"kueue": kueue("kueue:v0.9.1")}, "error: older"),
        ("kueue-version", {"kueue": kueue("kueue:v0.17.0")}, "error: v0.17.0 never readmits a JobSet"),
        (
            "kueue-version",
            {"kueue": kueue("kueue:v0.17.2")},
            "error: v0.17.2 can mark a new job's Workload as finished; fails",
        ),
        ("kueue-version", {"kueue": kueue("kueue:v0.17.3")}, "error: v0.17.3 can wait for ever"),
        ("kueue-version", {"kueue": kueue("kueue:v0.17.4")}, "warning: v0.17.4 requeues a StatefulSet"),
        ("kueue-version", {"kueue": kueue("kueue:v0.18.3")}, "warning: v0.18.3 can crash"),
        ("kueue-version", {"kueue": kueue("kueue:v0.18.4")}, "warning: not among those"),
        ("kueue-version", {"kueue": kueue("kueue:v0.19.1")}, "warning: not among those"),
        ("kueue-version", {"kueue": kueue("kueue:v0.19.2")}, None),
        ("kueue-version", {"without_requests": ["Job evals/a"]}, "warning: only limits run: Job evals/a"),
        ("kueue-version", {"kueue": kueue("kueue:v0.19.2"), "without_requests": ["Job evals/a"]}, None),
        ("kueue-version", {"kueue": kueue("kueue:v0.20.0-rc.1")}, "warning: newer"),
        ("kueue-version", {"kueue": kueue("mirror:5000/kueue:v0.17.10@sha256:ab")}, None),
        ("kueue-version", {"kueue": kueue("mirror:5000/kueue:main")}, "unchecked: names no version"),
        ("kueue-settings", settings(fairSharing=None), "error: fair sharing is off"),
        ("kueue-settings", settings(**OLD_API), "error: fair sharing is off"),
        ("kueue-settings", settings(**OLD_API, fairSharing={"enable": True}, waitForPodsReady={"enable": False}), None),
        ("kueue-settings", settings(waitForPodsReady={}), "error: waitForPodsReady is on"),
        ("kueue-settings", settings(waitForPodsReady={"timeout": "7h59m0s"}), "error: not all ready for 7h59m,"),
        ("kueue-settings", settings(waitForPodsReady={"timeout": "9h"}), None),
        ("kueue-settings", settings(waitForPodsReady={"timeout": "9h"}) | LONG_WINDOWS, "error: for 9h,"),
        ("kueue-settings", settings(waitForPodsReady={"timeout": "9h", "recoveryTimeout": "3m"}), "error: for 3m,"),
        ("kueue-settings", settings(waitForPodsReady={"timeout": "9h", "blockAdmission": True}), "error: holds up"),
        ("kueue-settings", settings(waitForPodsReady={"timeout": "soon"}), "unchecked: cannot read 'soon'"),
        ("kueue-settings", {"kueue": kueue("kueue:v0.18.6")}, None),
        ("kueue-settings", {"kueue": kueue("kueue:v0.19.0")}, "error: on by default in v0.19.0, and evicts"),
        ("kueue-settings", {"kueue": kueue("kueue:main")}, "unchecked: on by default from v0.19.0"),
        ("kueue-settings", gated("v0.19.2", "DisableWaitForPodsReady=true"), None),
        ("kueue-settings", gated("v0.19.2", "DisableWaitForPodsReady=false"), "error: on by default"),
        ("kueue-settings", gated("v0.17.8", "DisableWaitForPodsReady=true"), "error: does not know the feature gate"),
        ("kueue-settings", gated("v0.17.8", "Other=true, PriorityBoost=True,"), "warning: PriorityBoost is on"),
        ("kueue-settings", gated("v0.17.8", "PriorityBoost=false,ReclaimablePods=true"), None),
        ("kueue-settings", gated("v0.17.8", "Other=true") | settings(featureGates={}), "error: will not start"),
        ("kueue-settings", settings(featureGates={"TopologyAwareScheduling": False}), "error: feature gate"),
        ("kueue-settings", {"kueue": kueue(args=["--feature-gates=TopologyAwareScheduling=false"])}, "error: gate"),
        ("kueue-settings", settings(resources={"excludeResourcePrefixes": ["nvidia.com/"]}), f"error: count {GPU}"),
        ("kueue-settings", settings(resources={"transformations": [{"input": GPU, "strategy": "Retain"}]}), None),
        (
            "kueue-settings",
            settings(resources={"transformations": [{"input": GPU, "strategy": "Replace"}]}),
            f"error: count {GPU}",
        ),
        ("controller", {"lease": None}, "error: no replica holds"),
        ("controller", {"lease": SOUND.lease._replace(renewed_at=NOW - 75)}, "error: it was last seen at"),
        ("controller", {"lease": SOUND.lease._replace(cycled_at=NOW - 90)}, "error: finishes no cycle"),
        ("controller", {"lease": SOUND.lease._replace(bypass=Bypass(NOW, False, "why", NOW))}, "error: stands by"),
        ("controller", {"lease": LeaseState("", 1, 15, 1, Bypass(NOW, True, "why", 1))}, "error: controller is down"),
        ("controller", {"controller": replace(SOUND.controller, ready=1)}, "warning: the other pod's"),
        ("controller", {"controller": None}, None),
        ("rbac", {"denied": [ESSENTIAL[2]]}, "error: may not patch budgettrees.fairtime.dev/status"),
        ("rbac", {"denied": [Right("list", "ray.io", "rayjobs")]}, "warning: may not list rayjobs.ray.io"),
        ("admission", {"policies": POLICIES - {"fairtime-limits"}}, "warning: Policy fairtime-limits"),
        ("admission", {"enforced_policies": POLICIES - {"fairtime-syntax"}}, "warning: names fairtime-syntax"),
        (
            "admission",
            {"policies": POLICIES - {"fairtime-shield"}},
            "error: Policy fairtime-shield, so Kueue can evict",
        ),
        ("admission", {"enforced_policies": POLICIES - {"fairtime-shield"}}, "error: Deny names fairtime-shield"),
        ("budget", {"followed": None}, "error: no BudgetTree"),
        ("budget", {"followed": followed(problems=(Problem("a cycle", "break it"),))}, "error: a cycle. Fix: break it"),
        ("budget", {"followed": followed(observedGeneration=0)}, "warning: has not seen"),
        (
            "budget",
            {"followed": followed(conditions=[{"type": "Ready", "status": "False", "message": "A name is taken."}])},
            "error: not ready: A name is taken. Fix",
        ),
        ("foreign-cohorts", rival(cohortName="fairtime.training", preemption=ANY), "error: only the shield stops"),
        ("foreign-cohorts", below("fairtime.training"), "error: borrow"),
        ("foreign-cohorts", below("side"), None),
        ("foreign-cohorts", rival(cohortName="elsewhere", preemption=ANY), None),
        ("foreign-queues", rival(), "warning: outside any budget: legacy"),
        ("foreign-queues", rival(labels={"gpu-class": "training"}), "warning: pool training"),
        ("foreign-queues", rival(labels={"gpu-class": "serving"}), None),
        (
            "foreign-queues",
            rival() | {"nodes": [], "tree": tree(autoscaling=Autoscaling(4, {GPU: 8}))},
            "warning: legacy",
        ),
        ("foreign-queues", rival(covers="cpu"), None),
        ("foreign-queues", rival(stopPolicy="Hold"), None),
        ("priority-classes", {"priority_classes": [PriorityClass("urgent", 1)]}, "warning: PriorityClass urgent"),
        ("priority-classes", {"priority_classes": [PriorityClass("polite", 1, preempts=False)]}, None),
        ("priority-classes", {"priority_classes": [PriorityClass("a", 9, default=True), PriorityClass("b", 5)]}, None),
        ("foreign-pods", {"pods": [pod(queue="")]}, "warning: 2 GPUs of pool training, for free: evals/nightly"),
        ("foreign-pods", {"pods": [pod(queue="", requests={"cpu": 1}), pod(queue="", on="elsewhere")]}, None),
    ],
)
def test_a_check(check, changes, expected):
    assert_found(check, changes, expected)


@pytest.mark.parametrize("release", TESTED, ids=str)
def test_the_shipped_settings_pass_on_each_tested_release(release):
    shipped = yaml.safe_load((CHECKOUT / "manifests" / "kueue" / "settings.yaml").read_text())

    for check in ("kueue-version", "kueue-settings"):
        assert_found(check, {"kueue": kueue(f"kueue:{release}"), "kueue_settings": shipped} | LONG_WINDOWS, None)


def test_the_rights_that_are_checked_are_those_that_are_shipped():
    files = (CHECKOUT / "manifests" / "rbac" / name for name in ("cluster.yaml", "own-namespace.yaml"))
    shipped = {
        Right(verb, group, resource, name, local=role["kind"] == "Role")
        for file in files
        for role in yaml.safe_load_all(file.read_text())
        for rule in role.get("rules", ())
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }

    assert {*ESSENTIAL, *ON_JOBS, *TO_MOVE} == shipped, "bring doctor/rights.py into line"


def test_the_admission_policies_that_are_checked_are_those_that_are_shipped():
    files = (CHECKOUT / "manifests" / "admission").glob("*.yaml")
    objects = [obj for file in files for obj in yaml.safe_load_all(file.read_text()) if isinstance(obj, dict)]

    bindings = [obj["spec"] for obj in objects if obj.get("kind") == "ValidatingAdmissionPolicyBinding"]

    assert {each["policyName"] for each in bindings if "Deny" in each["validationActions"]} == POLICIES


@pytest.mark.parametrize(
    ("args", "mount", "items"),
    [
        (["--config=/settings.yaml"], {"mountPath": "/settings.yaml", "subPath": "key"}, []),
        (["--config", "/etc/kueue/key"], {"mountPath": "/etc/kueue/"}, []),
        (["-config=etc/renamed"], {"mountPath": "/etc"}, [{"key": "key", "path": "renamed"}]),
    ],
)
def test_kueues_configuration_is_found_however_it_is_mounted(args, mount, items):
    spec = {
        "containers": [{"name": "proxy"}, {"name": "manager", "volumeMounts": [{"name": "it", **mount}]}],
        "volumes": [{"name": "it", "configMap": {"name": "map", "items": items}}, {"name": "cert"}],
    }

    assert list(mounted_at(config_path(kueue(args=args)), spec)) == [("map", "key")]
    assert list(mounted_at(PurePosixPath("/elsewhere"), spec)) == []


@pytest.mark.parametrize("text", ["", "[", "- a list", "fairSharing: true"])
def test_a_spoilt_configuration_is_unknown(text):
    with pytest.raises(UnknownError, match="ConfigMap a/b does not hold"):
        parse_settings(text, "ConfigMap a/b")
