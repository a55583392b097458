"""Grants, guarantees and dated reservations in the summary and the tree's status, as the real policy plans them."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from fairtime import policy
from fairtime.kueue.observe.cluster import Draft, TreeObject
from fairtime.kueue.status import StatusReporter
from fairtime.model.durations import DAY, HOUR
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, PoolState, Snapshot
from fairtime.model.summary import Summary
from fairtime.model.tree import Budget, DatedReservation, Grant
from fairtime.model.usage import Usage
from fairtime.runtime.metrics import growth
from fairtime.runtime.summary import summarize
from tests.unit.policy.harness import MIDNIGHT, POOL, Lab, hosts, tree
from tests.unit.policy.test_growth import growing

TREE = tree(Budget("a", 1, guaranteed_gpus=8), b=1)


def reserved(starts_in=0, holder="a", gpus=None, name="demo", **terms):
    start, pool = MIDNIGHT + starts_in * HOUR, POOL.name if gpus else None
    return DatedReservation(name, start, start + 8 * HOUR, holder, gpus, pool=pool, **terms)


def lab_with(*reservations, size=2):
    return Lab(replace(TREE, reservations=reservations), hosts(*[8] * size))


def summary_of(lab):
    return summarize(lab.snapshot(), policy.plan(lab.snapshot()))


def pool_of(lab):
    return summary_of(lab).pools[0]


class Status:
    """What a reporter that is never held back by its pause between writes has written."""

    def __init__(self):
        self.writes = [{}]

    def report(self, lab):
        writer = SimpleNamespace(patch=lambda _, __, patch, ___: self.writes.append(patch[-1]["value"]))
        draft = Draft("lab", "", "", lab.tree)
        StatusReporter(writer).report(TreeObject(draft, "", 1, self.writes[-1]), draft, summary_of(lab), [])
        return {each["type"]: each for each in self.writes[-1]["conditions"]}


def test_the_holder_pays_for_all_that_is_kept_and_none_of_that_is_free():
    lab = lab_with(reserved(starts_in=1, nodes=("h1",)))

    def figures():
        pool = pool_of(lab)
        return pool.budgets[0].held, pool.budgets[0].reserved, pool.free

    assert figures() == (0, 0, 16)
    lab.wait(hours=1)
    assert figures() == (8, 8, 8)
    lab.submit("a", 3, on="h1")
    lab.submit("b", 2, hours=0, on="h1")
    lab.submit("a", 1, on="h0")
    assert figures() == (9, 5, 7)
    lab.wait(hours=8)
    assert (figures(), pool_of(lab).reservations) == ((4, 0, 10), ())


def test_the_rest_of_a_host_that_is_reserved_in_part_is_free():
    pool = pool_of(lab_with(reserved(gpus=11)))

    assert (pool.budgets[0].held, pool.free) == (11, 5)


def test_a_late_reservation_says_when_it_is_whole_and_what_is_in_the_way_until_that_has_gone():
    lab, status = lab_with(reserved(starts_in=1, gpus=16)), Status()
    job = lab.submit("b", 8, hours=3, on="h0")

    (row,), conditions = pool_of(lab).reservations, status.report(lab)
    assert (row.whole, row.whole_at, row.in_the_way.first) == (False, MIDNIGHT + 3 * HOUR, (f"Job {job}",))
    assert (conditions["Ready"]["status"], conditions["ReservationsWhole"]["status"]) == ("True", "False")
    assert Summary.model_validate(status.writes[-1]["summary"]) == summary_of(lab)

    lab.finish(job)
    assert status.report(lab)["ReservationsWhole"]["status"] == "True"


@pytest.mark.parametrize(
    ("reservation", "trouble"),
    [
        (reserved(gpus=20), "Waiting will not make it whole. The pool has no host for 4 of its GPUs."),
        (reserved(nodes=("typo",)), "It names no host."),
        (reserved(starts_in=1, holder=None, nodes=("typo",)), "It names no host."),
        (reserved(holder=None, nodes=("being-replaced",)), None),
        (reserved(starts_in=48, nodes=("on-order",)), None),
    ],
)
def test_a_reservation_that_lacks_hosts_is_reported_once_that_matters(reservation, trouble):
    (row,) = pool_of(lab_with(reservation)).reservations

    assert (None if row.whole else row.describe_trouble()) == trouble


def test_a_guaranteed_job_counts_against_maintenance_only_from_its_start():
    lab = lab_with(reserved(starts_in=12, holder=None, nodes=("h0",)))
    lab.update(lab.submit("a", 8, on="h0"), guaranteed=True, covered=True)
    assert pool_of(lab).reservations[0].whole

    lab.wait(hours=12)
    assert not pool_of(lab).reservations[0].whole


def test_a_reservation_with_no_pool_shows_only_where_it_names_hosts():
    other = Pool("other")
    budgets = replace(TREE, pools=(POOL, other), reservations=(reserved(starts_in=48, nodes=("node-x",)),))
    pools = {POOL.name: PoolState(POOL, hosts(8)), other.name: PoolState(other, [Host("x", 4, node="node-x")])}
    snapshot = Snapshot(MIDNIGHT, budgets, pools, Usage())

    first, second = summarize(snapshot, policy.plan(snapshot)).pools

    assert (first.reservations, [each.gpus for each in second.reservations]) == ((), [4])


def test_the_status_stays_small_however_many_hosts_and_reservations_there_are():
    later = (reserved(24 * day, gpus=8, name=f"day-{day}") for day in range(255, 0, -1))
    lab, status = lab_with(reserved(gpus=4000), *later, size=500), Status()

    status.report(lab)

    pool = pool_of(lab)
    assert [each.name for each in pool.reservations[:2]] == ["demo", "day-1"]
    assert (pool.reservations[0].hosts.count, len(pool.reservations), pool.later_reservations) == (500, 11, 245)
    assert len(str(status.writes[-1])) < 4000


def test_a_time_that_slides_with_the_clock_is_not_written_each_cycle():
    lab, status = lab_with(reserved(starts_in=0.1, gpus=16)), Status()
    lab.update(lab.submit("b", 8, on="h0", notice=HOUR), started_at=MIDNIGHT - DAY)
    times = set()
    for _ in range(20):
        lab.now += 0.5
        status.report(lab)
        times.add(pool_of(lab).reservations[0].whole_at)

    assert (len(times), len(status.writes[1:])) == (20, 1)


def test_a_guarantee_is_held_against_the_share_with_the_grants_in_force():
    grant = Grant("a", "b", 0.25, MIDNIGHT + HOUR, MIDNIGHT + 2 * HOUR, "a paper", POOL.name)
    lab, status = Lab(replace(TREE, grants=(grant,)), hosts(8, 8)), Status()
    for host in ("h0", "h1"):
        lab.update(lab.submit("a", 6, on=host), guaranteed=True)
    assert (pool_of(lab).grants, status.report(lab)["GuaranteesWithinShares"]["status"]) == ((), "True")

    lab.wait(hours=1)

    (guarantee,), (granted,) = pool_of(lab).guarantees, pool_of(lab).grants
    assert (guarantee.gpus, guarantee.in_use, guarantee.share_gpus, granted.percent_of_pool) == (8, 6, 4, 25)
    assert "a in pool training" in status.report(lab)["GuaranteesWithinShares"]["message"]


@pytest.mark.parametrize(("spent", "used"), [({"a": 5400}, [5400]), (None, [])])
def test_a_monthly_limit_is_exported_and_its_use_once_that_is_known(spent, used):
    lab = growing(4, Budget("a", 1, pool_monthly_gpu_hours={"training": 500}))
    lab.state.spent = spent

    values = {
        each.name: [one.value for one in each.samples] for each in growth(lab.snapshot(), {"training": lab.plan()})
    }

    assert values["fairtime_monthly_limit_gpu_seconds"] == [500 * 3600]
    assert values["fairtime_monthly_used_gpu_seconds"] == used
