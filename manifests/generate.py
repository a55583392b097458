"""Prints the rules files of this folder as one PrometheusRule."""

from pathlib import Path
from textwrap import indent

HEADER = """\
# Generated from the *.rules.yaml files beside it. After editing those, run:
#   python manifests/monitoring/generate.py > manifests/monitoring/prometheus-rule.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fairtime
  namespace: fairtime-system
  labels:
    app.kubernetes.io/name: fairtime
spec:
  groups:
"""

if __name__ == "__main__":
    files = sorted(Path(__file__).parent.glob("*.rules.yaml"))
    groups = (file.read_text().partition("\ngroups:\n")[2] for file in files)
    print(HEADER + indent("\n".join(groups), "  "), end="")
