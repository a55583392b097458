"""Someone whose rights end at a namespace, and whom the admission policies therefore judge."""

from dataclasses import replace

from e2e.lab.manifests import Work
from e2e.stack.waiting import eventually


class Tenant:
    """The admin of one namespace, who may also write its Kueue objects. Writes return the refusal, or ""."""

    def __init__(self, lab):
        self.lab = lab
        kubectl, here = lab.stack.kubectl, f"--namespace={lab.name}"
        resources = "--resource=workloads.kueue.x-k8s.io,workloads.kueue.x-k8s.io/status,localqueues.kueue.x-k8s.io"
        kubectl("create", "serviceaccount", "tenant", here)
        kubectl("create", "role", "kueue", "--verb=*", resources, here)
        for name, role in (("kueue", "--role=kueue"), ("admin", "--clusterrole=admin")):
            kubectl("create", "rolebinding", name, role, f"--serviceaccount={lab.name}:tenant", here)
        token = kubectl("create", "token", "tenant", here).stdout.strip()
        self.access = replace(lab.admin, token=token)
        unqueued, path = Work("probe", "", kind="Pod").manifest(), f"{lab.path('Pod')}?dryRun=All"
        eventually(lambda: "given out by Kueue" in self.access.request("POST", path, unqueued).text, "the policies")

    def write(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        url = self.access.server + path
        response = self.access.session.request(method, url, json=body, headers={"Content-Type": kind}, timeout=30)
        if response.status_code == 409:  # Kueue or fairtime wrote at the same moment.
            return self.write(method, path, body)
        if response.ok:
            return ""
        assert "ValidatingAdmissionPolicy 'fairtime-" in response.text, response.text
        return response.json()["message"].partition("denied request: ")[2]

    def submit(self, name, queue, gpus, window=None, **more):
        work = self.lab.submitted[name] = Work(name, queue, gpus, window, **more)
        assert self.write("POST", self.lab.path(work.kind), work.manifest()) == ""
        return name

    def tries(self, manifest, path=None):
        return self.write("POST", f"{path or self.lab.path(manifest['kind'])}?dryRun=All", manifest)

    def edit(self, obj, kind, **change):
        return self.write("PATCH", self.lab.path(kind, obj["metadata"]["name"]), change)

    def delete(self, obj, kind, **options):
        return self.write("DELETE", self.lab.path(kind, obj["metadata"]["name"]), options | {"dryRun": ["All"]})
