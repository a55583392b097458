"""Benchmarks, one to a module or package, each run as `python -m bench.NAME`. What they share is in `common`."""
