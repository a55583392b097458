"""The wording and the JSON of `fairtime explain`, from facts made by hand."""

import json

import pytest

from fairtime.commands.explain.answer import render
from fairtime.commands.explain.causes import explain_job
from fairtime.commands.explain.facts import Gap, JobFacts, Outage, PodRecord, Queue, Remark, WorkloadRecord
from fairtime.commands.line import Place, Prospect
from fairtime.kube.lease import Bypass
from fairtime.kueue.state import ExtensionRecord
from fairtime.model.health import HostState
from fairtime.model.pools import Pool
from fairtime.model.summary import BudgetSummary, HealthSummary, HostSummary, PoolSummary, Summary
from fairtime.model.tree import Budget, Tree

NOW = 1_893_456_000.0  # 2030-01-01T00:00:00Z
TREE = Tree("lab", (Pool("training"),), (Budget("evals", 1, namespaces=("research",)),))
RESERVED = Remark("StartReserved", "Its start is reserved for 2030-01-01T02:00:00Z at the latest.")
PROTECTED = Remark("Protected", "It is protected for 1h.")
SICK = HealthSummary(hosts=(HostSummary(name="gpu-1", pool="training", state=HostState.DRAINED, reason="xid 79"),))


def workload(name="nightly", **fields):
    return WorkloadRecord(f"job-{name}-1", f"Job {name}", "evals", **fields)


def explained(*workloads, **facts):
    usual = {"workloads": workloads, "queues": {"evals": Queue("training", "evals")}, "tree": TREE}
    return explain_job(JobFacts(NOW, "Job", "research", "nightly", **usual | facts))


def answer(*workloads, **facts):
    return explained(*workloads, **facts).answers[0]


def summary(gpus=8, budgets=(), **fields):
    pool = PoolSummary(name="training", gpus=gpus, budgets=budgets)
    return Summary(usage_window_seconds=7 * 86400, measured_at=NOW, pools=(pool,), **fields)


def admitted(*pods, **fields):
    return workload(**{"verdict": PROTECTED, "started_at": NOW - 60, "window": 3600, "pods": pods} | fields)


def test_a_failed_pool_voids_the_times_of_its_own_jobs_only():
    def told(pool):
        figures = Summary(usage_window_seconds=60, pools=(PoolSummary(name=pool, failure="KeyError: 1"),))
        return answer(workload(verdict=RESERVED, reserved_for=NOW + 60), summary=figures)

    assert (told("training").reason.code, told("training").start) == ("PoolFailed", None)
    assert told("serving").reason.code == "StartReserved"


def test_a_job_whose_pods_are_starting_is_not_said_to_wait():
    assert "is admitted, and its pods have yet to start." in render(explained(admitted(PodRecord("a"))))


@pytest.mark.parametrize("code", ["Protected", "Spare", "NoticeGiven", "IdleGPUs", "TurnOver", "HostLost"])
@pytest.mark.parametrize(
    "how_far",
    [
        {"window": 3600, "kueue_says": Remark("Preempted", "Preempted.")},
        {"window": 3600, "stopping": Remark("TurnOver", "It makes way.", NOW)},
        {"last_stop": Remark("TurnOver", "It makes way.", NOW)},
    ],
    ids=["evicted", "named", "recorded"],
)
def test_a_stopped_job_that_is_not_back_in_line_is_not_given_the_reason_of_its_turn(code, how_far):
    told = answer(workload(verdict=Remark(code, "It is protected for 1h."), **how_far))

    assert (told.outlook, told.reason.code) == ("notYet", "Stopping")


def test_a_job_whose_gate_has_just_opened_is_about_to_start():
    told = answer(workload(verdict=PROTECTED, window=3600))

    assert (told.outlook, told.reason.code) == ("notYet", "Starting")


