"""Whether a job's queue exists, and where it leads."""

from difflib import get_close_matches

from fairtime.commands.explain.answer import Answer, Layer, Outlook, found
from fairtime.model.dossier import Dossier, Queue
from fairtime.model.tree import SPARE_QUEUE
from fairtime.model.wording import abridged

_MOST_LISTED = 12


def known_queues(dossier: Dossier) -> dict[str, Queue]:
    """The namespace's LocalQueues, or for a caller who may not read them, those that the budget gives it."""
    if dossier.queues is not None or not (tree := dossier.tree):
        return dict(dossier.queues or {})
    teams = [team for team in tree.teams if dossier.namespace in tree.by_name[team].namespaces]
    teams += [SPARE_QUEUE] if teams else []
    short = {team: Queue(tree.default_pool(team), team) for team in teams}
    return short | {f"{team}.{pool.name}": Queue(pool.name, team) for team in teams for pool in tree.pools}


def missing_queue(dossier: Dossier, name: str) -> Answer | None:
    if name in known_queues(dossier) or (dossier.queues is None and not dossier.tree):
        return None
    if dossier.queues is None:  # It may be someone else's, or go by a former name.
        outlook, cause = Outlook.UNKNOWN, f"The budget gives namespace {dossier.namespace} no queue {name}."
    else:
        outlook, cause = Outlook.NEVER, f"Namespace {dossier.namespace} has no queue {name}."
    return found(outlook, Layer.QUEUE, "NoSuchQueue", cause, queue_advice(dossier, name))


def queue_advice(dossier: Dossier, tried: str = "") -> str:
    names = sorted(
        (name for name, queue in known_queues(dossier).items() if queue.pool), key=lambda name: ("." in name, name)
    )
    if not names:
        return f"Ask for namespace {dossier.namespace} to be listed under your team in the BudgetTree."
    listed = abridged(names, _MOST_LISTED)
    nearest = "".join(f" The nearest is {name}." for name in get_close_matches(tried, names, 1))
    return f"Submit it with the label kueue.x-k8s.io/queue-name set to one of: {listed}.{nearest}"
