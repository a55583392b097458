"""The controller on the real stack: how fast it answers, what it writes, and how much memory it takes."""
