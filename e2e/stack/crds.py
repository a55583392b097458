"""Waiting for custom resources to be served."""

from e2e.stack.access import Access
from e2e.stack.waiting import eventually


def wait_for_crd(admin: Access, name: str) -> None:
    # Not `kubectl wait`: it fails, instead of waiting, on a CRD so new that its conditions are null.
    def established() -> bool:
        status = admin.call("GET", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")["status"]
        return any((each["type"], each["status"]) == ("Established", "True") for each in status.get("conditions") or ())

    eventually(established, f"the CRD {name} to be established")
