# Four made-up days on 64 GPUs, for a first try. docs/tasks/simulator.md describes these files.
days: 4
warmupDays: 1  # Played, but left out of the figures.
restartSeconds: 120  # What a stopped job needs to get back to work.
hosts:
  - {pool: training, count: 8, gpus: 8}