def test_a_reserved_start_after_a_stop_as_text_and_as_json():
    stop = Remark("TurnOver", "It makes way for Job arms/grasp.", NOW - 90)
    explanation = explained(
        workload(verdict=RESERVED, reserved_for=NOW + 7200, last_stop=stop), gaps=(Gap("Pods", "you lack the right"),)
    )

    assert render(explanation).splitlines() == [
        "Job research/nightly is waiting, and can start later.",
        "  Held by    the pool",
        f"  Why        {RESERVED.message} [StartReserved, from fairtime]",
        "  Start      reserved for 2030-01-01T02:00:00Z, in 2h. It may start sooner.",
        "  Last stop  2029-12-31T23:58:30Z, 1m30s ago. It makes way for Job arms/grasp. [TurnOver]",
        "  Workload   job-nightly-1, in queue evals",
        "  Not read   Pods: you lack the right.",
    ]
    assert json.loads(explanation.model_dump_json(by_alias=True)) == {
        "kind": "Job",
        "namespace": "research",
        "name": "nightly",
        "at": "2030-01-01T00:00:00Z",
        "manifest": None,
        "answers": [
            {
                "workload": "job-nightly-1",
                "owner": "Job nightly",
                "queue": "evals",
                "user": None,
                "place": None,
                "lineLength": None,
                "likelyAt": None,
                "wouldReserve": None,
                "comingStops": [],
                "outlook": "notYet",
                "layer": "pool",
                "reason": {"code": "StartReserved", "message": RESERVED.message, "source": "fairtime"},
                "also": [],
                "start": {"at": "2030-01-01T02:00:00Z", "basis": "reserved"},
                "endsBy": None,
                "protectedUntil": None,
                "stopAt": None,
                "lastStop": {"at": "2029-12-31T23:58:30Z", "code": "TurnOver", "message": stop.message},
                "help": [],
            }
        ],
        "notChecked": [{"what": "Pods", "why": "you lack the right"}],
    }


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (workload(verdict=RESERVED, reserved_for=NOW - 5), "5s ago. That has passed"),
        (workload(verdict=Remark("OthersGoFirst", "No.")), "No time is reserved, and there is no estimate."),
        (
            workload(verdict=Remark("KueueRefused", "It is tried again from 2030-01-01T00:01:00Z.")),
            "estimated for 2030-01-01T00:01:00Z, in 1m. Nothing is reserved",
        ),
        (
            workload(verdict=RESERVED, prospect=Prospect(None, Place(1, 1, 0), NOW + 7200, True, sooner=NOW + 600)),
            "in 2h. It may start sooner, and is estimated for 2030-01-01T00:10:00Z.",
        ),
        (workload(verdict=Remark("FromTheFuture", "Wait.")), "Wait. [FromTheFuture, from fairtime]"),
        (workload(verdict=Remark("AtMaxGpus", "It holds 8.")), "Ask for a higher `maxGpus` or `maxGpusPerUser`"),
        (workload(verdict=Remark("Paused", "It is paused.")), "Held by    fairtime's controller"),
        (workload(verdict=Remark("OthersGoFirst", "Other jobs leave too little cpu where")), "Ask for less cpu."),
        (workload(active=False), "kubectl patch workload job-nightly-1 -n research"),
        (workload(), "The controller has recorded no reason yet."),
        (admitted(PodRecord("a", True), started_at=NOW - 7200), "ended 2029-12-31T23:00:00Z, 1h ago. It runs on"),
        (admitted(PodRecord("a", True), stop_at=NOW + 30), "Stop       2030-01-01T00:00:30Z, in 30s"),
        (admitted(PodRecord("a")), "It is admitted, and no pod of it runs yet."),
        (admitted(PodRecord("a", True), verdict=Remark("NoPods", "None ran.")), "nightly is running."),
    ],
)
def test_wording(record, words):
    assert words in render(explained(record))


def test_an_unknown_code_makes_no_claim():
    result = answer(workload(verdict=Remark("FromTheFuture", "Wait.")))

    assert (result.outlook, result.layer, result.start, result.help) == ("unknown", None, None, ())


def test_the_standing_is_given_from_the_department_down():
    budgets = (
        BudgetSummary(name="language", standing=1.8, held=6),
        BudgetSummary(name="evals", parent="language", standing=0.2),
    )

    (standing,) = answer(workload(verdict=Remark("OthersGoFirst", "No.")), summary=summary(budgets=budgets)).also

    assert "language used 180% of its share and holds 6; within it, evals used 20% of its share" in standing.message


