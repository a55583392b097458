"""The assessments of one scenario, by policy, as text and as a page."""

from fairtime.simulator.report.page import render_page
from fairtime.simulator.report.terminal import render_text

__all__ = ["render_page", "render_text"]
