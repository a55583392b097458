"""Sick hosts, from signal to drain."""
