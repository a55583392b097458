"""Scenarios and schedules as files."""

from fairtime.simulator.files.load import load_scenario
from fairtime.simulator.files.script import is_script, load_script
from fairtime.simulator.files.write import write_scenario, write_schedule

__all__ = ["is_script", "load_scenario", "load_script", "write_scenario", "write_schedule"]
