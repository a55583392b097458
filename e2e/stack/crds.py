"""Waiting for custom resources to be served."""

import time

from e2e.stack.access import Access
from e2e.stack.errors import StackError


def wait_for_crd(admin: Access, name: str, timeout: float = 60) -> None:
    # Not `kubectl wait`: it fails, instead of waiting, on a CRD so new that its conditions are null.
    deadline = time.monotonic() + timeout
    while True:
        status = admin.call("GET", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")["status"]
        conditions = status.get("conditions") or []
        if any(each["type"] == "Established" and each["status"] == "True" for each in conditions):
            return
        if time.monotonic() > deadline:
            raise StackError(f"The CRD {name} was not established after {timeout:g}s: {conditions}")
        time.sleep(0.1)
