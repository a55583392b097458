"""Nodes carry their records across upgrades."""

import pytest

from fairtime.kueue.observe.nodes import read_record, write_record
from fairtime.model.health import BrokenWindow, Drain, Fault, HostRecord

TEXT = (
    '{"faults":[{"name":"Sick","goneSince":5.0,"dismissed":true}],"drain":{"since":1.0,"reason":"fan","manual":true,'
    '"dead":true,"broken":[{"job":"Job a/b","protectedUntil":9.0}],"due":2.0,"emptiedAt":3.0},"cancelled":true}'
)
RECORD = HostRecord(
    (Fault("Sick", 5.0, True),), Drain(1.0, "fan", True, True, (BrokenWindow("Job a/b", 9.0),), 2.0, 3.0), True
)


def test_a_record_keeps_its_form():
    assert (read_record(TEXT), write_record(RECORD)) == (RECORD, TEXT)


@pytest.mark.parametrize("text", [None, "", "yes", "[]", '{"drain":{}}', '{"drain":{"since":NaN,"reason":""}}'])
def test_an_unreadable_record_is_blank_and_a_blank_one_is_not_written(text):
    assert write_record(read_record(text)) is None
