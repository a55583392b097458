"""`fairtime submit`, `shell` and `extend`, with a researcher's own rights."""

import json
import signal
import time
from datetime import datetime

import pytest
import yaml

from e2e.faults.outages import LEASE
from e2e.stack.waiting import eventually
from fairtime.model.wording import format_time
from tests.e2e.tenant import Editor
from tests.e2e.test_devices import GPUS, driver  # noqa: F401

LONG = "10m"
RACK = "example.com/rack"
TEMPLATE = """
metadata: {annotations: {fairtime.dev/min-runtime: 1s}}
spec: {containers: [{name: trainer, image: team}]}
"""


@pytest.fixture
def me(lab):
    editor = Editor(lab)
    yield editor
    editor.leave()


def until_hosts_are_known(me, *flags):
    """Returns the objects that would be submitted."""
    return eventually(
        lambda: [*yaml.safe_load_all(me.call("submit", "--dry-run", "--image=x", *flags).stdout)], "hosts"
    )


def names(lab, kind):
    return [each["metadata"]["name"] for each in lab.admin.call("GET", lab.path(kind))["items"]]


def until_it_says(process, words):
    said = ""
    while words not in said:
        said += (line := process.stderr.readline())
        assert line, said
    return said


def test_a_gang_from_the_teams_template_is_followed_across_a_stop_that_costs_no_retry(lab, me):
    lab.add_hosts(2, labels={RACK: "r1"})
    lab.add_volume("data")
    lab.commit({"a": 1, "b": 1}, [lab.pool(topology=[RACK])])
    stored = {"metadata": {"name": "fairtime-template-a"}, "data": {"template.yaml": TEMPLATE}}
    lab.admin.call("POST", lab.path("ConfigMap"), stored)
    flags = ("--queue=a", "--gpus=16", "--rack=r1", "-v", "data:/data", "--name=gang", "--priority=2", "--deadline=9d")
    objects = until_hosts_are_known(me, *flags)
    assert [each["kind"] for each in objects] == ["Job", "Service"]
    assert me.foresees(*objects)[0]["answers"][0]["reason"]["code"] == "Starting"
    assert names(lab, "Job") == names(lab, "Service") == []

    client = me.start("submit", *flags, "--follow", "--", "sleep", "4", program=("kubectl", "fairtime"))
    first = [client.stdout.readline() for _ in range(2)]
    lab.submit("owed", "b", 8, LONG, seconds=0.2)
    out, err = client.stdout.read(), client.stderr.read()

    assert client.wait() == 0, err
    assert f"2 pods of 8 GPUs in queue a, from ConfigMap {lab.name}/fairtime-template-a" in err
    assert f"Job {lab.name}/owed" in next(line for line in err.splitlines() if line.startswith("Stop 1: "))
    lines = [*map(str.strip, first), *out.splitlines()]
    assert len(set(lines)) == len(lines)
    for rank in "01":
        own = [line.split(" ", 2)[2] for line in lines if line.startswith(f"[{rank}] gang-{rank}-")]
        assert [each for each in own if "143" not in each] == ["started", "started", "exited with 0"]
    job = lab.admin.call("GET", lab.path("Job", "gang"))
    assert (job["metadata"]["annotations"]["fairtime.dev/user"], job["spec"]["backoffLimit"]) == (me.name, 0)
    service, pods = lab.admin.call("GET", lab.path("Service", "gang")), lab.admin.call("GET", lab.path("Pod"))["items"]
    selected = [pod["spec"] for pod in pods if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()]
    master = next(each["value"] for each in selected[0]["containers"][0]["env"] if each["name"] == "MASTER_ADDR")
    assert [f"{spec['hostname']}.{spec['subdomain']}" for spec in selected] == [master, "gang-1.gang"]

    lab.admin.call("DELETE", f"{lab.path('Job', 'gang')}?propagationPolicy=Background")
    eventually(lambda: not names(lab, "Service"), "the Service to go with its Job")


def test_a_job_claims_its_gpus_and_its_exit_code_is_the_commands(lab, me, driver, tmp_path):  # noqa: F811
    driver.publish(*lab.add_hosts(1, 0), GPUS, 4)
    lab.commit({"a": 1}, [lab.pool(deviceClass=GPUS)])
    until_hosts_are_known(me, "--gpus=4")
    (template := tmp_path / "pod.yaml").write_text("metadata: {annotations: {stack.test/exit-code: '7'}}")
    flags = ("--gpus=4", "--image=x", f"--template={template}", "--name=claims")

    result = me.call("submit", *flags, "--wait", "-o", "json", "sleep", "0.2")

    assert (result.returncode, json.loads(result.stdout)["outcome"]) == (7, "Failed"), result.stderr
    assert len(lab.runs("claims")) == 1
    template.write_text("spec: {nodeSelectr: {a: b}}")
    for more, said in (
        (("--template=none",), "give another --name"),
        (("--name=other",), 'unknown field "spec.template.spec.nodeSelectr"'),
        (("--name=other", "--template=none", "-v", "dta:/data"), "has no PersistentVolumeClaim dta"),
        (("--name=other", "--template=big"), "has no ConfigMap 'fairtime-template-big'"),
    ):
        refused = me.call("submit", *flags, *more)
        assert (refused.returncode, said in refused.stderr) == (2, True), refused.stderr
    assert names(lab, "Job") == ["claims"]
    plain = me.call("submit", "--image=x", "python", "train.py", "--gpus", "99")
    (name,) = set(names(lab, "Job")) - {"claims"}
    assert plain.stdout.startswith(f"Submitted Job {lab.name}/{name}: 1 GPU in queue a.")


