"""Watches in, a snapshot out; a plan in, the fewest writes out."""
