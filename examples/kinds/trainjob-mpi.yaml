# MPI on two hosts, as a Kubeflow TrainJob whose launcher runs on a CPU host outside the pool.
#
# An operator applies runtimes/mpi-cpu-launcher.yaml first.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: allreduce
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 3h
spec:
  runtimeRef: {name: mpi-cpu-launcher}
  trainer:
    numNodes: 2
    command: [mpirun, python, train.py]
