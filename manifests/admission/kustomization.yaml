# Refuses a job at `kubectl apply` that the gate would refuse later. There are two policies because one that
# takes the BudgetTree as its parameter is skipped while no tree exists.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - syntax.yaml
  - limits.yaml
patches:
  - path: scope.patch.yaml
    target: {kind: ValidatingAdmissionPolicy}
