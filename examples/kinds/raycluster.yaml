# A Ray cluster to work in by hand. Its head asks for no particular host, so it runs in the pool beside the workers.
#
# It never finishes, and is charged until it is stopped or deleted. A stop ends the head too.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: workbench
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 3h
    fairtime.dev/notice: 15m
    fairtime.dev/resumable: "false"  # Or it would come back, empty, when nobody is there to use it.
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: head
            image: registry.example.com/research/ray:1.0
            resources:
              limits: {cpu: 4, memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpus
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: registry.example.com/research/ray:1.0
              resources:
                limits: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 8}
