# Keeps the BudgetTree in step with the folder `budget` of your repository. Install fairtime itself first.
# The queues that fairtime generates carry no tracking label or owner, so Argo CD leaves them alone.
# For it to know whether the tree is in force, add argocd-health.yaml to its settings.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: gpu-budget
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/gpu-budget.git
    targetRevision: main
    path: budget
  destination:
    server: https://kubernetes.default.svc
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions:
      - ServerSideApply=true # A large tree does not fit in the annotation that a client-side apply writes.
