# Adds the budgets to the built-in role `view`, and so to `edit` and `admin`.
# A BudgetTree has no namespace, so a RoleBinding does not reach it: bind this role to researchers cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairtime-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [fairtime.dev]
    resources: [budgettrees]
    verbs: [get, list, watch]
  # A command that is not told the controller's namespace looks for its Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fairtime]
    verbs: [get, list]
  # `fairtime jobs` and `explain` read the controller's snapshot. It names every job and its user, in any namespace.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [fairtime-snapshot]
    verbs: [get]
---
# Adds Workloads, which hold each job's reason, to `view`. Kueue's own roles are not part of it.
# This one stands apart because a Workload copies its job's pod template: do not bind it cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairtime-view-jobs
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, workloads]
    verbs: [get, list, watch]
---
# Every command reads the controller's Lease, to say so if it is down or bypassed. That must work for someone whose
# rights end at their namespace too. The Lease has a pod's name, some times, and the reason for a bypass.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairtime-view-lease
  namespace: fairtime-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fairtime]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairtime-view-lease
  namespace: fairtime-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairtime-view-lease
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
