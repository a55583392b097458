# Two pods of 8 GPUs for the team product, protected for an hour.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: product
  labels:
    kueue.x-k8s.io/queue-name: product
  annotations:
    fairtime.dev/min-runtime: 1h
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
