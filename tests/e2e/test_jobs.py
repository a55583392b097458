"""`fairtime jobs`, and all of `explain` that needs the controller's snapshot, with rights in one namespace of two."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import yaml

from e2e.lab import Lab
from e2e.lab.manifests import Work
from e2e.stack.waiting import eventually
from fairtime.model.wording import format_time
from tests.e2e.researcher import SNAPSHOT, Researcher, published
from tests.e2e.tenant import heed_signals

LEASE = "/apis/coordination.k8s.io/v1/namespaces/fairtime-system/leases/fairtime"
ANN = '="ann":a@lab'
SWEEP = [f"sweep-{number}" for number in range(7)]


@pytest.fixture(scope="module")
def labs(stack, history, replicas):
    """Ann's sweep holds the pool of 8 GPUs, and a job of another team and namespace has a start reserved for half."""
    replicas.usual()
    ours, theirs = Lab(stack, history), Lab(stack, history)
    ours.add_hosts(1)
    ours.add_hosts(1, pool="empty")
    budgets = [{"name": "evals", "share": 1}, {"name": "robotics", "share": 1, "namespaces": [theirs.name]}]
    ours.commit(budgets, [ours.pool(), ours.pool("empty")])
    # One by one: rows go by the second of admission or of queueing, and Kueue handles jobs side by side.
    for name in SWEEP[:2]:
        ours.until_running(ours.submit(name, "evals", 4, "1h", terms={"user": ANN}))
    theirs.until_told(theirs.submit("rival", "robotics", 4, "1h", terms={"user": "rob"}), "StartReserved")
    for name in SWEEP[2:]:
        ours.workload(ours.submit(name, "evals", 4, "1h", terms={"user": ANN}))
    eventually(lambda: sum(bool(each.job and each.job.reservation) for each in published(ours).entries.values()), "it")
    yield ours, theirs
    stack.kubectl("delete", "clusterrolebinding", "--ignore-not-found", f"{ours.name}-me", f"{ours.name}-viewer")
    theirs.close()
    ours.close()
    replicas.check_logs()


@pytest.fixture(scope="module")
def lab(labs):
    return labs[0]


@pytest.fixture(scope="module")
def me(lab):
    return Researcher(lab, "me", role="edit")


def test_a_sweep_folds_and_each_job_has_its_place_and_time(lab, me):
    rows, text = me.jobs(), me.run("jobs")

    print(text.stdout)
    assert list(rows) == SWEEP
    assert [row["place"] for row in rows.values()] == [None, None, 1, 2, 3, 4, 5]
    assert {(row["user"], row["team"], row["gpus"]) for row in rows.values()} == {(ANN, "evals", 4)}
    assert min(rows[name]["start"]["at"] for name in SWEEP[2:]) >= rows["sweep-0"]["protectedUntil"]
    assert rows["sweep-0"]["protectedUntil"] == me.asks("sweep-0")["answers"][0]["protectedUntil"]
    assert (len(text.stdout.splitlines()), text.stderr) == (4, "")
    assert "sweep-* (5 jobs)" in text.stdout
    assert len(me.run("jobs", "--unfold").stdout.splitlines()) == 8


def test_other_namespaces_are_shown_to_someone_who_may_not_list_them(labs, me):
    rival = me.jobs("-A")["rival"]

    assert (rival["namespace"], rival["user"], rival["reason"]) == (labs[1].name, "rob", "StartReserved")
    assert rival["start"] == {"at": format_time(labs[1].state("rival")["booking"]["at"]), "basis": "reserved"}
    assert list(me.jobs("--team", "robotics")) == list(me.jobs("-n", labs[1].name)) == ["rival"]
    assert json.loads(labs[0].fairtime("jobs", "-A", "-ojson").stdout)["jobs"][-1] == rival


def test_a_running_job_is_told_of_the_reserved_start_that_will_stop_it(labs, me):
    answers = [me.asks(name)["answers"][0] for name in SWEEP[:2]]
    reserved = labs[1].state("rival")["booking"]

    told = {
        labs[0].workload(name)["metadata"]["uid"]: stop["at"]
        for name, answer in zip(SWEEP, answers, strict=False)
        for stop in answer["comingStops"]
        if stop["by"] == f"Job {labs[1].name}/rival"
    }
    print(me.text("sweep-0"), me.text("sweep-1"), me.text("sweep-6"), sep="\n")
    assert told == dict.fromkeys(reserved["victims"], format_time(reserved["at"]))


def test_a_manifest_is_told_what_the_job_is_told_once_it_is_submitted(lab, me):
    terms = {"terms": {"user": me.name}}
    (foreseen,) = me.foresees(Work("mine", "evals", 4, "1h", **terms).manifest())[0]["answers"]
    assert lab.admin.request("GET", lab.path("Job", "mine")).status_code == 404

    lab.submit("mine", "evals", 4, "1h", **terms)
    lab.submit("misspelt", "evalz", **terms)
    rows = me.jobs("--mine")

    lab.delete("mine")
    lab.delete("misspelt")
    assert (list(rows), rows["misspelt"]["reason"]) == (["mine", "misspelt"], "NoSuchQueue")
    assert (foreseen["user"], foreseen["place"], rows["mine"]["place"]) == (me.name, 1, 1)
    assert (foreseen["reason"]["code"], foreseen["start"]) == (rows["mine"]["reason"], rows["mine"]["start"])
    eventually(lambda: not me.jobs("--mine"), "the deleted jobs to go")


