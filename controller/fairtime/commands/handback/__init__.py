"""Handing the queues back to Kueue, which `uninstall` does for good and `bypass` for a while.

`steps` decides what must change on each object, and `procedure` takes those steps in a safe order.
"""
