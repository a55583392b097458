"""`make demo`: fairtime at work on real Kueue and Prometheus, with a week compressed into a minute."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from rich.console import Console

from e2e.lab import History, Lab
from e2e.lab.load import broken_windows
from e2e.stack import Stack, StackError
from e2e.stack.controller import install, start_controller
from e2e.stack.desktop import attended, show
from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually

_POLICY = {"usageWindow": "60s", "maxMinRuntime": "30s", "defaultMinRuntime": "5s"}
_HOSTS = 4
_JOB_GPUS = 4
_JOBS = _HOSTS * 8 // _JOB_GPUS

console = Console(highlight=False, markup=False)


class Demo:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def play(self) -> None:
        steps = (self.borrow, self.wait, self.preempt, self.follow_usage, self.edit_budget, self.fill_gaps)
        self._lab.add_hosts(_HOSTS)
        self._lab.commit({"language": 50, "robotics": 50}, (), **_POLICY)
        console.print(f"Two teams have equal shares of {_HOSTS * 8} GPUs. Usage counts for 60 seconds, not 7 days.")
        for number, step in enumerate(steps, 1):
            console.print()
            console.rule(f"{number}. {step.__doc__}", align="left")
            step()
        stops, broken = self._lab.stops(), broken_windows(self._lab)
        console.print(f"\nBy the Workloads' own history: {len(stops)} stops, {len(broken)} of them inside a window.")

    def borrow(self) -> None:
        """A team borrows free GPUs"""
        console.print(f"robotics rests. language submits {_JOBS} jobs of {_JOB_GPUS} GPUs, protected for 20 to 27s.")
        for number in range(_JOBS):
            self._lab.submit(f"language-{number}", "language", _JOB_GPUS, f"{20 + number}s")
        self._until(lambda: self._held("language") == _HOSTS * 8, "language to hold every GPU")
        self._status()

    def wait(self) -> None:
        """An owed team waits while those jobs are protected"""
        console.print(f"robotics comes back with {_JOBS} jobs. `kubectl describe job robotics-0` says:")
        for number in range(_JOBS):
            self._lab.submit(f"robotics-{number}", "robotics", _JOB_GPUS)
        self._quote(self._lab.until_told("robotics-0", "StartReserved"))

    def preempt(self) -> None:
        """Kueue preempts them as their windows end"""
        lab = self._lab
        self._until(lambda: len(lab.stops()) >= _JOBS // 2, "windows to end")
        for stop in lab.stops():
            ran, window = (stop.end or 0) - stop.start, lab.submitted[stop.job].window
            console.print(f"  {stop.job}: {stop.outcome} after {ran:.0f}s; its window was {window}")
        console.print(f"`kubectl describe job {stop.job}` says:")
        path = f"/api/v1/namespaces/{lab.name}/events?fieldSelector=reason=TurnOver,involvedObject.name={stop.job}"
        self._quote(eventually(lambda: lab.admin.call("GET", path)["items"], "its Event")[0]["message"])

    def follow_usage(self) -> None:
        """Quotas move with the usage that Prometheus measured"""
        console.print("robotics has used less, so it gets more than half until it has caught up.")
        self._trace(50)

    def edit_budget(self) -> None:
        """A budget edit takes effect"""
        console.print("A manager commits shares of 85 for language and 15 for robotics.")
        self._lab.commit({"language": 85, "robotics": 15}, (), **_POLICY)
        self._until(lambda: self._held("language") >= _HOSTS * 8 * 3 // 4, "language to get its new share")
        self._status()

    def fill_gaps(self) -> None:
        """Spare jobs fill the gaps"""
        lab = self._lab
        console.print("Most jobs end. Spare jobs, which cost nothing, take the free GPUs.")
        kept = sorted(lab.running())[:2]
        for job in sorted(lab.submitted.keys() - kept, key=lambda job: job in lab.running()):
            lab.delete(job)
        lab.until_running(*(lab.submit(f"spare-{number}", "spare", _JOB_GPUS) for number in range(_JOBS - len(kept))))
        self._until(lambda: bool(lab.standing("language").get("spare")), "the status")
        self._status()
        earlier, submitted = len(lab.stops()), time.time()
        lab.until_running(lab.submit("urgent", "robotics", 8))
        stopped = " and ".join(run.job for run in lab.stops()[earlier:])
        console.print(f"A budgeted job of 8 GPUs arrives, and starts {time.time() - submitted:.0f}s later.")
        console.print(f"It stopped {stopped}.")

    def _trace(self, seconds: int) -> None:
        console.print(f"{'':>7}{'GPU-seconds used':>22}{'Quota in Kueue':>24}")
        console.print(f"{'':>7}{'language':>11}{'robotics':>11}{'language':>13}{'robotics':>11}")
        for elapsed in range(0, seconds + 1, 5):
            time.sleep(5 if elapsed else 0)
            used = [self._lab.standing(team).get("usedGpuSeconds", 0) for team in ("language", "robotics")]
            quotas = [self._lab.quota(team) for team in ("language", "robotics")]
            console.print(f"{elapsed:>6}s{used[0]:>11}{used[1]:>11}{quotas[0]:>13}{quotas[1]:>11}")

    def _held(self, team: str) -> int:
        return int(self._lab.standing(team).get("held", 0))

    def _until(self, done: Callable[[], bool], what: str) -> None:
        with console.status(f"Waiting for {what}"):
            eventually(done, what)

    def _status(self) -> None:
        console.print(f"\n$ fairtime status\n{self._lab.fairtime('status').stdout.rstrip()}", style="cyan")

    def _quote(self, message: str) -> None:
        console.print(f"  {message}", style="yellow")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console.print("Starting Kubernetes, Kueue, Prometheus and the controller. Only the kubelet and GPUs are stand-ins.")
    try:
        with Stack(CHECKOUT / ".local" / "demo") as stack:
            install(stack)
            page = f"{start_controller(stack).page}?live=1"
            console.print(f"Follow it on the web page: {page}")
            show(page)
            history = History()
            history.follow(stack.admin)
            Demo(Lab(stack, history, "training")).play()
            if attended():
                with suppress(EOFError):
                    console.input(f"The page is still at {page}\nPress Enter to stop the cluster. ", markup=False)
    except StackError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    console.print("The cluster is gone. `make up` starts one to try things on.")


if __name__ == "__main__":
    main()
