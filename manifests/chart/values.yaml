# With these values, the chart installs what `kubectl apply -k manifests` does, in the namespace of the release.

image:
  # No image is published: build the Dockerfile, and name your registry here, without a tag.
  repository: fairtime
  # By default the chart's appVersion. It may end in @sha256:<digest>.
  tag: ""
  pullPolicy: IfNotPresent

# No queued job starts while no replica holds the Lease, so a second one stands by.
replicas: 2

# Lets jobs start on plain Kueue quotas while the controller is down: see docs/tasks/outages.md.
watchdog:
  enabled: false
  # How long the controller may be silent, by default 5m, and how long it must then work again, by default 2m.
  after: ""
  steady: ""

prometheus:
  # The Prometheus that scrapes fairtime. Put an IPv6 address in brackets.
  url: http://prometheus-operated.monitoring.svc:9090

# A ServiceMonitor, the alerts and the Grafana dashboard.
monitoring:
  # true, false, or auto: only if the cluster has the Prometheus Operator.
  enabled: auto
  # For the ServiceMonitor and the PrometheusRule. kube-prometheus-stack selects them by the name of its own release.
  labels:
    release: kube-prometheus-stack
  # For the dashboard's ConfigMap. Grafana's sidecar selects it by these.
  dashboardLabels:
    grafana_dashboard: "1"
  # Where your people read docs/tasks/runbook.md. Each alert's runbook_url is this, with the alert's anchor.
  runbookUrl: https://git.example.com/fairtime/docs/tasks/runbook.md

admission:
  # The value of your globalDefault PriorityClass. Above it, a tenant's pod must be queued or never preempt.
  ordinaryPriority: 0
  # Makes each new job its submitter's. It needs Kubernetes 1.36, or 1.34 with the gate MutatingAdmissionPolicy.
  defaultUser: false

# For the controller alone. The lists are added to its own, and `resources` is laid over its own.
extraArgs: [] # such as --prometheus-token-file=/etc/prometheus/token
extraEnv: []
extraVolumeMounts: []
resources: {}
extraVolumes: []

# For the controller's pods, and the watchdog's.
imagePullSecrets: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# A class of your own, in place of the one that the chart makes.
priorityClassName: ""
