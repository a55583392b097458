# The runtime of ../trainjob-mpi.yaml. Its launcher only runs mpirun, so it needs no GPU and no host of the pool.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: mpi-cpu-launcher
spec:
  mlPolicy:
    numNodes: 1
    mpi: {mpiImplementation: OpenMPI, numProcPerNode: 8, runLauncherAsNode: false}
  template:
    spec:
      network: {publishNotReadyAddresses: true}
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
        - name: launcher
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  nodeSelector: {example.com/pool: cpu}  # A label of your CPU hosts.
                  containers:
                    - name: node
                      image: registry.example.com/research/mpi:1.0
                      resources:
                        requests: {cpu: 1, memory: 2Gi}
        - name: node
          template:
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: registry.example.com/research/mpi:1.0
                      command: [/usr/sbin/sshd, -De]
                      resources:
                        requests: {cpu: 32, memory: 256Gi}
                        limits: {nvidia.com/gpu: 8}
