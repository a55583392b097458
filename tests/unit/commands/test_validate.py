"""`fairtime validate`: its output and its exit codes."""

import json

from tests.unit.budget.support import REPO, file_with, pools
from tests.unit.budget.test_autoscaling import growing
from tests.unit.commands.support import fairtime

BROKEN = file_with("{name: a, share: lots}", "{name: b, parent: c, share: 1}")


def validate(*args):
    return fairtime("validate", *args)


def test_a_valid_file_shows_what_each_budget_comes_to():
    result = validate(REPO / "policies/lab.yaml")

    assert (result.returncode, result.stderr) == (0, "")
    assert ["video", "50.0%", "12.5%", "video"] in [line.split() for line in result.stdout.splitlines()]


def test_each_pool_is_shown_with_the_shares_that_hold_there(write):
    path = write(file_with("{name: a, share: 1, poolShares: {p0: 3}}", "{name: b, share: 1}", pools=pools(3)))

    lines = [line.split() for line in validate(path).stdout.splitlines() if line.startswith(("In ", "a "))]

    assert lines == [["In", "p0:"], ["a", "75.0%", "75.0%"], ["In", "p1,", "p2:"], ["a", "50.0%", "50.0%"]]
    assert json.loads(validate(path, "-o", "json").stdout)["budgets"][0]["percentOfPool"] == 75


def test_a_warning_does_not_fail(write):
    result = validate(write(file_with("{name: a, share: 1}")))

    assert result.returncode == 0
    assert "team 'a' has no namespaces" in result.stderr


def test_a_valid_file_as_json(write):
    result = validate(write(file_with("{name: a, share: 3, namespaces: [a]}", "{name: b, share: 1}")), "-o", "json")

    answer = json.loads(result.stdout)
    assert (result.returncode, result.stderr, answer["valid"], answer["problems"]) == (0, "", True, [])
    assert {budget["name"]: budget["percentOfPool"] for budget in answer["budgets"]} == {"a": 75, "b": 25}
    assert answer["policy"]["usageWindowSeconds"] == 604_800
    assert len(answer["warnings"]) == 1


def test_bad_input_exits_2_with_one_line_for_each_fault(write):
    path = write(BROKEN)
    result = validate(path)

    assert (result.returncode, result.stdout) == (2, "")
    assert [line.partition(": ")[0] for line in result.stderr.splitlines()] == [f"{path}:8", f"{path}:9"]
    assert result.stderr.count(". Fix: ") == 2


def test_bad_input_as_json(write):
    path = write(BROKEN)
    result = validate(path, "-o", "json")

    answer = json.loads(result.stdout)
    assert (result.returncode, result.stderr, answer["valid"]) == (2, "", False)
    assert [(problem["source"], problem["line"]) for problem in answer["problems"]] == [(str(path), 8), (str(path), 9)]


def test_a_missing_file(tmp_path):
    result = validate(tmp_path / "missing.yaml")

    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert line.startswith(f"{tmp_path}/missing.yaml: it cannot be read")


def test_levels_guarantees_grants_and_reservations_are_shown():
    lines = validate(REPO / "policies/racks.yaml").stdout.splitlines()
    answer = json.loads(validate(REPO / "policies/racks.yaml", "-o", "json").stdout)

    assert "  Its levels, the widest first: example.com/block, example.com/rack" in lines
    assert "inference is guaranteed 32 GPUs of training." in lines
    assert [line.partition(" from ")[0] for line in lines if " until " in line] == [
        "pretraining grants evals 48 GPUs of training",
        "Reservation launch keeps 96 GPUs in pool training for inference",
        "Reservation tutorial keeps gpu-001, gpu-002 for evals",
        "Reservation recabling empties the hosts with example.com/rack=r7",
    ]
    assert (answer["grants"][0]["gpus"], answer["grants"][0]["percentOfPool"]) == (48, None)
    assert [(each["for"], each["start"]) for each in answer["reservations"]] == [
        ("inference", "2030-06-12T08:00:00Z"),
        ("evals", "2030-06-17T00:00:00Z"),
        (None, "2030-06-22T06:00:00Z"),
    ]


def test_a_clash_with_maintenance_is_a_warning_with_its_line(write):
    dates = "nodes: [a], start: 2100-01-01, end: 2100-01-01"
    path = write(f"{file_with()}  reservations:\n  - {{name: demo, for: evals, {dates}}}\n  - {{name: fan, {dates}}}\n")

    result = validate(path)

    assert result.returncode == 0
    assert result.stderr.startswith(f"Warning: {path}:11: maintenance 'fan' needs hosts that reservation 'demo' has")


def test_caps_limits_prices_and_credits_are_shown():
    result = validate(REPO / "policies/people.yaml")
    answer = json.loads(validate(REPO / "policies/people.yaml", "-o", "json").stdout)

    assert result.stderr == ""
    assert set(result.stdout.splitlines()) >= {
        "  A GPU-hour costs 2.1.",
        "In pool h100, the window cap of pretraining, evals is 24h.",
        "In pool dev, the window cap of every team is 2h.",
        "Each user of students may hold 8 GPUs of a pool at once.",
        "evals gets back 500 GPU-hours of h100, as of 2030-05-02T00:00:00Z: 'Storage outage'",
    }
    assert [(pool["maxMinRuntimeSeconds"], pool["costPerGpuHour"]) for pool in answer["pools"]] == [
        (None, 2.1),
        (7200, 0.45),
    ]
    assert [(each["maxMinRuntimeSeconds"], each["maxGpusPerUser"]) for each in answer["budgets"]] == [
        (86400, None),
        (None, None),
        (None, 64),
        (None, 8),
    ]
    assert answer["credits"] == [
        {"to": "evals", "gpuHours": 500, "date": "2030-05-02T00:00:00Z", "reason": "Storage outage", "pool": "h100"}
    ]


def test_a_pool_s_largest_size_and_a_month_s_cost_are_worked_out(write):
    path = write(growing(pool="costPerGpuHour: 2.5", team="poolMonthlyGpuHours: {rented: 5000}"))

    text, tree = validate(path).stdout, json.loads(validate(path, "-o", "json").stdout)

    assert "It grows to 16 hosts, or 128 GPUs." in text
    assert "evals may use 5,000 GPU-hours of rented in a month, which cost 12,500.00." in text
    assert tree["pools"][0]["autoscaling"]["hostResources"]["memory"] == "900Gi"
