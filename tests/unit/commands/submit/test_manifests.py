"""From flags and a template to the objects that are submitted."""

from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import pytest
import yaml

from fairtime.commands.options import Format
from fairtime.commands.submit import _print_objects
from fairtime.commands.submit.destination import choose_destination, choose_layout
from fairtime.commands.submit.manifests import manifests
from fairtime.commands.submit.request import Mount, Request, environment, fresh_name
from fairtime.commands.submit.template import read_template
from fairtime.model.errors import InputError
from fairtime.model.pools import Autoscaling, Pool, class_resource
from fairtime.model.snapshot import Host, Outsider
from fairtime.model.sweeps import fold
from fairtime.model.tree import Budget, Tree
from tests.unit.commands.support import fairtime

GPU, SMALL, LARGE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
TREE = Tree(
    "lab",
    (
        Pool("h100", topology=("block", "rack")),
        Pool("amd", costs={"amd.com/gpu": Fraction(1)}, max_window=7200),
        Pool("mig", costs={SMALL: Fraction(1, 7), LARGE: Fraction(1, 2)}),
        Pool("dra", costs={class_resource("gpu.nvidia.com"): Fraction(1)}),
        Pool("cpu", costs={}),
        Pool("rented", max_window=7200),
        Pool("cloud", topology=("zone",), autoscaling=Autoscaling(3, {GPU: 4}, {"zone": "z1"})),
    ),
    (
        Budget("evals", 1, namespaces=("own", "shared"), former_names=("tests",), queue_aliases=("default",)),
        Budget("vision", 1, namespaces=("shared",), default_pool="amd"),
    ),
)
HOSTS = [Host(f"h{n}", 8, {SMALL: 7, LARGE: 2}, labels={"block": "b1", "rack": f"r{n // 2}"}) for n in range(4)]
READ_ONLY = "spec: {volumes: [{name: d, persistentVolumeClaim: {claimName: data, readOnly: true}}]}"
TEMPLATE = """
metadata:
  labels: {project: moon}
  annotations: {fairtime.dev/min-runtime: 2h, fairtime.dev/notice: 5m, fairtime.dev/priority: "3", note: kept}
spec:
  hostNetwork: true
  containers:
    - name: trainer
      image: team
      args: [serve]
      env: &env [{name: SEED, value: "1"}, {name: MASTER_PORT, value: "1234"}]
      resources: {limits: {nvidia.com/gpu: 2, cpu: 4, rdma/hca: 1}}
      volumeMounts: [{name: data, mountPath: /data}, {name: shm, mountPath: /dev/shm}]
    - {name: helper, image: helper, env: *env}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: shm, emptyDir: {sizeLimit: 1Gi}}]
"""


def made(template="{}", namespace="own", queue=None, pool=None, hosts=HOSTS, **flags):
    request = Request(**{"name": "run", "image": "image"} | flags)
    where = choose_destination(TREE, namespace, queue, pool)
    by_pool = hosts if isinstance(hosts, dict) else dict.fromkeys(TREE.in_pool, hosts)
    shape, level = choose_layout(request, where, by_pool)
    return manifests(request, read_template(template, "t.yaml"), where, shape, level)


def pod(objects):
    return objects[0]["spec"]["template"]["spec"]


def main(objects):
    return pod(objects)["containers"][0]


def env(container):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}


def expanded(container):
    """A variable can refer only to those before it."""
    known = {}
    for name, value in env(container).items():
        known[name] = next((known[each] for each in known if value == f"$({each})"), value)
    return known


