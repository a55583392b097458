# Two pods of 8 GPUs for the team research, protected for an hour.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: research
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
