# Keeps the BudgetTree in step with the folder `budget` of your repository. Install fairtime itself first.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: gpu-budget
  namespace: flux-system
spec:
  interval: 1m
  url: https://git.example.com/platform/gpu-budget.git
  ref: {branch: main}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: gpu-budget
  namespace: flux-system
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: gpu-budget}
  path: ./budget
  prune: true
  wait: true # Until the controller has put this very version in force. An invalid tree fails the sync at once.
  timeout: 2m
