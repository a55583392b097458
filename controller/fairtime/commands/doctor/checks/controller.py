"""fairtime's own installation."""

from collections.abc import Iterator

from fairtime.commands.doctor.facts import Facts, known
from fairtime.commands.doctor.findings import Finding, error, some, warning
from fairtime.commands.doctor.rights import ON_JOBS
from fairtime.kueue.names import LEASE_NAME, SHIELD

POLICIES = frozenset(
    f"fairtime-{name}" for name in ("syntax", "limits", "workloads", "pods", "marks", "custody", "deletions", "shield")
)

_CLOCK_SKEW = 30.0
_APPLY = "apply this version's manifests again, with `helm upgrade` or `kubectl apply -k`"


def running(facts: Facts) -> Iterator[Finding]:
    lease_end = known(facts.lease_end)
    if lease_end is None or facts.now > lease_end + _CLOCK_SKEW:
        fix = f"check --namespace, then read `kubectl -n {facts.namespace} describe pods` and the controller's log"
        yield error(f"no replica holds the Lease {facts.namespace}/{LEASE_NAME}, so no job starts", fix)
    elif (deployment := known(facts.controller)) and deployment.ready == 1:
        cause = f"Deployment {deployment.key} has one ready replica, so no job starts while that one restarts"
        yield warning(cause, "run two" if deployment.wanted < 2 else "read the other pod's Events and log")


def rights(facts: Facts) -> Iterator[Finding]:
    denied = known(facts.denied)
    if essential := [right for right in denied if right not in ON_JOBS]:
        yield error(f"the controller may not {some(essential)}", _APPLY)
    if on_jobs := [right for right in denied if right in ON_JOBS]:
        cause = f"the controller may not {some(on_jobs)}, so it reads only the pod templates of such jobs"
        yield warning(cause, _APPLY)


def admission(facts: Facts) -> Iterator[Finding]:
    missing = POLICIES - known(facts.policies)
    yield from _unenforced("there is no ValidatingAdmissionPolicy", missing)
    yield from _unenforced("no binding with the action Deny names", POLICIES - missing - known(facts.enforced_policies))


def _unenforced(lack: str, policies: frozenset[str]) -> Iterator[Finding]:
    if SHIELD in policies:
        yield error(f"{lack} {SHIELD}, so Kueue can evict a job inside its window", _APPLY)
    if others := policies - {SHIELD}:
        yield warning(f"{lack} {some(others)}, so bad jobs are not refused at `kubectl apply`", _APPLY)


def budget(facts: Facts) -> Iterator[Finding]:
    if not (followed := known(facts.followed)):
        yield error("the cluster has no BudgetTree", "apply one, such as policies/minimal.yaml")
        return
    name = followed.draft.name
    for problem in followed.draft.problems:
        yield error(f"BudgetTree {name} is invalid: {problem.cause}", problem.fix)
    if followed.status.get("observedGeneration") != followed.generation:
        yield warning(f"the controller has not seen this version of BudgetTree {name}", "check that it is running")
        return
    for condition in followed.status.get("conditions", ()):
        if condition["type"] == "Ready" and condition["status"] != "True" and not followed.draft.problems:
            cause = f"BudgetTree {name} is not ready: {condition['message'].rstrip('.')}"
            yield error(cause, f"mend that, then see `kubectl describe budgettree {name}`")
