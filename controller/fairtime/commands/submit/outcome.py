"""Waiting for a Job to end, and the exit code that it ends with."""

from collections.abc import Iterable
from typing import NamedTuple

from fairtime.commands.submit.logs import Logs
from fairtime.commands.submit.watch import Narrator, deciding_state, pod_filter, watch
from fairtime.kube.api import Api
from fairtime.kube.kinds import POD, Key, Object
from fairtime.kueue.observe.fields import conditions

_SENTENCES = {
    "Complete": "It has finished.",
    "Failed": "It has failed.",
    "Deleted": "It has been deleted.",
    "Refused": "It will not start as it is, and is left for you to mend or delete.",
}


class Outcome(NamedTuple):
    ending: str
    exit_code: int
    sentence: str


def wait_for_end(api: Api, job: Object, address: str, follow: bool) -> Outcome:
    logs, narrator = Logs(api), Narrator(address)
    for progress in watch(api, job):
        narrator.tell(progress)
        if ending := progress.ending:
            break
        if follow:
            logs.follow(progress.pods)
    assert ending
    pods = [*api.items(POD, Key.of(job).namespace, pod_filter(job).query)]  # Their watch may be behind the Job's.
    if follow:
        logs.follow(pods)
        logs.finish()
    return outcome(ending, pods)


def outcome(ending: str, pods: Iterable[Object]) -> Outcome:
    """The pod that failed first is the likely cause. Those that were deleted or evicted are none."""
    own = (
        pod for pod in pods if "deletionTimestamp" not in pod["metadata"] and "DisruptionTarget" not in conditions(pod)
    )
    ends = ((Key.of(pod).name, deciding_state(pod).get("terminated", {})) for pod in own)
    failures = [(end.get("finishedAt") or "", name, end) for name, end in ends if end.get("exitCode")]
    if ending != "Failed" or not failures:
        return Outcome(ending, int(ending != "Complete"), _SENTENCES[ending])
    _, name, end = min(failures)
    sentence = f"It has failed: pod {name} exited with {end['exitCode']} ({end.get('reason', 'Error')})."
    return Outcome(ending, end["exitCode"], sentence)
