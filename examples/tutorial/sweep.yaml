# Two pods of 8 GPUs for the team product, protected for only 30 seconds.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: product
  labels:
    kueue.x-k8s.io/queue-name: product
  annotations:
    fairtime.dev/min-runtime: 30s
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "7200"]
          resources:
            limits: {nvidia.com/gpu: 8}
