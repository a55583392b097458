"""The shipped rules."""

import yaml

from e2e.stack.tools import CHECKOUT

FOLDER = CHECKOUT / "manifests" / "monitoring"
FILES = sorted(FOLDER.glob("*.rules.yaml"))
GROUPS = [group for file in FILES for group in yaml.safe_load(file.read_text())["groups"]]
RULES = [rule for group in GROUPS for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
