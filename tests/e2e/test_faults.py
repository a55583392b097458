"""Each kind of fault once, under seeded load. `make bench-faults` is the long run."""

from e2e.faults.figures import describe
from e2e.faults.judge import USAGE, breaches
from e2e.faults.kills import MID_HOLD, MID_STOP
from e2e.faults.trial import Programme, run_trial


def test_every_promise_holds_through_each_kind_of_fault(stack, replicas):
    replicas.stop()

    evidence = run_trial(stack, Programme(seed=1))

    print(*describe(evidence), sep="\n")
    assert {title: found for title, found in breaches(evidence).items() if found and title != USAGE} == {}
    # A replica is blind for up to 15 s at a time, which is a tenth of so short a run. The long run holds it to 2%.
    assert max(charge.error for charge in evidence.charges.values()) < 0.1
    assert all(charge.true for charge in evidence.charges.values())
    assert {kill.moment for kill in evidence.kills} >= {MID_STOP, MID_HOLD}
    assert {blackout.silent for blackout in evidence.blackouts} == {True, False}
    assert any(run.stopped and evidence.windows[run.job] for run in evidence.runs)


def test_the_stack_is_fit_for_use_afterwards(lab):
    lab.add_hosts(1)
    lab.commit({"a": 1})

    lab.until_running(lab.submit("job", "a"))

    assert lab.running_pods("job")
