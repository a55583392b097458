"""The manifests in examples/, applied as they are shipped. No container runs: tests/unit/examples runs the script."""

from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually

EXAMPLES = CHECKOUT / "examples"


def apply(lab, source, claim):
    """Also binds its claim, as a storage provisioner would. The stack has nothing to take finalizers off."""
    lab.stack.kubectl("apply", f"--namespace={lab.name}", source)
    storage = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    lab.admin.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": lab.name}, "spec": storage})
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}, "finalizers": None}
    path = f"/api/v1/namespaces/{lab.name}/persistentvolumeclaims/{claim}"
    lab.patch(path, {"metadata": bound, "spec": {"volumeName": lab.name}})


def test_the_notebook_comes_back_by_itself_with_its_volume(lab):
    (host,) = lab.add_hosts(1)
    lab.commit({"research": 1})
    apply(lab, f"--filename={EXAMPLES / 'notebook.yaml'}", claim="notebook")
    lab.running_pods("notebook")
    assert "It is protected for 4h" in lab.until_told("notebook", "Protected")

    lab.stack.remove_host(host)  # Nothing else stops it within its four hours.
    eventually(lab.stops, "the notebook to stop")
    (other,) = lab.add_hosts(1)

    eventually(lambda: len(lab.runs("notebook")) == 2, "the notebook to start again")
    (pod,) = lab.running_pods("notebook")
    assert (pod["metadata"]["name"], pod["spec"]["nodeName"]) == ("notebook-0", other)
    assert {"name": "home", "persistentVolumeClaim": {"claimName": "notebook"}} in pod["spec"]["volumes"]


def test_the_training_job_starts_with_its_script_and_its_notice(lab):
    lab.add_hosts(1)
    lab.commit({"research": 1})

    apply(lab, f"--kustomize={EXAMPLES / 'training'}", claim="checkpoints")

    (pod,) = lab.running_pods("train")
    assert lab.state("train")["turn"]["notice"] == 300
    (name,) = [volume["configMap"]["name"] for volume in pod["spec"]["volumes"] if "configMap" in volume]
    script = lab.admin.call("GET", f"/api/v1/namespaces/{lab.name}/configmaps/{name}")["data"]["train.py"]
    assert script == (EXAMPLES / "training" / "train.py").read_text()
