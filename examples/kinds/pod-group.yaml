# Two plain pods that start together. Submit them with `kubectl create -f`.
#
# A stop deletes the pods, and nothing makes them again. The group keeps its Workload: run the same command, and it is
# back in line. Hence generateName, since Kueue keeps each stopped pod until another has replaced it.
apiVersion: v1
kind: Pod
metadata:
  generateName: pair-head-
  labels:
    app: pair
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/pod-group-name: pair
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
    fairtime.dev/min-runtime: 1h  # The same on every pod.
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "3600"]
      resources:
        limits: {nvidia.com/gpu: 8}
        requests: {cpu: 4}
---
apiVersion: v1
kind: Pod
metadata:
  generateName: pair-worker-
  labels:
    app: pair
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/pod-group-name: pair
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
    fairtime.dev/min-runtime: 1h
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "3600"]
      resources:
        limits: {nvidia.com/gpu: 8}