@pytest.mark.parametrize(
    ("why", "figures", "outlook", "code"),
    [
        ("the largest host has 8.", summary(health=SICK), "never", "NeverFits"),
        ("the largest host has 0.14.", summary(health=SICK), "never", "NeverFits"),
        ("the hosts have room for 1.", summary(), "never", "NeverFits"),
        ("the pool has no usable host.", summary(0, health=SICK), "never", "NeverFits"),
        ("the largest host has 0.", summary(0), "never", "NoGPUsAdvertised"),
        ("the largest host has 0.", None, "never", "NeverFits"),
    ],
)
def test_a_misfit_is_put_down_to_missing_gpus_only_in_a_pool_that_has_none_and_no_sick_host(
    why, figures, outlook, code
):
    result = answer(workload(verdict=Remark("NeverFits", why)), summary=figures)

    assert (result.outlook, result.reason.code) == (outlook, code)
    assert why in [finding.message for finding in (result.reason, *result.also)]


@pytest.mark.parametrize(
    ("event", "outlook", "layer"),
    [
        (Remark("TriggeredScaleUp", "pod triggered scale-up"), "notYet", "cloud"),
        (Remark("NotTriggerScaleUp", "1 max node group size reached"), "stuck", "cloud"),
        (Remark("NotTriggerScaleUp", "1 node(s) had volume node affinity conflict"), "stuck", "scheduler"),
        (Remark("FailedScaleUp", "GCE out of resources"), "stuck", "cloud"),
    ],
)
def test_the_autoscaler_is_always_relayed_and_blamed_only_for_its_own_refusals(event, outlook, layer):
    explanation = explained(admitted(PodRecord("a", unschedulable="0/2 nodes are available", autoscaler=event)))

    assert (explanation.answers[0].outlook, explanation.answers[0].layer) == (outlook, layer)
    assert f"{event.message} [{event.code}, from the autoscaler]" in render(explanation)


def test_a_pod_that_the_cloud_has_refused_is_told_whether_for_quota_or_capacity():
    def advice(said):
        pod = PodRecord("a", unschedulable="0/2 nodes are available", autoscaler=Remark("FailedScaleUp", said))
        return " ".join(explained(admitted(pod)).answers[0].help)

    assert "raise that quota" in advice("QUOTA_EXCEEDED")
    assert "A higher quota would not help" in advice("RESOURCE_POOL_EXHAUSTED")


def test_in_a_bypass_no_start_is_promised_and_none_is_ruled_out():
    outage = Outage(NOW - 60, Bypass(NOW - 30, False, "a bad release", NOW - 60))

    waiting = answer(workload(verdict=RESERVED, reserved_for=NOW + 60), outage=outage)

    assert (waiting.reason.code, waiting.start) == ("Bypassed", None)
    assert "Kueue starts jobs" in waiting.reason.message


def test_an_outage_voids_a_reserved_start_and_leaves_never_and_running_as_they_are():
    records = (workload(verdict=Remark("NeverFits", "No.")), workload(verdict=RESERVED, reserved_for=NOW + 60))

    never, waiting, running = explained(*records, admitted(PodRecord("a", True)), outage=Outage(NOW - 60)).answers

    assert (waiting.reason.code, waiting.start) == ("ControllerDown", None)
    assert (never.outlook, running.outlook) == ("never", "running")
    assert never.also[-1] == running.also[-1] == waiting.reason


def test_without_the_right_to_read_queues_the_budget_names_them_and_never_is_not_claimed():
    result = answer(queue="evalz", queues=None)

    assert (result.outlook, result.reason.code) == ("unknown", "NoSuchQueue")
    assert "one of: evals, spare, evals.training, spare.training. The nearest is evals." in result.help[0]


def test_many_workloads_are_shown_once_for_each_fate_and_the_worst_first():
    running = [admitted(PodRecord("a", True), name=f"run-{number}") for number in range(40)]

    lines = render(explained(*running, workload("late", verdict=RESERVED))).splitlines()

    assert [line for line in lines if line.startswith(("Job", "  Likewise"))] == [
        "Job research/nightly has 41 Workloads.",
        "Job late is waiting, and can start later.",
        "Job run-0 is running.",
        "  Likewise   39 more Workloads",
    ]


def test_messages_stay_text_and_wrap():
    text = render(explained(workload(verdict=Remark("Odd", "[bold]a\x1b[2J\nb" + " word" * 40))), width=60)

    assert "[bold]a\\x1b[2J b" in text
    assert max(map(len, text.splitlines())) <= 60


