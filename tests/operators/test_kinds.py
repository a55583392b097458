"""Each kind on its real operator, submitted by a tenant under the shipped admission policies.

A story mostly waits, so all of them are played at once, each in a pool of its own. Each test reports on one.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

import psutil
import pytest
import yaml

from e2e.lab.kinds import Gang
from e2e.lab.load import broken_windows
from e2e.lab.manifests import GPU
from e2e.stack.controller import NAMESPACE
from e2e.stack.errors import StackError
from e2e.stack.operators import OPERATORS
from e2e.stack.ports import LOOPBACK
from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually
from fairtime.commands.explain.causes import explain_job
from fairtime.commands.explain.gather import gather
from fairtime.commands.explain.lookup import Caller, JobName

KINDS = ("JobSet", "TrainJob", "RayJob", "RayCluster", "LeaderWorkerSet")
EXAMPLES = CHECKOUT / "examples" / "kinds"
CPU_HOSTS = {"example.com/pool": "cpu"}
WINDOW = 20
LONG = "10m"
SHARES = {"research": 1, "rivals": 100, "early": 100}
"""A lone job is owed while its team is rested. One window overspends this share, however much time is on record."""
ONE_QUESTION = threading.Lock()
HOUSE_RULE = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: house-rule}
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiVersions: [v1], apiGroups: [""], resources: [pods]}]
  validations:
    - {expression: "!object.metadata.?labels.?app.orValue('').startsWith('denied-')", message: no such pods here}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: house-rule}
spec: {policyName: house-rule, validationActions: [Deny]}
"""


def pods_on_hosts(lab, job):
    return [pod for pod in lab.pods(job) if "nodeName" in pod["spec"] and pod["status"]["phase"] != "Succeeded"]


def pods_of(kind, leader=None):
    """With two workers."""
    return 2 + {"RayJob": 2, "RayCluster": 1}.get(kind, leader is not None)


def has_gpus(pod):
    return pod["spec"]["containers"][0]["resources"].get("limits", {}).get(GPU, "0") != "0"


def protected_until(pod):
    return datetime.fromisoformat(pod["metadata"]["annotations"]["fairtime.dev/protected-until"]).timestamp()


def until_charged_for(lab, pool, gpus):
    held = f'fairtime_gpus_held{{pool="{pool}", budget="research"}}'
    eventually(lambda: lab.stack.prometheus_says(held) == [gpus], f"Prometheus to show {gpus} GPUs held in {pool}")


def explain(lab, job):
    """What the command prints as JSON. Started for each question, it would take most of the machine."""
    with ONE_QUESTION:
        facts = gather(Caller(lab.kubeconfig, None), lab.name, JobName.parse(job), NAMESPACE)
    return explain_job(facts).model_dump(mode="json", by_alias=True)


def answer_about(lab, job):
    told = explain(lab, job)
    assert (told["kind"], told["name"], told["notChecked"]) == (lab.submitted[job].kind, job, [])
    (answer,) = told["answers"]
    assert answer["owner"] == f"{told['kind']} {job}"
    return answer


def submit_a_rival(lab, pool):
    """A job of a rested team, which needs all of the pool's GPUs."""
    return lab.submit(f"{pool}-rival", f"rivals.{pool}", 8, LONG, pods=2)


def until_stopped_for(lab, job, pool, rival):
    lab.running_pods(rival, 2)
    (run,) = lab.runs(job)
    assert (run.outcome, run.successor) == ("Preempted", lab.runs(rival)[0].uid)
    assert run not in broken_windows(lab)
    eventually(lambda: not pods_on_hosts(lab, job), f"every pod of {job} to go")
    until_charged_for(lab, pool, 0)


def take_turns(pool, kind, lab, leader=None):
    """The job needs both hosts of the pool."""
    lab.until_running(early := lab.submit(f"{pool}-early", f"early.{pool}", 8, LONG))
    job = lab.submit(pool, f"research.{pool}", 8, f"{WINDOW}s", pods=2, kind=kind, leader=leader)
    size = pods_of(kind, leader)
    lab.until_told(job, "StartReserved")
    waiting = answer_about(lab, job)
    assert (waiting["outlook"], waiting["reason"]["code"]) == ("notYet", "StartReserved")
    assert not pods_on_hosts(lab, job), "a part of it has started on the free host"

    lab.delete(early)
    lab.until_running(job)
    lab.until_told(rival := submit_a_rival(lab, pool), "StartReserved")
    first = lab.running_pods(job, size)
    until_stopped_for(lab, job, pool, rival)
    assert all(WINDOW - 5 <= protected_until(pod) - lab.runs(job)[0].stated_start <= WINDOW for pod in first)
    stopped = answer_about(lab, job)
    assert (stopped["outlook"], stopped["lastStop"]["code"]) == ("notYet", "TurnOver")

    lab.delete(rival)
    second = lab.running_pods(job, size)
    until_charged_for(lab, pool, 16)
    assert min(map(protected_until, second)) > max(map(protected_until, first)) + WINDOW
    assert answer_about(lab, job)["outlook"] == "running"
    (by_pod,) = explain(lab, f"pod/{second[-1]['metadata']['name']}")["answers"]
    assert by_pod["owner"] == f"{kind} {job}"
    assert (len(lab.runs(job)), lab.failures(job)) == (2, [])
    for pod in (*first, *second):
        assert pod["spec"]["nodeName"].startswith(f"{lab.name}-cpu") == bool(leader and not has_gpus(pod))

    lab.delete(job)
    eventually(lambda: not lab.pods(job), f"the pods of {job} to go with it")
    until_charged_for(lab, pool, 0)


