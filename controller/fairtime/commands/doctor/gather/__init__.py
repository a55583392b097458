"""Reads the facts, with the caller's rights. It changes nothing."""
