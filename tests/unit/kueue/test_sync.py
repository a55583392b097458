"""Which differences from a generated object are worth a write."""

import pytest

from fairtime import policy
from fairtime.kube.api import ApiError
from fairtime.kube.kinds import COHORT, Key
from fairtime.kueue.desired import Desired
from fairtime.kueue.reader import empty_observation
from fairtime.kueue.sync import QuotaPace, Sync, lowers_a_quota, satisfies, without_nulls
from fairtime.kueue.writer import Writer
from tests.unit.kueue.support import TREE, Cluster


def spec(*resources):
    return {"resourceGroups": [{"flavors": [{"resources": list(resources)}]}]}


DESIRED = spec({"nominalQuota": "12", "borrowingLimit": None})


@pytest.mark.parametrize(
    ("actual", "desired", "same"),
    [("12000m", "12", True), (12, "12", True), ("1k", "1000", True), ("12001m", "12", False), (None, "0", False)],
)
def test_quotas_are_compared_as_exact_numbers(actual, desired, same):
    assert satisfies(spec({"nominalQuota": actual}), spec({"nominalQuota": desired})) is same


@pytest.mark.parametrize(
    ("actual", "desired", "same"),
    [
        ("45", "50000m", True),
        ("55", "50000m", True),
        ("44999m", "50000m", False),
        ("55001m", "50000m", False),
        ("0", "0", True),
        ("1m", "0", False),
        ("0", "1m", False),
    ],
)
def test_a_weight_may_be_a_tenth_off_but_zero_is_exact(actual, desired, same):
    assert satisfies({"fairSharing": {"weight": actual}}, {"fairSharing": {"weight": desired}}) is same


def test_other_fields_are_compared_as_text():
    assert not satisfies({"name": "1k"}, {"name": "1000"})


@pytest.mark.parametrize("limit", ["4", "0"])
def test_an_added_borrowing_limit_is_drift(limit):
    assert not satisfies(spec({"nominalQuota": "12", "borrowingLimit": limit}), DESIRED)


def test_a_field_that_the_api_server_defaulted_is_not():
    assert satisfies(spec({"nominalQuota": "12"}) | {"flavorFungibility": {"whenCanBorrow": "MayStopSearch"}}, DESIRED)


@pytest.mark.parametrize("actual", [{}, {"resourceGroups": [None]}, spec(), spec(*[{"nominalQuota": "12"}] * 2)])
def test_a_missing_or_added_entry_is_drift(actual):
    assert not satisfies(actual, DESIRED)


def test_what_is_written_has_no_nulls_and_satisfies_the_desired_state():
    assert without_nulls(DESIRED) == spec({"nominalQuota": "12"})
    assert satisfies(without_nulls(DESIRED), DESIRED)


def test_a_write_shrinks_if_it_lowers_any_quota():
    def quotas(small, large):
        return spec({"name": "small", "nominalQuota": small}, {"name": "large", "nominalQuota": large})

    assert lowers_a_quota(quotas("1k", "2"), quotas("999", "2"))
    assert lowers_a_quota(quotas("7", "2"), quotas("7", "1"))
    assert not lowers_a_quota(quotas("7", "2"), quotas("7000m", "3"))
    assert not any(lowers_a_quota(new, quotas("7", "2")) for new in ({}, {"resourceGroups": None}, spec()))


def test_a_refused_cohort_holds_up_the_later_ones_of_its_own_pool_only():
    tried = []

    class Refusing(Writer):
        def apply(self, kind, obj, force):
            tried.append(obj["metadata"]["name"])
            if tried[-1] == "fairtime.bad":
                raise ApiError(403, "refused")

    names = ["fairtime.bad", "fairtime.bad.language", "fairtime.good", "fairtime.good.language"]
    desired = [Desired(COHORT, Key("", name), {}) for name in names]

    assert Sync(empty_observation(TREE), desired, Refusing(None, None, None), ()).run() == ["refused"]
    assert tried == ["fairtime.bad", "fairtime.good", "fairtime.good.language"]


def test_quotas_wait_in_a_burst_until_a_job_needs_them():
    cluster, pace = Cluster(), QuotaPace()
    cluster.host("n1")

    def holds(after=0):
        observation = cluster.look(after)
        return pace.holds(observation, policy.plan(observation.snapshot))

    cluster.reserve("placed-by-kueue", ["n1"])
    del cluster.workloads["placed-by-kueue"]["metadata"]["annotations"]
    assert [holds(), holds(after=1), holds(after=5), holds(after=1)] == [False, True, False, True]

    cluster.submit("yet-to-be-placed")
    assert not holds()
