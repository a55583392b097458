apiVersion: v1
kind: Service
metadata:
  name: fairtime-metrics
  namespace: fairtime-system
spec:
  selector:
    app.kubernetes.io/name: fairtime
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
