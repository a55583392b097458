"""`--fleet`: one question, put to several clusters side by side.

A cluster that is away, slow or refuses costs only its own answer. The *roll* says who answered, and is the same in the
JSON of every command.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import computed_field

from fairtime.commands.options import listed, positive_duration
from fairtime.commands.outage import Outage, in_json
from fairtime.kube.caller import Caller, read_contexts
from fairtime.kube.kinds import BUDGET_TREE, Key, Object
from fairtime.kueue.observe.cluster import TreeObject
from fairtime.kueue.reader import advising, followed_tree
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError, Problem, closest, show
from fairtime.model.summary import Record
from fairtime.model.wording import abridged

T = TypeVar("T")


class Reply(NamedTuple, Generic[T]):
    value: T
    identity: str
    """The uid of one of the cluster's objects. Two contexts can reach one cluster by different addresses."""
    revision: str | None
    """Of the budget in force."""
    outage: Outage | None = None
    notes: tuple[str, ...] = ()


class Member(Record):
    context: str
    state: Literal["answered", "missing", "duplicate"]
    problem: str | None = None
    fix: str | None = None
    same_as: str | None = None
    revision: str | None = None
    outage: Object | None = None
    notes: tuple[str, ...] = ()


class Roll(Record):
    clusters: tuple[Member, ...]
    """In the order in which they were named."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def complete(self) -> bool:
        return all(each.state != "missing" for each in self.clusters)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def revisions_differ(self) -> bool:
        return len(self._by_revision()) > 1

    @property
    def exit_code(self) -> int:
        """For a command that shows the whole fleet, so that no script takes a part for it."""
        return int(not self.complete)

    def describe(self) -> str:
        """Such as `east, west (without north)`."""
        answered, missing = (
            ", ".join(each.context for each in self.clusters if each.state == state)
            for state in ("answered", "missing")
        )
        return answered + (f" (without {missing})" if missing else "")

    def problems(self) -> list[Problem]:
        return [Problem(each.problem, each.fix, each.context) for each in self.clusters if each.problem and each.fix]

    def remarks(self) -> Iterator[str]:
        for each in self.clusters:
            if each.problem:
                yield f"{each.context} is missing: {each.problem}. Fix: {each.fix}."
            if each.same_as:
                yield f"{each.context} is the same cluster as {each.same_as}, and counts once."
            if each.outage:
                yield f"{each.context}: {each.outage['message']}"
            yield from (f"{each.context}: {note}" for note in each.notes)
        if self.revisions_differ:
            who = "; ".join(f"{revision} in {', '.join(names)}" for revision, names in self._by_revision().items())
            yield f"The budgets' revisions differ: {who}. Fix: apply the same file to every cluster."

    def _by_revision(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for each in self.clusters:
            if each.revision:
                found[each.revision].append(each.context)
        return found


class Fleet(NamedTuple):
    kubeconfig: Path | None
    contexts: list[str]
    timeout: float

    @classmethod
    def named(cls, text: str, timeout: str, kubeconfig: Path | None, context: str | None) -> Self:
        if context is not None:
            raise InputError([Problem("it names the contexts already", "leave out --context", "--fleet")])
        contexts, seconds = listed(text, "--fleet"), positive_duration(timeout, "--fleet-timeout")
        known = [*read_contexts(kubeconfig)[0]]
        if known and (unknown := [name for name in contexts if name not in known]):
            raise InputError(_unknown(name, known) for name in unknown)
        return cls(kubeconfig, contexts, seconds)

    def ask(self, question: Callable[[Caller], Reply[T]]) -> tuple[dict[str, Reply[T]], Roll]:
        """The answers by context, one for each cluster. `question` must change nothing: a late one is left running."""
        deadline = time.monotonic() + self.timeout
        futures = {context: self._start(context, question) for context in self.contexts}
        answers: dict[str, Reply[T]] = {}
        first_to_reach: dict[str, str] = {}
        members = []
        for context, future in futures.items():
            try:
                reply = self._await(future, deadline)
            except InputError as error:
                problem = error.problems[0]
                members.append(Member(context=context, state="missing", problem=problem.cause, fix=problem.fix))
                continue
            if (first := first_to_reach.setdefault(reply.identity or context, context)) != context:
                members.append(Member(context=context, state="duplicate", same_as=first))
            else:
                answers[context] = reply
                known = {"revision": reply.revision, "notes": reply.notes} | in_json(reply.outage)
                members.append(Member.model_validate({"context": context, "state": "answered"} | known))
        roll = Roll(clusters=tuple(members))
        if not answers:
            raise InputError(roll.problems())
        return answers, roll

    def _start(self, context: str, question: Callable[[Caller], Reply[T]]) -> Future[Reply[T]]:
        """An executor would keep the command from exiting until its slowest thread had ended."""
        future = Future[Reply[T]]()

        def run() -> None:
            try:
                with advising():
                    future.set_result(question(Caller(self.kubeconfig, context)))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future

    def _await(self, future: Future[Reply[T]], deadline: float) -> Reply[T]:
        try:
            return future.result(max(0.0, deadline - time.monotonic()))
        except TimeoutError:
            fix = "check that the cluster is up, or give a longer --fleet-timeout"
            raise InputError([Problem(f"no answer within {format_duration(self.timeout)}", fix)]) from None


def identify(caller: Caller, outage: Outage | None) -> Reply[TreeObject]:
    """By its BudgetTree, which any researcher may read."""
    tree = followed_tree(caller)
    uid = caller.get(BUDGET_TREE, Key("", tree.draft.name))["metadata"]["uid"]
    return Reply(tree, uid, tree.status.get("revision"), outage)


def _unknown(name: str, known: list[str]) -> Problem:
    fix = f"write {meant}" if (meant := closest(name, known)) else f"name some of {abridged(known, 10)}"
    return Problem(f"the kubeconfig has no context {show(name)}", fix, "--fleet")
