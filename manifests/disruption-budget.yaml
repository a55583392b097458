apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fairtime
  namespace: fairtime-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # Or a replica that crashes would block the drain of its node.
  selector:
    matchLabels:
      app.kubernetes.io/name: fairtime
