# PyTorch on two hosts, as a JobSet.
#
# A stop ends every pod, and the next turn starts them all again: the script must resume from its own checkpoint.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 4h
    fairtime.dev/notice: 10m
spec:
  failurePolicy:
    maxRestarts: 3  # For crashes. A stop uses none of these.
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 120
              containers:
                - name: main
                  image: registry.example.com/research/pretrain:1.0
                  command: [torchrun]
                  args:
                    - --nnodes=2
                    - --nproc-per-node=8
                    - --rdzv-backend=c10d
                    - --rdzv-endpoint=pretrain-workers-0-0.pretrain:29400
                    - train.py
                  resources:
                    requests: {cpu: 32, memory: 256Gi}
                    limits: {nvidia.com/gpu: 8}
                  volumeMounts:
                    - {name: shm, mountPath: /dev/shm}
              volumes:
                - name: shm
                  emptyDir: {medium: Memory}