@pytest.mark.parametrize(
    ("sizes", "gpus", "pods"),
    [([8] * 4, 8, 1), ([8] * 4, 32, 4), ([8] * 4, 12, 2), ([8, 8, 4], 16, 2), ([8, 4, 4], 16, 4), ([], 1, 1)],
)
def test_a_job_takes_the_fewest_hosts_that_hold_equal_parts(sizes, gpus, pods):
    objects = made(gpus=gpus, hosts=[Host("", size) for size in sizes])
    assert objects[0]["spec"].get("parallelism", 1) == pods
    assert main(objects)["resources"] == {"limits": {GPU: gpus // pods}}
    assert [each["kind"] for each in objects] == ["Job", "Service"][: 1 + (pods > 1)]


def test_a_hosts_troubles_do_not_change_the_shape():
    hosts = [Host("a", 7, failed_gpus=1, usable=False), Host("b", 2, outsiders=(Outsider("old", 6),))]
    assert made(gpus=16, hosts=hosts)[0]["spec"]["parallelism"] == 2


def test_a_gangs_pods_find_the_first():
    job, service = objects = made(gpus=32, retries=2)
    rank = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    meeting = {"MASTER_ADDR": "run-0.run", "MASTER_PORT": "29500", "NODE_RANK": rank}
    assert expanded(main(objects)) == {"PET_NNODES": "4", "PET_NPROC_PER_NODE": "8"} | meeting | {
        f"PET_{name}": value for name, value in meeting.items()
    }
    assert pod(objects)["subdomain"] == service["metadata"]["name"] == "run"
    assert (service["spec"]["clusterIP"], service["spec"]["publishNotReadyAddresses"]) == ("None", True)
    assert (job["spec"]["completionMode"], job["spec"]["backoffLimit"]) == ("Indexed", 8)
    assert {"name": "fairtime-shm", "emptyDir": {"medium": "Memory"}} in pod(objects)["volumes"]


@pytest.mark.parametrize(
    ("flags", "resources"),
    [
        ({"pool": "amd", "gpus": 2}, {"limits": {"amd.com/gpu": 2}}),
        ({"pool": "mig", "gpus": 4, "mig_profile": "3g.40gb"}, {"limits": {LARGE: 2}}),
        ({"pool": "cpu"}, {"requests": {"cpu": "1"}}),
        ({"gpus": 0, "cpu": "2"}, {"limits": {GPU: 0}, "requests": {"cpu": "2"}}),
        ({"pool": "dra"}, {"requests": {"cpu": "1"}, "claims": [{"name": "fairtime-gpus"}]}),
    ],
)
def test_gpus_are_asked_for_as_the_pool_offers_them(flags, resources):
    assert main(made(**flags))["resources"] == resources


@pytest.mark.parametrize(
    ("namespace", "queue", "pool", "expected"),
    [
        ("own", None, None, ("evals", "evals", "h100")),
        ("own", "default", "amd", ("evals.amd", "evals", "amd")),
        ("own", "tests.mig", None, ("evals.mig", "evals", "mig")),
        ("shared", "vision", None, ("vision", "vision", "amd")),
        ("shared", "spare", None, ("spare", "evals", "h100")),
    ],
)
def test_the_queue_follows_from_the_namespace_and_the_flags(namespace, queue, pool, expected):
    where = choose_destination(TREE, namespace, queue, pool)
    assert (where.queue, where.team, where.pool.name) == expected


@pytest.mark.parametrize(
    ("flags", "rule", "level", "selector"),
    [
        ({"rack": "any"}, "required", "rack", None),
        ({"rack": "prefer", "rack_level": "block"}, "preferred", "block", None),
        ({"rack": "r1"}, "required", "rack", {"rack": "r1"}),
    ],
)
def test_a_rack_replaces_the_templates_rule(flags, rule, level, selector):
    objects = made("metadata: {annotations: {kueue.x-k8s.io/podset-preferred-topology: rack}}", gpus=16, **flags)
    assert objects[0]["spec"]["template"]["metadata"]["annotations"] == {
        f"kueue.x-k8s.io/podset-{rule}-topology": level
    }
    assert pod(objects).get("nodeSelector") == selector


def test_flags_win_over_the_template_piece_by_piece():
    mounts = [Mount.parse("data:/copy:ro"), Mount.parse("secret/keys:/data/")]
    flags = {"gpus": 16, "cpu": "8", "env": {"SEED": "2"}, "terms": {"priority": "-1"}, "mounts": mounts}
    job, _ = objects = made(TEMPLATE, image=None, command=["go"], **flags)
    first, helper = pod(objects)["containers"]

    assert (first["image"], first["command"], "args" in first) == ("team", ["go"], False)
    assert first["resources"] == {"limits": {"cpu": "8", "rdma/hca": 1, GPU: 8}, "requests": {"cpu": "8"}}
    assert (env(first)["SEED"], env(helper)["SEED"]) == ("2", "1")
    assert env(first)["MASTER_PORT"] == expanded(first)["PET_MASTER_PORT"] == "1234"
    volumes = {each["name"]: each for each in pod(objects)["volumes"]}
    at = {each["mountPath"]: volumes[each["name"]] for each in first["volumeMounts"]}
    assert (at["/copy"]["name"], at["/dev/shm"]["name"], at["/data"]["secret"]) == (
        "data",
        "shm",
        {"secretName": "keys"},
    )
    assert [*job["metadata"]["annotations"].values()] == ["2h", "5m", "-1"]
    assert job["spec"]["template"]["metadata"] == {"labels": {"project": "moon"}, "annotations": {"note": "kept"}}
    assert pod(objects)["dnsPolicy"] == "ClusterFirstWithHostNet"


@pytest.mark.parametrize("flags", [{"queue": "spare"}, {"terms": {"min-runtime": "0"}}])
def test_a_spare_job_drops_the_templates_window_and_notice(flags):
    annotations = made(TEMPLATE, **flags)[0]["metadata"]["annotations"]
    assert (annotations.get("fairtime.dev/min-runtime", "0"), annotations.get("fairtime.dev/notice")) == ("0", None)


def test_dollars_reach_the_program_as_they_were_typed():
    container = main(made(command=["sh", "-c", "echo $A $(A) $$ $$(A)"], env={"A": "$(B)"}))
    assert (container["command"][2], env(container)["A"]) == ("echo $A $$(A) $$$$ $$$$(A)", "$$(B)")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"gpus": 11}, "ask for a multiple of 8"),
        ({"gpus": 11, "one_host": True}, "the largest of pool h100 has 8. Fix: ask for fewer, or use"),
        ({"template": READ_ONLY, "mounts": [Mount.parse("data:/x")]}, "has the claim data as read-only"),
        ({"template": "spec: {containers: [{resources: 3}]}"}, r"resources: input should be a valid dictionary\. Fix"),
        ({"gpus": 40}, "pool h100 has only 32"),
        ({"gpus": 2, "hosts": []}, "add --gpus-per-host"),
        ({"gpus": 8, "gpus_per_host": 3}, "3 does not divide"),
        ({"pool": "mig"}, "name one: 1g.10gb, 3g.40gb"),
        ({"mig_profile": "1g.10gb"}, "pool h100 has no profile"),
        ({"pool": "cpu", "gpus": 1}, "pool cpu has none"),
        ({"namespace": "shared"}, "name yours: evals, vision"),
        ({"namespace": "other"}, "no team may submit"),
        ({"queue": "evls"}, "Fix: write evals"),
        ({"queue": "vision"}, "no queue 'vision'"),
        ({"pool": "h10"}, "Fix: write h100"),
        ({"queue": "evals.amd", "pool": "mig"}, "name the pool only once"),
        ({"rack": "r9"}, "any, prefer, r0, r1"),
        ({"rack": "any", "pool": "amd"}, "has no racks"),
        ({"rack": "any", "rack_level": "blok"}, "Fix: write block"),
        ({"image": None}, "--image"),
        ({"pool": "amd", "terms": {"min-runtime": "4h"}}, "the most allowed is 2h"),
        ({"terms": {"expected-runtime": "4"}}, "not a duration"),
        ({"template": "spec:\n  containers:\n  - env: 3"}, "t.yaml:3: spec.containers.0.env"),
        ({"template": "metadata:\n  annotations:\n    fairtime.dev/priority: 3"}, "t.yaml:3: .*in quotes"),
        ({"template": "containers: []"}, "t.yaml:1: containers"),
        ({"template": "kind: Job\nspec: {}"}, "t.yaml:1: its kind is 'Job'"),
        ({"template": "metadata: {labels: {kueue.x-k8s.io/queue-name: a}}"}, "give --queue"),
        ({"template": ""}, "not one pod template"),
    ],
)
def test_what_cannot_run_is_refused_with_a_fix(flags, said):
    with pytest.raises(InputError, match=said):
        made(**flags)


