"""A kind's plural is whatever its CRD says, so it must come from the API server."""

import json
import threading
from contextlib import contextmanager

import pytest

from e2e.lab.manifests import Work
from e2e.stack.crds import wait_for_crd
from e2e.stack.waiting import eventually
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import Kind
from fairtime.kueue.observe.fields import Ref
from fairtime.kueue.observe.owners import Owners


def sandbox_kind(lab):
    """Each lab has its own. The garbage collector remembers a kind's plural for up to 30 s after its CRD has gone. It
    would look for an owner under the plural of an earlier test, and delete the Workload as an orphan."""
    return Kind(f"{lab.name}.example.com/v1", "Sandbox")


@contextmanager
def served(lab, plural):
    kind = sandbox_kind(lab)
    group = kind.api_version.partition("/")[0]
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": group, "scope": "Namespaced", "versions": [version]}
    spec["names"] = {"kind": kind.name, "plural": plural}
    crd = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    lab.admin.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    try:
        wait_for_crd(lab.admin, crd["metadata"]["name"])
        yield
    finally:
        lab.stack.kubectl("delete", "crd", crd["metadata"]["name"])


def sandbox(lab, plural):
    kind, metadata = sandbox_kind(lab), {"name": "box", "annotations": {"fairtime.dev/min-runtime": "2h"}}
    obj = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    made = lab.admin.call("POST", f"{kind.root}/namespaces/{lab.name}/{plural}", obj)
    return Ref(kind, "box", made["metadata"]["uid"])


@pytest.fixture
def api(lab, tmp_path):
    lab.admin.write(tmp_path / "kubeconfig")
    return Api(tmp_path / "kubeconfig")


def test_an_owners_annotations_are_read_whatever_its_plural_and_whenever_its_crd_comes(lab, api):
    stopped = threading.Event()
    owners = Owners(api, lambda: None, stopped)

    def terms(ref):
        return (lineage := owners.lineage(lab.name, ref)) and lineage[0].terms

    with pytest.raises(ApiError) as unserved:
        api.plural(sandbox_kind(lab))
    assert unserved.value.status == 404
    try:
        for plural in ("sandboxes", "playpens"):
            with served(lab, plural):
                ref = sandbox(lab, plural)
                assert eventually(lambda: terms(ref), f"{plural} to be read") == (("min-runtime", "2h"),)  # noqa: B023
    finally:
        stopped.set()


def test_explain_finds_a_job_whose_kind_has_an_irregular_plural(lab):
    lab.add_hosts(1)
    lab.commit({"a": 1})
    with served(lab, "sandboxes"):
        box = sandbox(lab, "sandboxes")
        owner = {"apiVersion": box.kind.api_version, "kind": box.kind.name, "name": box.name, "uid": box.uid}
        metadata = {"name": "of-box", "ownerReferences": [owner | {"controller": True}]}
        template = Work("box", "a").manifest()["spec"]["template"]
        spec = {"queueName": "nowhere", "podSets": [{"name": "main", "count": 1, "template": template}]}
        workload = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata, "spec": spec}
        lab.admin.call("POST", f"/apis/kueue.x-k8s.io/v1beta2/namespaces/{lab.name}/workloads", workload)

        for name in ("box", "sandbox/box", "sandboxes/box"):
            result = lab.fairtime("explain", name, f"--namespace={lab.name}", "--output=json")
            assert result.returncode == 0, result.stderr
            explanation = json.loads(result.stdout)
            assert (explanation["kind"], explanation["answers"][0]["workload"]) == ("Sandbox", "of-box")
