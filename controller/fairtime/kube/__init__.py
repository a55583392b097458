"""A small client for Kubernetes. Nothing here knows about budgets or Kueue's rules.

`kinds` names the kinds of object, `api` makes requests, `informer` keeps a local copy current, and `lease` elects the
replica that writes.
"""
