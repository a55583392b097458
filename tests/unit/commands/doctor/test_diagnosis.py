"""The checks as a whole, and their report."""

from dataclasses import replace

from fairtime.commands.display import say
from fairtime.commands.doctor.diagnosis import as_json, as_text, diagnose
from fairtime.commands.doctor.facts import Facts, UnknownError
from tests.unit.commands.doctor.support import NOW, SOUND, dcgm, found


def test_a_sound_cluster_is_clean():
    results = diagnose(SOUND, {})

    assert as_json(results)["clean"]
    assert as_text(results)[-1] == "22 checks: 22 ok."


def test_no_check_passes_without_its_facts():
    assert {result.status for result in diagnose(Facts(NOW, "fairtime-system"), {})} == {"unchecked"}


def test_a_check_that_cannot_finish_keeps_what_it_found():
    lines = found("alert-rules", alert_rules=frozenset(), tree=UnknownError("no tree", "apply one")).splitlines()

    assert [line.partition(":")[0] for line in lines] == ["warning", "unchecked"]


def test_a_skipped_check_is_shown_and_finds_nothing():
    results = diagnose(replace(SOUND, lease=None), {"controller": "left out"})

    assert "skipped    controller: left out" in as_text(results)
    assert as_json(results)["clean"]


def test_a_label_cannot_drive_the_terminal(capsys):
    say(*as_text(diagnose(replace(SOUND, gpu_series=dcgm(Hostname="\x1b[2J\nok [red]")), {})))

    assert r"drain nothing: \x1b[2J\nok [red]." in capsys.readouterr().out
