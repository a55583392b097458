"""What `fairtime explain` makes of a reason: from its fields, or from its words if the release wrote it."""

from dataclasses import replace

import pytest

from fairtime.commands.explain.causes import read_wait
from fairtime.commands.explain.facts import Remark, lacks_hosts
from fairtime.kueue.observe.environment import size, sizing_of
from fairtime.kueue.observe.workloads import withheld
from fairtime.model.durations import HOUR
from fairtime.model.reasons import Code, Details, Reason

NOW = 1_893_456_000.0  # 2030-01-01T00:00:00Z
LATER, AT = NOW + 2 * HOUR, "2030-01-01T02:00:00Z"
MISFIT = "It would not fit pool gpu even with nothing else running:"

AS_RELEASED = [
    (
        Code.NEVER_FITS,
        "It needs 4 GPUs, and a may hold at most 2 GPUs in this pool. Fix: ask for fewer, or for a higher maxGpus.",
        {"over_max_gpus": True, "fix": "ask for fewer, or for a higher maxGpus"},
    ),
    (Code.AT_MAX_GPUS, "It needs 2 GPUs, and a may hold at most 2 GPUs in this pool. It holds 1 GPU.", {}),
    (Code.NEVER_FITS, f"{MISFIT} a pod needs 16 GPUs on one host, and the largest host has 8.", {"too_big": True}),
    (Code.NEVER_FITS, f"{MISFIT} a pod needs 1 GPU on one host, and the largest host has 0.", {}),
    (Code.NEVER_FITS, f"{MISFIT} it has 2 pods of 8 GPUs, and the hosts have room for 1.", {}),
    (
        Code.PROTECTED_JOBS,
        f"It is owed 4 GPUs, but the jobs that hold them are protected until {AT}. 1 job in the way.",
        {"expected_at": LATER},
    ),
    (
        Code.KUEUE_REFUSED,
        f"It had its turn, but Kueue did not place it. It is tried again from {AT}. Kueue said: no room",
        {"retry_at": LATER},
    ),
    (Code.NOT_ADMISSIBLE, f"Kueue keeps it out of its queue until {AT}.", {"retry_at": LATER}),
    (
        Code.HOSTS_RESERVED,
        f"The idle GPUs are reserved for Job lab/big from {AT}, within its window. "
        "With min-runtime: 7h59m it would start now.",
        {"ends_by": LATER - 60},
    ),
    (
        Code.OTHERS_GO_FIRST,
        "Other jobs leave too little cpu or memory where it could run. 7 of 8 GPUs were idle.",
        {"scarce": ("cpu", "memory")},
    ),
]


def stored(reason):
    return Remark(reason.code, str(reason), details=Details.read(reason.write_details()))


def read(code, now=NOW, **fields):
    return read_wait(stored(Reason(code, "Any words.", **fields)), None, now)


@pytest.mark.parametrize(("code", "message", "fields"), AS_RELEASED)
def test_the_releases_words_mean_what_the_fields_do(code, message, fields):
    words, typed = Remark(code, message), stored(Reason(code, "Any words.", **fields))

    assert read_wait(words, None, NOW).but(reason=None) == read_wait(typed, None, NOW).but(reason=None)
    assert lacks_hosts(words) == lacks_hosts(typed)


@pytest.mark.parametrize(("code", "message", "_"), AS_RELEASED)
def test_the_words_of_a_reason_that_has_fields_are_not_parsed(code, message, _):
    assert read_wait(stored(Reason(code, message)), None, NOW).but(reason=None) == read(code).but(reason=None)


def test_a_job_above_max_gpus_is_held_by_the_budget():
    answer = read(Code.NEVER_FITS, over_max_gpus=True, fix="ask for fewer")

    assert (answer.outlook, answer.layer, answer.help) == ("never", "budget", ("Ask for fewer.",))


def test_new_hosts_might_help_only_a_job_whose_pods_fit_one_and_that_may_have_them():
    misfit = Reason(Code.NEVER_FITS, "No.")
    reasons = misfit, replace(misfit, too_big=True), replace(misfit, over_max_gpus=True)

    assert [lacks_hosts(stored(reason)) for reason in reasons] == [True, False, False]


@pytest.mark.parametrize("field", ["expected_at", "retry_at"])
def test_a_time_is_an_estimate(field):
    start = read(Code.PROTECTED_JOBS, **{field: LATER}).start

    assert (start.basis, start.at) == ("estimated", LATER)


@pytest.mark.parametrize(("since", "most"), [(0, "2h"), (HOUR + 1, "59m"), (2 * HOUR - 30.5, "30s")])
def test_the_window_that_would_do_is_worked_out_when_it_is_read(since, most):
    [advice] = read(Code.HOSTS_RESERVED, NOW + since, ends_by=LATER).help

    assert advice.endswith(f": {most} at most if you do it now. It must end by {AT}.")


def test_no_window_is_advised_once_none_would_do():
    assert read(Code.HOSTS_RESERVED, LATER, ends_by=LATER).help == ()


def test_a_job_that_lacks_another_resource_is_told_which():
    answer = read(Code.OTHERS_GO_FIRST, scarce=("cpu",))

    assert (answer.layer, answer.help) == ("pool", ("Ask for less cpu.",))


def test_a_job_that_kueue_withholds_may_yet_start_unless_it_must_be_changed():
    backing_off = {"metadata": {}, "status": {"requeueState": {"requeueAt": AT}}}
    greedy = sizing_of({"containers": [{"resources": {"limits": {"cpu": "8"}}}]})
    whys = withheld(backing_off, {}), size(greedy, [{"type": "Container", "max": {"cpu": "4"}}], None).refusal

    later, never = (read_wait(stored(why), None, NOW) for why in whys)

    assert (later.outlook, later.layer, later.start.at) == ("notYet", "kueue", LATER)
    assert (never.outlook, never.layer, never.help) == ("never", "job", ("Ask for less.",))


def test_only_the_details_are_stored_as_details():
    reason = Reason(Code.HOSTS_RESERVED, "Words.", "Figures.", ends_by=LATER)

    assert reason.write_details() == '{"endsBy":1893463200.0}'
    assert Details.read('{"endsBy":1893463200.0,"fromANewerController":1}') == Details(ends_by=LATER)
    assert Details.read('{"endsBy":"soon"}') is None


def test_every_reason_to_wait_has_a_meaning():
    codes = list(Code)
    waits = [*codes[: codes.index(Code.PROTECTED)], Code.PODS_DID_NOT_START]

    assert [code for code in waits if read(code).outlook == "unknown"] == []
