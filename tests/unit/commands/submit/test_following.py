"""Logs that break off, and how a job's end becomes an exit code."""

import pytest

from fairtime.commands.submit.logs import Place
from fairtime.commands.submit.outcome import outcome
from fairtime.commands.submit.watch import Progress


def test_a_log_is_taken_up_again_with_no_line_lost_or_repeated():
    log = [b"2030-01-01T00:00:%sZ %s\n" % each for each in ((b"01.9", b"a"), *[(b"02.1", b"b")] * 3, (b"03.0", b"c"))]
    place = Place()
    assert [*place.new_lines(log[:3])] == [b"a\n", b"b\n", b"b\n"]
    assert place.since == "2030-01-01T00:00:02Z"
    assert [*place.new_lines(log[1:])] == [b"b\n", b"c\n"]
    assert [*place.new_lines([log[4], b"unable to retrieve logs"])] == [b"unable to retrieve logs"]


def pod(name, code, at, **metadata):
    statuses = [
        {"name": "helper", "state": {"terminated": {"exitCode": 99}}},
        {"name": "main", "state": {"terminated": {"exitCode": code, "finishedAt": at}}},
    ]
    spec = {"containers": [{"name": "main"}, {"name": "helper"}]}
    return {"metadata": {"name": name, **metadata}, "spec": spec, "status": {"containerStatuses": statuses}}


def test_the_exit_code_is_that_of_the_first_pod_to_fail_by_itself():
    pods = [pod("done", 0, "1"), pod("stopped", 143, "2", deletionTimestamp="2"), pod("a", 1, "4"), pod("b", 7, "3")]
    assert [outcome(ending, pods).exit_code for ending in ("Failed", "Complete", "Deleted")] == [7, 0, 1]
    assert outcome("Failed", []).exit_code == 1


@pytest.mark.parametrize(
    ("code", "details", "ending"),
    [("BadRequest", "{}", "Refused"), ("NeverFits", '{"tooBig":true}', "Refused"), ("NeverFits", "{}", None)],
)
def test_nobody_waits_for_a_job_that_no_new_host_would_start(code, details, ending):
    said = [
        {"type": "fairtime.dev/Turn", "status": "False", "reason": code},
        {"type": "fairtime.dev/Details", "status": "True", "message": details},
    ]
    assert Progress({"metadata": {}}, {"status": {"conditions": said}}, []).ending == ending
    listing = {"metadata": {"annotations": {"fairtime.dev/pools": "owned,rented"}}}
    assert Progress(listing, {"status": {"conditions": said}}, []).ending == (ending if code == "BadRequest" else None)


def initializing(helper, fetch):
    states = {"mkdir": {"terminated": {"exitCode": 0}}, "helper": helper, "fetch": fetch}
    inits = [{"name": "mkdir"}, {"name": "helper", "restartPolicy": "Always"}, {"name": "fetch"}]
    status = {
        "initContainerStatuses": [{"name": name, "state": state} for name, state in states.items()],
        "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "PodInitializing"}}}],
    }
    spec = {"initContainers": inits, "containers": [{"name": "main"}]}
    return {"metadata": {"name": "p"}, "spec": spec, "status": status}


def test_an_init_container_that_is_stuck_or_has_failed_is_the_news():
    stuck = initializing({"running": {}}, {"waiting": {"reason": "ImagePullBackOff"}})
    failed = initializing({"terminated": {"exitCode": 143}}, {"terminated": {"exitCode": 7}})
    assert [line for _, line in Progress({"metadata": {}}, {}, [stuck]).news()] == ["Pod p: ImagePullBackOff"]
    assert outcome("Failed", [failed]).exit_code == 7
