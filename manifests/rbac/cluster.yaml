# What the controller may do anywhere. It stops jobs only through Kueue, so it cannot suspend one or delete its pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairtime
rules:
  - apiGroups: [fairtime.dev]
    resources: [budgettrees]
    verbs: [list, watch]
  - apiGroups: [fairtime.dev]
    resources: [budgettrees/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]

  # Where a job's volumes let it run.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]

  # What Kueue adds to a pod's size: default requests, and overhead.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]

  # The devices that hosts offer through DRA, that jobs ask for, and that pods hold.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]

  # How many of a service's replicas may be stopped.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]

  # Why a job's pods were refused, when a changed quota lets it try again, and what an autoscaler says.
  - apiGroups: [""]
    resources: [events, resourcequotas]
    verbs: [list, watch]

  # Whether the shield against evictions is in place.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [fairtime-shield]
    verbs: [list, watch]

  # The annotation that gives a job notice of its stop, the deadline of a pod that its group has left behind, and the
  # labels of a guaranteed replica that is being replaced.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]

  # The record, taint and label of a sick host, and the annotations that keep an autoscaler from a busy one.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]

  # Priorities, and the answers at the gate.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status, admissionchecks/status]
    verbs: [patch]

  # The priority of a job that has no fairtime.dev/priority.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    verbs: [list, watch]

  # What it generates from the tree.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, topologies]
    verbs: [list, watch, create, patch, delete]

  # The owners of Workloads, because Kueue does not copy a job's annotations to its Workload. A job that lists
  # pools is moved by its queue label, and the policy fairtime-moves refuses any other patch.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs] # its annotations count for its Jobs
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch, patch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch, patch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [list, watch, patch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [list, watch, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch, patch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairtime
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fairtime
subjects:
  - kind: ServiceAccount
    name: fairtime
    namespace: fairtime-system
