# For clusters with the Prometheus Operator. List this folder under `components` in an overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - prometheus-rule.yaml
configMapGenerator:
  - name: fairtime-dashboard
    namespace: fairtime-system
    files: [fairtime.json=dashboard.json] # Grafana's sidecar puts all dashboards in one folder, by these names.
    options:
      disableNameSuffixHash: true
      labels: {app.kubernetes.io/name: fairtime, grafana_dashboard: "1"}
