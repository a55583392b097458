"""The snapshot that the leader publishes gives a command the plan that the controller has."""

import gzip
import json
from dataclasses import fields, replace

import pytest

from fairtime import policy
from fairtime.kueue import published
from fairtime.kueue.published import decode, encode
from fairtime.model.jobs import Job
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.model.usage import Usage
from fairtime.model.wording import format_time
from tests.unit.kueue.support import START, Cluster, pod_set

BUDGETS = [{"name": "a", "share": 1, "namespaces": ["lab"]}, {"name": "b", "share": 1, "namespaces": ["lab", "other"]}]
POOLS = [{"name": "gpu", "nodeLabels": {"class": "gpu"}}]
TREE = json.dumps({"metadata": {"name": "lab"}, "spec": {"pools": POOLS, "budgets": BUDGETS}})
USER = '="x:y"@lab'


def of(user, **spec):
    pods = pod_set(**spec)
    pods["template"]["metadata"]["annotations"] = {"fairtime.dev/user": user}
    return pods


@pytest.fixture
def cluster():
    """A full pool, with a line that has every sort of job."""
    cluster = Cluster()
    cluster.host("h0", 2, zone="east")
    cluster.host("h1", 2)
    cluster.nodes[1]["metadata"]["annotations"] = {"fairtime.dev/health": json.dumps({"planned": PLANNED})}
    cluster.admit("holder", ["h0", "h0", "h1"])
    cluster.submit("chosen", turn={"at": START, "window": 60, "spots": [["h1", 0, 1]], "delayed": True})
    for number in range(6):
        cluster.submit(f"sweep-{number}", of(USER))
    cluster.submit("picky", of("bob", gpus=2, nodeSelector={"zone": "east"}), team="b")
    cluster.submit("missed", team="b", miss={"at": START, "count": 1, "hosts": ["h0"], "refusal": "no room"})
    cluster.submit("spare", team="spare")
    cluster.submit("unbound", of("bob", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "secret"}}]))
    return cluster


PLANNED = {"start": START + 9000, "reason": "repair"}


def everything(job):
    return [getattr(job, each.name) for each in fields(Job)]


def test_it_rebuilds_every_job_and_host_and_so_the_plan(cluster):
    usage = Usage({"gpu": {"a": 500.0}}, coverage=0.5, by_user={"gpu": {"a": {USER: 500.0}}})
    seen = replace(seen := cluster.look(), snapshot=replace(seen.snapshot, usage=usage))

    rebuilt = decode(encode(seen, TREE)).snapshot("gpu", cluster.now)

    before, after = seen.snapshot.pools["gpu"], rebuilt.pools["gpu"]
    assert {job.id: everything(job) for job in after.jobs()} == {job.id: everything(job) for job in before.jobs()}
    assert (after.hosts, rebuilt.usage) == (before.hosts, usage)
    assert after.maintenance.keys() == {"h1"}
    reasons = policy.plan(rebuilt)["gpu"].reasons
    assert (len(reasons), reasons) == (10, policy.plan(seen.snapshot)["gpu"].reasons)


def test_a_job_that_is_out_of_line_is_listed_by_its_code_alone(cluster):
    data = encode(cluster.look(), TREE)

    entry = decode(data).entries["unbound"]

    assert (entry.code, entry.user, entry.team, entry.gpus, entry.job) == ("VolumeNotReady", "bob", "a", 1, None)
    assert b"secret" not in gzip.decompress(data)


def test_only_a_change_in_the_cluster_changes_it(cluster):
    first, later = encode(cluster.look(), TREE), encode(cluster.look(after=5), TREE)
    cluster.submit("one-more")

    assert first == later != encode(cluster.look(), TREE)


def test_one_that_is_too_large_loses_the_tail_of_the_longest_sweep(cluster, monkeypatch):
    for number in range(6, 400):
        cluster.submit(f"sweep-{number}", of(USER))
    cluster.workloads[cluster.submit("last", of("eve"))]["metadata"]["creationTimestamp"] = format_time(START - 50)
    seen = cluster.look()
    monkeypatch.setattr(published, "MOST_BYTES", most := len(encode(seen, TREE)) - 1)

    cut = decode(data := encode(seen, TREE))

    lost = seen.workloads.keys() - cut.entries.keys()
    assert len(data) <= most
    assert 0 < len(lost) == cut.left_out
    assert all(name.startswith("sweep-") for name in lost)
    monkeypatch.setattr(published, "MOST_BYTES", 100)
    assert encode(seen, TREE) is None


@pytest.mark.parametrize("data", [b"", b"junk", gzip.compress(b"{}", mtime=0), gzip.compress(b"[" * 99, mtime=0)[:-9]])
def test_a_spoilt_one_is_not_used(data):
    assert decode(data) is None


def test_the_format_of_today_stays_readable_and_new_fields_are_ignored():
    terms = {"id": "", "name": "", "team": "a", "queue": "a", "pod_sets": [], "window": 60, "queued_at": 0}
    member = ["uid", ["lab", "job-x-1"], "Job lab/x", 5, 10, [["h0", 0, 1]]]
    document = {
        "tree": TREE,
        "usage": {},
        "handover_timeout": 15,
        "paused": False,
        "pools": {"gpu": {"hosts": [{"name": "h0", "gpus": 8, "new": 1}]}},
        "shapes": [[[1, 2, [["pods", 1]], None, False, 1, None]]],
        "lanes": [{"pool": "gpu", "shape": 0, "terms": terms | {"phase": 4, "new": 1}, "members": [member]}],
        "others": [["other", ["lab", "job-y-1"], "Job lab/y", "gpu", "a", "", 1, False, 5, "BadRequest", None]],
        "new": 1,
    }

    found = decode(gzip.compress(json.dumps(document).encode()))

    state = found.snapshot("gpu", 20).pools["gpu"]
    assert (state.running["uid"].protected_until, state.free, found.entries["other"].code) == (
        70,
        {"h0": 6},
        "BadRequest",
    )


@pytest.mark.parametrize("left", [30_000, 15_000, 150, 1, 0, -7])
def test_what_is_left_of_a_monthly_limit_is_published_to_a_percent(left):
    limited = Budget("all", 1, pool_monthly_gpu_hours={"gpu": 30_000})
    tree = Tree("lab", (Pool("gpu"),), (limited, Budget("a", 1, "all"))).in_pool["gpu"]
    spent = dict.fromkeys(("all", "a"), (30_000 - left) * 3600.0)

    rough = published.roughly_spent(tree, spent)

    assert 30_000 - tree.monthly_use(rough)["all"] / 3600 == pytest.approx(left, rel=0.01)
    assert (
        left in (0, 30_000) or published.roughly_spent(tree, {name: each + 1 for name, each in spent.items()}) == rough
    )
