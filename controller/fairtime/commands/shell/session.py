"""A job that lasts as long as its terminal.

The client deletes it on the way out. One that is killed cannot, so the Job also has an `activeDeadlineSeconds`, which
the client keeps putting off. When that stops, Kubernetes ends the Job and then deletes it, whatever the image is.
"""

import math
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fairtime.commands.display import warn
from fairtime.commands.line import JOB
from fairtime.commands.signals import exit_on_signals
from fairtime.commands.submit.destination import Destination
from fairtime.commands.submit.submission import Submission, delete_job
from fairtime.commands.submit.watch import Narrator, Progress, main_state, watch
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import Key, Object
from fairtime.kueue.reader import find
from fairtime.model.durations import format_duration, parse_duration

_RENEWALS = 4
"""In each span of `linger`, so that a few may fail."""


def debug_window(where: Destination) -> str:
    longest = min(where.rules.debug_window, *(each.rules.max_window for each in where.choices))
    return "0" if where.spare else format_duration(longest)


def is_debug(submission: Submission, window: str) -> bool:
    where, shape = submission.site.where, submission.shape
    units = shape.gpus * where.pool.units[shape.resource] if shape.resource else 0
    return units <= where.rules.debug_gpus and 0 < parse_duration(window) <= where.rules.debug_window


def adapt(job: Object, linger: float) -> None:
    job["spec"] |= dict.fromkeys(("activeDeadlineSeconds", "ttlSecondsAfterFinished"), math.ceil(linger))
    pod = job["spec"]["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 1  # As a container's first process, `sleep` ignores SIGTERM.
    for probe in ("livenessProbe", "readinessProbe", "startupProbe"):  # A template's are for its own program.
        pod["containers"][0].pop(probe, None)


def run_session(api: Api, submission: Submission, kubectl: Sequence[str], command: Sequence[str], linger: float) -> int:
    """Returns the terminal's exit code."""
    with exit_on_signals():
        try:
            job = submission.create(api)
            warn(f"Submitted {submission.describe()}.")
            steps = _renewing(api, watch(api, job), linger)
            if not (pod := _running_pod(steps, Narrator(submission.address()))):
                warn("The job did not start.")
                return 1
            (namespace, name), container = Key.of(pod), pod["spec"]["containers"][0]["name"]
            streams = "-it" if sys.stdin.isatty() else "-i"
            return _attend(
                [*kubectl, "exec", streams, "-n", namespace, name, "-c", container, "--", *command], pod, steps
            )
        finally:
            _clean_up(api, submission.key)


def _renewing(api: Api, steps: Iterator[Progress], linger: float) -> Iterator[Progress]:
    """The deadline counts from the Job's start. That is timed here, since the cluster's clock may differ."""
    start, since, renewed = None, 0.0, 0.0
    for progress in steps:
        now = time.monotonic()
        if (job := progress.job) and not job["spec"].get("suspend") and (started := job["status"].get("startTime")):
            if started != start:
                start, since = started, now
            if now >= renewed + linger / _RENEWALS:
                renewed, seconds = now, math.ceil(now - since + linger)
                with suppress(ApiError):
                    api.patch(JOB, Key.of(job), {"spec": {"activeDeadlineSeconds": seconds}})
        yield progress


def _running(progress: Progress) -> dict[Key, Object]:
    pods = (pod for pod in progress.pods if "deletionTimestamp" not in pod["metadata"])
    return {Key.of(pod): pod for pod in pods if "running" in main_state(pod)}


def _running_pod(steps: Iterator[Progress], narrator: Narrator) -> Object | None:
    for progress in steps:
        narrator.tell(progress)
        if progress.ending or _running(progress):
            break
    return next(iter(_running(progress).values()), None)


def _attend(argv: Sequence[str], pod: Object, steps: Iterator[Progress]) -> int:
    """Says nothing while the terminal is kubectl's."""
    with subprocess.Popen(argv) as terminal:
        try:
            progress = next(each for each in steps if terminal.poll() is not None or Key.of(pod) not in _running(each))
        finally:
            terminal.terminate()
    if Key.of(pod) in _running(progress):
        return terminal.returncode if terminal.returncode >= 0 else 128 - terminal.returncode
    stop = progress.state.stop or progress.state.last_stop
    warn(f"The job was stopped: {stop.message}" if stop else "The job has ended.")
    return 1


def _clean_up(api: Api, key: Key) -> None:
    """By name, since a signal may have cut off the answer to its creation."""
    try:
        if not (job := find(api, JOB, key)):
            return
        delete_job(api, job)
        news = f"Deleted Job {key}."
    except ApiError as error:
        news = f"Could not delete Job {key}, which will end by itself: {error}"
    with suppress(OSError):  # After a hangup there is no terminal.
        warn(news)
