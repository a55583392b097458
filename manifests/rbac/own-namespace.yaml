# What the controller may do in its own namespace only.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairtime
  namespace: fairtime-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fairtime]
    verbs: [get, update]
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch, delete]
  # The placeholders that ask an autoscaler for hosts.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairtime
  namespace: fairtime-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairtime
subjects:
  - kind: ServiceAccount
    name: fairtime
    namespace: fairtime-system
