apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairtime-watchdog
  namespace: fairtime-system
  labels: &labels
    app.kubernetes.io/name: fairtime-watchdog # Not the controller's, which its Service and disruption budget select.
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: fairtime-watchdog
      priorityClassName: fairtime-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        # It is of no use on the node that takes the controller down.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: fairtime
      containers:
        - name: watchdog
          image: fairtime:0.2.0
          imagePullPolicy: IfNotPresent
          command: [fairtime]
          args:
            - watchdog
            - --namespace=$(POD_NAMESPACE)
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          resources:
            # It reads every Workload when it acts, and one Lease otherwise.
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
