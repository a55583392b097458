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
