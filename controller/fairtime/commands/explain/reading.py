"""How to read a reason that the controller has recorded."""

import re
from datetime import datetime
from typing import NamedTuple

from fairtime.commands.explain.answer import Answer, Finding, Layer, Outlook, Start
from fairtime.model.dossier import Remark
from fairtime.model.reasons import Code


class _Meaning(NamedTuple):
    outlook: Outlook
    layer: Layer | None
    help: str = ""


_SPARE = 'With `min-runtime: "0"` it is free and may use idle GPUs, but can be stopped at any moment.'
_MEANINGS: dict[str, _Meaning] = {
    Code.BAD_REQUEST: _Meaning(Outlook.NEVER, Layer.JOB),
    Code.NO_SUCH_QUEUE: _Meaning(Outlook.NEVER, Layer.QUEUE),
    Code.NEVER_FITS: _Meaning(Outlook.NEVER, Layer.HOSTS, "Change what its pods ask for, or use another pool."),
    Code.NOT_OFFERED: _Meaning(Outlook.NEVER, Layer.POOL),
    Code.NOT_REQUEUED: _Meaning(Outlook.STOPPED, Layer.JOB),
    Code.NOT_ADMISSIBLE: _Meaning(Outlook.NOT_YET, Layer.KUEUE),
    Code.VOLUME_NOT_READY: _Meaning(Outlook.NEVER, Layer.JOB, "See `kubectl describe pvc` on that claim."),
    Code.NO_SUITABLE_HOST: _Meaning(
        Outlook.NOT_YET, Layer.HOSTS, "If this lasts, check its volumes, affinities and node selectors."
    ),
    Code.PODS_DID_NOT_START: _Meaning(Outlook.NOT_YET, Layer.PODS),
    Code.BEHIND_TEAMMATES: _Meaning(
        Outlook.NOT_YET, Layer.BUDGET, "A `fairtime.dev/deadline` annotation moves it up within the team."
    ),
    Code.OTHERS_GO_FIRST: _Meaning(
        Outlook.NOT_YET, Layer.BUDGET, "Ask for fewer GPUs, end other jobs of the team, or ask for a grant."
    ),
    Code.AT_MAX_GPUS: _Meaning(Outlook.NOT_YET, Layer.BUDGET, f"Ask for a higher `maxGpus`. {_SPARE}"),
    Code.HOSTS_OUT_OF_SERVICE: _Meaning(
        Outlook.NOT_YET, Layer.HOSTS, "Ask an operator when the hosts return, or ask for fewer GPUs."
    ),
    Code.OUTSIDE_JOBS: _Meaning(
        Outlook.NOT_YET, Layer.HOSTS, "Ask the owners of those jobs when they will end, or ask for fewer GPUs."
    ),
    Code.START_RESERVED: _Meaning(Outlook.NOT_YET, Layer.POOL),
    Code.HOSTS_RESERVED: _Meaning(Outlook.NOT_YET, Layer.POOL),
    Code.DEADLINE_OUT_OF_REACH: _Meaning(
        Outlook.NOT_YET, Layer.POOL, "With a deadline that it can meet, it moves up within the team again."
    ),
    Code.PROTECTED_JOBS: _Meaning(Outlook.NOT_YET, Layer.POOL, "With fewer GPUs it may find room sooner."),
    Code.NO_IDLE_GPUS: _Meaning(
        Outlook.NOT_YET, Layer.POOL, "In the team's queue and with a `min-runtime` above 0, it gets turns, and pays."
    ),
    Code.KUEUE_REFUSED: _Meaning(Outlook.NOT_YET, Layer.KUEUE, "If this repeats, show an operator what Kueue said."),
    Code.PAUSED: _Meaning(Outlook.NOT_YET, Layer.CONTROLLER, "An operator ends the pause with `fairtime resume`."),
    Code.NEXT: _Meaning(Outlook.NOT_YET, None),
    Code.STARTING: _Meaning(Outlook.NOT_YET, None),
    Code.AWAITING_EXIT: _Meaning(Outlook.NOT_YET, Layer.POOL),
}
_WHILE_RUNNING = (Code.PROTECTED, Code.SPARE, Code.IDLE_GPUS, Code.NOTICE_GIVEN)

# These quote the controller's messages. tests/unit/commands/explain/test_reading.py holds them to it.
_ESTIMATE = re.compile(r"(?:are protected until|is tried again from|its queue until) (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")
_SHORTER_WINDOW = re.compile(r"With min-runtime: (\S+) it would start now")
_FIX = re.compile(r"Fix: (.+)", re.DOTALL)
_TOO_LITTLE = re.compile(r"Other jobs leave too little (.+?) where")
_ABOVE_MAX_GPUS = re.compile(r"may hold at most")
_TOO_BIG_FOR_A_HOST = re.compile(r"the largest host has (?!0\.?$)|asks for no pods")


def quote(remark: Remark, source: str = "fairtime") -> Finding:
    return Finding(code=remark.code, message=remark.message, source=source)


def read_wait(verdict: Remark, reserved_for: float | None) -> Answer:
    """A code from a newer controller is quoted all the same, with no claim about what follows from it."""
    outlook, layer, usual = _MEANINGS.get(verdict.code, _Meaning(Outlook.UNKNOWN, None))
    helps = [usual] if usual else []
    if match := _TOO_LITTLE.search(verdict.message):
        layer, helps = Layer.POOL, [f"Ask for less {match[1]}."]
    if _ABOVE_MAX_GPUS.search(verdict.message) and verdict.code == Code.NEVER_FITS:
        layer = Layer.BUDGET
    if _FIX.search(verdict.message) and verdict.code == Code.NOT_ADMISSIBLE:
        outlook, layer = Outlook.NEVER, Layer.JOB
    if match := _SHORTER_WINDOW.search(verdict.message):
        helps.insert(
            0, f"Set `fairtime.dev/min-runtime` so that its window ends before that reservation: {match[1]} at most."
        )
    if match := _FIX.search(verdict.message):
        helps = [match[1][0].upper() + match[1][1:]]
    start = _start(verdict, reserved_for) if outlook in (Outlook.NOT_YET, Outlook.UNKNOWN) else None
    return Answer(outlook=outlook, layer=layer, reason=quote(verdict), start=start, help=tuple(helps))


def read_event(event: Remark) -> Answer:
    """An Event tells how things stood, and the next one may have been dropped."""
    if event.code in _WHILE_RUNNING:
        return Answer(outlook=Outlook.RUNNING, reason=quote(event, "fairtime, in an Event"))
    answer = read_wait(event, None)
    return answer.but(reason=quote(event, "fairtime, in an Event"))


def lacks_hosts(verdict: Remark) -> bool:
    """Whether new hosts might let it fit."""
    beyond_help = _TOO_BIG_FOR_A_HOST.search(verdict.message) or _ABOVE_MAX_GPUS.search(verdict.message)
    return verdict.code == Code.NEVER_FITS and not beyond_help


def _start(verdict: Remark, reserved_for: float | None) -> Start | None:
    if reserved_for is not None:
        return Start(at=reserved_for, basis="reserved")
    match = _ESTIMATE.search(verdict.message)
    return Start(at=datetime.fromisoformat(match[1]).timestamp(), basis="estimated") if match else None
