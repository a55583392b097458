"""What must change on Nodes, pods and Kueue's queues."""

from collections.abc import Iterable, Iterator

from fairtime.commands.uninstall.steps import Patch, Step
from fairtime.kube.kinds import CLUSTER_QUEUE, COHORT, FLAVOR, NODE, POD, Key, Kind, Object
from fairtime.kueue import host_marks, names
from fairtime.kueue.desired import Objects
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.queues import Configured
from fairtime.kueue.observe.watches import View
from fairtime.kueue.sync import satisfies, without_nulls


def host_step(obj: Object) -> Step | None:
    node = read_node(obj)
    if not (node.tainted or node.drained or host_marks.ANNOTATION in obj["metadata"].get("annotations", {})):
        return None
    change: Object = {"metadata": {"annotations": {host_marks.ANNOTATION: None}, "labels": {host_marks.DRAINED: None}}}
    actions = ["clear its health record"]
    if node.tainted:
        change["spec"] = {"taints": list(node.foreign_taints)}
        actions.insert(0, f"remove the taint {host_marks.TAINT}")
    return Step(f"Node {node.name}", tuple(actions), NODE, Key("", node.name), node.version, (Patch(change),))


def pod_steps(pods: Iterable[Pod]) -> Iterator[Step]:
    """A job that has been given notice might otherwise exit by itself."""
    patch = Patch({"metadata": {"annotations": {names.STOP_AT: None}}})
    for pod in pods:
        if pod.stop_at and not pod.deleted_at:
            yield Step(f"Pod {pod.key}", ("withdraw its notice",), POD, pod.key, "", (patch,))


def queue_steps(view: View, wanted: Objects) -> Iterator[Step]:
    """The root Cohorts come last: they give up the GPUs that the teams have been given by then."""
    for kind in (CLUSTER_QUEUE, COHORT):
        for key, found in sorted(view.configured[kind].items()):
            static = wanted[kind, key].spec if (kind, key) in wanted else {}
            flavors = {Key("", group["flavors"][0]["name"]) for group in static.get("resourceGroups") or ()}
            if not flavors <= view.configured[FLAVOR].keys():  # A queue with a missing flavor admits nothing.
                static = {}
            if found.ours and (step := _queue_step(kind, key, found, static)):
                yield step


def checks_of(queue: Configured) -> list[Object]:
    checks: list[Object] = queue.spec.get("admissionChecksStrategy", {}).get("admissionChecks", [])
    return checks


def _queue_step(kind: Kind, key: Key, found: Configured, static: Object) -> Step | None:
    spec: Object = {}
    actions = []
    if (groups := static.get("resourceGroups")) and not satisfies(found.spec.get("resourceGroups"), groups):
        spec["resourceGroups"] = without_nulls(groups)
        quotas = [each for each in groups[0]["flavors"][0]["resources"] if each["nominalQuota"].isdecimal()]
        gpus = " and ".join(f"{each['nominalQuota']} {each['name']}" for each in quotas)
        actions.append(f"set its quota to {gpus or 'no GPUs'}")
    if (sharing := static.get("fairSharing")) and not satisfies(found.spec.get("fairSharing"), sharing):
        spec["fairSharing"] = sharing
        actions.append(f"set its weight to {sharing['weight']}")
    others = [check for check in checks_of(found) if check["name"] != names.GATE]
    if others != checks_of(found):
        spec["admissionChecksStrategy"] = {"admissionChecks": others} if others else None
        actions.append("remove the check")
    return Step(f"{kind.name} {key}", tuple(actions), kind, key, "", (Patch({"spec": spec}),)) if spec else None