@pytest.mark.parametrize(
    "flags",
    [
        "--name Train",
        "--cpu lots",
        "--memory 64",
        "--memory 64m",
        "--volume /data",
        "--volume a:/x --volume b:/x/",
        "--env =3",
        "--env NOT_SET_ANYWHERE",
        "--workdir src",
        "--deadline tomorrow",
        "--rack-level rack",
        "--follow -o json",
    ],
)
def test_a_bad_flag_is_named_before_the_cluster_is_asked(flags, tmp_path):
    result = fairtime("submit", f"--kubeconfig={tmp_path / 'none'}", *flags.split(), "train")
    assert (result.returncode, result.stderr.partition(":")[0]) == (2, flags.split()[0])


def test_variables_keep_their_signs_and_can_be_passed_on(monkeypatch):
    monkeypatch.setenv("MINE", "a b")
    assert environment(["A=x=y", "B=", "MINE"]) == {"A": "x=y", "B": "", "MINE": "a b"}


@pytest.mark.parametrize(
    ("command", "stem"),
    [(["torchrun", "src/Train_GPT2.py"], "train-gpt2"), (["/bin/sh", "-c", "x"], "sh"), ([], "job"), (["学"], "job")],
)
def test_a_job_is_named_after_its_script(command, stem):
    assert replace(Request(name="x"), name=fresh_name(command)).name.rpartition("-")[0] == stem


