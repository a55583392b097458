import pytest

from fairtime.usage.reading import Grid, usage_query


@pytest.mark.parametrize(
    ("window", "step", "steps"), [(604_800, 300, 2016), (86_400, 43, 2010), (30, 1, 30), (0.5, 1, 1)]
)
def test_steps_are_whole_seconds_that_span_the_window(window, step, steps):
    assert (Grid(window).step, Grid(window).steps) == (step, steps)


def test_placeholders_are_filled_and_promql_keeps_its_dollars():
    query = usage_query(Grid(604_800), 'a="b"', 'x{$selector}[$window:$step] $window_seconds $step_seconds "$1" "y$"')

    assert query == 'x{a="b"}[604800s:300s] 604800 300 "$1" "y$"'
