"""fairtime's own objects: its Deployment, Lease, rights and budget."""

from fairtime.commands.doctor.facts import Deployment, UnknownError
from fairtime.commands.doctor.gather.kueue import read_deployment
from fairtime.commands.doctor.rights import ESSENTIAL, ON_JOBS, SERVICE_ACCOUNT, Right
from fairtime.kube.api import Api
from fairtime.kube.kinds import BUDGET_TREE, CONFIG_MAP, DEPLOYMENT, LEASE, Key, Kind
from fairtime.kueue.names import LEASE_NAME
from fairtime.kueue.observe.trees import (
    LAST_GOOD,
    LAST_GOOD_KEY,
    TreeObject,
    read_stored,
    read_tree_object,
    reported_on,
)
from fairtime.kueue.reader import find, held_until
from fairtime.model.tree import Tree

_DEPLOYMENT_NAME = "fairtime"
_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview")


def find_controller(api: Api, namespace: str) -> Deployment | None:
    obj = find(api, DEPLOYMENT, Key(namespace, _DEPLOYMENT_NAME))
    return read_deployment(obj) if obj else None


def lease_end(api: Api, namespace: str) -> float | None:
    return held_until(find(api, LEASE, Key(namespace, LEASE_NAME)) or {})


def denied_rights(api: Api, namespace: str, controller: Deployment | None) -> list[Right]:
    account = controller.pod.get("serviceAccountName", "default") if controller else SERVICE_ACCOUNT
    subject = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
    }

    def allowed(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        what = {"verb": right.verb, "group": right.group, "resource": resource, "subresource": subresource}
        where = {"namespace": namespace if right.local else "", "name": right.name}
        review = api.request("POST", _REVIEW.path(), {"spec": subject | {"resourceAttributes": what | where}})
        return bool(review["status"]["allowed"])

    return [right for right in (*ESSENTIAL, *ON_JOBS) if not allowed(right)]


def find_followed(api: Api) -> TreeObject | None:
    return reported_on(map(read_tree_object, api.items(BUDGET_TREE)))


def tree_in_force(api: Api, namespace: str, followed: TreeObject | None) -> Tree:
    if followed and followed.draft.tree:
        return followed.draft.tree
    stored = (find(api, CONFIG_MAP, Key(namespace, LAST_GOOD)) or {}).get("data", {})
    if (draft := read_stored(stored.get(LAST_GOOD_KEY))) and draft.tree:
        return draft.tree
    raise UnknownError("no valid BudgetTree says which pools there are", "apply one")
