"""The controller on the real stack: how fast it answers, and what it writes."""
