# Turns a bypass on while the controller is down, and off once it is back: see docs/tasks/outages.md.
# List this folder under `components` in an overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - deployment.yaml
