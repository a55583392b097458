"""The one search for room: it gives a waiting job hosts, victims and a time.

If the time is now the job starts, and if it is later that is its reservation. Notices and the times in reasons come
from the same search, so all four agree. It is greedy: hosts are cleared one at a time, the cheapest first, and stops
that turn out to be needless are taken back.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from fairtime.model.jobs import Job, Placement, PodSet, Reservation
from fairtime.model.plan import Rule, Start
from fairtime.policy import bounds, tuning
from fairtime.policy.draft import Draft
from fairtime.policy.placement import Closed, all_open, hardest_first
from fairtime.policy.preemption import Claim, Price, may_stop, price, price_of_all
from fairtime.policy.reservations import as_reserved

Right = Callable[[Job, int], tuple[Rule, float] | None]
"""Given a running job and the GPUs that its team has lost already: by which rule it may be stopped, and from when."""


class Victim(NamedTuple):
    job: Job
    rule: Rule
    at: float
    """When it can be stopped."""
    price: Price


class Opening(NamedTuple):
    at: float
    placements: tuple[Placement, ...]
    victims: Sequence[Victim] = ()

    def start(self, job: Job) -> Start:
        victims = self.victims
        return Start(
            job, self.placements, tuple([each.job for each in victims]), tuple([each.rule for each in victims])
        )

    def reservation(self, now: float) -> Reservation:
        return Reservation(now, self.at, self.placements, tuple(sorted(victim.job.id for victim in self.victims)))


def on_free_gpus(draft: Draft, job: Job, closed: Closed) -> Opening | None:
    """Hosts where a turn of the job has failed are its last resort."""
    placements = draft.room.place(job, _or_failed(closed, job)) if job.miss else None
    placements = placements or draft.room.place(job, closed)
    return Opening(draft.now, placements) if placements and not draft.over_limit(job) else None


def find_now(draft: Draft, claim: Claim) -> Opening | None:
    """Free GPUs if there are enough, else those of spare jobs, else those of jobs whose turn is over.

    A job with no GPUs stops nobody: Kueue preempts across queues only for a resource that is being borrowed.
    """
    job, now = claim.job, draft.now
    closed = draft.reservations.closed_to(job)
    if not job.gpus or job.idle_only:
        return on_free_gpus(draft, job, closed)
    found = bounds.suspects(draft, claim, now)
    if not bounds.within_reach(job, found, closed) or bounds.failed_before(job, found):
        return None
    if opening := on_free_gpus(draft, job, closed):
        return opening
    spare = [other for other in found.jobs if other.spare]
    for shut in (_or_failed(closed, job), closed) if job.miss else (closed,):
        for suspects in (spare, list(found.jobs)) if 0 < len(spare) < len(found.jobs) else (list(found.jobs),):
            if suspects and (opening := _Search(draft, job, _by_table(draft, claim), now, shut).run(suspects)):
                return opening
    bounds.note_failure(job, found)
    return None


def find_soonest(draft: Draft, claim: Claim, closed: Closed, within: float) -> Opening | None:
    """The earliest time within that many seconds, and the cheapest hosts that can be cleared by then."""
    job, right = claim.job, _by_table(draft, claim)
    by = draft.now + within
    found = bounds.suspects(draft, claim, by)
    suspects, reachable = list(found.jobs), bounds.within_reach(job, found, closed)
    if reachable and (first := _Search(draft, job, right, by, closed, soonest=True).run(suspects)):
        due = [other for other in suspects if other.protected_until <= first.at] if len(first.placements) > 1 else None
        return (due and _Search(draft, job, right, first.at, closed).run(due)) or first
    if claim.owed and not claim.last_resort:
        return find_soonest(draft, claim._replace(last_resort=True), closed, within)
    return None


def find_reserved(draft: Draft, job: Job, by: float) -> Opening | None:
    """On the job's reserved hosts, and among those who make way for it there."""
    reservations = draft.reservations
    reservation = reservations.standing[job]
    tenants = dict.fromkeys([*draft.running_on(reservation.hosts), *reservations.victims_of(job)])
    starting = [other for other in draft.about_to_run() if not other.gpus_on.keys().isdisjoint(reservation.hosts)]
    suspects = [other for other in (*tenants, *starting) if reservations.makes_way(other, reservation)]

    def right(other: Job, gone: int) -> tuple[Rule, float]:
        return Rule.SPARE if other.spare else Rule.RESERVED, draft.now

    return _Search(draft, job, right, by, all_open).run(suspects, as_reserved(job, reservation))


