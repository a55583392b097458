# All that `fairtime bypass` needs. It can patch any pod and Workload, and makes or deletes nothing outside its namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairtime-watchdog
  namespace: fairtime-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairtime-watchdog
rules:
  # The shares, and the GPUs that they are of.
  - apiGroups: [fairtime.dev]
    resources: [budgettrees]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, localqueues, resourceflavors, topologies]
    verbs: [get, list]

  # Quotas and the gate, each job's pin, hold and priority, and the condition Ready.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, workloads]
    verbs: [list, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [patch]
  - apiGroups: [fairtime.dev]
    resources: [budgettrees/status]
    verbs: [patch]

  # To withdraw a notice, on which a job might exit.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]

  # The priority that a job had of its own.
  - apiGroups: [kueue.x-k8s.io, scheduling.k8s.io]
    resources: [workloadpriorityclasses, priorityclasses]
    verbs: [get]

  # The window and the user of a job that is to be charged.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [get]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairtime-watchdog
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fairtime-watchdog
subjects:
  - kind: ServiceAccount
    name: fairtime-watchdog
    namespace: fairtime-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairtime-watchdog
  namespace: fairtime-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fairtime]
    verbs: [get, update]
  # The last good tree, and the daily totals.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch]
  # The placeholders that ask an autoscaler for hosts.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairtime-watchdog
  namespace: fairtime-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairtime-watchdog
subjects:
  - kind: ServiceAccount
    name: fairtime-watchdog
    namespace: fairtime-system
