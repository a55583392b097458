"""The files in requirements/, against pyproject.toml."""

import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from e2e.stack.tools import CHECKOUT

PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
DECLARED = {
    "runtime": PROJECT["dependencies"],
    "dev": PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"],
}


def lines(lock):
    return (CHECKOUT / "requirements" / f"{lock}.txt").read_text().splitlines()


def applying(texts, extras=()):
    """Those that hold for this Python on this system."""
    for each in map(Requirement, texts):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield each


@pytest.mark.parametrize("lock", DECLARED)
def test_each_line_is_one_exact_version_and_names_no_registry(lock):
    """An option such as --index-url is no requirement, so it fails to parse."""
    for line in lines(lock):
        pin = Requirement(line)

        assert [each.operator for each in pin.specifier] == ["=="], line
        assert not set("*/") & set(line), line


@pytest.mark.parametrize("lock", DECLARED)
def test_a_lock_holds_what_is_declared_and_what_that_needs_and_no_more(lock):
    pins = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in applying(lines(lock))}
    waiting, met = list(applying(DECLARED[lock])), set()

    while waiting:
        need = waiting.pop()
        name = canonicalize_name(need.name)
        assert name in pins, f"requirements/{lock}.txt lacks {need}"
        assert need.specifier.contains(pins[name], prereleases=True), f"{name}=={pins[name]} does not meet {need}"
        assert metadata.version(name) == pins[name], f"{name} is not installed as locked: run the tests through make"
        if (name, *need.extras) not in met:
            met.add((name, *need.extras))
            waiting += applying(metadata.requires(name) or (), need.extras)

    assert pins.keys() == {name for name, *_ in met}


def test_the_build_backend_is_locked_too():
    for pin in map(Requirement, PYPROJECT["build-system"]["requires"]):
        assert [each.operator for each in pin.specifier] == ["=="], pin


def test_the_tests_run_on_the_versions_that_are_shipped():
    def versions(lock):
        return {line.partition(";")[0].strip() for line in lines(lock)}

    assert versions("runtime") <= versions("dev")
