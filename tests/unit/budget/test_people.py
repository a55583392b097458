"""Credits, prices and limits for each user, as far as the file alone tells."""

import pytest

from fairtime.budget import warnings_for
from tests.unit.budget.support import POOL, file_with
from tests.unit.budget.test_commitments import CPUS, MAY_7, MAY_8, POOLS

CREDIT = {"to": "evals", "gpuHours": 500, "date": "2030-05-02", "reason": "Outage"}
DEPARTMENT, TEAM, ENTRY = 8, 9, 11
"""Their lines."""


def budgets(department="", team="", pools=POOLS):
    return file_with(
        f"{{name: language, share: 1, {department}}}",
        f"{{name: evals, parent: language, share: 1, namespaces: [evals], formerNames: [tests], {team}}}",
        pools=pools,
    )


def credited(*changes, **more):
    entries = (", ".join(f"{key}: {value}" for key, value in (CREDIT | each).items()) for each in changes)
    return budgets(**more) + "  credits:\n" + "".join(f"    - {{{each}}}\n" for each in entries)


def doubts(tree, now=0):
    return [warning.cause for warning in warnings_for(tree, now)]


@pytest.mark.parametrize(
    ("change", "cause", "fix"),
    [
        ({"to": "evls"}, "no budget is named 'evls' (did you mean 'evals'?)", "remove the credit"),
        ({"to": "language"}, "'language' is a department", "name one of its teams"),
        ({"pool": "trainig"}, "no pool is named 'trainig'", "training, cpus"),
        ({"pool": "cpus"}, "pool 'cpus' has no GPUs", "another 'pool'"),
        ({"date": "05/02/2030"}, "is not a date", "2030-01-31"),
        ({"gpuHours": 0}, "0 is too small", "more than 0"),
        ({"gpuHours": "500h"}, "must be a number, not '500h'", "any other unit"),
        ({"gpuHours": 10**10}, "is too large", "1000000000"),
    ],
)
def test_a_bad_credit(refused, change, cause, fix):
    refused(credited(change, pools=CPUS), ENTRY, cause, fix)


@pytest.mark.parametrize("name", ["evals", "tests"])
def test_a_credit_stays_in_its_teams_default_pool_through_a_change_of_name(load, name):
    [credit] = load(credited({"to": name}, team="defaultPool: serving")).credits

    assert (credit.team, credit.pool) == (name, "serving")


def test_a_credit_that_is_listed_twice_is_warned_of(load):
    assert doubts(load(credited({}, {}))) == ["the same credit to 'evals' is listed twice, and both count"]
    assert doubts(load(credited({}, {"reason": "Another"}))) == []


def test_prices_are_for_every_pool_with_gpus_and_no_other(load, refused):
    priced = POOL.replace("name:", "costPerGpuHour: 0, name:")

    assert doubts(load(budgets(pools=CPUS.replace(POOL, priced)))) == []
    assert "pool 'serving' has no costPerGpuHour" in doubts(load(budgets(pools=POOLS.replace(POOL, priced))))[0]
    refused(budgets(pools=CPUS.replace("resource:", "costPerGpuHour: 1, resource:")), 5, "no GPUs to price", "remove")


def test_a_guarantee_that_no_user_may_hold_is_refused(refused):
    text = budgets("maxGpusPerUser: 0", "poolGuaranteedGpus: {serving: 8}")

    refused(text, TEAM, "no job could use it, since maxGpusPerUser of 'language' is 0", "raise that")


def test_a_guarantee_that_takes_several_users_is_warned_of(load):
    def guaranteed(gpus):
        return doubts(load(budgets("maxGpusPerUser: 8", f"maxGpusPerUser: 12, guaranteedGpus: {gpus}", POOL)))

    assert guaranteed(8) == []
    assert guaranteed(16) == ["'evals' is guaranteed 16 GPUs of pool 'training', but maxGpusPerUser of 'language' is 8"]


def test_so_is_a_reservation_until_it_is_over(load):
    reservation = "  reservations: [{name: demo, for: evals, gpus: 9, start: 2030-05-07, end: 2030-05-07}]\n"
    tree = load(budgets(team="maxGpusPerUser: 8") + reservation)

    assert doubts(tree, MAY_7) == ["reservation 'demo' keeps 9 GPUs, but maxGpusPerUser of 'evals' is 8"]
    assert doubts(tree, MAY_8) == []


@pytest.mark.parametrize(
    ("field", "cause"),
    [("maxMinRuntime: 24", "has no unit"), ("maxMinRuntime: 0", "cannot be zero"), ("maxGpusPerUser: 1.5", "1.5")],
)
def test_a_bad_limit(refused, field, cause):
    refused(budgets(field), DEPARTMENT, cause, "write")


def test_shared_pools_need_prices_that_compare(load, refused):
    def shared(first, second):
        names = (("main", first), ("cloud", second))
        return budgets(pools=", ".join(f"{{name: {n}, nodeLabels: {{k: {n}}}, shared: true{p}}}" for n, p in names))

    assert [pool.shared for pool in load(shared("", "")).pools] == [True, True]
    assert [pool.price for pool in load(shared(", costPerGpuHour: 1", ", costPerGpuHour: 3")).pools] == [1, 3]
    refused(shared(", costPerGpuHour: 1", ""), 5, "needs a price above 0", "or none of them")
    refused(shared(", costPerGpuHour: 1", ", costPerGpuHour: 0"), 5, "needs a price above 0", "or none of them")
    refused(shared("", ", resource: none"), 5, "no GPUs", "remove")