def test_a_refusal_of_its_pods_is_quoted_only_where_it_may_be_why_the_job_waits():
    refusal = Remark("FailedCreate", "Pods are forbidden here.")
    podless = Remark("NotAdmissible", "None of its pods is there to start.")

    told = [answer(workload(verdict=verdict), failed_create=refusal).also for verdict in (podless, RESERVED)]

    assert ["FailedCreate" in [each.code for each in also] for also in told] == [True, False]


@pytest.mark.parametrize("pod", [PodRecord("a", running=True), PodRecord("a", unschedulable="no room")])
def test_a_guaranteed_job_is_not_said_to_be_at_risk_once_its_window_is_over(pod):
    text = render(explained(admitted(pod, verdict=Remark("Guaranteed", "It is covered."), window=30)))

    assert "30s ago. That does not matter while its team's guarantee covers it." in text
    assert "until someone is owed" not in text


def test_a_guaranteed_job_is_known_to_run_by_its_event_alone():
    assert answer(workloads=None, last_event=Remark("Guaranteed", "It is covered.")).outlook == "running"


def test_a_job_that_a_reservation_stops_is_told_what_follows_and_keeps_the_record():
    stop = Remark("ReservationBegins", "The reservation demo begins.", NOW)

    leaving = answer(admitted(PodRecord("a", running=True), stopping=stop))
    gone = answer(workload(verdict=stop, last_stop=stop))

    assert (leaving.reason.code, leaving.stop_at) == ("ReservationBegins", NOW)
    assert "goes back in line" in leaving.help[0]
    assert (gone.reason.code, gone.last_stop.code) == ("Stopping", "ReservationBegins")


def test_a_job_that_kueue_could_not_follow_is_stuck_and_not_finished():
    (answer,) = explained(workload(finished=Remark("OutOfSync", "The prebuilt workload is out of sync"))).answers

    assert (answer.outlook, "create it again" in answer.help[0]) == ("stuck", True)


def test_a_waiting_job_is_told_its_user_its_place_and_an_estimate():
    prospect = Prospect(place=Place(3, 12, own_ahead=0), start=NOW + 5400)
    record = workload(verdict=Remark("OthersGoFirst", "No."), user='="a:b"@lab', prospect=prospect)

    assert [line for line in render(explained(record)).splitlines() if line[2:7] in ("User ", "Place", "Start")] == [
        '  User       ="a:b"@lab',
        "  Place      3 of 12 in its team's line",
        "  Start      estimated for 2030-01-01T01:30:00Z, in 1h30m. Nothing is reserved, so others may go first.",
    ]


def test_an_estimate_replaces_neither_a_reserved_start_nor_a_never():
    prospect = Prospect(place=Place(1, 1, 0), start=NOW + 60)

    reserved = answer(workload(verdict=RESERVED, reserved_for=NOW + 7200, prospect=prospect))
    never = answer(workload(verdict=Remark("NeverFits", "No."), prospect=prospect))

    assert (reserved.start.at, reserved.start.basis, never.start, never.place) == (NOW + 7200, "reserved", None, None)


@pytest.mark.parametrize(("own_ahead", "words"), [(2, "only among its user's own"), (0, "No priority or deadline")])
def test_a_priority_is_advised_only_to_a_job_behind_its_users_own(own_ahead, words):
    record = workload(verdict=Remark("BehindTeammates", "Wait."), prospect=Prospect(place=Place(5, 9, own_ahead)))

    (advice,) = answer(record).help

    assert words in advice


@pytest.mark.parametrize(("code", "granted"), [("Extended", True), ("NotExtended", False)])
def test_the_answer_to_an_extension_is_that_of_a_running_job(code, granted):
    from_event = answer(workloads=None, last_event=Remark(code, "So be it."))
    fresh, old = (
        answer(admitted(PodRecord("a", True), extension=ExtensionRecord(end, granted, "So be it.")))
        for end in (NOW + 60, NOW - 60)
    )

    assert (from_event.outlook, from_event.reason.code) == ("running", code)
    assert (fresh.reason.code, [each.code for each in fresh.also], old.also) == ("Protected", [code], ())


def test_no_time_is_given_while_the_controller_is_down():
    record = workload(verdict=RESERVED, prospect=Prospect(start=NOW + 60, reserved=True))

    assert answer(record, outage=Outage(NOW - 60)).start is None
