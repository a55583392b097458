"""What managers and operators can hold back: `maxGpus`, and a pause."""

from fairtime.model.jobs import Phase, PodSet
from fairtime.model.reasons import Code
from fairtime.model.tree import Budget
from tests.unit.policy.harness import Lab, hosts, tree


def test_a_department_holds_no_more_than_its_limit_but_for_spare_jobs():
    lab = Lab(tree(Budget("x", 1, max_gpus=4), Budget("a", 1, "x"), Budget("b", 1, "x")), hosts(8))
    jobs = [lab.submit(team, 2) for team in "aabb"]
    spare, huge = lab.submit("a", 4, hours=0), lab.submit("a", 6)

    reasons = lab.settle().reasons
    assert lab.running() == {jobs[0], jobs[2], spare}
    assert (reasons[jobs[1]].code, reasons[huge].code) == (Code.AT_MAX_GPUS, Code.NEVER_FITS)


def test_lowering_a_limit_breaks_no_window_and_stops_jobs_only_for_a_waiter():
    lab = Lab(tree(a=9, b=1), hosts(8), b=1000)
    for _ in range(4):
        lab.submit("a", 2, on="h0")
    lab.tree = tree(Budget("a", 9, max_gpus=4), b=1)
    lab.wait(hours=0.5)
    for _ in range(4):
        lab.submit("b", 2)
    lab.settle()
    assert lab.stopped == []

    lab.wait(hours=0.5)
    lab.settle()
    assert lab.held() == {"a": 4, "b": 4}


def test_a_pause_stops_nothing_and_fills_idle_gpus():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), a=1000)
    running = {lab.submit("a", 6, hours=0, on="h0"), lab.submit("a", 8, on="h1")}
    lab.fall_sick("h1")
    lab.wait(hours=2)
    lab.paused = True
    owed, fits = lab.submit("b", 4), lab.submit("b", 2)

    assert lab.settle().reasons[owed].code is Code.PAUSED
    assert lab.running() == {*running, fits}
    lab.paused = False
    lab.settle()
    assert lab.running() == {owed, fits}


def test_a_pause_takes_back_a_stop_that_kueue_has_not_carried_out():
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    old = lab.submit("a", 8, on="h0")
    lab.wait(hours=1)
    lab.submit("b", 8)
    lab.apply(lab.plan())

    lab.paused = True
    lab.settle()
    assert lab.running() == {old}


def test_a_department_at_its_limit_takes_turns_within_itself():
    lab = Lab(tree(Budget("x", 1, max_gpus=8), Budget("a", 1, "x"), Budget("b", 1, "x")), hosts(8, 8), a=500)
    for _ in range(2):
        lab.submit("a", 4, on="h0")
    lab.wait(hours=1)
    lab.submit("b", 4)

    lab.apply(lab.plan())
    lab.update("b-003", phase=Phase.AT_GATE)  # Kueue found idle GPUs, and saw no need to preempt.
    result = lab.plan()
    assert ([stop.outright for stop in result.stops], result.ready) == ([True], [])
    lab.settle()
    assert lab.held() == {"a": 4, "b": 4}


def test_small_jobs_do_not_keep_an_older_larger_one_from_its_place_under_a_limit():
    lab = Lab(tree(Budget("a", 1, max_gpus=4)), hosts(8))
    small = [lab.submit("a", 1, on="h0") for _ in range(4)]
    large = lab.submit("a", 4)
    lab.settle()
    for job in small:
        lab.wait(seconds=1)
        lab.submit("a", 1)
        lab.finish(job)
        lab.settle()

    assert lab.running() == {large}


def test_a_sibling_team_leaves_room_under_the_limit_for_a_reserved_start():
    budgets = tree(Budget("x", 9, max_gpus=8), Budget("a", 1, "x"), Budget("b", 1, "x"), c=1)
    lab = Lab(budgets, hosts(8, 2), c=1000)
    lab.submit("c", 8, on="h0")
    large = lab.submit("a", 8)
    assert large in lab.settle().reservations

    lab.submit("b", 2, hours=8)
    lab.settle()
    lab.wait(hours=1)
    lab.settle()
    assert lab.running() == {large}


