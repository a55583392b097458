"""On real Kueue, a dated reservation starts on time in a full pool."""

import time

from e2e.lab.load import Load, Mix, broken_windows, pointless_stops
from e2e.stack.waiting import eventually
from fairtime.model.wording import format_time

CAP = 15


def commit(lab, *reservations, **policy):
    tree = lab.tree({"demo": 1, "research": 999}, **policy)
    tree["spec"]["reservations"] = list(reservations)
    assert lab.apply(tree)["status"] == "True"


def dated(start, seconds, **what):
    return {"name": "demo", "for": "demo", "start": format_time(start), "end": format_time(start + seconds), **what}


def test_a_reservation_starts_within_ten_seconds_of_its_time_in_a_pool_that_was_kept_full(lab):
    lab.add_hosts(3)
    commit(lab)  # Making the queues must not count against the time that is left.
    start = round(time.time()) + CAP + 13
    commit(lab, dated(start, 600, gpus=16), maxMinRuntime=f"{CAP}s")
    # Left alone, every GPU would be handed out for a full window just before.
    load = Load(lab, seed=1, mix=Mix(gpus=(4,), windows=(CAP, CAP, 3), seconds=(60, 60)))
    load.sustain({"research": 56}, seconds=start - 8 - time.time())

    lab.submit("show", "demo", 8, f"{CAP}s", pods=2)
    load.sustain({"research": 56, "spare": 8}, seconds=start - time.time())
    lab.until_running("show")

    (show,) = lab.runs("show")
    assert start <= show.start <= start + 10
    # No GPU was left empty for it: all were held, and until the last moment each job that left had a successor.
    successors = {run.successor for run in lab.stops()}
    assert sum(run.gpus for run in lab.runs() if run.uid not in successors and run.start < start - CAP) == 24
    assert pointless_stops(lab, within=5, before=start - 2) == []
    assert broken_windows(lab) == []
    assert "DatedReservationInTheWay" in {verdict.reason for verdict in lab.verdicts("show")}
    assert not [run for run in lab.runs() if run.end is None and run is not show and set(run.hosts) & set(show.hosts)]


def test_one_that_comes_too_late_breaks_no_window_and_lends_its_gpus_to_spare_jobs_only(lab):
    lab.add_hosts(2)
    commit(lab)
    lab.until_running(lab.submit("long", "research", 8, "1h"), lab.submit("short", "research", 8, "1s"))

    commit(lab, dated(time.time(), 7200, gpus=16))

    assert eventually(lambda: lab.state("short").get("lastStop"), "a job to stop")["code"] == "ReservationBegins"
    assert "reserved for team demo (demo)" in lab.until_told("short", "DatedReservationInTheWay")
    assert "DatedReservationInTheWay" in lab.explanation("short")
    lab.until_running(lab.submit("filler", "spare", 8))
    lab.until_running(lab.submit("show", "demo", 8, "1h"))
    assert (lab.running(), [run.job for run in lab.stops()]) == ({"long", "show"}, ["short", "filler"])
