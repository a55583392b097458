"""Looks one job up, with the caller's own rights: a name to a Dossier."""
