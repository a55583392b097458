"""The image, built from the Dockerfile and run as its Deployment says, in a cluster that speaks only IPv6 to it."""

import json
import os
import platform
import re
import shutil
import ssl
import subprocess
import tomllib
from dataclasses import replace

import psutil
import pytest
import yaml

from e2e.lab import History, Lab
from e2e.stack.cache import cached, run_step
from e2e.stack.controller import MANIFESTS, NAMESPACE, SERVICE_ACCOUNT
from e2e.stack.tools import CHECKOUT, ensure_control_plane
from e2e.stack.waiting import eventually
from e2e.stack.web import answers, direct_session

POD = yaml.safe_load((MANIFESTS / "deployment.yaml").read_text())["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
NAME = "controller"
IMAGE = f"localhost/{CONTAINER['image']}"
CHROOT = "--isolation=chroot"

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not (shutil.which("buildah") and shutil.which("mmdebstrap")),
    reason="THE IMAGE IS NOT TESTED. It needs root, and Debian's packages buildah and mmdebstrap.",
)


def run(*argv):
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def stand_in_base():
    """Debian with Python 3.11, like the default base, and made without a registry of images."""
    recipe = ["--variant=essential", "--include=python-is-python3,python3-pip,python3-venv", "bookworm"]

    def make(entry):
        entry.mkdir()
        run_step("Making a base image", ["mmdebstrap", *recipe, entry / "root.tar"], entry)

    return cached("base-image", " ".join((platform.machine(), *recipe)), make) / "root.tar"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """The command, with a store of its own that holds the image, and the container NAME made from it."""
    store = tmp_path_factory.mktemp("images")
    buildah = ["buildah", "--storage-driver=vfs", f"--root={store / 'root'}", f"--runroot={store / 'run'}"]
    base = run(*buildah, "from", "scratch")
    run(*buildah, "add", base, stand_in_base(), "/")
    run(*buildah, "config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", base)
    run(*buildah, "commit", "--rm", base, "localhost/base")
    # So that pip trusts what this machine trusts.
    trust = f"--volume={ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
    flags = [CHROOT, trust, "--pull-never", "--build-arg=BASE=localhost/base", f"--tag={IMAGE}"]
    run(*buildah, "build", *flags, CHECKOUT)
    run(*buildah, "from", "--pull-never", f"--name={NAME}", IMAGE)
    yield buildah
    shutil.rmtree(store)


@pytest.fixture
def lab(stack, replicas):
    """With no controller."""
    replicas.stop()
    lab = Lab(stack, History())
    lab.history.follow(stack.admin)
    yield lab
    lab.close()


@pytest.fixture
def spawn(stack, request):
    def spawn(name, argv):
        process = stack.spawn(name, argv)
        request.addfinalizer(process.stop)
        return process

    return spawn


@pytest.fixture
def apiserver(stack, spawn, tmp_path):
    """A second one for the same cluster, on ::1."""
    port = stack.port_for("apiserver-ipv6")
    flags = ["--bind-address=::1", f"--secure-port={port}", f"--cert-dir={tmp_path}", "--audit-log-path="]
    process = spawn("apiserver-ipv6", [*psutil.Process(stack.processes["apiserver"].pid).cmdline(), *flags])
    access = replace(stack.admin, server=f"https://[::1]:{port}", ca=tmp_path / "apiserver.crt")
    process.wait_until(lambda: answers(f"{access.server}/readyz", access.ca, access.token))
    return access


@pytest.fixture
def prometheus_url(stack, spawn, tmp_path):
    """It listens on ::1, and scrapes the controller there."""
    address, config = f"[::1]:{stack.port_for('prometheus-ipv6')}", tmp_path / "prometheus.yaml"
    job = {"job_name": "fairtime", "static_configs": [{"targets": [f"[::1]:{stack.port_for('image')}"]}]}
    config.write_text(yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'data'}", f"--web.listen-address={address}"]
    process = spawn("prometheus-ipv6", [ensure_control_plane() / "prometheus", *flags])
    process.wait_until(lambda: answers(f"http://{address}/-/ready"))
    return f"http://{address}"


@pytest.fixture
def as_in_a_pod(stack, apiserver, prometheus_url, tmp_path):
    """What the kubelet would give the container: flags for `buildah run`, and the command."""
    account = tmp_path / "account"
    account.mkdir()
    (account / "ca.crt").write_text(apiserver.ca.read_text())
    (account / "token").write_text(stack.kubectl("create", "token", SERVICE_ACCOUNT, f"-n={NAMESPACE}").stdout.strip())
    env = {"POD_NAMESPACE": NAMESPACE, "PROMETHEUS_URL": prometheus_url}
    assert env.keys() == {each["name"] for each in CONTAINER["env"]}
    env |= {"KUBERNETES_SERVICE_HOST": "::1", "KUBERNETES_SERVICE_PORT": apiserver.server.rpartition(":")[2]}
    flags = [f"--env={name}={value}" for name, value in env.items()]
    args = [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], arg) for arg in CONTAINER["args"]]
    # Not through /var/run: buildah would follow that link out of the image.
    return [*flags, f"--volume={account}:/run/secrets/kubernetes.io/serviceaccount:ro"], CONTAINER["command"] + args


def test_it_runs_the_command_of_this_version(buildah):
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    entrypoint = json.loads(run(*buildah, "inspect", "--type=image", IMAGE))["OCIv1"]["config"]["Entrypoint"]

    said = run(*buildah, "run", CHROOT, NAME, "--", *entrypoint, "--version")

    assert said == f"fairtime {version}"


def test_it_hands_gpus_over_and_charges_for_them_as_its_own_user(buildah, stack, lab, as_in_a_pod, spawn):
    listen, web = (f"[::1]:{stack.port_for(name)}" for name in ("image", "image-web"))
    flags, command = as_in_a_pod
    argv = [*buildah, "run", CHROOT, *flags, NAME, "--", *command, f"--listen={listen}", f"--web={web}"]
    process = spawn("image", argv)
    process.wait_until(lambda: answers(f"http://{listen}{CONTAINER['readinessProbe']['httpGet']['path']}"))
    (controller,) = (each for each in psutil.Process(process.pid).children(recursive=True) if each.name() == "fairtime")
    (host,) = lab.add_hosts(1)
    lab.commit({"research": 1}, usageWindow="10m")
    lab.running_pods(lab.submit("filler", "spare", 8))

    lab.running_pods(lab.submit("train", "research", 8, "1h"))

    user = POD["securityContext"]
    assert (set(controller.uids()), set(controller.gids())) == ({user["runAsUser"]}, {user["runAsGroup"]})
    assert [stop.job for stop in lab.stops()] == ["filler"]
    eventually(lambda: lab.standing("research").get("usedGpuSeconds"), "usage to come back from Prometheus")
    assert host in direct_session().get(f"http://{web}/", timeout=10).text
    controller.terminate()
    assert process.wait(30) == 0
    assert "Traceback" not in process.log.read_text()
