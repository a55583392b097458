"""The pages that list things, against the things."""

import re
import tomllib

from docs.generate import COMMAND, PAGE, cli_reference
from docs.plot import PLOT, plot, targets
from e2e.stack.tools import CHECKOUT
from fairtime.model.plan import Rule
from fairtime.model.reasons import Code
from tests.unit.docs.pages import page

DOCS = CHECKOUT / "docs"


def test_the_cli_reference_is_what_the_commands_generate():
    assert PAGE.read_text() == cli_reference(), f"run: {COMMAND}"


def test_the_page_on_turns_has_every_rule_and_the_targets_that_the_policy_gives():
    text, example = page("concepts/turns.md").text, targets({"vision": 5616, "speech": 5136})

    assert re.findall(r"(?m)^\| `([A-Z]\w+)` \|", text) == list(Rule)
    assert f"are **{example['vision']:.0f}** and **{example['speech']:.0f}**" in text
    assert PLOT.read_text() == plot(), f"run: {COMMAND}"


def test_the_index_lists_every_page():
    assert set(page("README.md").links) >= {str(path.relative_to(DOCS)) for path in DOCS.glob("*/*.md")}


def test_the_page_of_reasons_has_every_code_and_no_other():
    listed = re.findall(r"(?m)^\| `([A-Z]\w+)` \|", page("reference/reasons.md").text)

    assert set(listed) == set(Code)


def test_the_diagram_of_the_layers_is_the_contract_that_is_checked():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = next(each["layers"] for each in contracts if each.get("containers") == ["fairtime"])
    (diagram,) = [block for block in page("concepts/architecture.md").blocks("mermaid") if block.startswith("block")]

    rows = [" | ".join(names) for line in diagram.splitlines() if (names := re.findall(r"(\w+):\d", line))]

    assert ["cli", *rows] == layers


def test_the_page_of_metrics_has_every_metric_and_no_other():
    source = "".join(file.read_text() for file in (CHECKOUT / "controller").rglob("*.py"))
    first_cells = "".join(re.findall(r"(?m)^\| (`.*?) \|", page("reference/metrics.md").text))

    listed = {name.removesuffix("_total") for name in re.findall(r"`(\w+)`", first_cells)}

    assert listed == set(re.findall(r'"fairtime_(\w+)"', source))
