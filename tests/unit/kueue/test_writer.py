"""Writes that are given a time."""

from functools import partial

import pytest

from fairtime.kube.api import ApiError
from fairtime.kueue.writer import NotLeaderError, Writer

WRITER = Writer(None, None, lambda: True)


def fail(error):
    raise error


def test_with_no_time_the_first_writes_are_still_made():
    made = []

    assert not WRITER.run_for(0, (partial(made.append, number) for number in range(100)), at_once=3)
    assert sorted(made) == [0, 1, 2]


def test_with_time_all_are_made_although_one_fails():
    made = []
    tasks = [partial(fail, ApiError(409, "changed")), *(partial(made.append, number) for number in range(20))]

    assert WRITER.run_for(3600, tasks, at_once=3)
    assert sorted(made) == list(range(20))


def test_losing_the_lease_ends_the_cycle():
    with pytest.raises(NotLeaderError):
        WRITER.run_for(3600, [partial(fail, NotLeaderError())])
