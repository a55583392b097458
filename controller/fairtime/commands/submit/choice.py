"""`submit --fleet`: each cluster checks the job and foresees its start, as for `explain -f`, and the earliest gets it.

Nothing is made until one is chosen, so a cluster that answers too late is left with nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from fairtime.commands.explain.answer import Explanation, Finding, Outlook, Time
from fairtime.commands.explain.manifests import Manifest, foresee
from fairtime.commands.fleet import Fleet, Reply, Roll, identify
from fairtime.commands.line import JOB, LineReader
from fairtime.commands.options import job_namespace
from fairtime.commands.outage import Outage
from fairtime.commands.submit.request import refusal
from fairtime.commands.submit.submission import Submission
from fairtime.kube.caller import Caller
from fairtime.kube.kinds import Key
from fairtime.kueue.names import PREFIX, QUEUE_LABEL
from fairtime.kueue.reader import find
from fairtime.model.durations import format_roughly
from fairtime.model.errors import InputError, Problem
from fairtime.model.reasons import Code
from fairtime.model.summary import Record
from fairtime.model.wording import format_time

_HOPELESS = (Outlook.NEVER, Outlook.NOT_QUEUED)
_LAST_RESORTS = {"NoSnapshot": 1, "Bypassed": 1, "ControllerDown": 2, "PoolFailed": 2}
"""Where jobs start and nothing can be foreseen, and then where none starts for now."""


class Offer(Record):
    """What one cluster would do with the job."""

    context: str
    possible: bool
    """False if it would refuse the job, or never start it."""
    start: Time | None = None
    wait_seconds: int | None = None
    reason: Finding

    @property
    def rank(self) -> tuple[int, ...]:
        """The least is best."""
        code, wait = self.reason.code, self.wait_seconds
        return not self.possible, _LAST_RESORTS.get(code, 0), wait is None, wait or 0, code != Code.STARTING

    def describe(self) -> str:
        if self.reason.code == Code.STARTING:
            return "would start now."
        if self.start is None:
            outlook = f"{'has no estimate' if self.possible else 'cannot run it'}. {self.reason.message}"
        elif self.wait_seconds:
            outlook = f"would start in about {format_roughly(self.wait_seconds)}, at {format_time(self.start)}."
        else:
            outlook = "would start about now, unless others go first."
        return f"{outlook} [{self.reason.code}]"


class Choice(Record):
    context: str
    offers: tuple[Offer, ...]
    """The best first."""
    fleet: Roll

    def lines(self) -> Iterator[str]:
        best, *others = self.offers
        if not any(each.possible for each in others):
            why = "the only cluster that answered and can run it"
        elif best.start is None:
            why = "though no cluster has an estimate"
        elif best.rank == others[0].rank:
            why = "the first named of the clusters where it would start soonest"
        else:
            why = "where it would start first"
        yield f"Chose {self.context}, {why}."
        yield from (f"  {each.context} {each.describe()}" for each in self.offers)
        yield from self.fleet.remarks()


class _Bid(NamedTuple):
    caller: Caller
    draft: Submission | InputError
    explanations: list[Explanation]
    """One for each pool that the job lists, and none in an outage."""
    namesake: Key | None


def choose_cluster(
    fleet: Fleet, draft: Callable[[Caller, LineReader], Submission], namespace: str | None, name: str, home: str
) -> tuple[Caller, Submission, Outage | None, Choice]:
    def bid(caller: Caller) -> Reply[_Bid]:
        reader, key = LineReader(caller, home), Key(job_namespace(caller, namespace), name)
        cluster, namesake = identify(caller, reader.outage), key if find(caller, JOB, key) else None
        try:
            submission = draft(caller, reader)
            submission.check(caller)
            found = _Bid(caller, submission, [] if reader.outage else _foresee(caller, submission, home), namesake)
        except InputError as error:
            found = _Bid(caller, error, [], namesake)
        return Reply(found, cluster.identity, cluster.revision, cluster.outage)

    bids, roll = fleet.ask(bid)
    for context, each in bids.items():
        if key := each.value.namesake:  # Or a script that tries again would run its job twice.
            raise refusal("--name", f"{context} has a Job {key}", "give another, or delete that one")
    offers = sorted((_offer(name, each.value, each.outage) for name, each in bids.items()), key=attrgetter("rank"))
    context = offers[0].context
    (caller, submission, *_), outage = bids[context].value, bids[context].outage
    if isinstance(submission, InputError) or not offers[0].possible:
        raise InputError(_refusals(bids, offers, roll))
    choice = Choice(context=context, offers=tuple(offers), fleet=roll)
    return caller, replace(submission, context=context), outage, choice


def _foresee(caller: Caller, submission: Submission, home: str) -> list[Explanation]:
    """The Job will move to whichever of its pools can start it first. So a copy with no list stands in each line."""
    (job, *companions), where = submission.objects, submission.site.where
    terms = {key: value for key, value in job["metadata"].get("annotations", {}).items() if key != f"{PREFIX}pools"}
    metadata = job["metadata"] | {"annotations": terms}
    copies = [job | {"metadata": metadata | {"labels": {QUEUE_LABEL: each.queue}}} for each in where.choices]
    return foresee(caller, [Manifest(obj, "submit") for obj in (*copies, *companions)], where.namespace, home)


def _offer(context: str, bid: _Bid, outage: Outage | None) -> Offer:
    if isinstance(bid.draft, InputError):
        reason = Finding(code="Refused", message=" ".join(map(str, bid.draft.problems)), source="submit")
        return Offer(context=context, possible=False, reason=reason)
    if outage:
        reason = Finding(code=outage.code, message=f"Its controller is {outage.state}.", source="submit")
        return Offer(context=context, possible=True, reason=reason)
    return min((read_offer(context, each) for each in bid.explanations), key=attrgetter("rank"))


def read_offer(context: str, explanation: Explanation) -> Offer:
    """Clusters are asked at slightly different moments, so it is their waits that compare."""
    (answer,), now = explanation.answers, explanation.at
    times = filter(None, (answer.start.at if answer.start else None, answer.would_reserve))
    start = now if answer.reason.code == Code.STARTING else min(times, default=None)
    return Offer(
        context=context,
        possible=answer.outlook not in _HOPELESS,
        start=start,
        wait_seconds=None if start is None else max(0, round(start - now)),
        reason=answer.reason,
    )


def _refusals(bids: Mapping[str, Reply[_Bid]], offers: list[Offer], roll: Roll) -> Iterator[Problem]:
    for offer in offers:
        if isinstance(draft := bids[offer.context].value.draft, InputError):
            for each in draft.problems:
                yield replace(each, source=f"{offer.context}: {each.source}".removesuffix(": "))
        else:
            fix = "change the job, or give --context in place of --fleet to queue it all the same"
            yield Problem(f"it would never start. {offer.reason.message.rstrip('.')}", fix, offer.context)
    yield from roll.problems()
