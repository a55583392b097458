apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: fairtime-controller
description: For fairtime's controller, without which no queued job starts.
value: 1000000000 # The most that Kubernetes allows outside its own classes.
preemptionPolicy: Never # Or a replica, or any pod that names this class, could evict a job inside its window.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: fairtime-placeholder
description: For the pods with which fairtime asks an autoscaler for hosts.
value: -1 # It gives way to any job. cluster-autoscaler adds no host for a pod below -10.
preemptionPolicy: Never