def _by_table(draft: Draft, claim: Claim) -> Right:
    return partial(may_stop, draft, claim)


def _or_failed(closed: Closed, job: Job) -> Closed:
    return lambda host: closed(host) or (job.miss is not None and host in job.miss.hosts)


class _Search:
    def __init__(self, draft: Draft, job: Job, right: Right, by: float, closed: Closed, soonest: bool = False) -> None:
        self._draft, self._job, self._right, self._by, self._closed = draft, job, right, by, closed
        self._soonest = soonest
        self._room = draft.room.copy()
        self._victims: list[Victim] = []
        self._on_host: dict[str, list[Job]] = {}
        self._judged: dict[tuple[Job, int], Victim | None] = {}

    def run(self, suspects: list[Job], shape: Job | None = None) -> Opening | None:
        job, shape = self._job, shape or self._job
        self._draft.looks += len(suspects) + len(self._room.free)
        suspects = [other for other in suspects if other.id not in job.anchors] if job.anchors else suspects
        for other in suspects:
            for host in other.gpus_on:
                self._on_host.setdefault(host, []).append(other)
        pods = Counter[tuple[str, int]]()
        for index, pod_set in hardest_first(shape):
            if (hosts := self._clear_hosts(pod_set)) is None:
                return None
            pods.update({(host, index): count for host, count in hosts.items()})
        if not self._get_under_limit(suspects):
            return None
        placements = tuple([Placement(host, index, count) for (host, index), count in pods.items()])
        if len(self._victims) > 1:
            placements = self._take_back_needless_stops(shape, placements)
        return Opening(max([self._draft.now, *[victim.at for victim in self._victims]]), placements, self._victims)

    def _victim(self, job: Job, chosen: Sequence[Victim] = ()) -> Victim | None:
        """Each stop brings a team nearer to its target, so a right to one job is not a right to all of them."""
        draft, gone, victim = self._draft, 0, None
        for other, *_ in (*self._victims, *chosen):
            if other.team == job.team and not other.spare and other.id not in draft.reservations.named:
                gone += other.gpus
        if (job, gone) in self._judged:
            return self._judged[job, gone]
        if (right := self._right(job, gone)) and (at := max(right[1], draft.reservations.ends(job))) <= self._by:
            owed = right[0] not in (Rule.SPARE, Rule.NOT_OWED) and draft.is_owed(job, gone)
            victim = Victim(job, right[0], at, price(draft, job, owed))
        self._judged[job, gone] = victim
        return victim

    def _cost(self, victims: Sequence[Victim]) -> "_Cost":
        at = max([each.at for each in victims]) if self._soonest and victims else 0.0
        return at, price_of_all([each.price for each in victims])

    def _clear_hosts(self, pod_set: PodSet) -> Counter[str] | None:
        """Best first: a host is looked at closely only once the least that it could cost is the best offer left."""
        room, left, pods = self._room, pod_set.pods, Counter[str]()
        hosts = [host for host, gpus in room.free.items() if gpus >= pod_set.gpus or host in self._on_host]
        heap = [offer for host in hosts if (offer := self._first_offer(host, pod_set))]
        heapq.heapify(heap)
        while left:
            if not heap:
                return None
            _, _, host, seen, victims = heapq.heappop(heap)
            changed = [host]
            if seen == len(self._victims) + pods.total():
                for victim in victims:
                    room.release(victim.job)
                    changed += victim.job.gpus_on
                self._victims += victims
                placed = min(left, room.pods(host, pod_set))
                room.use(host, pod_set, placed)
                pods[host] += placed
                left -= placed
            for each in dict.fromkeys(changed) if left else ():
                if offer := self._offer(each, pod_set, len(self._victims) + pods.total()):
                    heapq.heappush(heap, offer)
        return pods

    def _first_offer(self, host: str, pod_set: PodSet) -> "_Offer | None":
        room, here = self._room, self._on_host.get(host, ())
        if room.free[host] + sum([job.gpus_on[host] for job in here]) < pod_set.gpus or self._closed(host):
            return None
        if not here or room.pods(host, pod_set):
            return _Offer((0.0, ()), room.free[host], host)
        if self._soonest:
            return _Offer((max(self._draft.now, min([job.protected_until for job in here])), ()), 0, host)
        return _Offer((0.0, min([price(self._draft, job, owed=False) for job in here])), 0, host)

    def _offer(self, host: str, pod_set: PodSet, seen: int) -> "_Offer | None":
        """The cheapest way to fit one more pod on the host."""
        if host not in self._room.free or self._closed(host):
            return None
        self._draft.looks += tuning.CLOSE_LOOK
        stopped = [victim.job for victim in self._victims]
        here = [each for job in self._on_host.get(host, ()) if job not in stopped and (each := self._victim(job))]
        here.sort(key=lambda victim: (self._cost([victim]), victim.job.id))
        # Small stops can use up what is allowed, or add up to more, where one large stop would have done.
        largest_first = sorted(here, key=lambda victim: (not victim.job.spare, -victim.job.gpus_on[host]))
        orders = [here] if here == largest_first else [here, largest_first]
        offers = [offer for order in orders if (offer := self._clear(host, pod_set, order, seen))]
        return min(offers, key=lambda offer: offer.cost, default=None)

    def _clear(self, host: str, pod_set: PodSet, order: list[Victim], seen: int) -> "_Offer | None":
        room, chosen = self._room, list[Victim]()
        for each in order:
            if room.pods(host, pod_set):
                break
            if victim := self._victim(each.job, chosen):
                chosen.append(victim)
                room.release(victim.job)
        fits = room.pods(host, pod_set) > 0
        for victim in chosen[-2::-1] if fits else ():
            room.take(victim.job, victim.job.placements)
            if room.pods(host, pod_set):
                chosen.remove(victim)
            else:
                room.release(victim.job)
        free_after = room.free[host]
        for victim in chosen:
            room.take(victim.job, victim.job.placements)
        return _Offer(self._cost(chosen), free_after, host, seen, chosen) if fits else None

    def _get_under_limit(self, suspects: list[Job]) -> bool:
        """A `maxGpus` is room like any other: a budget at its limit makes more by the same rules."""
        draft, victims = self._draft, self._victims
        while budget := draft.over_limit(self._job, stopped := [victim.job for victim in victims]):
            teams = draft.tree.team_names_under[budget]
            inside = [job for job in suspects if job.team in teams and not job.spare and job not in stopped]
            if not (more := [victim for job in inside if (victim := self._victim(job))]):
                return False
            victims.append(min(more, key=lambda victim: (self._cost([victim]), victim.job.id)))
        return True

    def _take_back_needless_stops(self, shape: Job, placements: tuple[Placement, ...]) -> tuple[Placement, ...]:
        """A later, bigger stop can leave room for the pods that an earlier one was for."""
        room, victims = self._draft.room.copy(), self._victims
        for victim in victims:
            room.release(victim.job)
        for victim in sorted(victims, key=lambda each: (self._cost([each]), each.job.id), reverse=True):
            room.take(victim.job, victim.job.placements)
            within = not self._draft.over_limit(self._job, [each.job for each in victims if each is not victim])
            if within and room.fits(shape, placements):
                victims.remove(victim)
            elif within and (elsewhere := room.place(shape, self._closed)):
                victims.remove(victim)
                placements = elsewhere
            else:
                room.release(victim.job)
        return placements


_Cost = tuple[float, Price]
"""The time counts only in a search for the soonest."""


class _Offer(NamedTuple):
    cost: _Cost
    free_after: int
    host: str
    seen: int = -1
    """How far the search had come when this was worked out. Any later step may have changed it."""
    victims: Sequence[Victim] = ()
