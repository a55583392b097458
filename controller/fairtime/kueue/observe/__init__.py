"""From the cluster's objects to the policy's Snapshot, in three steps.

1. Each object is cut down, as it arrives, to what fairtime acts on: `nodes`, `pods`, `workloads`, `owners`, `volumes`
   and `environment`, with the help of `fields`. `cluster` holds them all.
2. `jobs` turns each Workload into a job, or into the reason why it cannot be one. `placement` and `affinity` find its
   size and its possible hosts, and `setbacks` finds the jobs whose pods did not start. `changes` says which
   Workloads need that again.
3. `hosts` works out what each host has to give, and `supply` how requests for new ones fare, from the `autoscaler`'s
   Events.
4. `snapshot` puts those together with the `lines`, and is the way in.
"""