def test_the_jobs_of_a_loop_around_submit_are_one_sweep():
    (sweep,) = fold([fresh_name(["train.py"]) for _ in range(5000)], str, bool)
    assert sweep.name == "train-*"


def test_the_yaml_quotes_what_kubectl_would_read_as_a_number_or_a_flag(capsys):
    words = ["1e-4", "y", "N", "0o17", "08", "1e5", "off", "null"]
    objects = made(gpus=16, command=["train", *words])

    _print_objects(SimpleNamespace(objects=objects), Format.TEXT)

    text = capsys.readouterr().out
    assert [*yaml.safe_load_all(text)] == objects
    assert {token.value for token in yaml.scan(text) if getattr(token, "plain", False)}.isdisjoint(words)


def test_no_other_container_of_a_template_adds_gpus():
    other = "{name: other, resources: {limits: {nvidia.com/gpu: 2, cpu: 1}}}"
    spec = pod(made(f"spec: {{containers: [{{}}, {other}], initContainers: [{other}]}}"))
    limits = [each["resources"]["limits"] for each in spec["containers"] + spec["initContainers"]]
    assert limits == [{GPU: 1}, {"cpu": 1}, {"cpu": 1}]


def test_a_claim_that_the_template_has_as_read_only_is_not_listed_twice():
    objects = made(READ_ONLY, mounts=[Mount.parse("data:/x:ro")])
    assert [each["name"] for each in pod(objects)["volumes"] if "persistentVolumeClaim" in each] == ["d"]
    assert main(objects)["volumeMounts"][-1] == {"name": "d", "mountPath": "/x", "readOnly": True}


def test_torchrun_follows_another_master():
    assert expanded(main(made(gpus=16, env={"MASTER_ADDR": "ib0"})))["PET_MASTER_ADDR"] == "ib0"


@pytest.mark.parametrize("hosts", [[], [Host("new", 0)], HOSTS])
def test_a_job_for_one_host_needs_none_yet(hosts):
    assert main(made(gpus=2, one_host=True, hosts=hosts))["resources"] == {"limits": {GPU: 2}}


def test_a_job_lists_its_pools_and_is_queued_in_the_first():
    metadata = made(pool="rented, h100", terms={"min-runtime": "1h"})[0]["metadata"]

    assert metadata["labels"]["kueue.x-k8s.io/queue-name"] == "evals.rented"
    assert metadata["annotations"]["fairtime.dev/pools"] == "rented,h100"


def test_one_pool_from_a_flag_replaces_a_templates_list():
    job = made("metadata: {annotations: {fairtime.dev/pools: 'h100,rented'}}", pool="h100")[0]

    assert "fairtime.dev/pools" not in str(job)


def test_a_job_is_split_for_the_first_of_its_pools_that_can_hold_it():
    hosts = {"h100": [Host("a", 8)], "rented": [Host(name, 4) for name in "bcde"]}

    limits = [main(made(pool="h100,rented", hosts=hosts, gpus=gpus))["resources"]["limits"][GPU] for gpus in (8, 16)]

    assert limits == [8, 4]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"pool": "h100,rentd"}, "there is no pool 'rentd'. Fix: write rented"),
        ({"pool": "h100,h100"}, "it names 'h100' twice"),
        ({"pool": "h100,"}, "has an empty name"),
        ({"pool": "h100,amd"}, "pool amd has amd.com/gpu, and the job asks for the nvidia.com/gpu of pool h100"),
        ({"pool": "h100,rented", "rack": "any"}, "pool rented has no level rack"),
        ({"pool": "h100,rented", "terms": {"min-runtime": "4h"}}, "the most allowed is 2h"),
        ({"pool": "h100,rented", "queue": "evals.rented"}, "leads to another pool"),
    ],
)
def test_a_list_of_pools_is_refused_unless_each_could_take_the_job(flags, said):
    with pytest.raises(InputError, match=said):
        made(**flags)


@pytest.mark.parametrize("hosts", [[], [Host("up", 4)]])
def test_a_pool_that_grows_is_taken_at_its_largest(hosts):
    objects = made(pool="cloud", hosts=hosts, gpus=12, rack="z1")

    assert (objects[0]["spec"]["parallelism"], pod(objects)["nodeSelector"]) == (3, {"zone": "z1"})
    with pytest.raises(InputError, match="pool cloud has only 12"):
        made(pool="cloud", hosts=hosts, gpus=16)