def department(limit):
    return tree(Budget("x", 1, max_gpus=limit), Budget("a", 1, "x"), Budget("b", 3, "x"), c=1)


def test_a_swap_under_a_limit_stops_no_more_than_it_needs():
    lab = Lab(department(11), hosts(8, 8, 8), a=900)
    for _ in range(3):
        lab.submit("a", 1, on="h1")
    large = lab.submit("a", 8, on="h0")
    lab.wait(hours=2)
    lab.submit("b", 8)

    assert [stop.job.id for stop in lab.plan().stops] == [large]


def test_a_swap_under_a_limit_clears_a_host_among_scattered_jobs():
    lab = Lab(department(16), hosts(8, 8, 8, 8), a=900)
    for index in range(16):
        lab.submit("a", 1, on=f"h{index % 4}")
        lab.submit("c", 1, hours=0, on=f"h{index % 4}")
    large = lab.submit("b", 8)
    lab.wait(hours=1)

    lab.settle()
    assert large in lab.running()
    assert lab.held() == {"a": 8, "b": 8}


def test_a_swap_under_a_limit_gives_notice_once_the_window_is_over_and_then_takes_place():
    lab = Lab(department(8), hosts(8, 8), a=500)
    careful, waiter = lab.submit("a", 8, on="h0"), lab.submit("b", 8)
    lab.update(careful, notice=60)
    assert lab.settle().notices == {}

    lab.wait(hours=1)
    at = lab.settle().notices[careful].at
    assert at >= lab.now + 60
    lab.wait(seconds=at - lab.now - 1)
    assert (lab.settle().notices[careful].at, lab.running()) == (at, {careful})

    lab.wait(seconds=1)
    lab.settle()
    assert lab.running() == {waiter}


def test_a_job_that_can_never_run_changes_nothing_for_others():
    def plan(with_it):
        lab = Lab(tree(Budget("x", 9, max_gpus=8), a=1, b=9, c=9), hosts(*[8] * 8), a=5000, b=1, c=2)
        usable = frozenset(list(lab.state.hosts)[:6])
        for host in sorted(usable):
            lab.update(lab.submit("a", [PodSet(1, 8, hosts=usable)], on=host), started_at=lab.now + 60)
        for team in "bc":
            lab.submit(team, [PodSet(1, 8, hosts=usable)])
        if with_it:
            lab.due(lab.submit("x", [PodSet(4, 8)]), in_hours=2, needs_hours=1)
        result = lab.plan()
        return result.targets, result.reservations

    assert plan(with_it=True) == plan(with_it=False)
    assert len(plan(with_it=True)[1]) == 2


def test_a_limit_that_is_lowered_below_a_reserved_job_ends_its_reservation():
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    lab.submit("a", 8, on="h0", notice=60)
    waiter = lab.submit("b", 8)
    assert waiter in lab.settle().reservations

    lab.tree = tree(Budget("b", 1, max_gpus=4), a=1)
    result = lab.settle()
    assert (result.reservations, result.reasons[waiter].code) == ({}, Code.NEVER_FITS)


def test_a_job_that_counted_on_anothers_victim_starts_only_once_that_has_gone():
    lab = Lab(tree(Budget("a", 1, max_gpus=4)), hosts(8))
    old, first, second = lab.submit("a", 4, on="h0"), lab.submit("a", 2), lab.submit("a", 2)
    lab.wait(hours=9)
    result = lab.plan()
    assert [(start.job.id, len(start.victims)) for start in result.starts] == [(first, 1), (second, 0)]
    lab.apply(result)
    lab.update(second, phase=Phase.AT_GATE)
    assert lab.plan().ready == []

    lab.finish(first)
    assert [back.job.id for back in lab.plan().withdrawals] == [second]
    lab.wait(seconds=60)
    lab.settle()
    assert lab.held()["a"] <= 4
    assert not {old, second} <= lab.running()
