"""Prometheus, scraping ports on loopback once a second."""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import requests
import yaml

from e2e.stack.access import write_private
from e2e.stack.component import Component
from e2e.stack.ports import LOOPBACK, free_port
from e2e.stack.web import direct_session


class Prometheus:
    def __init__(self, programs: Path, state: Path) -> None:
        self._binary = programs / "prometheus"
        self._folder = state / "prometheus"
        self._folder.mkdir()
        self._address = f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{self._address}"
        self.labels: dict[int, Mapping[str, str]] = {}
        """By port, what is added to each series of a target."""
        self.set_targets(())
        self.set_rules(())

    def component(self) -> Component:
        discovery = {"files": ["targets.json"], "refresh_interval": "1s"}
        settings = {
            "global": {"scrape_interval": "1s", "scrape_timeout": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "fairtime", "file_sd_configs": [discovery]}],
        }
        config = self._folder / "prometheus.yaml"
        config.write_text(yaml.safe_dump(settings))
        flags = [
            f"--config.file={config}",
            f"--storage.tsdb.path={self._folder / 'data'}",
            f"--web.listen-address={self._address}",
        ]
        return Component("prometheus", [self._binary, *flags], self.is_scraping)

    def set_targets(self, ports: Iterable[int]) -> None:
        self.ports = frozenset(ports)
        groups = [{"targets": [f"{LOOPBACK}:{port}"], "labels": self.labels.get(port, {})} for port in self.ports]
        write_private(self._folder / "targets.json", json.dumps(groups))

    def set_rules(self, files: Iterable[Path]) -> None:
        """They take effect at its next start."""
        groups = [group for file in files for group in yaml.safe_load(file.read_text())["groups"]]
        (self._folder / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))

    def is_scraping(self) -> bool:
        """Whether it answers queries, and has taken up exactly the targets that were set."""
        try:
            with direct_session() as session:
                response = session.get(f"{self.url}/api/v1/targets", timeout=2)
            response.raise_for_status()
        except requests.RequestException:
            return False
        return {each["labels"]["instance"] for each in response.json()["data"]["activeTargets"]} == self._targets()

    def values(self, query: str) -> list[float]:
        with direct_session() as session:
            response = session.get(f"{self.url}/api/v1/query", params={"query": query}, timeout=10)
        response.raise_for_status()
        return [float(row["value"][1]) for row in response.json()["data"]["result"]]

    def erase(self) -> None:
        shutil.rmtree(self._folder / "data")

    def _targets(self) -> set[str]:
        return {f"{LOOPBACK}:{port}" for port in self.ports}
