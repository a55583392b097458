"""Daily totals, one ConfigMap a day."""
