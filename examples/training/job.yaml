# A training run that takes as many turns as it needs.
#
# What survives a stop: the last checkpoint on the volume. The pod, its memory and its other files do not.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
spec:
  # The storage class must be one that every host of the pool can mount: the job may resume on any of them.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 1h
    fairtime.dev/notice: 5m  # Long enough to write a checkpoint, plus a minute or two for the file to change.
spec:
  backoffLimit: 2  # For crashes. A stop uses none of these.
  template:
    metadata:
      labels: {app: train}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60
      containers:
        - name: main
          image: python:3.12-slim
          # No shell in between, so that SIGTERM reaches the script.
          command: [python, -u, /app/train.py]
          args: [--checkpoint=/checkpoints/state.json, --stop-at-file=/etc/fairtime/stop-at]
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: script, mountPath: /app}
            - {name: checkpoints, mountPath: /checkpoints}
            - {name: fairtime, mountPath: /etc/fairtime}  # With subPath, the file would never change.
      volumes:
        - name: script
          configMap: {name: train}
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
        - name: fairtime
          downwardAPI:
            items:
              - path: stop-at
                fieldRef: {fieldPath: "metadata.annotations['fairtime.dev/stop-at']"}
