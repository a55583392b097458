# A model that is served from two hosts, as a LeaderWorkerSet.
#
# Each replica, a leader with its workers, takes its turns apart from the others.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: judge
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    fairtime.dev/min-runtime: 6h
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      spec:
        containers:
          - name: server
            image: registry.example.com/research/serve:1.0
            args: [--hosts=$(LWS_GROUP_SIZE), --port=8080]
            ports: [{containerPort: 8080}]
            resources:
              requests: {cpu: 32, memory: 256Gi}
              limits: {nvidia.com/gpu: 8}
    workerTemplate:
      spec:
        containers:
          - name: shard
            image: registry.example.com/research/serve:1.0
            args: [--join=$(LWS_LEADER_ADDRESS)]
            resources:
              requests: {cpu: 32, memory: 256Gi}
              limits: {nvidia.com/gpu: 8}
