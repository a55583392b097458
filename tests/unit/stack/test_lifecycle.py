import pytest

from e2e.stack.kubelet.lifecycle import EXIT_AFTER, START, Life, Step

NOW = 100
DELETED = {"deletionTimestamp": "1970-01-01T00:02:10Z", "deletionGracePeriodSeconds": 30}


def next_step(phase, container=None, annotations=None, **metadata):
    """For a pod first seen at NOW, which started at 60 if it has started at all."""
    pod = {
        "metadata": {"annotations": annotations or {}, **metadata},
        "spec": {"containers": [container or {}]},
        "status": {"phase": phase, "startTime": "1970-01-01T00:01:00Z"},
    }
    life = Life(pod)
    life.observe(pod, NOW)
    return life.next_step()


def test_a_bound_pod_starts_unless_told_not_to():
    assert next_step("Pending") == (0, Step.START)
    assert next_step("Pending", annotations={START: "never"}) == (0, Step.STALL)


@pytest.mark.parametrize(
    ("container", "expected"),
    [
        ({"command": ["sleep", "5"]}, (65, Step.SUCCEED)),
        ({"command": ["/bin/sleep"], "args": ["0.5"]}, (60.5, Step.SUCCEED)),
        ({"args": ["sleep", "5"]}, (65, Step.SUCCEED)),
        ({"command": ["sleep", "infinity"]}, None),
        ({"command": ["train", "5"]}, None),
        ({}, None),
    ],
)
def test_only_sleep_ends_by_itself(container, expected):
    assert next_step("Running", container) == expected


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [({}, (NOW, Step.TERMINATE)), ({EXIT_AFTER: "8"}, (NOW + 8, Step.TERMINATE)), ({EXIT_AFTER: "never"}, None)],
)
def test_a_deleted_pod_exits_when_its_annotation_says(annotations, expected):
    assert next_step("Running", {"command": ["sleep", "600"]}, annotations, **DELETED) == expected


def test_a_pod_that_finishes_while_it_is_being_deleted_succeeds():
    assert next_step("Running", {"command": ["sleep", "42"]}, {EXIT_AFTER: "8"}, **DELETED) == (102, Step.SUCCEED)


def test_an_ended_pod_is_removed_only_if_deleted_and_only_once():
    assert next_step("Failed") is None
    assert next_step("Failed", **DELETED) == (0, Step.REMOVE)
    assert next_step("Failed", **DELETED | {"deletionGracePeriodSeconds": 0}) is None


def test_a_bad_annotation_names_its_fix():
    with pytest.raises(ValueError, match="a number of seconds, or never"):
        next_step("Running", annotations={EXIT_AFTER: "soon"}, **DELETED)
