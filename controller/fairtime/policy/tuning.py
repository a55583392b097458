"""Every constant of the policy, with its unit and its reason.

Times are parts of the tree's usage window or window cap, so that a trial with time compressed behaves as a lab does.
"""

# Targets
HORIZON = 1 / 7
"""Of the usage window. Targets level usage over this time: a day. Sooner, and GPUs would change hands all the time."""
FLOOR = 1 / 2
"""Of a budget's ideal. Its target is never less, so past usage slows a team but does not shut it out."""
OWED_PART = 1 / 2
"""Of a job. That much must fit under its team's target, so that a target is rounded to the nearest whole job."""

# Stops
RESPITE = 1 / 8
"""Of the window cap. A stopped job takes only free and spare GPUs for this long, which ends most chains of stops."""
INSIST_AFTER = 1 / 4
"""Of the window cap. An owed job waits this long for room to come by itself before it stops jobs that are owed too."""
RERUN_PATIENCE = 3
"""In window caps: how long a job that has had a turn waits for a teammate. Such swaps only cost the team restarts."""
OVERRUN = 1 / 32
"""Of the window cap: by how much an expected runtime may be off, before a job loses its place for that."""
DEBUG_OF_POOL = 1 / 4
"""Of the pool: the debug jobs that go first for a team that has used less than its share. It lets a sweep through."""

DISRUPTION_LIMIT = 1 / 16
"""Of the window cap: how long a PodDisruptionBudget can put off a stop. A replacement has that long to get ready."""
GUARANTEED_DRAIN = 5 / 4
"""In window caps: how long a guaranteed job may stay on a sick host. Room comes within one; the rest is to start."""
INTRUDE_AFTER = 1 / 16
"""Of the window cap: how much longer a guaranteed job waits for other GPUs, rather than take a dated reservation's."""

# Racks
PREFERENCE_WAIT = 4
"""In windows of the job's own, and at most a cap: how long it waits for the domain that it prefers."""

# Reservations
MOST_RESERVATIONS = 16
"""In a pool. Each is looked at in every cycle, and more of them gain nothing."""
RESERVED_OF_POOL = 1 / 2
"""Of the pool, unless one job needs more. Reserved hosts take only short jobs, so the rest must stay open."""
SHUT_OUT = 2
"""In window caps. A team that holds nothing, and has a job that has waited this long, goes first among owed jobs."""
HANDOVER_OF_CAP = 1 / 30
"""Of the window cap: the most that is allowed for a handover. It matters only where the cap is seconds."""
LATE_HANDOVERS = 3
"""In handovers: how late a reserved start may run before other hosts are sought for it."""
DATED_HORIZON = 2
"""In window caps: how early a dated reservation gets its hosts. A start is reserved a cap ahead, and lasts another."""
NOTICE_DELIVERY = 1.0
"""In seconds, for a notice to reach a job's pods."""

# Handovers
SILENT_TIMEOUTS = 10
"""In handover timeouts. A Kueue that does not answer is probably restarting, and gets this long."""
LONGEST_PAUSE = 300.0
"""In seconds. A job that Kueue refused is tried again within this time."""

# Kueue's weights
LEAST_WEIGHT = 0.01
"""A budget's weight is never zero, which marks the spare queue."""
MOST_HALVINGS = 8
"""Of a weight, for usage above the share. It keeps the weight a number that Kueue can read."""

# The work of one cycle
LOOK_AGAIN = 1 / 128
"""Of the window cap: the longest between two cycles. It is well under the least of the parts above."""
SHORTEST_REST = 0.5
"""In seconds: the least that this comes to, where the cap is seconds."""
MOST_STARTS = 100
"""In a pool. Kueue would carry out no more at once."""
MOST_LOOKS = 40_000
"""At running jobs and hosts, after which a cycle that has a start to make leaves the rest to the next one."""
LOOKS_FOR_REASONS = 8_000
"""Likewise, after which it tells no more jobs when the windows in their way end. `explain` estimates their starts."""
CLOSE_LOOK = 20
"""In looks: what it takes to work out how to clear one host."""
OWN_REASONS = 3
"""Waiting jobs of each user that get a reason of their own. Those behind share one, which saves a write for each."""
