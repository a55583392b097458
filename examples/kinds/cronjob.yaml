# An evaluation on two hosts every night. Each night's Job waits for a turn of its own.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  annotations:
    fairtime.dev/min-runtime: 1h
spec:
  schedule: 0 2 * * *
  concurrencyPolicy: Forbid  # Or Jobs pile up in line while the cluster is busy.
  jobTemplate:
    metadata:
      labels:
        kueue.x-k8s.io/queue-name: research  # Here, because the CronJob's own labels do not reach its Jobs.
    spec:
      parallelism: 2
      completions: 2
      completionMode: Indexed
      backoffLimit: 0  # A stop counts as no failure.
      template:
        metadata:
          labels: {app: nightly}
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.37
              command: [sleep, "3600"]
              resources:
                limits: {nvidia.com/gpu: 8}
