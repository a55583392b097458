"""Files as people, editors and kubectl write them."""

import codecs
import json

import pytest
import yaml

from tests.unit.budget.support import REPO, file_with

PLAIN = (REPO / "policies/minimal.yaml").read_text()
DATA = yaml.safe_load(PLAIN)
NAMESPACE = "apiVersion: v1\nkind: Namespace\nmetadata: {name: research}\n"
STORED = DATA | {"metadata": {"name": "minimal", "uid": "1", "generation": 3}, "status": {"conditions": []}}

SAME_FILE = {
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "BOM": codecs.BOM_UTF8 + PLAIN.encode(),
    "UTF-16": PLAIN.encode("utf-16"),
    "a legacy accent in a comment": f"# Équipes\n{PLAIN}".encode("cp1252"),
    "comments": PLAIN.replace("\n", "  # share: 9\n"),
    "trailing space": PLAIN.replace("\n", " \n").rstrip("\n"),
    "markers": f"---\n{PLAIN}...\n",
    "several documents": f"{NAMESPACE}---\n---\n{PLAIN}---\n{NAMESPACE}---\n",
    "quoted numbers": PLAIN.replace("share: 3", 'share: "3"').replace("share: 1", "share: '1.0'"),
    "empty fields": PLAIN.replace("share: 3", "share: 3\n      parent:") + "  policy:\n",
    "JSON": json.dumps(DATA, indent="\t"),
    "kubectl get": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [STORED]}),
}


@pytest.mark.parametrize("form", SAME_FILE)
def test_the_same_tree(load, form):
    assert load(SAME_FILE[form]) == load(PLAIN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lines_are_counted_from_the_top_of_a_windows_file(refused, encoding):
    text = f"{NAMESPACE}---\n{file_with('{name: a, share: lots}')}".replace("\n", "\r\n")

    refused(text.encode(encoding), 12, "'lots' is not a share", "write a number")


def test_anchors_and_merges(load):
    short = file_with(
        "&team {name: a, share: 2, namespaces: &shared [sandbox]}",
        "{<<: *team, name: b}",
        "{name: c, share: 1, namespaces: *shared}",
    )
    long = file_with(
        "{name: a, share: 2, namespaces: [sandbox]}",
        "{name: b, share: 2, namespaces: [sandbox]}",
        "{name: c, share: 1, namespaces: [sandbox]}",
    )

    assert load(short) == load(long)


@pytest.mark.parametrize(
    ("first", "second"),
    [("25%", "75%"), ("25 %", "'75%'"), ("0.25", ".75"), ("'0.25'", "0.75"), ("1", "+3"), ("1e3", "3_000")],
)
def test_a_quarter(load, first, second):
    tree = load(file_with(f"{{name: a, share: {first}}}", f"{{name: b, share: {second}}}"))

    assert tree.pool_share["a"] == 0.25


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("7d", 604_800), ("168h", 604_800), ("90m", 5400), ("1h30m", 5400), ("1.5h", 5400), ("'45s'", 45)],
)
def test_durations(load, text, seconds):
    assert load(file_with(policy=f"usageWindow: {text}")).rules.usage_window == seconds


@pytest.mark.parametrize(
    ("typed", "name"), [('"no"', "no"), ("'2030'", "2030"), ("!!str on", "on"), ("2030-01-01", "2030-01-01")]
)
def test_names_that_look_like_something_else(load, typed, name):
    assert load(file_with(f"{{name: {typed}, share: 1}}")).teams == (name,)