def move_between_pools(pool, kind, lab):
    """Once before it has ever run, and once after a stop."""
    second = f"{pool}-2"
    lab.until_running(early := lab.submit(f"{pool}-early", f"early.{pool}", 8, LONG, pods=2))
    job = lab.submit(pool, f"research.{pool}", 8, f"{WINDOW}s", pods=2, kind=kind, terms={"pools": f"{pool},{second}"})
    lab.running_pods(job, size := pods_of(kind))
    until_charged_for(lab, second, 16)

    until_stopped_for(lab, job, second, submit_a_rival(lab, second))
    lab.delete(early)

    lab.running_pods(job, size)
    until_charged_for(lab, pool, 16)
    assert (len(lab.runs(job)), lab.failures(job)) == (2, [])
    lab.delete(job)


def submit_in_parts(lab, pool, window, first_seconds, in_order):
    """A JobSet with a host for each of two parts. The second waits for the first, or runs beside it."""
    parts = Gang(pool, "", 8, kind="JobSet")
    after = {"dependsOn": [{"name": "prepare", "status": "Complete"}]} if in_order else {}
    both = [parts.replicated_job("prepare", seconds=first_seconds), parts.replicated_job("train") | after]
    return lab.submit(pool, f"research.{pool}", 8, window, kind="JobSet", spec={"replicatedJobs": both})


def has_a_finished_part(lab, job):
    return lab.workload(job).get("status", {}).get("reclaimablePods")


def lose_a_part(pool, order, lab):
    job = submit_in_parts(lab, pool, "5s", 2, in_order=order == "in-order")
    eventually(lambda: has_a_finished_part(lab, job), "its first part to finish")
    lab.running_pods(job)
    until_charged_for(lab, pool, 16)  # Kueue keeps the finished part's host until the turn ends.

    until_stopped_for(lab, job, pool, rival := submit_a_rival(lab, pool))
    lab.delete(rival)

    (pod,) = lab.running_pods(job)
    assert pod["metadata"]["labels"]["jobset.sigs.k8s.io/replicatedjob-name"] == "train"
    until_charged_for(lab, pool, 8)
    lab.running_pods(lab.submit(f"{job}-neighbour", f"rivals.{pool}", 8, LONG))
    assert ([run.outcome for run in lab.runs(job)], lab.failures(job)) == (["Preempted", "running"], [])


def take_long_over_a_part(pool, seconds, lab):
    """The pods of the second part are not made until later than fairtime would wait for a job's pods."""
    job = submit_in_parts(lab, pool, LONG, seconds, in_order=True)
    lab.until_running(job)
    eventually(lambda: has_a_finished_part(lab, job), "its first part to finish", timeout=seconds + 60)
    lab.running_pods(job)
    assert ([run.outcome for run in lab.runs(job)], lab.failures(job)) == (["running"], [])


def finish(pool, kind, lab):
    job = lab.submit(pool, f"research.{pool}", 8, LONG, pods=2, kind=kind, seconds=2)
    lab.until_running(job)
    lab.running_pods(submit_a_rival(lab, pool), 2)
    eventually(lambda: [run.outcome for run in lab.runs(job)] == ["finished"], f"{job} to finish")
    assert (answer_about(lab, job)["outlook"], lab.failures(job)) == ("finished", [])


def be_refused_pods(pool, kind, lab):
    """The refusal is told on an object that the tenant never wrote."""
    job = lab.submit(pool, f"research.{pool}", 8, LONG, kind=kind)
    events = f"/api/v1/namespaces/{lab.name}/events?fieldSelector=type=Warning"

    def refused():
        own = [
            each for each in lab.admin.call("GET", events)["items"] if each["involvedObject"]["name"].startswith(job)
        ]
        return any("no such pods here" in each["message"] for each in own)

    eventually(refused, f"a pod of {job} to be refused")
    eventually(lambda: "no such pods here" in str(answer_about(lab, job)), "the refusal to be quoted")
    rival = submit_a_rival(lab, pool)
    eventually(lambda: rival in lab.running(), f"{job} to give its GPUs back", timeout=100)
    lab.delete(job)


