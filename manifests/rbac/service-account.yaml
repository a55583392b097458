apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairtime
  namespace: fairtime-system
