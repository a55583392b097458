"""A pause is an annotation on the BudgetTree. Applying the tree from Git leaves it in place."""

from fairtime.kube.api import Api
from fairtime.kube.kinds import BUDGET_TREE, Key
from fairtime.kueue.names import PAUSED
from fairtime.kueue.reader import followed_tree


def set_pause(api: Api, reason: str | None) -> str | None:
    """None resumes. Returns the reason that stood before."""
    tree = followed_tree(api)
    if tree.pause != reason:
        api.patch(BUDGET_TREE, Key("", tree.draft.name), {"metadata": {"annotations": {PAUSED: reason}}})
    return tree.pause
