"""What `fairtime explain` makes of its arguments before it has an answer from a cluster."""

import json
import socket

import pytest

from fairtime.commands.explain import explain
from fairtime.commands.explain.manifests import read_manifests
from fairtime.kube.caller import Caller
from fairtime.model.errors import InputError


@pytest.fixture
def kubeconfig(tmp_path):
    """Its server is bound and never listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        contexts = {"usual": {"namespace": "evals"}, "other": {"namespace": "arms"}, "plain": {}}
        config = {
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{closed.getsockname()[1]}"}}],
            "contexts": [{"name": name, "context": {"cluster": "it", **more}} for name, more in contexts.items()],
            "current-context": "usual",
        }
        path = tmp_path / "kubeconfig"
        path.write_text(json.dumps(config))
        yield path


@pytest.mark.parametrize(("context", "namespace"), [(None, "evals"), ("other", "arms"), ("plain", "default")])
def test_the_default_namespace_is_that_of_the_chosen_context(kubeconfig, context, namespace):
    assert Caller(kubeconfig, context).default_namespace() == namespace


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(({"job": job}, "is not the name of an object") for job in ("", "job/", "a/b/c", "Nightly", "a,b", "..")),
        ({"namespace": "a/b"}, "--namespace: 'a/b' is not the name of a namespace"),
        ({"job": None}, "either a job's name or a manifest"),
        ({"filename": "job.yaml"}, "either a job's name or a manifest"),
        ({"context": "absent"}, "cannot load a kubeconfig"),
        ({}, "no answer from http://127.0.0.1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kubeconfig, arguments, cause):
    with pytest.raises(InputError, match=cause):
        explain(**{"job": "nightly", "kubeconfig": kubeconfig} | arguments)


JOB = "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: a\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_manifests_are_read_with_their_lines_however_they_were_saved(tmp_path, encoding):
    listed = json.dumps({"kind": "List", "items": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b"}}]})
    (path := tmp_path / "job.yaml").write_text(f"---\n# é\n---\n{JOB}---\n{listed}\n", encoding, newline="\r\n")

    found = [(obj["kind"], source) for obj, source in read_manifests(str(path))]

    assert found == [("Job", f"{path}:4"), ("Pod", f"{path}:9")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "job.yaml: it cannot be read"),
        ("\0\1\2", "job.yaml: it is not a text"),
        ("kind: [", "job.yaml:1: this is not valid YAML"),
        ("- a", "job.yaml:1: this is not a Kubernetes object"),
        (f"{JOB}---\nkind: Job", "job.yaml:6: this is not a Kubernetes object"),
        (JOB.replace("/v1", "/"), "job.yaml:1: 'batch/' is not an apiVersion"),
        (f"{JOB}spec: 3", "job.yaml:1: this is not a Kubernetes object"),
        (f"{JOB}  labels: evals", "job.yaml:5: 'evals' is not a mapping"),
        (f"{JOB}  annotations:\n    fairtime.dev/min-runtime: 0", "job.yaml:6: the value of .* is not text"),
        (f"{JOB}  name: b", "job.yaml:5: the key 'name' is already set"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_line(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "job.yaml").write_text(text)

    with pytest.raises(InputError, match=cause):
        read_manifests(str(tmp_path / "job.yaml"))
