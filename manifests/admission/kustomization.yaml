apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # These refuse a job at `kubectl apply` that the gate would refuse later. There are two because a policy that
  # takes the BudgetTree as its parameter is skipped while no tree exists.
  - syntax.yaml
  - limits.yaml
  # This only warns.
  - edits.yaml
  # These keep tenants from cheating: see docs/concepts/security.md.
  - workloads.yaml
  - pods.yaml
  - marks.yaml
  - users.yaml
  - custody.yaml
  - deletions.yaml
  # This keeps Kueue from breaking a window.
  - shield.yaml
  # This keeps the controller to the one change that it makes to a job.
  - moves.yaml
components:
  - scope
patches:
  - path: submissions.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: fairtime-(syntax|limits|edits)}
  - path: marks.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: fairtime-(marks|users)}
  - path: tenants.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: fairtime-(workloads|pods|marks|users|custody|deletions)}
  - path: pods.patch.yaml
    target: {kind: ValidatingAdmissionPolicy, name: fairtime-pods}
