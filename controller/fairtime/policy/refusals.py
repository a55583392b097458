"""Jobs that found no room. A long line may hold thousands that differ only in asking for more CPU or memory."""

from collections import defaultdict
from collections.abc import Hashable

from fairtime.model.jobs import Job


class Refusals:
    """Only for jobs with one kind of pod: for the others, a greedy search that fails proves nothing."""

    def __init__(self) -> None:
        self._extras: dict[Hashable, list[tuple[tuple[str, int], ...]]] = defaultdict(list)

    def add(self, job: Job, avoid: frozenset[str]) -> None:
        if len(job.pod_sets) == 1:
            self._extras[_shape(job, avoid)].append(job.pod_sets[0].extras)

    def cover(self, job: Job, avoid: frozenset[str]) -> bool:
        """Whether a job that asks for no more than this one was refused."""
        if len(job.pod_sets) > 1 or not self._extras:
            return False
        asked, refused = dict(job.pod_sets[0].extras), self._extras.get(_shape(job, avoid), ())
        return any(all(amount <= asked.get(name, 0) for name, amount in extras) for extras in refused)


def _shape(job: Job, avoid: frozenset[str]) -> Hashable:
    (group,) = job.pod_sets
    return group.pods, group.gpus, group.hosts, group.step, avoid
