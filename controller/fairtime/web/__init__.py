"""The read-only page. It has no scripts: filters, folds and pages are links, so each view has an address."""

from fairtime.web.page import render_page, render_unready
from fairtime.web.picture import Picture, Sidelined

__all__ = ["Picture", "Sidelined", "render_page", "render_unready"]
