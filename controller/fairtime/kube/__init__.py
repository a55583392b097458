"""Requests, watches and the Lease. Nothing here knows about budgets."""
