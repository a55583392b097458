"""What a job's annotations come to."""

import pytest

from fairtime.kueue.lifecycle import Contract
from fairtime.kueue.observe.owners import read_contract, terms_on
from fairtime.model.durations import HOUR
from fairtime.model.errors import InputError
from fairtime.model.tree import Rules


def terms(stated):
    return terms_on({"metadata": {"annotations": {f"fairtime.dev/{name}": value for name, value in stated.items()}}})


def contract(own, *templates, spare_queue=False):
    return read_contract([[terms(own)], list(map(terms, templates))], Rules(), spare_queue)


def test_only_fairtimes_annotations_are_terms():
    annotations = {"fairtime.dev/min-runtime": "1h", "min-runtime": "2h", "example.com/fairtime.dev": "3h"}

    assert terms_on({"metadata": {"annotations": annotations}}) == (("min-runtime", "1h"),)
    assert terms_on({}) == terms_on({"metadata": {"annotations": None}}) == ()


def test_a_job_that_says_nothing_gets_the_policys_window_or_none_in_the_spare_queue():
    assert read_contract([], Rules(default_window=420), spare_queue=False) == Contract(420, resumable=True)
    assert contract({}, spare_queue=True) == Contract(0)


@pytest.mark.parametrize(("text", "window"), [("0", 0), ("0s", 0), ("1h30m", 1.5 * HOUR), ("8h", 8 * HOUR)])
def test_any_window_up_to_the_cap(text, window):
    assert contract({"min-runtime": text}).window == window


def test_the_job_decides_before_its_template_term_by_term():
    assert contract({"min-runtime": "3m"}, {"min-runtime": "2m", "resumable": "false"}) == Contract(180, False)


def test_templates_may_agree_or_be_silent():
    assert contract({}, {"min-runtime": "2m"}, {}, {"min-runtime": "2m"}).window == 120


def test_templates_that_differ_are_refused_unless_the_job_decides():
    templates = {"min-runtime": "2m"}, {"min-runtime": "3m"}

    with pytest.raises(InputError, match=r"differs between .* Fix: state it once"):
        contract({}, *templates)
    assert contract({"min-runtime": "1m"}, *templates).window == 60


@pytest.mark.parametrize(
    ("term", "value", "message"),
    [
        ("min-runtime", "8h1s", "is 8h1s, and the most allowed is 8h. Fix: ask for 8h or less"),
        *(("min-runtime", text, "Fix: write a number with its unit") for text in ("-1", "8", "soon", "", "1h\n")),
        ("notice", "60", "Fix: write a number with its unit"),
        *(("resumable", text, 'Fix: write "true" or "false"') for text in ("maybe", "False", "")),
    ],
)
def test_a_bad_value_is_refused_with_its_fix(term, value, message):
    with pytest.raises(InputError, match=f"^fairtime.dev/{term} .*{message}"):
        contract({term: value})


def test_the_spare_queue_takes_no_window_but_zero():
    assert contract({"min-runtime": "0"}, spare_queue=True).window == 0
    with pytest.raises(InputError, match="Fix: name your team's queue"):
        contract({"min-runtime": "1h"}, spare_queue=True)


def test_window_and_notice_may_fill_the_cap_between_them():
    assert contract({"notice": "30m"}, {"min-runtime": "7h30m"}) == Contract(7.5 * HOUR, notice=1800)
    with pytest.raises(InputError, match=r"notice is 7h1s, which with a window of 1h is over 8h\. Fix: shorten"):
        contract({"notice": "7h1s"})


@pytest.mark.parametrize(("window", "spare_queue"), [({}, True), ({"min-runtime": "0"}, False)])
def test_a_spare_job_gets_no_notice(window, spare_queue):
    assert contract(window | {"notice": "0"}, spare_queue=spare_queue) == Contract(0)
    with pytest.raises(InputError, match="a spare job gets none"):
        contract(window | {"notice": "1m"}, spare_queue=spare_queue)


def test_a_huge_value_is_not_quoted_whole():
    with pytest.raises(InputError) as refusal:
        contract({"min-runtime": "x" * 10_000})

    assert len(str(refusal.value)) < 200
