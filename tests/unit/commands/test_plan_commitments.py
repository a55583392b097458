"""What `fairtime plan` says of levels, guarantees, dated reservations and grants in GPUs."""

from dataclasses import replace

from fairtime.commands.plan.change import against_observation
from fairtime.commands.plan.text import as_json, as_markdown, as_text
from fairtime.commands.plan.trees import Edit
from fairtime.kueue.reader import observe_once
from fairtime.model.durations import DAY, HOUR
from fairtime.model.tree import DatedReservation
from fairtime.model.wording import format_time
from tests.unit.commands.test_plan import GRANT, IN_THE_GRANT, POOL, A, B, compare, hours, tree
from tests.unit.kueue.support import START, TREE, Cluster, _Owners

IN_GPUS = GRANT | {"percentOfPool": None, "gpus": 2}
DEMO = {"name": "demo", "for": "b", "gpus": 4, "start": "2100-01-01T09:00:00Z", "end": "2100-01-01T17:00:00Z"}


def rows(change):
    return [line.split() for line in as_text(change).splitlines()]


def on(cluster, was=TREE, **changes):
    """The plan for the cluster's tree with these changes."""
    before = cluster.look()
    old, new = (observe_once(before.cluster, each, _Owners(), cluster.now) for each in (was, replace(was, **changes)))
    return against_observation(old, new, {})


def two_racks():
    cluster = Cluster()
    cluster.host("h0", rack="r0")
    cluster.host("h1", rack="r1")
    return cluster


def test_new_levels_restart_no_job_and_their_order_counts():
    old, new = (tree(pools=[POOL | {"topology": levels}]) for levels in (["rack", "block"], ["block", "rack"]))

    change = compare(new, old)

    assert change.edits == (Edit("pools[main].topology", "rack, block", "block, rack"),)
    assert "The levels of pool main change. That restarts no job" in as_markdown(change)
    assert as_json(change)["poolsWithNewLevels"] == ("main",)


def test_nodes_that_lack_a_new_level_are_named():
    cluster = two_racks()
    cluster.host("h2")

    change = on(cluster, pools=(replace(TREE.pools[0], topology=("rack",)),))

    assert "These nodes lack a level's label, and will take no new job of pool gpu: h2." in change.warnings


def test_a_grant_in_gpus_moves_the_same_hours_in_a_pool_of_any_size():
    for size in (8, 800):
        [period] = as_json(compare(tree(grants=[IN_GPUS]), main=size))["periods"]
        assert hours(period) == {"a": -336, "b": 336}


def test_a_grant_in_gpus_is_not_said_to_move_nothing_for_want_of_the_pools_size():
    change = compare(tree(grants=[IN_GPUS]))

    assert "its grants in GPUs are left out. Give --gpus main=N." in as_text(change)
    assert "No budget gains" not in as_text(change)
    assert as_json(change)["unsizedPools"] == ("main",)
    assert compare(tree(grants=[IN_GPUS]), now=2 * IN_THE_GRANT).unsized == ()


def test_a_grant_of_more_gpus_than_its_giver_has_is_warned_of():
    [warning] = compare(tree(grants=[IN_GPUS | {"gpus": 7}]), main=8).warnings

    assert "has only 6 to give" in warning


def test_a_guarantee_is_shown_beside_the_share_and_warned_of_above_it():
    change = compare(tree(A, B | {"guaranteedGpus": 3}), main=8)

    assert ["b", "in", "main", "0", "3", "2"] in rows(change)
    assert "| `b in main` | 0 | 3 | 2 |" in as_markdown(change)
    assert as_json(change)["guarantees"] == [{"pool": "main", "team": "b", "old": 0, "new": 3, "share": 2}]
    assert [each.partition(".")[0] for each in change.warnings] == [
        "b is guaranteed 3 GPUs of pool main, and its share is 2"
    ]


def test_a_renamed_team_keeps_its_guarantee():
    old = tree(A, B | {"guaranteedGpus": 2})

    assert compare(tree(A, B | {"name": "c", "formerNames": ["b"], "guaranteedGpus": 2}), old).guarantees == ()


def test_a_reservation_is_shown_with_what_it_costs_until_it_is_over():
    change = compare(tree(reservations=[DEMO]))

    assert ["demo", "b", "main", "4", "32", DEMO["start"], DEMO["end"], "-"] in rows(change)
    assert as_json(change)["reservations"] == [DEMO | {"pool": "main", "gpuHours": 32, "wholeAt": None}]
    assert compare(tree(reservations=[DEMO]), now=IN_THE_GRANT).reservations == ()


def test_an_edit_of_a_reservation_names_the_field():
    change = compare(tree(reservations=[DEMO | {"for": "a"}]), tree(reservations=[DEMO]))

    assert change.edits == (Edit("reservations[demo].for", "b", "a"),)


def test_a_reservation_larger_than_the_pool_is_warned_of_without_a_cluster():
    [warning] = compare(tree(reservations=[DEMO]), main=2).warnings

    assert "reservation 'demo' needs 4 GPUs, and pool main has 2" in warning


def test_the_clusters_hosts_give_a_reservation_its_size_and_show_its_clashes():
    when = START + DAY, START + DAY + HOUR
    reservations = (
        DatedReservation("demo", *when, "b", nodes=("h1",)),
        DatedReservation("fans", *when, node_labels={"rack": "r1"}),
        DatedReservation("typo", *when, node_labels={"rack": "r7"}),
    )

    change = on(two_racks(), reservations=reservations)

    assert [(each.pool, each.gpus, each.cost) for each in change.reservations] == [
        ("gpu", 8, 8),
        ("gpu", 8, None),
        (None, 0, None),
    ]
    assert "maintenance 'typo' names no host" in change.warnings[0]
    assert "reservation 'demo' and maintenance 'fans' both need h1" in change.warnings[1]


def test_a_reservation_that_comes_too_late_says_when_it_will_be_whole_and_who_is_in_its_way():
    cluster = two_racks()
    cluster.admit("long", ["h1"])
    window_end = cluster.look().snapshot.pools["gpu"].running["long"].protected_until

    def planned(start):
        return on(cluster, reservations=(DatedReservation("demo", start, START + DAY, "b", 16, pool="gpu"),))

    late, in_time = planned(START + 60), planned(window_end + 60)

    assert as_json(late)["reservations"][0]["wholeAt"] == format_time(window_end)
    assert f"It will not be whole until {format_time(window_end)}. In the way: Job lab/long." in late.warnings[0]
    assert [each.effect for each in late.jobs] == ["It is not stopped early, and keeps reservation 'demo' waiting."]
    assert (in_time.reservations[0].whole_at, in_time.jobs) == (None, ())
    assert not any("demo" in each for each in in_time.warnings)


def test_a_running_job_that_gains_or_loses_its_guarantee_is_named():
    cluster = two_racks()
    cluster.admit("server", ["h0"])
    template = cluster.workloads["server"]["spec"]["podSets"][0]["template"]
    template["metadata"]["annotations"] = {"fairtime.dev/guaranteed": "true"}
    guaranteed = replace(TREE, budgets=(replace(TREE.budgets[0], guaranteed_gpus=1), TREE.budgets[1]))
    without, within = (observe_once(cluster.look().cluster, each, _Owners(), START) for each in (TREE, guaranteed))

    [gain], [loss] = against_observation(without, within, {}).jobs, against_observation(within, without, {}).jobs

    assert gain.effect == "The guarantee of a now covers it."
    assert loss.effect == "The guarantee of a no longer covers it. It takes turns."
