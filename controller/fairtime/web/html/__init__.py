"""Pages and charts that stand alone: inline styles and SVG, no scripts, and nothing fetched."""