def run_example(_, stem, lab):
    """As it is shipped. Its queue leads to the first pool."""
    example = EXAMPLES / f"{stem}.yaml"
    flags = (f"--filename={example}", f"--namespace={lab.name}", f"--kubeconfig={lab.kubeconfig}")
    job = yaml.safe_load(example.read_text())
    name = job["metadata"]["name"]
    lab.stack.kubectl("apply", *flags)
    (run,) = eventually(lambda: lab.runs(name), f"{name} to start")
    workload = lab.workload(name)

    def pods():
        everyones = [pod for pod in lab.pods() if pod["status"]["phase"] == "Running"]
        marked = workload["metadata"]["name"]
        own = [pod for pod in everyones if pod["metadata"]["annotations"].get("kueue.x-k8s.io/workload") == marked]
        return own if len(own) == sum(pod_set["count"] for pod_set in workload["spec"]["podSets"]) else None

    running = eventually(pods, f"every pod of {name} to run")
    (answer,) = lab.explain(name)["answers"]
    assert (answer["outlook"], answer["owner"]) == ("running", f"{job['kind']} {name}")
    hours = int(job["metadata"]["annotations"]["fairtime.dev/min-runtime"].removesuffix("h"))
    assert {round((protected_until(pod) - run.stated_start) / 3600) for pod in running} == {hours}
    assert run.gpus == 8 * sum(map(has_gpus, running)) > 0
    lab.stack.kubectl("delete", *flags)
    eventually(lambda: run.outcome == "deleted", f"{name} to go")


def stories(prefix, play, cases, **fixed):
    """A story for each case, with the name of its pool."""
    named = {f"{prefix}-{str(case).lower()}": case for case in cases}
    params = [(name, partial(play, name, case, **fixed)) for name, case in named.items()]
    return pytest.mark.parametrize("story", params, ids=list(named), indirect=True)


@pytest.fixture(scope="module")
def playing(lab, request):
    """Starts the stories of all the tests that were selected."""
    params = [item.callspec.params for item in request.session.items if hasattr(item, "callspec")]
    plays = dict(each["story"] for each in params if "story" in each)
    pools = [name for name in plays if not name.startswith("example-")]
    lab.stack.kubectl("apply", f"--filename={EXAMPLES / 'runtimes'}", "--filename=-", input=HOUSE_RULE)
    lab.add_hosts(2 * (len(plays) - len(pools)) or 1)
    pools += [f"{name}-2" for name in pools if name.startswith("listed-")]
    for pool in pools:
        lab.add_hosts(2, pool=pool)
    lab.hosts.append(f"{lab.name}-cpu")
    lab.stack.add_host(lab.hosts[-1], CPU_HOSTS, gpus=0)
    lab.commit(SHARES, [lab.pool(), *map(lab.pool, pools)], usageWindow="30m")
    with ThreadPoolExecutor(len(plays) or 1) as threads:
        yield {name: threads.submit(play, lab=lab) for name, play in plays.items()}


@pytest.fixture
def story(playing, request):
    return playing[request.param[0]]


@stories("turns", take_turns, KINDS)
def test_it_starts_as_a_gang_keeps_its_window_is_stopped_and_comes_back(story):
    story.result()


@stories("led", take_turns, [kind for kind in KINDS if kind != "TrainJob"], leader={"nodeSelector": CPU_HOSTS})
def test_it_takes_turns_with_its_head_or_launcher_on_a_cpu_host_outside_the_pool(story):
    """A TrainJob's launcher belongs to its runtime, and is among the examples."""
    story.result()


@stories("listed", move_between_pools, [kind for kind in KINDS if kind != "LeaderWorkerSet"])
def test_one_that_lists_pools_runs_in_the_first_with_room(story):
    story.result()


@stories("parts", lose_a_part, ["in-order", "at-once"])
def test_a_jobset_whose_first_part_has_finished_comes_back_and_holds_only_the_rest(story):
    story.result()


@stories("slow-part", take_long_over_a_part, [70])
def test_a_jobset_whose_second_part_must_wait_for_the_first_keeps_its_turn(story):
    story.result()


@stories("short", finish, ["JobSet", "TrainJob"])
def test_one_that_finishes_inside_its_window_frees_its_gpus(story):
    story.result()


@stories("denied", be_refused_pods, KINDS)
def test_one_whose_pods_are_refused_is_told_why_and_gives_its_gpus_back(story):
    story.result()


@stories("example", run_example, [*map(str.lower, KINDS), "trainjob-mpi"])
def test_the_example_runs(story):
    story.result()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fault", "refusal"),
    [
        ({"window": "9h"}, "is above the cap of 8h"),
        ({"pod_annotations": {"fairtime.dev/min-runtime": "soon"}}, "is not a duration"),
        ({"pod_annotations": {"kueue.x-k8s.io/workload": "another"}}, "is set by Kueue or fairtime"),
    ],
    ids=["long window", "bad template", "copied mark"],
)
def test_the_admission_policies_read_it_and_its_templates(lab, playing, kind, fault, refusal):
    with pytest.raises(StackError, match=refusal):
        lab.tenant.call("POST", f"{lab.path(kind)}?dryRun=All", Gang("bad", "research", kind=kind, **fault).manifest())


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.name)
def test_the_operator_keeps_to_loopback(stack, playing, operator):
    sockets = psutil.Process(stack.processes[operator.name].pid).net_connections()

    assert {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end} == {LOOPBACK}
