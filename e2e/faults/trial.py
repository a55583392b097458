"""One run: every kind of fault once, in a seeded order, under load."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from e2e.faults.catalog import Catalog, Fault
from e2e.faults.crew import Crew
from e2e.faults.evidence import Evidence, Recovery
from e2e.faults.judge import DEFAULT_LEASE
from e2e.faults.kills import RANDOM
from e2e.faults.outages import Outages
from e2e.faults.site import Site
from e2e.faults.stall import time_a_stall
from e2e.stack import Stack, StackError
from fairtime.model.durations import parse_duration

log = logging.getLogger(__name__)

SHORT_LEASE = 3.0

_VOLLEYS = 3


@dataclass(frozen=True)
class Programme:
    seed: int
    kills: int = 0
    """More kills are dealt between the faults until there have been this many."""
    default_lease_first: bool = False
    """The first kill is of a leader with the default Lease, just after it renewed."""
    late: tuple[str, ...] = ()
    """Faults that are dealt only after usage has been read."""
    watchdog: bool = False
    """A second outage is left to the watchdog."""


def run_trial(stack: Stack, programme: Programme) -> Evidence:
    """The stack must have fairtime's manifests and no controller. It is left so, less Prometheus' history."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(dir=stack.folder)))
        cleanup.callback(stack.scrape, *stack.scraped_ports)
        crew = Crew(stack, folder, programme.seed, DEFAULT_LEASE if programme.default_lease_first else SHORT_LEASE)
        cleanup.callback(crew.stop)
        site = Site(stack)
        cleanup.callback(site.close)
        threads = cleanup.enter_context(ThreadPoolExecutor())
        stall = threads.submit(time_a_stall, stack, site.tree(), folder)
        crew.start()
        site.lab.apply(site.tree())

        enough = threading.Event()
        cleanup.callback(enough.set)
        load = threads.submit(site.keep_busy, programme.seed, enough)
        dealer = _Dealer(site, crew, programme)
        dealer.deal_until_the_reading()
        charges = site.charges()
        dealer.deal_the_late_ones()
        enough.set()
        load.result()

        site.make_room_for_all()
        runs = [copy(run) for run in site.lab.runs()]  # Closing the site will end those that are open.
        jobs, workloads = site.listed()
        return Evidence(
            windows={name: parse_duration(work.window or "0") for name, work in site.lab.submitted.items()},
            runs=runs,
            jobs=jobs,
            workloads=workloads,
            writes=crew.traffic.writes,
            claims=crew.traffic.claims,
            blackouts=crew.traffic.blackouts,
            kills=crew.kills,
            recoveries=dealer.recoveries,
            charges=charges,
            outages=dealer.outages.outages,
            refills=dealer.outages.refills,
            tracebacks=crew.tracebacks(),
            stall_noticed=stall.result(),
        )


class _Dealer:
    def __init__(self, site: Site, crew: Crew, programme: Programme) -> None:
        self._site, self._crew, self._programme = site, crew, programme
        self._catalog = Catalog(site, crew, Random(programme.seed))
        self.outages = Outages(site, crew)
        self.recoveries: list[Recovery] = []

    def deal_until_the_reading(self) -> None:
        faults = [each for each in self._catalog.each_once().items() if each[0] not in self._programme.late]
        Random(self._programme.seed).shuffle(faults)
        if self._programme.default_lease_first:
            self._deal("kill it with the default Lease", lambda: self._crew.kill(self._crew.leader(), RANDOM))
            self._crew.roll(SHORT_LEASE)
        for volley in range(_VOLLEYS):
            for name, fault in faults[volley::_VOLLEYS]:
                self._deal(name, fault)
            if (due := self._programme.kills * (volley + 1) // _VOLLEYS) > len(self._crew.kills):
                self._deal("kill one leader after another", partial(self._catalog.kill_up_to, due))

    def deal_the_late_ones(self) -> None:
        for name in self._programme.late:
            self._deal(name, self._catalog.each_once()[name])
        self._deal("queues come back", self._catalog.until_queues_are_back)
        self._deal("an outage, bypassed by hand", self.outages.bypass_by_hand)
        if self._programme.watchdog:
            self._deal("an outage, left to the watchdog", self.outages.bypass_by_watchdog)
        self._deal("wipe Prometheus", self._catalog.wipe_prometheus)
        self._deal("lose all usage but the totals", self.outages.forget_usage)

    def _deal(self, name: str, fault: Fault) -> None:
        began = time.monotonic()
        try:
            fault()
            ended = time.monotonic()
            self._site.until_a_job_starts()
            recovery = Recovery(name, time.monotonic() - ended)
        except StackError as error:
            recovery = Recovery(name, None, str(error))
        self.recoveries.append(recovery)
        log.info("%s: %.1fs %s", name, time.monotonic() - began, recovery.problem)
