"""fairtime as a user installs it: into an environment that holds its locked dependencies and nothing else."""

import json
import shutil
import subprocess
import sys
import tomllib
import venv

import pytest

from e2e.lab import Lab
from e2e.stack.cache import cached, run_step
from e2e.stack.controller import NAMESPACE, SERVICE_ACCOUNT
from e2e.stack.ports import LOOPBACK
from e2e.stack.tools import CHECKOUT
from e2e.stack.web import answers, direct_session

PACKAGE = CHECKOUT / "controller" / "fairtime"
LOCK = CHECKOUT / "requirements" / "runtime.txt"


def run(*argv, cwd=None):
    result = subprocess.run(argv, capture_output=True, text=True, check=False, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(environment, *args):
    return run(sys.executable, "-m", "pip", "--disable-pip-version-check", f"--python={environment}", *args)


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={folder}", CHECKOUT)
    (built,) = folder.glob("fairtime-*.whl")
    return built


def git_url(folder):
    """A new repository with the files as they are now, so that it is not the last commit that is tested."""
    git = ("git", f"--git-dir={folder}", f"--work-tree={CHECKOUT}", "-c", "user.name=test", "-c", "user.email=")
    run("git", "init", "--bare", folder)
    run(*git, "add", "--all", cwd=CHECKOUT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Test")
    return f"git+{folder.as_uri()}"


def site_packages(environment):
    return next(environment.glob("lib/python*/site-packages"))


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("[!.]*.*") if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def dependencies():
    """They take most of the time, so they are kept for as long as the lock and the Python stay the same."""

    def install(entry):
        argv = [sys.executable, "-m", "pip", "install", "--no-deps", f"--target={entry}", f"--requirement={LOCK}"]
        run_step("Installing the locked dependencies", argv, entry)

    return cached("dependencies", sys.version + LOCK.read_text(), install)


@pytest.fixture(scope="module", params=[wheel, git_url])
def environment(request, dependencies, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    (site_packages(folder) / "dependencies.pth").write_text(str(dependencies))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        pip(folder, "install", "--no-deps", request.param(tmp_path_factory.mktemp("source")))
        yield folder


@pytest.fixture
def fairtime(environment):
    return environment / "bin" / "fairtime"


@pytest.fixture
def lab(stack, history, replicas):
    """With no controller."""
    replicas.stop()
    lab = Lab(stack, history)
    yield lab
    lab.close()


def test_it_is_whole_and_the_lock_has_all_that_it_needs(fairtime, environment):
    assert files_in(site_packages(environment) / "fairtime") == files_in(PACKAGE)
    assert "No broken requirements" in pip(environment, "check")
    assert "explain" in run(fairtime.with_name("kubectl-fairtime"), "--help", cwd=environment)


def test_it_tells_its_version_and_carries_its_license(fairtime, environment):
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    about = site_packages(environment) / f"fairtime-{version}.dist-info"

    assert run(fairtime, "--version", cwd=environment) == f"fairtime {version}\n"
    assert "License-Expression: Apache-2.0" in (about / "METADATA").read_text()
    assert "Version 2.0, January 2004" in (about / "licenses" / "LICENSE").read_text()


def test_it_simulates(fairtime, tmp_path):
    scenario = shutil.copytree(CHECKOUT / "policies" / "scenarios" / "small", tmp_path / "small")

    summary = json.loads(run(fairtime, "simulate", scenario, "--out=out", "--output=json", cwd=tmp_path))

    assert summary["violations"] == {}
    assert "<svg" in (tmp_path / "out" / "report.html").read_text()


def test_it_starts_a_job_and_shows_it(fairtime, stack, lab, request):
    listen, web = (f"{LOOPBACK}:{stack.port_for(name)}" for name in ("installed", "installed-web"))
    kubeconfig = stack.kubeconfig_for(NAMESPACE, SERVICE_ACCOUNT)
    flags = [f"--kubeconfig={kubeconfig}", f"--prometheus-url={stack.prometheus_url}", f"--listen={listen}"]
    controller = stack.spawn("installed", [fairtime, "run", *flags, f"--web={web}", "--lease-duration=6s"])
    request.addfinalizer(controller.stop)
    controller.wait_until(lambda: answers(f"http://{listen}/readyz"))
    (host,) = lab.add_hosts(1)
    lab.commit({"research": 1})

    lab.running_pods(lab.submit("first", "research", 8, "1h"))

    assert "protected for 1h" in lab.until_told("first", "Protected")
    controller.wait_until(lambda: host in direct_session().get(f"http://{web}/", timeout=10).text, "showing the host")
    assert "Traceback" not in controller.log.read_text()
