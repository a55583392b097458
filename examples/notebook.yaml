# A notebook that comes back by itself after a stop.
#
#   kubectl apply -f examples/notebook.yaml
#   kubectl logs notebook-0               # the address to open, with its token
#   kubectl port-forward notebook-0 8888
#
# What survives a stop: the files in /home/jovyan, so saved notebooks, data, and what `pip install --user` installed.
# What does not: kernels and their variables, GPU memory, terminals, the token, and files anywhere else.
#
# It is charged for its GPU whether or not a cell is running. To give the GPU back and keep the files:
#
#   kubectl scale statefulset notebook --replicas=0
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notebook
spec:
  # The storage class must be one that every host of the pool can mount: the pod may come back on any of them.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: notebook
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 4h
    fairtime.dev/notice: 15m
spec:
  replicas: 1
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      securityContext:
        fsGroup: 100  # The image's group `users`, so that it can write to the volume.
      containers:
        - name: jupyter
          image: quay.io/jupyter/pytorch-notebook:cuda12-latest
          ports:
            - containerPort: 8888
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: home, mountPath: /home/jovyan}
            - {name: fairtime, mountPath: /etc/fairtime}
      volumes:
        - name: home
          persistentVolumeClaim: {claimName: notebook}
        # In a cell, `!head /etc/fairtime/*` shows both times. stop-at is empty until notice is given.
        - name: fairtime
          downwardAPI:
            items:
              - path: protected-until
                fieldRef: {fieldPath: "metadata.annotations['fairtime.dev/protected-until']"}
              - path: stop-at
                fieldRef: {fieldPath: "metadata.annotations['fairtime.dev/stop-at']"}
