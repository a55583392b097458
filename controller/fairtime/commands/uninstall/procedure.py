"""The course of an uninstall, in an order in which no running job can be preempted.

It makes sure that no controller runs, frees the jobs, clears the hosts, fixes the quotas at the shares, and deletes
the admission check last.
"""

import time

from fairtime.commands.bypass.switch import Switch
from fairtime.commands.handback.procedure import Handback, Outcome
from fairtime.commands.handback.steps import checks_of, host_step
from fairtime.kube.api import Api
from fairtime.kube.kinds import ADMISSION_CHECK, CLUSTER_QUEUE, CONFIG_MAP, DEPLOYMENT, LEASE, NODE, POD, Key
from fairtime.kube.lease import LeaseState, without_bypass
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.reader import find, leases, list_cluster, wait_for
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import abridged

_OURS = "--selector " + ",".join(f"{key}={value}" for key, value in names.MANAGED_BY.items())

REMAINS = (
    "Take fairtime and the BudgetTree out of Argo CD or Flux, or they come back.",
    "Save what you need from `fairtime report`: the daily totals go with fairtime's namespace.",
    "Delete the controller, its policies, its CRD and the BudgetTree: kubectl delete --kustomize manifests\n"
    "With Helm: helm uninstall, which keeps the BudgetTree and the totals; then delete the CRD and the namespace.",
    "Keep the queues for as long as jobs use them. Once they are empty, delete them in this order:\n"
    f"kubectl delete localqueues --all-namespaces {_OURS}\n"
    + "\n".join(f"kubectl delete {kind} {_OURS}" for kind in ("clusterqueues", "cohorts", "resourceflavors"))
    + f"\nkubectl delete topologies.kueue.x-k8s.io {_OURS}",
)


_NAMED = {"fieldSelector": "metadata.name=fairtime"}
_MARGIN = 0.25
"""In terms of the Lease. A leader renews it, and a standby claims a free one, ten times in each."""


class Uninstall:
    def __init__(self, api: Api, namespace: str, dry_run: bool) -> None:
        self._api, self._namespace, self._dry_run = api, namespace, dry_run
        self._handback = Handback(api, for_good=True, dry_run=dry_run)
        self._outcome, self._lease = self._handback.outcome, Key(namespace, names.LEASE_NAME)

    def run(self) -> Outcome:
        self._check_controller()
        handback, cluster = self._handback, list_cluster(self._api, self._namespace)
        desired = handback.static_objects(cluster)
        self._warn_of_sick_hosts(cluster)
        self._warn_of_loose_replicas()
        self._wind_up_bypass(cluster)
        if not handback.free_jobs():
            raise InputError([Problem("some Workloads keep changing, so the check is still in place", "run it again")])
        handback.free_leavers()
        handback.withdraw_notices()
        if not handback.settle(lambda: filter(None, map(host_step, self._api.items(NODE)))):
            self._outcome.unfinished.append("Some Nodes keep changing.")
        handback.let_hosts_go()
        handback.delete_placeholders(self._namespace)
        handback.open_queues(cluster, desired)
        self._delete_snapshot()
        self._delete_gate(cluster)
        self._end_bypass()
        return self._outcome

    def _check_controller(self) -> None:
        if home := _live_in(self._api):
            fix = f"pause Argo CD or Flux, stop it with `{_stop_command(home)}`, and run this again"
            problem = Problem("the controller is running, and would undo an uninstall", fix)
            if not self._dry_run:
                raise InputError([problem])
            self._outcome.warnings.append(str(problem))
            return
        self._outcome.warnings += [
            f"The controller is down, and will undo this if it comes back. Run: {_stop_command(home)}"
            for home in _deployed_in(self._api)
        ]

    def _warn_of_sick_hosts(self, cluster: ClusterSnapshot) -> None:
        self._outcome.warnings += [
            f"Node {node.name} takes jobs again, and was drained for: {drain.reason}. If it is still sick, cordon it."
            for node in cluster.nodes
            if (drain := node.drain) and not node.cordoned
        ]
        if planned := [node.name for node in cluster.nodes if node.record.planned and not node.record.cancelled]:
            self._outcome.warnings.append(f"The drains that are set for later will not happen: {abridged(planned)}.")

    def _warn_of_loose_replicas(self) -> None:
        """Nothing else would end them. Deleting one here could leave its service a replica short."""
        self._outcome.warnings += [
            f"Pod {Key.of(obj)} was taken out of its ReplicaSet. Delete it once its replacement is ready."
            for obj in self._api.items(POD, query={"labelSelector": names.REPLACED_SINCE})
            if "deletionTimestamp" not in obj["metadata"]
        ]

    def _delete_snapshot(self) -> None:
        """It names jobs and their users, and Helm would leave it behind."""
        if store := find(self._api, CONFIG_MAP, key := Key(self._namespace, names.SNAPSHOT)):
            if not self._dry_run:
                self._api.delete(CONFIG_MAP, key, store["metadata"]["uid"])
            self._outcome.record(f"ConfigMap {key}", ["delete it"])

    def _delete_gate(self, cluster: ClusterSnapshot) -> None:
        key = Key("", names.GATE)
        gate = cluster.configured[ADMISSION_CHECK].get(key)
        if not gate or not gate.ours or gate.deleting:
            return
        for name, queue in cluster.configured[CLUSTER_QUEUE].items():
            if not queue.ours and any(check["name"] == names.GATE for check in checks_of(queue)):
                self._outcome.warnings.append(f"ClusterQueue {name} is not fairtime's and uses its check. Remove that.")
        if not self._dry_run:
            self._api.delete(ADMISSION_CHECK, key, gate.uid)
        self._outcome.record(f"AdmissionCheck {key}", ["delete it"])

    def _wind_up_bypass(self, cluster: ClusterSnapshot) -> None:
        if (lease := find(self._api, LEASE, self._lease)) and (bypass := LeaseState.read(lease).bypass):
            self._handback.protect_newcomers(cluster)
            if not self._dry_run:
                Switch(self._api, self._namespace).charge(self._handback, cluster, bypass)
            self._outcome.record(f"Lease {self._lease}", ["charge for the bypass"])

    def _end_bypass(self) -> None:
        """Helm leaves the Lease behind, and a later install would find itself bypassed."""
        if (lease := find(self._api, LEASE, self._lease)) and LeaseState.read(lease).bypass:
            if not self._dry_run:
                self._api.replace(LEASE, without_bypass(lease))
            self._outcome.record(f"Lease {self._lease}", ["end the bypass"])


def _live_in(api: Api) -> str | None:
    """The namespace of a running controller. All are searched, so that a wrong --namespace cannot hide one."""

    def states() -> dict[str, LeaseState]:
        return {Key.of(lease).namespace: LeaseState.read(lease) for lease in leases(api)}

    def renewed() -> str | None:
        times = {home: state.renewed_at for home, state in before.items()}
        return next((home for home, state in states().items() if state.renewed_at != times.get(home)), None)

    before, now = states(), time.time()
    # A standby waits out the term of a leader that died.
    waits = (min(each.term, max(0, each.held_until - now)) + _MARGIN * each.term for each in before.values())
    return wait_for(renewed, max(waits, default=0))


def _deployed_in(api: Api) -> list[str]:
    """The namespaces in which a Deployment still asks for replicas."""
    return [Key.of(obj).namespace for obj in api.items(DEPLOYMENT, query=_NAMED) if obj["spec"].get("replicas")]


def _stop_command(namespace: str) -> str:
    return f"kubectl --namespace {namespace} scale deployment fairtime --replicas=0"
