"""A job that asks for notice of its stop."""

from datetime import datetime

from e2e.stack.waiting import eventually

EQUAL = {"a": 1, "b": 1}
LONG = "10m"


def stop_times(lab, job):
    return [pod["metadata"]["annotations"].get("fairtime.dev/stop-at") for pod in lab.pods(job)]


def until_pods_are_told(lab, job):
    (told,) = eventually(lambda: all(times := set(stop_times(lab, job))) and times, f"the pods of {job} to be told")
    return told


def test_every_pod_is_told_and_the_job_is_stopped_no_sooner(lab):
    lab.add_hosts(2)
    lab.commit(EQUAL)
    lab.submit("careful", "a", 8, "2s", pods=2, terms={"notice": "4s"})
    lab.running_pods("careful", 2)
    assert stop_times(lab, "careful") == [None, None]

    lab.submit("waiter", "b", 8, LONG)

    told = until_pods_are_told(lab, "careful")
    lab.until_running("waiter")
    (notice,) = [verdict for verdict in lab.verdicts("careful") if verdict.reason == "NoticeGiven"]
    assert f"It will be stopped at {told}, because Job {lab.name}/waiter of team b has its turn" in notice.message
    (stop,) = lab.stops()
    assert stop.stated_end >= datetime.fromisoformat(told).timestamp() >= stop.stated_start + 2 + 4
    assert stop.end >= notice.at + 4
    eventually(lambda: "NoticeGiven" in lab.describe("careful"), "the Event")

    lab.delete("waiter")
    lab.running_pods("careful", 2)
    assert stop_times(lab, "careful") == [None, None]


def test_the_notice_is_withdrawn_when_the_waiter_goes(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.submit("careful", "a", 8, "1s", kind="StatefulSet", terms={"notice": LONG})
    lab.running_pods("careful")
    lab.submit("waiter", "b", 4, LONG)
    until_pods_are_told(lab, "careful")

    lab.delete("waiter")

    eventually(lambda: stop_times(lab, "careful") == [None], "the notice to be withdrawn")
    lab.until_told("careful", "Protected")
    assert "stopAt" not in lab.state("careful")
    assert not lab.stops()
