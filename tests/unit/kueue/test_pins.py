"""A pin narrows a job to its turn's hosts, and comes off without a trace."""

import copy

import pytest

from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.nodes import allowed_hosts, placement_rules, read_node
from fairtime.kueue.pins import pin, unpin

FAST = {"key": "disk", "operator": "In", "values": ["fast"]}
BY_NAME = {"key": "metadata.name", "operator": "In", "values": ["b"]}
PREFERRED = {
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {"matchExpressions": [FAST]}}]
}


def required(*terms):
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}


OWN = {
    "none": {},
    "one term": {"nodeAffinity": required({"matchExpressions": [FAST]})},
    "either of two": {"nodeAffinity": required({"matchExpressions": [FAST]}, {"matchFields": [BY_NAME]})},
    "its own hosts": {"nodeAffinity": required({"matchExpressions": [BY_NAME | {"key": HOSTNAME}]})},
    "a preference": {"nodeAffinity": PREFERRED},
    "both": {"nodeAffinity": PREFERRED | required({"matchExpressions": [FAST]})},
    "between pods": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "rack"}]}},
}


@pytest.mark.parametrize("case", OWN)
def test_the_jobs_own_affinity_comes_back(case):
    own = copy.deepcopy(OWN[case])

    assert unpin(pin(own, ["a", "b"], "3-0")) == (OWN[case], "3-0")
    assert own == OWN[case]


@pytest.mark.parametrize("case", OWN)
def test_an_affinity_with_no_pin_is_left_alone(case):
    assert unpin(OWN[case]) == (OWN[case], None)


@pytest.mark.parametrize(
    ("case", "hosts"), [("none", "abc"), ("one term", "a"), ("either of two", "ab"), ("its own hosts", "b")]
)
def test_a_pinned_job_may_run_only_where_both_it_and_the_pin_allow(case, hosts):
    disks = {"a": "fast", "b": "slow", "c": "slow", "d": "fast"}
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    nodes = [
        read_node({"metadata": {"name": name, "labels": {HOSTNAME: name, "disk": disk}}, "status": ready})
        for name, disk in disks.items()
    ]

    assert allowed_hosts(placement_rules({}, pin(OWN[case], "abc", "1-0")), nodes) == set(hosts)


def test_a_pin_changes_with_its_nonce_and_not_with_the_order_of_its_hosts():
    assert pin({}, ["b", "a", "b"], "1-0") == pin({}, ["a", "b"], "1-0") != pin({}, ["a", "b"], "1-1")
