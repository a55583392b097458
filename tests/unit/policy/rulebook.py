"""Who may stop whom, read afresh from the documented rules, with none of the policy's own code.

A plan shows only the end of a cycle, in which what each team holds has changed from one start to the next. So where a
rule depends on that, it passes if it held at some moment that the plan allows, and fails if it can have held at none.
"""

from collections.abc import Iterable
from math import inf

from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import PoolPlan, Rule
from fairtime.model.reasons import Code
from tests.unit.policy.harness import POOL, Lab

ROUNDING = 1e-6


def every_victim_may_be_stopped_by_the_rule_on_its_record(lab: Lab, result: PoolPlan) -> None:
    book = Rulebook(lab, result, lab.now)
    for stop in result.stops:
        assert stop.rule or not stop.successor or stop.job.yields_to == stop.successor.id
        if stop.rule:
            assert stop.rule in book.rules(stop.job, stop.successor), (stop.rule, stop.job.id, stop.successor.id)
    for start in result.starts:
        over = [stop.job for stop in result.stops if stop.successor is start.job and stop.rule is Rule.NOT_OWED]
        for team in {job.team for job in over}:
            together = [job for job in over if job.team == team]
            assert any(book.may_be_over(job, gone=together) for job in together), "the last to go was owed"


def every_reservation_names_only_jobs_that_may_be_stopped_at_its_time(lab: Lab, result: PoolPlan) -> None:
    for name, reservation in result.reservations.items():
        waiter = lab.jobs[name]
        book = Rulebook(lab, result, max(lab.now, reservation.at))
        for victim in set(reservation.victims) - set(waiter.reservation.victims if waiter.reservation else ()):
            assert book.rules(lab.jobs[victim], waiter), (victim, name)


