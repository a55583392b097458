"""Each kind of fault once, under seeded load. `make bench-faults` is the long run."""

from e2e.faults.catalog import BLINDING
from e2e.faults.figures import describe
from e2e.faults.judge import breaches
from e2e.faults.kills import MID_HOLD, MID_STOP
from e2e.faults.trial import Programme, run_trial


def test_every_promise_holds_through_each_kind_of_fault(stack, replicas):
    replicas.stop()

    # Those would blind the meter for a third of so short a run. The long run has them before its reading of usage.
    evidence = run_trial(stack, Programme(seed=1, late=BLINDING))

    print(*describe(evidence), sep="\n")
    assert {title: found for title, found in breaches(evidence).items() if found} == {}
    assert all(charge.true for charge in evidence.charges.values())
    assert {kill.moment for kill in evidence.kills} >= {MID_STOP, MID_HOLD}
    assert {blackout.silent for blackout in evidence.blackouts} == {True, False}
    assert any(run.stopped and evidence.windows[run.job] for run in evidence.runs)


def test_the_stack_is_fit_for_use_afterwards(lab):
    lab.add_hosts(1)
    lab.commit({"a": 1})

    lab.until_running(lab.submit("job", "a"))

    assert lab.running_pods("job")
