# PyTorch on two hosts, as a Kubeflow TrainJob, with the runtime that comes with Trainer.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 2h
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    image: registry.example.com/research/finetune:1.0
    command: [torchrun, finetune.py]
    numNodes: 2
    resourcesPerNode:
      requests: {cpu: 32, memory: 256Gi}
      limits: {nvidia.com/gpu: 8}
