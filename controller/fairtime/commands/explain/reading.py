"""How to read a reason that the controller has recorded."""

import re
from datetime import datetime
from typing import NamedTuple

from fairtime.commands.explain.answer import Answer, Finding, Layer, Outlook, Start
from fairtime.model.dossier import Remark
from fairtime.model.durations import format_duration
from fairtime.model.reasons import Code, Details
from fairtime.model.wording import format_time


class _Meaning(NamedTuple):
    outlook: Outlook
    layer: Layer | None
    help: str = ""


_SPARE = 'With `min-runtime: "0"` it costs nothing and may use free GPUs, but can be stopped at any moment.'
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
    Code.PODS_DID_NOT_START: _Meaning(
        Outlook.NOT_YET, Layer.PODS, "Mend that cause; if it lies elsewhere, then submit the job again."
    ),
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
_HANDOVER = 60.0
"""Ample time for a job to be given its turn."""


def quote(remark: Remark, source: str = "fairtime") -> Finding:
    return Finding(code=remark.code, message=remark.message, source=source)


def read_wait(verdict: Remark, reserved_for: float | None, now: float) -> Answer:
    """A code from a newer controller is quoted all the same, with no claim about what follows from it."""
    outlook, layer, usual = _MEANINGS.get(verdict.code, _Meaning(Outlook.UNKNOWN, None))
    details, helps = _details(verdict), [usual] if usual else []
    if details.scarce:
        layer, helps = Layer.POOL, [f"Ask for less {' or '.join(details.scarce)}."]
    if details.over_max_gpus:
        layer = Layer.BUDGET
    if details.fix and verdict.code == Code.NOT_ADMISSIBLE:
        outlook, layer = Outlook.NEVER, Layer.JOB
    if details.fix:
        helps = [f"{details.fix[0].upper()}{details.fix[1:]}."]
    if details.ends_by is not None and (left := details.ends_by - now) >= 1:
        helps.insert(0, _shorter_window(left, details.ends_by))
    start = _start(details, reserved_for) if outlook in (Outlook.NOT_YET, Outlook.UNKNOWN) else None
    return Answer(
        outlook=outlook, layer=layer, reason=quote(verdict), start=start, ends_by=details.ends_by, help=tuple(helps)
    )


def read_event(event: Remark, now: float) -> Answer:
    """An Event tells how things stood, and the next one may have been dropped."""
    told = quote(event, "fairtime, in an Event")
    if event.code in _WHILE_RUNNING:
        return Answer(outlook=Outlook.RUNNING, reason=told)
    return read_wait(event, None, now).but(reason=told)


def lacks_hosts(verdict: Remark) -> bool:
    """Whether new hosts might let it fit."""
    details = _details(verdict)
    return verdict.code == Code.NEVER_FITS and not (details.too_big or details.over_max_gpus)


def _shorter_window(left: float, ends_by: float) -> str:
    """In whole minutes, unless that comes to none."""
    most = format_duration(left // 60 * 60 or left // 1)
    return (
        f"Set `fairtime.dev/min-runtime` so that its window ends before that reservation: {most} at most if you do it "
        f"now. It must end by {format_time(ends_by)}."
    )


def _start(details: Details, reserved_for: float | None) -> Start | None:
    if reserved_for is not None:
        return Start(at=reserved_for, basis="reserved")
    estimate = details.expected_at or details.retry_at
    return Start(at=estimate, basis="estimated") if estimate else None


def _details(verdict: Remark) -> Details:
    return verdict.details or _from_english(verdict)


def _from_english(verdict: Remark) -> Details:
    """For a reason that fairtime 0.1 wrote, which is only a sentence. These are its words, so they never change."""

    def found(pattern: str) -> str:
        match = re.search(pattern, verdict.message, re.DOTALL)
        return match[1] if match else ""

    def time_after(words: str, less: float = 0.0) -> float | None:
        text = found(rf"(?:{words}) (\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")
        return datetime.fromisoformat(text).timestamp() - less if text else None

    never_fits = verdict.code == Code.NEVER_FITS
    return Details(
        fix=found(r"Fix: (.+)").removesuffix("."),
        expected_at=time_after("are protected until"),
        retry_at=time_after("is tried again from|its queue until"),
        ends_by=time_after("GPUs are reserved for .+? from", less=_HANDOVER),
        scarce=tuple(filter(None, found(r"Other jobs leave too little (.+?) where").split(" or "))),
        over_max_gpus=never_fits and "may hold at most" in verdict.message,
        too_big=never_fits and bool(found(r"(the largest host has (?!0\.?$)|asks for no pods)")),
    )