def test_a_job_that_only_its_second_pool_can_hold_is_followed_there(lab, me):
    second = f"{lab.name}-second"
    lab.add_hosts(1, 4)
    (large,) = lab.add_hosts(1, pool=second)
    lab.commit({"a": 1}, [lab.pool(), lab.pool(second)])
    until_hosts_are_known(me, f"--pool={second}", "--gpus=8")
    flags = (f"--pool={lab.name},{second}", "--gpus=8", "--image=x", "--name=big", "--wait", "-o=json")

    result = me.call("submit", *flags, "sleep", "0.2")

    assert result.returncode == 0, result.stderr
    assert [json.loads(result.stdout)[key] for key in ("queue", "pools")] == [f"a.{lab.name}", [lab.name, second]]
    assert [pod["spec"]["nodeName"] for pod in lab.admin.call("GET", lab.path("Pod"))["items"]] == [large]


def test_a_shell_cleans_up_however_it_ends(lab, me, tmp_path):
    lab.add_hosts(1, 3)
    lab.commit({"a": 1})
    lab.until_running(lab.submit("holder", "a", 3, LONG))
    until_hosts_are_known(me, "--gpus=2")
    waiting = {each: me.start("shell", "--image=x") for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    for number, client in waiting.items():
        until_it_says(client, "Submitted Job")
        client.send_signal(number)
        assert client.wait() == 128 + number
    assert names(lab, "Job") == ["holder"]
    lab.delete("holder")

    refused = me.start("shell", "--image=x")
    # The stand-in has no exec, so this kubectl only says how it was called, and stays for as long as its input does.
    (fake := tmp_path / "kubectl").write_text('#!/bin/sh\necho "$@"\nread -r line\n')
    fake.chmod(0o755)
    me.path.insert(0, tmp_path)
    killed = me.start("shell", "--image=x", "--linger=3s", "--", "python", "-q")
    stopped = me.start("shell", "--image=x", "--queue=spare")

    assert killed.stdout.readline().endswith(" -c main -- python -q\n")
    assert (refused.wait(), "the stand-in kubelet runs nothing" in (err := refused.stderr.read())) == (1, True), err
    assert stopped.stdout.readline().startswith("exec -i")
    lab.submit("owed", "a", 2, LONG)
    assert (stopped.wait(), f"Job {lab.name}/owed" in until_it_says(stopped, "The job was stopped")) == (1, True)
    lab.delete("owed")
    (name,) = names(lab, "Job")
    eventually(lambda: lab.admin.call("GET", lab.path("Job", name))["spec"]["activeDeadlineSeconds"] > 7, "renewals")
    assert name in lab.running()
    killed.kill()
    eventually(lambda: names(lab, "Job") == names(lab, "Pod") == [], "the job to end by itself", timeout=20)


def test_an_extension_holds_against_an_owed_job_whose_reserved_start_then_bars_the_next(lab, me):
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 3})
    lab.submit("mine", "a", 8, "1s")
    (pod,) = lab.running_pods("mine")

    granted = me.call("extend", f"pod/{pod['metadata']['name']}", "7s", "-o", "json")
    assert granted.returncode == 0, granted
    (answer,) = json.loads(granted.stdout)["answers"]
    end = answer["protectedUntil"]
    assert answer["message"] == f"Its window now ends at {end}."
    eventually(lambda: lab.pods("mine")[0]["metadata"]["annotations"]["fairtime.dev/protected-until"] == end, "the pod")
    lab.until_told(lab.submit("owed", "b", 8, LONG), "StartReserved")

    refused = me.call("extend", "mine", "1h")
    assert (refused.returncode, f"Job {lab.name}/owed of team b needs its GPUs from" in refused.stdout) == (1, True), (
        refused
    )
    for args, said in ((("mine", "9h"), "over the window cap of 8h"), (("owed", "1h"), "is not running")):
        bad = me.call("extend", *args)
        assert (bad.returncode, said in bad.stderr) == (2, True), bad

    lab.until_running("owed")
    (stop,) = lab.stops()
    assert stop.end >= datetime.fromisoformat(end).timestamp() >= stop.stated_start + 8


def test_each_replica_is_answered_and_a_request_that_nobody_answers_is_taken_back(lab, me, replicas):
    lab.add_hosts(1)
    lab.commit({"a": 1})
    lab.submit("serve", "a", 1, LONG, kind="Deployment", pods=2)
    pods = lab.running_pods("serve", 2)

    both, one = (me.call("extend", name, "1h", "-o", "json") for name in ("serve", pods[0]["metadata"]["name"]))
    assert [each["granted"] for each in json.loads(both.stdout)["answers"]] == [True, True], both
    assert [each["granted"] for each in json.loads(one.stdout)["answers"]] == [True], one
    assert lab.running_pods("serve", 2)[1]["metadata"]["uid"] == pods[1]["metadata"]["uid"]

    replicas.stop()
    # A controller that has only just hung is not known to be down.
    lab.patch(LEASE, {"spec": {"holderIdentity": "hung", "renewTime": f"{format_time(time.time() + 30)[:-1]}.000000Z"}})
    silence = me.call("extend", "serve", "1h", "--timeout=0.5s")
    lab.patch(LEASE, {"spec": {"holderIdentity": None}})
    assert (silence.returncode, silence.stdout.count("did not answer")) == (1, 2)
    left = lab.stack.kubectl("get", "deployments,replicasets,pods", f"--namespace={lab.name}", "--output=json").stdout
    assert "fairtime.dev/extend-until" not in left
