"""The read-only web page, and the templates and charts that it shares with the simulator's report."""

from fairtime.web.page import PageData, Sidelined, render_page, render_unready

Picture = PageData
"""Its name in 0.2.0."""

__all__ = ["PageData", "Picture", "Sidelined", "render_page", "render_unready"]
