import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtime.model.usage import Usage
from fairtime.usage import PrometheusSettings, UsageMeter
from fairtime.usage.meter import History

WINDOW = 1000


def reading(now, coverage, **teams):
    return Usage({"training": teams}, coverage, now)


def used(history):
    return history.usage.gpu_seconds["training"]


def after_wipe(until, history=None, since=0):
    """Team `old` held 8 GPUs until Prometheus was wiped at time 0. Team `new` has held 2 since."""
    history = history or History(WINDOW, reading(0, 1, old=8000))
    for now in range(since + 10, until + 1, 10):
        seen = min(now, WINDOW)
        history = history.after_reading(reading(now, seen / WINDOW, old=0, new=2 * seen), now)
    return history


@pytest.mark.parametrize("now", [10, 500, 990, 1000, 1500])
def test_lost_figures_fade_over_one_window(now):
    history = after_wipe(now)

    assert used(history) == pytest.approx({"old": 8 * max(0, WINDOW - now), "new": 2 * min(now, WINDOW)})
    assert history.usage.coverage == pytest.approx(1)
    assert (history.usage.problem is not None) == (now < WINDOW)
    assert not history.failing


def test_a_restart_while_bridging_changes_little():
    restarted = History(WINDOW, after_wipe(400).usage)

    assert used(after_wipe(700, restarted, since=400)) == pytest.approx(used(after_wipe(700)), rel=0.02)


def test_a_second_wipe_keeps_what_was_measured_between_the_two():
    history = after_wipe(400).after_reading(reading(410, 0.01, old=0, new=20), 410)

    assert used(history) == pytest.approx({"old": 8 * 590, "new": 2 * 410}, rel=0.02)


def test_history_that_comes_back_is_not_counted_twice():
    whole = reading(310, 1, old=8 * 690, new=2 * 310)

    assert after_wipe(300).after_reading(whole, 310).usage == whole


def test_a_partial_loss_adds_back_only_the_missing_part():
    history = History(WINDOW, reading(0, 1, old=8000)).after_reading(reading(10, 0.3, old=2400), 10)

    assert used(history) == pytest.approx({"old": 8000})


def test_a_young_install_is_bridged_too():
    history = after_wipe(300, History(WINDOW, reading(0, 0.1, old=800)))

    assert (used(history)["old"], history.usage.coverage) == pytest.approx((800, 0.4))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 700), st.booleans()), max_size=20))
def test_holes_alone_are_never_taken_for_a_loss(stretches):
    history, scraped = History(WINDOW, Usage()), [True]
    for length, up in stretches:
        scraped += [up] * length
        if seen := sum(scraped[-WINDOW:]):
            fresh = reading(len(scraped), seen / WINDOW, old=8 * seen)
            history = history.after_reading(fresh, len(scraped))
            assert history.usage == fresh


def test_figures_outlast_failures_for_one_window_only():
    history = History(WINDOW, reading(0, 1, old=8000)).after_failure("down", 999)
    assert (used(history), history.failing) == ({"old": 8000}, True)

    history = history.after_failure("down", 1000)
    assert history.usage == Usage({}, 0, 0, "down")
    assert history.after_reading(None, 1010).failing


def test_a_new_install_forgets_a_failure_once_prometheus_answers():
    assert History(WINDOW, Usage()).after_failure("down", 0).after_reading(None, 1).usage == Usage()


@pytest.mark.parametrize(("window", "figure", "coverage"), [(2000, 4000, 0.25), (500, 4000, 1), (250, 2000, 1)])
def test_resizing_keeps_the_rate_of_use(window, figure, coverage):
    assert History(WINDOW, reading(0, 0.5, old=4000)).resize(window).usage == reading(0, coverage, old=figure)


def test_a_hole_in_a_shortened_window_is_not_a_loss():
    fresh = reading(1, 0.2, old=160)

    assert History(WINDOW, reading(0, 0.9, old=7200)).resize(100).after_reading(fresh, 1).usage == fresh


@pytest.mark.parametrize(("coverage", "adopted"), [(0.01, True), (1, False)])
def test_a_late_seed_is_adopted_only_over_figures_that_lack_it(coverage, adopted):
    seed, current = History(WINDOW, reading(0, 1, old=8000)), History(WINDOW, reading(10, coverage, old=1))

    assert current.recall(seed, 10) == (seed if adopted else current)


@pytest.mark.parametrize(
    ("now", "seed_window", "expected"),
    [(10, None, reading(0, 1, old=8000)), (10, 2000, reading(0, 1, old=4000)), (1000, None, Usage())],
    ids=["as it was", "from a longer window", "too old"],
)
def test_the_meter_serves_a_seed_before_its_first_reading(now, seed_window, expected):
    meter = UsageMeter(PrometheusSettings("http://127.0.0.1:9090"), lambda: None, clock=lambda: now)
    meter.remember(reading(0, 1, old=8000), seed_window)
    meter.follow(WINDOW, {})
    served = meter.usage
    meter.follow(WINDOW, {"training": 8})

    assert served == expected
    assert meter.usage is served
