"""Budgets of GPU time for teams on Kubernetes with Kueue."""
