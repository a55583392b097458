# A RayJob with two GPU workers. Its head and its submitter run on CPU hosts outside the pool.
#
# A stop deletes the whole Ray cluster, and the next turn runs the entrypoint again in a new one.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 2h
spec:
  entrypoint: python tune.py --resume
  shutdownAfterJobFinishes: true  # Kueue requires it.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      nodeSelector: {example.com/pool: cpu}  # A label of your CPU hosts.
      containers:
        - name: submitter
          image: registry.example.com/research/ray:1.0
          resources:
            requests: {cpu: 500m, memory: 512Mi}
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # No tasks on the head.
      template:
        spec:
          nodeSelector: {example.com/pool: cpu}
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
