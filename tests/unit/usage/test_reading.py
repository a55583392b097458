import pytest

from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, PoolState
from fairtime.usage.prometheus import ReadingError, Series
from fairtime.usage.reading import Answers, Grid, Survey, judge

GRID = Grid(1000)


def answers(used, coverage=1.0, peak=8):
    return Answers(
        usage=[Series({"pool": "training", "budget": "evals"}, used)],
        survey=Survey({}, dict.fromkeys(range(int(coverage * GRID.steps)), 1)),
        peaks=[Series({"pool": "training"}, peak)] if peak else [],
    )


@pytest.mark.parametrize(("peak", "capacity"), [(8, {}), (8, {"training": 2}), (2, {"training": 8})])
def test_the_ceiling_is_the_larger_pool_size_over_the_time_covered(peak, capacity):
    assert judge(answers(4100, 0.5, peak), GRID, capacity, 0).gpu_seconds == {"training": {"evals": 4100}}
    with pytest.raises(ReadingError, match="more than pool training could have given"):
        judge(answers(4300, 0.5, peak), GRID, capacity, 0)


def test_jobs_on_a_host_that_is_out_of_service_are_no_sign_of_a_bad_reading():
    state = PoolState(Pool("training"), [Host("well", 8), Host("sick", 8, usable=False)])

    usage = judge(answers(16_000, peak=state.capacity), GRID, {"training": state.most_charged()}, 0)

    assert usage.gpu_seconds == {"training": {"evals": 16_000}}


def test_a_pool_that_never_existed_gave_nothing():
    with pytest.raises(ReadingError, match="more than pool training"):
        judge(answers(1, peak=None), GRID, {}, 0)


def test_usage_without_coverage_is_refused():
    with pytest.raises(ReadingError, match="no fairtime_pool_gpus"):
        judge(answers(1, coverage=0), GRID, {}, 0)