class Rulebook:
    """The rules for a stop at the time `at`, with the targets and holdings of this cycle."""

    def __init__(self, lab: Lab, result: PoolPlan, at: float) -> None:
        self.lab, self.result, self.at = lab, result, at
        self.cap = lab.tree.rules.max_window
        self.put_off = {name for name, reason in result.reasons.items() if reason.code is Code.NEXT}
        """The cycle may have counted on these starts, and on stops for them that the plan does not show."""
        self.used = lab.snapshot().usage.gpu_seconds[POOL.name]
        self.a_day_of_the_pool = lab.snapshot().pools[POOL.name].capacity * lab.tree.rules.usage_window / 7

    def rules(self, victim: Job, waiter: Job) -> set[Rule]:
        window_ends = victim.started_at + victim.window
        if waiter.spare or self.at < max(window_ends, victim.stop_at or window_ends + victim.notice):
            return set()
        waited, ran = self.at - waiter.queued_at, self.at - victim.started_at
        teammate, owed, urgent = victim.team == waiter.team, self.may_be_owed(waiter), self.slack(waiter) < self.cap
        turn = min(waiter.window + waiter.notice, waiter.remaining)
        relaxed = self.slack(victim) >= min(self.cap, self.slack(waiter) + turn)
        insists = owed and (urgent or waited >= self.cap / 4 or self.may_press_at_once(waiter))
        heavier = self.has_used_more(victim.team, waiter.team)
        table = {
            Rule.SPARE: victim.spare,
            Rule.NOT_OWED: not teammate and owed and self.may_be_over(victim),
            Rule.MOVED_ASIDE: victim.gpus < waiter.gpus and insists,
            Rule.DEBUG: self.is_debug(waiter) and len(victim.gpus_on) == 1,
            Rule.URGENT: teammate and urgent and (relaxed or ran >= victim.remaining),
            Rule.IDLE: teammate and victim.idle_gpus and not waiter.has_run,
            Rule.TEAMMATES_TURN: teammate and ran >= self.cap and waited >= self.cap * (3 if waiter.has_run else 1),
            Rule.OVER_TARGET: not teammate and insists and self.may_exceed_its_target(victim.team),
            Rule.KEPT_OUT: not teammate and owed and (waited >= self.cap or (heavier and insists)),
            Rule.RESERVED: self.is_in_the_way_of_a_due_start(victim, waiter),
        }
        return {rule for rule, holds in table.items() if holds}

    def is_in_the_way_of_a_due_start(self, victim: Job, waiter: Job) -> bool:
        if not (reservation := waiter.reservation) or reservation.at > self.at:
            return False
        newcomer = victim.started_at >= reservation.made_at and victim.gpus_on.keys() & set(reservation.hosts)
        return bool(victim.id in reservation.victims or newcomer)

    def may_be_owed(self, job: Job) -> bool:
        others = [other.gpus for other in self.always_held(job.team) - {job}]
        overdue = self.at - job.queued_at >= self.cap or self.can_afford(job)
        beside = 0 if overdue and job.gpus > max(others, default=0) else sum(others)
        half_fits = beside + job.gpus / 2 <= self.result.targets[job.team] + ROUNDING
        return half_fits or (not beside and self.has_credit_for(job, ROUNDING))

    def may_press_at_once(self, job: Job) -> bool:
        """Its first run is paid for, or it is within the floor, which is at most half of what the team asks for."""
        floor = min(self.result.targets[job.team], sum(each.gpus for each in self.budgeted(job.team)) / 2)
        within = sum(each.gpus for each in self.always_held(job.team)) + job.gpus / 2 <= floor + ROUNDING
        return within or (not job.has_run and self.can_afford(job, at_least=self.a_day_of_the_pool))

    def has_credit_for(self, job: Job, margin: float) -> bool:
        rested = all(self.of_share(budget) <= 1 + margin for budget in self.lab.tree.paths[job.team])
        return rested or self.can_afford(job)

    def can_afford(self, job: Job, at_least: float = 0) -> bool:
        on_offer = max(at_least, sum(self.used.values()))
        unspent = self.lab.tree.pool_share[job.team] * on_offer - self.used.get(job.team, 0)
        return job.gpus * (job.window + job.notice) < unspent

    def may_be_over(self, job: Job, gone: Iterable[Job] = ()) -> bool:
        beside = sum(other.gpus for other in self.ever_held(job.team) - {job, *gone})
        return beside + job.gpus / 2 >= self.result.targets[job.team] - ROUNDING and (
            beside > 0 or not self.has_credit_for(job, -ROUNDING)
        )

    def may_exceed_its_target(self, team: str) -> bool:
        return sum(job.gpus for job in self.ever_held(team)) > self.result.targets[team] - ROUNDING

    def always_held(self, team: str) -> set[Job]:
        """The team's budgeted jobs that count as its own at every moment of the cycle."""
        leaving = {each.job.id for each in (*self.result.stops, *self.result.withdrawals)}
        reservations = [*self.result.reservations.values(), *(job.reservation for job in self.lab.jobs.values())]
        leaving |= {victim for reservation in reservations if reservation for victim in reservation.victims}
        leaving |= {job.id for job in self.budgeted(team) if self.put_off and job.protected_until <= self.lab.now}
        return {job for job in self.budgeted(team) if job.phase is not Phase.WAITING and job.id not in leaving}

    def ever_held(self, team: str) -> set[Job]:
        chosen = {start.job.id for start in self.result.starts} | self.result.reservations.keys() | self.put_off
        return {
            job for job in self.budgeted(team) if job.phase is not Phase.WAITING or job.reservation or job.id in chosen
        }

    def budgeted(self, team: str) -> list[Job]:
        return [job for job in self.lab.jobs.values() if job.team == team and not job.spare]

    def of_share(self, budget: str) -> float:
        used = sum(self.used.get(team, 0) for team in self.lab.tree.team_names_under[budget])
        return used and used / sum(self.used.values()) / self.lab.tree.pool_share[budget]

    def has_used_more(self, team: str, than: str) -> bool:
        """Compared where their lines of descent part."""
        paths = zip(self.lab.tree.paths[team], self.lab.tree.paths[than], strict=False)
        return any(
            self.of_share(one) > self.of_share(other) - ROUNDING
            for one, other in [p for p in paths if p[0] != p[1]][:1]
        )

    def slack(self, job: Job) -> float:
        """Infinite if it has no deadline, or one that it cannot meet."""
        if job.deadline is None:
            return inf
        ends = (job.started_at if job.phase is Phase.RUNNING else self.lab.now) + job.remaining
        return left if (left := job.deadline - max(self.lab.now, ends)) >= 0 else inf

    def is_debug(self, job: Job) -> bool:
        rules = self.lab.tree.rules
        return job.window + job.notice <= rules.debug_window and job.gpus <= rules.debug_gpus and not job.has_run
