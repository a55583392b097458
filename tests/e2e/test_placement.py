"""A turn goes only to a job that can use it, and a job pays for what it keeps from others."""

from e2e.lab.lab import KUEUE
from e2e.lab.load import broken_windows
from e2e.lab.manifests import GPU, Work
from e2e.stack.waiting import eventually

EQUAL = {"a": 1, "b": 1}
LONG = "10m"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def rule(kind, level, **labels):
    term = {"topologyKey": level, "labelSelector": {"matchLabels": labels}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def mounting(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def submit_edited(lab, work, edit):
    manifest = work.manifest()
    edit(manifest["spec"])
    lab.submitted[work.name] = work
    lab.admin.call("POST", lab.path(work.kind), manifest)
    return work.name


def with_port(spec):
    spec["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 29500, "hostPort": 29500}]


def test_pods_that_exclude_each_other_get_a_host_each_and_come_back_after_a_stop(lab):
    hosts = lab.add_hosts(2)
    lab.commit(EQUAL)

    lab.submit("gang", "a", 1, "2s", pods=2, pod_spec=rule("podAntiAffinity", HOSTNAME, **{"job-name": "gang"}))
    lab.submit("web", "a", 1, "2s", pods=2, kind="Deployment", pod_spec=rule("podAntiAffinity", HOSTNAME, app="web"))
    submit_edited(lab, Work("ports", "a", 1, "2s", pods=2), with_port)

    assert [sorted(lab.nodes_of(job, 2)) for job in ("gang", "web", "ports")] == [hosts] * 3
    assert sorted(lab.runs("gang")[0].hosts) == hosts
    lab.until_running(lab.submit("whole", "b", 8, LONG, pods=2, seconds=0.5))
    eventually(lambda: len(lab.runs("gang")) == 2 == len(lab.runs("ports")), "both to come back")
    assert [sorted(lab.nodes_of(job, 2)) for job in ("gang", "web", "ports")] == [hosts] * 3


def test_a_host_port_is_taken_in_turns_and_a_pod_finds_the_one_that_it_must_be_near(lab):
    north = lab.add_hosts(1, labels={ZONE: "north"})
    south = lab.add_hosts(2, labels={ZONE: "south"})
    lab.commit(EQUAL)
    on_last = {"nodeSelector": {HOSTNAME: south[1]}}
    lab.nodes_of(submit_edited(lab, Work("server", "a", 1, LONG, pod_spec=on_last), with_port))

    submit_edited(lab, Work("rival", "a", 1, LONG, pod_spec=on_last), with_port)
    lab.submit("client", "b", 8, LONG, pod_spec=rule("podAffinity", ZONE, app="server"))
    lab.submit("loner", "b", 1, LONG, pod_spec=rule("podAntiAffinity", ZONE, app="server"))
    lab.submit("orphan", "b", 1, LONG, pod_spec=rule("podAffinity", ZONE, app="nobody"))

    assert lab.nodes_of("client") == [south[0]]
    assert lab.nodes_of("loner") == north
    assert "affinity to the pods with app=nobody" in lab.until_told("orphan", "NoSuitableHost")
    assert not lab.runs("rival")
    lab.delete("server")
    assert lab.nodes_of("rival") == [south[1]]

    on_first = {"nodeSelector": {HOSTNAME: north[0]}}
    lab.nodes_of(submit_edited(lab, Work("squatter", "spare", 1, pod_spec=on_first), with_port))
    assert lab.nodes_of(submit_edited(lab, Work("owed", "a", 1, LONG, pod_spec=on_first), with_port)) == [north[0]]
    assert [stop.job for stop in lab.stops()] == ["squatter"]


def test_jobs_run_beside_their_volumes_and_wait_for_one_that_is_missing_on_a_tainted_pool(lab):
    tainted = {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}
    north = lab.add_hosts(1, labels={ZONE: "north"}, **tainted)
    south = lab.add_hosts(2, labels={ZONE: "south"}, **tainted)
    lab.commit(EQUAL, [lab.pool(tolerations=[{"key": GPU, "effect": "NoSchedule"}])])
    for claim, where in {"local": south[1], "data-set-0": south[0], "data-set-1": north[0]}.items():
        lab.add_volume(claim, {HOSTNAME: where})
    lab.add_volume("abroad", {ZONE: "west"})
    template = {"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteMany"]}}
    template["spec"]["resources"] = {"requests": {"storage": "1Gi"}}

    lab.submit("notebook", "a", 1, LONG, kind="StatefulSet", pod_spec=mounting("local"))
    each_its_own = Work("set", "a", 1, LONG, kind="StatefulSet", pods=2)
    submit_edited(lab, each_its_own, lambda spec: spec.update(volumeClaimTemplates=[template]))
    lab.submit("early", "a", 2, LONG, pod_spec=mounting("late"))
    lab.submit("far", "a", 1, LONG, pod_spec=mounting("abroad"))

    assert lab.nodes_of("notebook") == [south[1]]
    assert lab.nodes_of("set", 2) == [south[0], north[0]]
    assert "PersistentVolumeClaim late does not exist" in lab.until_told("early", "VolumeNotReady")
    assert "claim abroad" in lab.until_told("far", "NoSuitableHost")
    assert not lab.runs("early")
    lab.add_volume("late", {ZONE: "south"})
    assert lab.nodes_of("early")[0] in south
    assert not lab.stops()


def test_nodes_whose_name_is_not_their_hostname_keep_their_jobs(lab, replicas):
    for number in range(3):
        lab.add_hosts(1, labels={HOSTNAME: f"short-{lab.name}-{number}"})
    lab.commit(EQUAL)

    gang = lab.nodes_of(lab.submit("gang", "a", 8, LONG, pods=2), 2)
    later = lab.nodes_of(lab.submit("later", "b", 8, LONG))

    # Kueue looks for the Node of each new pod's hostname a moment after it has let the pod go.
    eventually(lambda: "need not replace" in lab.stack.processes["kueue"].log.read_text(), "Kueue to be refused")
    replicas.after_cycles(3)
    assert sorted(gang + later) == lab.hosts
    assert not any(each["status"].get("unhealthyNodes") for each in lab.workloads())
    assert [run.outcome for run in lab.runs()] == ["running"] * 2


def test_gpus_from_a_limit_range_are_charged_and_take_turns(lab, replicas):
    lab.add_hosts(1)
    lab.add_limit_range(default={GPU: "2"}, max={GPU: "4"})
    lab.commit(EQUAL)
    lab.running_pods(lab.submit("silent", "a", 0, "2s", pods=4), 4)
    eventually(lambda: replicas.metric("fairtime_gpus_held", pool=lab.name, budget="a") == 8, "it to be charged")

    lab.submit("greedy", "b", 8, LONG)
    lab.submit("modest", "b", 1, LONG)
    assert f"at most 4 {GPU}" in lab.until_told("greedy", "NotAdmissible")
    assert "Fix: state both the request and the limit" in lab.until_told("modest", "NotAdmissible")
    assert not lab.stops()

    lab.running_pods(lab.submit("owed", "b", 4, LONG))
    assert [stop.job for stop in lab.stops()] == ["silent"]
    assert not broken_windows(lab)


def test_a_gang_that_kueue_counts_too_small_gets_whole_hosts_and_stops_what_is_in_its_way(lab):
    hosts = lab.add_hosts(2)
    lab.add_limit_range(default={GPU: "1"})
    lab.commit({"a": 1, "b": 9})
    lab.running_pods(lab.submit("small", "a", 1, "1s"))

    assert sorted(lab.nodes_of(lab.submit("gang", "b", 8, LONG, pods=2), 2)) == hosts
    assert [stop.job for stop in lab.stops()] == ["small"]


def test_a_runtime_classs_overhead_counts_against_the_host(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    sandbox = {"metadata": {"name": lab.name}, "handler": "kata", "overhead": {"podFixed": {"cpu": "10"}}}
    lab.admin.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", sandbox)

    lab.submit("heavy", "a", 1, LONG, requests={"cpu": "60"}, pod_spec={"runtimeClassName": lab.name})

    assert "more cpu than any host has" in lab.until_told("heavy", "NeverFits")


def test_the_gpus_of_finished_pods_are_charged_and_can_be_taken(lab, replicas):
    lab.add_hosts(2)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("neighbour", "a", 8, LONG))
    submit_edited(lab, Work("tail", "a", 2, "3s", pods=4), lambda spec: spec.update(completionMode="Indexed"))
    for pod in lab.running_pods("tail", 4)[:3]:
        lab.patch(f"{lab.path('Pod', pod['metadata']['name'])}/status", {"status": {"phase": "Succeeded"}})
    eventually(lambda: lab.workload("tail")["status"].get("reclaimablePods", [{}])[0].get("count") == 3, "Kueue to see")
    replicas.after_cycles(1)
    assert replicas.metric("fairtime_gpus_held", pool=lab.name, budget="a") == 16

    lab.running_pods(lab.submit("rested", "b", 2, LONG))

    eventually(lambda: [run.gpus for run in lab.runs("tail")] == [8, 2], "its last pod to come back alone")
    assert not broken_windows(lab)


def test_room_is_counted_where_pods_are_when_the_assignment_names_another_host(lab):
    first, second, third = lab.add_hosts(3)
    lab.commit(EQUAL)
    assert lab.nodes_of(lab.submit("moved", "a", 8, LONG)) == [first]
    (assignment,) = lab.workload("moved")["status"]["admission"]["podSetAssignments"]
    assignment["topologyAssignment"]["slices"][0]["valuesPerLevel"] = [{"universal": second}]
    path = f"{KUEUE}/namespaces/{lab.name}/workloads/{lab.workload('moved')['metadata']['name']}/status"
    lab.patch(path, {"status": {"admission": {"podSetAssignments": [assignment]}}})

    assert lab.nodes_of(lab.submit("later", "b", 8, LONG)) == [third]


def test_a_stateful_set_whose_pods_are_refused_keeps_no_quota_and_starts_once_they_are_made(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.submit("set", "a", 8, LONG, kind="StatefulSet", pod_spec={"runtimeClassName": lab.name})

    assert "None of its pods" in lab.until_told("set", "NotAdmissible")
    lab.running_pods(lab.submit("rival", "b", 8, LONG))

    lab.delete("rival")
    lab.admin.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": lab.name}, "handler": "runc"})
    lab.patch(lab.path("StatefulSet", "set"), {"metadata": {"labels": {"try": "again"}}})
    lab.running_pods("set")


def test_a_stateful_set_at_zero_is_not_in_line_and_gets_a_turn_when_it_grows_again(lab, replicas):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.running_pods(lab.submit("notebook", "a", 8, LONG, kind="StatefulSet"))
    broken = replicas.metric("fairtime_stops_total", reason="WindowBroken")

    lab.patch(lab.path("StatefulSet", "notebook"), {"spec": {"replicas": 0}})

    assert "scaled to 0" in lab.until_told("notebook", "NotAdmissible")
    lab.running_pods(lab.submit("next", "a", 8, LONG))
    assert not [each for each in lab.verdicts("next") if each.reason not in ("Starting", "AwaitingExit", "Protected")]
    lab.patch(lab.path("StatefulSet", "notebook"), {"spec": {"replicas": 1}})
    eventually(lambda: lab.verdict("notebook")["reason"] != "NotAdmissible", "it to be in line")
    lab.delete("next")
    lab.running_pods("notebook")
    assert replicas.metric("fairtime_stops_total", reason="WindowBroken") == broken
