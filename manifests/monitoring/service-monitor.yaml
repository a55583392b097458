apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: fairtime
  namespace: fairtime-system
  labels:
    app.kubernetes.io/name: fairtime
    release: kube-prometheus-stack # By default, that chart reads only what carries the name of its own release.
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fairtime
  endpoints:
    - port: metrics
      path: /metrics
      interval: 30s
      # Usage is read back by fairtime's own labels, which a target label of the same name would otherwise replace.
      honorLabels: true
