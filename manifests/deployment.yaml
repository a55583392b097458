apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairtime
  namespace: fairtime-system
spec:
  # No queued job starts while no replica holds the Lease, so a second one stands by.
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: fairtime
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fairtime
    spec:
      serviceAccountName: fairtime
      priorityClassName: fairtime-controller
      enableServiceLinks: false # They would set FAIRTIME_* variables that look like settings.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fairtime
      containers:
        - name: controller
          image: fairtime:0.2.0
          imagePullPolicy: IfNotPresent
          command: [fairtime]
          args:
            - run
            - --namespace=$(POD_NAMESPACE)
            - --listen=:8080
            - --web=127.0.0.1:8081 # It shows every team's jobs, so only `kubectl port-forward` reaches it.
            - --prometheus-url=$(PROMETHEUS_URL)
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # The Prometheus that scrapes fairtime. This is where the Prometheus Operator usually serves it.
            - name: PROMETHEUS_URL
              value: http://prometheus-operated.monitoring.svc:9090
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            # No CPU limit: a throttled leader renews its Lease late.
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # The Kubernetes clients pass certificates to TLS as temporary files.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