def test_each_manifest_of_a_file_gets_its_answer(lab, me, tmp_path):
    volume = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]}
    template = Work("nightly", "evals.empty").manifest()
    cron = {"schedule": "0 3 * * *", "jobTemplate": {key: template[key] for key in ("metadata", "spec")}}
    manifests = [
        *(Work(kind.lower(), "evals.empty", kind=kind).manifest() for kind in ("Pod", "StatefulSet", "Deployment")),
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": cron},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "no-job"}},
        Work("misspelt-queue", "evalz").manifest(),
        Work("bad-window", "evals", 1, "soon").manifest(),
        Work("bad-field", "evals", pod_spec={"restartPolcy": "Never"}).manifest(),
        Work("huge", "evals", 16).manifest(),
        Work("no-data", "evals", pod_spec=volume).manifest(),
        Work("sweep-0", "evals.empty").manifest(),
    ]
    (path := tmp_path / "jobs.yaml").write_text(yaml.safe_dump_all(manifests))

    told, text = {each["name"]: each["answers"][0] for each in me.foresees(*manifests)}, me.text("-f", str(path))

    print(text)
    assert {name: answer["reason"]["code"] for name, answer in told.items()} == {
        **dict.fromkeys(("pod", "statefulset", "deployment", "nightly", "sweep-0"), "Starting"),
        **dict.fromkeys(("bad-window", "bad-field"), "Refused"),
        "misspelt-queue": "NoSuchQueue",
        "huge": "NeverFits",
        "no-data": "VolumeNotReady",
    }
    assert told["misspelt-queue"]["help"][0].endswith("The nearest is evals.")
    assert "min-runtime" in told["bad-window"]["reason"]["message"]
    assert "restartPolcy" in told["bad-field"]["reason"]["message"]
    assert "AlreadyExists" in [each["code"] for each in told["sweep-0"]["also"]]
    assert text.startswith(f"Pod {lab.name}/pod would start now.")
    assert f"Manifest   {path}:1\n" in text


def test_someone_who_may_only_look_is_told_all_but_admissions_word(lab):
    viewer = Researcher(lab, "viewer")

    fine, long = viewer.foresees(Work("fine", "evals", 4).manifest(), Work("long", "evals", 1, "9h").manifest())

    assert (fine["answers"][0]["user"], bool(fine["answers"][0]["start"])) == (viewer.name, True)
    assert [gap["what"] for gap in fine["notChecked"]] == ["Whether admission would take it"]
    assert long["answers"][0]["reason"]["code"] == "BadRequest"
    assert list(viewer.jobs()) == SWEEP


def test_a_job_that_kueue_has_yet_to_queue_is_listed(lab):
    """Kueue leaves kube-system alone, so there that lasts."""
    path, job = "/apis/batch/v1/namespaces/kube-system/jobs", Work("unseen", "evals", 2).manifest()
    lab.admin.call("POST", path, job | {"spec": job["spec"] | {"suspend": True}})

    listed = lab.fairtime("jobs", "-n", "kube-system", "-ojson")

    lab.admin.call("DELETE", f"{path}/unseen")
    assert [(row["name"], row["gpus"], row["workload"]) for row in json.loads(listed.stdout)["jobs"]] == [
        ("unseen", 2, None)
    ]


def test_watching_shows_a_new_job_and_ends_quietly(lab, me):
    argv = [sys.executable, "-m", "fairtime", "jobs", "--watch", "--mine", "-ojson", f"--kubeconfig={me.kubeconfig}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, **pipes, text=True, preexec_fn=heed_signals) as watcher:
        try:
            first = json.loads(watcher.stdout.readline())
            lab.admin.call("DELETE", SNAPSHOT)
            lab.submit("watched", "evals", 4, terms={"user": me.name})
            while not (later := json.loads(watcher.stdout.readline()))["jobs"] or later["notChecked"]:
                pass
        finally:
            watcher.send_signal(signal.SIGINT)
        assert (watcher.wait(), watcher.stderr.read()) == (0, "")

    lab.delete("watched")
    assert (first["jobs"], [(row["name"], row["place"]) for row in later["jobs"]]) == ([], [("watched", 1)])


def test_a_snapshot_that_nobody_keeps_is_not_believed(lab, me, replicas):
    def hold_lease(holder):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lab.patch(LEASE, {"spec": {"holderIdentity": holder, "renewTime": now}})

    lab.until_told("sweep-6", "BehindTeammates")
    replicas.stop()
    down = me.run("jobs", "-A")
    hold_lease("an-older-version")
    older, rows, (foreseen,) = me.run("jobs"), me.jobs("-A"), me.foresees(Work("new", "evals").manifest())
    hold_lease(None)

    assert "the controller is down" in down.stderr
    assert "no controller in namespace fairtime-system publishes one" in older.stderr
    assert ("rival" in rows, rows["sweep-0"]["reason"], rows["sweep-0"]["user"]) == (False, "Protected", ANN)
    assert [rows["sweep-6"][key] for key in ("reason", "place", "start")] == ["BehindTeammates", None, None]
    assert foreseen["answers"][0]["reason"]["code"] == "NoSnapshot"
