import pytest

from fairtime.kube.informer import Filter, Informer, SyncStatus
from fairtime.kube.kinds import EVENT


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def watch(clock):
    watch = SyncStatus(clock)
    watch.listed(1)
    watch.opened()
    return watch


def test_nothing_is_synced_before_a_list_or_after_a_loss(clock, watch):
    assert (SyncStatus(clock).synced, watch.synced) == (False, True)

    watch.expect(2)
    clock.now += 3
    watch.lost()
    assert (watch.synced, watch.outrun) == (False, False)


@pytest.mark.parametrize(("lasted", "current"), [(10, True), (26, False)])
def test_a_quiet_watch_renews_trust_unless_the_process_was_frozen(clock, watch, lasted, current):
    clock.now += lasted
    watch.ended()

    assert watch.synced == current


def test_a_watch_that_does_not_bring_a_write_back_is_silent_until_it_does(clock, watch):
    watch.expect(5)
    clock.now += 1.9
    assert watch.synced

    watch.expect(6)
    clock.now += 0.2
    assert (watch.synced, watch.outrun) == (False, True)

    watch.heard(5)
    clock.now += 5
    assert watch.synced


def test_a_watch_that_brings_old_news_is_trusted_only_for_a_while(clock, watch):
    watch.expect(1000)
    trusted = []
    for second in range(1, 21):
        clock.now += 1
        watch.heard(1 + second)
        if second % 10 == 0:
            watch.ended()
            watch.opened()
        trusted.append(watch.synced)

    assert trusted == [True] * 14 + [False] * 6


def test_news_that_a_whole_watch_has_not_brought_is_given_up(clock, watch):
    watch.expect(2)
    clock.now += 10
    watch.ended()

    assert watch.synced


@pytest.mark.parametrize(("kind", "awaited"), [("Warning", True), ("Normal", False)])
def test_the_answer_to_a_write_is_kept_and_awaited_only_if_the_watch_will_bring_it(clock, watch, kind, awaited):
    informer = Informer(None, EVENT, lambda obj: obj["type"], lambda: None, only=Filter(fields="type=Warning"))
    informer.sync = watch

    informer.record({"metadata": {"name": "told", "resourceVersion": "2"}, "type": kind})
    clock.now += 3

    assert (bool(informer.items()), watch.outrun) == (awaited, awaited)
