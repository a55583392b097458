"""Someone whose rights end at a namespace, and whom the admission policies therefore judge."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from e2e.lab.manifests import Work
from e2e.stack.tools import ensure_control_plane
from e2e.stack.waiting import eventually
from tests.e2e.researcher import Researcher
from tests.unit.commands.support import fairtime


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


def heed_signals():
    """As at a terminal, even if the tests run in the background or under nohup."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Editor(Researcher):
    """A researcher at a terminal, with the role `edit` in the lab's namespace, and `fairtime-view`."""

    def __init__(self, lab):
        super().__init__(lab, "ada", role="edit")
        self.path = [Path(sys.executable).parent, ensure_control_plane()]
        self._started = []

    def call(self, command, *args):
        """As `run`, with the exit code and the streams that a shell would see."""
        return fairtime(command, f"--kubeconfig={self.kubeconfig}", *args)

    def start(self, *args, program=("fairtime",)):
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "PATH": os.pathsep.join(map(str, self.path))}
        env |= {"KUBECACHEDIR": str(self.kubeconfig.with_suffix(".cache"))}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._started.append(subprocess.Popen([*program, *args], env=env, text=True, preexec_fn=heed_signals, **pipes))
        return self._started[-1]

    def leave(self):
        for process in self._started:
            with process:
                process.kill()
