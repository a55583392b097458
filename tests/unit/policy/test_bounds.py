"""The cheap bounds save work and nothing else: a cycle that goes without them decides the same."""

from random import Random
from unittest.mock import patch

from fairtime.policy import bounds, plan
from fairtime.policy.bounds import suspects
from tests.unit.policy.harness import POOL
from tests.unit.policy.strategies import any_lab, busy_pool, cycles, seeded


def everyone(draft, claim, by):
    jobs = [job for job in draft.state.running.values() if job.id not in draft.leaving]
    jobs += draft.about_to_run() if by > draft.now else ()
    return suspects(draft, claim, by)._replace(jobs=jobs)


FULL_SEARCH = {"suspects": everyone, "within_reach": lambda *_: True, "failed_before": lambda *_: False}
WHOLE_LINE = dict.fromkeys(["may_be_owed", "may_get_room_unowed"], lambda draft, team, lanes: lanes)


def decisions(lab):
    result = plan(lab.snapshot(), explain=False)[POOL.name]
    assert not result.failure
    return result


def check(lab):
    """A line is sifted before it is walked, so that is exact only in a cycle that starts and reserves nothing."""
    bounded = decisions(lab)
    with patch.multiple(bounds, **FULL_SEARCH):
        assert decisions(lab) == bounded
        if not bounded.starts and all(
            lab.jobs[name].reservation == each for name, each in bounded.reservations.items()
        ):
            with patch.multiple(bounds, **WHOLE_LINE):
                assert decisions(lab) == bounded


@seeded(10)
def test_the_bounds_change_no_decision_in_any_history(seed):
    lab = any_lab(random := Random(seed))
    for _ in cycles(lab, random):
        check(lab)


@seeded(4)
def test_the_bounds_change_no_decision_under_endless_traffic(seed):
    lab, _ = busy_pool(Random(seed))
    cycle = lab.plan
    with patch.object(lab, "plan", lambda: check(lab) or cycle()):
        lab.play(hours=24)
