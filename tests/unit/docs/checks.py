"""What can be wrong with a page. Each check takes the page and an empty folder, and yields the faults."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

import typer
import yaml
from typer.main import get_group

from e2e.stack.tools import CHECKOUT
from fairtime.commands.app import app
from tests.unit.commands.support import fairtime
from tests.unit.docs.pages import Page

FOLDERS = ("bench", "controller", "docs", "e2e", "examples", "manifests", "policies", "requirements", "tests")
_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(FOLDERS)})/[\w./*-]*")
_TARGETS = set(re.findall(r"(?m)^([a-z-]+):", (CHECKOUT / "Makefile").read_text()))
_MINIMAL = CHECKOUT / "policies" / "minimal.yaml"
_CLI = get_group(app)


def links(page, _):
    for link in page.links:
        address = urlsplit(link)
        if address.scheme:
            continue
        target = (page.path.parent / unquote(address.path)) if address.path else page.path
        if not target.exists():
            yield f"{link}: no such file"
        elif address.fragment and address.fragment not in Page(target).anchors:
            yield f"{link}: no such heading"


def paths(page, _):
    for words in _shown(page):
        for path in _PATH.findall(" ".join(words)):
            if not any(CHECKOUT.glob(path.rstrip("/"))):
                yield f"{path}: no such file"


def named_tests(page, _):
    for name in page.spans:
        if re.fullmatch(r"test_\w+(\.py)?", name) and name not in _test_names():
            yield f"{name}: no such test"


def make_targets(page, _):
    for program, *arguments in _shown(page):
        if program == "make":
            unknown = (each for each in arguments if re.fullmatch(r"[a-z][a-z-]*", each) and each not in _TARGETS)
            yield from (f"make {each}: no such target" for each in unknown)


def modules(page, _):
    for words in _shown(page):
        for name in re.findall(r"python[\d.]* -m ([\w.]+)", " ".join(words)):
            if not _runnable(name):
                yield f"python -m {name}: no such program"


def mentioned_flags(page, _):
    """In a sentence, a command may lack its arguments. What it has must exist."""
    for name, *arguments in filter(None, (_arguments(span.split()) for span in page.spans)):
        if name.startswith("-"):
            command, arguments = _CLI, [name, *arguments]
        elif not (command := _CLI.commands.get(name)):
            yield f"fairtime {name}: no such command"
            continue
        known = {"--help", *(flag for each in command.params for flag in each.opts)}
        flags = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(arguments))
        yield from (f"fairtime {name}: no flag {flag}" for flag in flags if flag not in known)


def commands(page, _):
    """Each one is parsed. One that needs no cluster is run too, and must print the lines that are shown under it."""
    outputs = dict(page.session)
    for arguments in filter(None, map(_arguments, page.commands)):
        line = shlex.join(["fairtime", *arguments])
        if fault := _parse(*arguments) or (_needs_no_cluster(*arguments) and _judge(arguments, outputs.get(line, ""))):
            yield f"{line}: {fault}"


def python(page, folder):
    _furnish(folder)
    for block in page.blocks("python"):
        result = subprocess.run([sys.executable, "-c", block], cwd=folder, capture_output=True, text=True)
        if result.returncode:
            yield result.stderr


def budget_trees(page, folder):
    """A block that starts at `spec` is part of a tree, and is laid over policies/minimal.yaml."""
    for block in page.blocks("yaml"):
        for document in yaml.safe_load_all(block):
            if list(document) == ["spec"]:
                whole = yaml.safe_load(_MINIMAL.read_text())
                text = yaml.safe_dump(whole | {"spec": whole["spec"] | document["spec"]})
            elif isinstance(document, dict) and document.get("kind") == "BudgetTree":
                text = block
            else:
                continue
            (folder / "tree.yaml").write_text(text)
            if (result := fairtime("validate", folder / "tree.yaml")).returncode:
                yield result.stderr


CHECKS = (links, paths, named_tests, make_targets, modules, mentioned_flags, commands, python, budget_trees)


def _shown(page):
    return [*page.commands, *filter(None, map(str.split, page.spans))]


@cache
def _test_names():
    files = list((CHECKOUT / "tests").rglob("test_*.py"))
    return {name for file in files for name in (file.name, *re.findall(r"def (test_\w+)", file.read_text()))}


def _runnable(name):
    try:
        spec = find_spec(name)
        return spec and (not spec.submodule_search_locations or find_spec(f"{name}.__main__"))
    except ModuleNotFoundError:
        return False


def _arguments(words):
    """Those of fairtime, if that is the program."""
    words = words[1:] if words[:1] == ["kubectl"] else words
    return words[1:] if words and words[0].removeprefix(".venv/bin/") == "fairtime" else None


def _parse(name, *arguments):
    if name.startswith("-"):
        return None
    if name not in _CLI.commands:
        return "no such command"
    try:
        _CLI.commands[name].make_context(name, list(arguments))
    except typer.TyperException as error:
        return error.format_message()


def _needs_no_cluster(name, *arguments):
    return name.startswith("-") or name in ("validate", "simulate") or (name == "plan" and "--against" in arguments)


def _furnish(folder):
    """Copies, so that an example which writes leaves the checkout alone."""
    for name in ("examples", "policies"):
        shutil.copytree(CHECKOUT / name, folder / name)


@cache
def _run(*arguments):
    """With stand-ins for the reader's own files. Two pages may show one command, and a simulation takes a while."""
    with TemporaryDirectory() as folder, chdir(folder):
        _furnish(Path(folder))
        for own in (each for each in arguments if re.fullmatch(r"[\w-]+\.yaml", each)):
            shutil.copy(_MINIMAL, own)
        if arguments[0] == "simulate" and re.fullmatch(r"\w+", arguments[1]):
            _write_scenario(Path(arguments[1]))
        return fairtime(*(each.removeprefix("/tmp/") for each in arguments))


def _judge(arguments, shown):
    result = _run(*arguments)
    changes = arguments[0] == "plan" and result.returncode == 1
    if result.returncode and not changes:
        return f"exit {result.returncode}: {result.stderr}"
    printed = [line.split() for line in result.stdout.splitlines()]
    if missing := [line for line in shown.splitlines() if line != "…" and line.split() not in printed]:
        return f"it does not print {missing}, but:\n{result.stdout}"
    return None


def _write_scenario(folder):
    folder.mkdir(exist_ok=True)
    shutil.copy(_MINIMAL, folder / "budget.yaml")
    (folder / "scenario.yaml").write_text("days: 1\nhosts: [{count: 1, gpus: 8}]\n")
    (folder / "jobs.csv").write_text(
        "job,team,submit_s,duration_s,pods,gpus_per_pod,min_runtime_s\ntrain,research,0,600,1,8,300\n"
    )
