{{/* Empty unless the objects for Prometheus and Grafana are wanted. */}}
{{- define "fairtime.monitored" }}
  {{- $choice := toString .Values.monitoring.enabled }}
  {{- if or (eq $choice "true") (and (eq $choice "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) -}}
    yes
  {{- end }}
{{- end }}

{{/* This and those below change .object in place. */}}
{{- define "fairtime.overlay" }}
  {{- $kind := .object.kind }}
  {{- if eq $kind "CustomResourceDefinition" }}{{ include "fairtime.crd" . }}{{ end }}
  {{- if eq $kind "Deployment" }}
    {{- include "fairtime.pods" . }}
    {{- include (eq .object.metadata.name "fairtime-watchdog" | ternary "fairtime.watchdog" "fairtime.controller") . }}
  {{- end }}
  {{- if eq $kind "ValidatingAdmissionPolicy" }}{{ include "fairtime.policy" . }}{{ end }}
  {{- if hasPrefix "MutatingAdmissionPolicy" $kind }}{{ include "fairtime.stable" . }}{{ end }}
  {{- if has $kind (list "PrometheusRule" "ServiceMonitor") }}{{ include "fairtime.selected" . }}{{ end }}
  {{- if eq $kind "PrometheusRule" }}{{ include "fairtime.runbook" . }}{{ end }}
  {{- if eq $kind "ConfigMap" }}{{ include "fairtime.dashboard" . }}{{ end }}
{{- end }}

{{/* Helm never upgrades what is in crds/, so the CRD is a template. Deleting it would delete the BudgetTree. */}}
{{- define "fairtime.crd" }}
  {{- $_ := merge .object.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}

{{- define "fairtime.pods" }}
  {{- $pod := .object.spec.template }}
  {{- $container := first $pod.spec.containers }}
  {{- $image := .Values.image }}
  {{- $_ := set $container "image" (printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion)) }}
  {{- $_ = set $container "imagePullPolicy" $image.pullPolicy }}
  {{- with .Values.podLabels }}{{ $_ = merge $pod.metadata.labels . }}{{ end }}
  {{- with .Values.podAnnotations }}{{ $_ = set $pod.metadata "annotations" . }}{{ end }}
  {{- range $field := list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
    {{- with get $.Values $field }}{{ $_ = set $pod.spec $field . }}{{ end }}
  {{- end }}
{{- end }}

{{/* With no controller wanted, as before an uninstall, it has nothing to watch. */}}
{{- define "fairtime.watchdog" }}
  {{- $container := first .object.spec.template.spec.containers }}
  {{- $_ := set .object.spec "replicas" (min 1 .Values.replicas) }}
  {{- range $flag := list "after" "steady" }}
    {{- with get $.Values.watchdog $flag }}
      {{- $_ = set $container "args" (append $container.args (printf "--%s=%s" $flag .)) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "fairtime.controller" }}
  {{- $pod := .object.spec.template }}
  {{- $container := first $pod.spec.containers }}
  {{- $_ := set .object.spec "replicas" .Values.replicas }}
  {{- with .Values.extraVolumes }}{{ $_ = set $pod.spec "volumes" (concat $pod.spec.volumes .) }}{{ end }}
  {{- range $container.env }}
    {{- if eq .name "PROMETHEUS_URL" }}{{ $_ = set . "value" $.Values.prometheus.url }}{{ end }}
  {{- end }}
  {{- range $field, $value := dict "args" "extraArgs" "env" "extraEnv" "volumeMounts" "extraVolumeMounts" }}
    {{- with get $.Values $value }}{{ $_ = set $container $field (concat (get $container $field) .) }}{{ end }}
  {{- end }}
  {{- with .Values.resources }}{{ $_ = mergeOverwrite $container.resources . }}{{ end }}
{{- end }}

{{- define "fairtime.policy" }}
  {{- range .object.spec.variables }}
    {{- if eq .name "ordinaryPriority" }}
      {{- $_ := set . "expression" ($.Values.admission.ordinaryPriority | int64 | toString) }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* From Kubernetes 1.36 this kind is served at v1, and at v1beta1 only on request. */}}
{{- define "fairtime.stable" }}
  {{- if .Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/v1/%s" .object.kind) }}
    {{- $_ := set .object "apiVersion" "admissionregistration.k8s.io/v1" }}
  {{- end }}
{{- end }}

{{- define "fairtime.selected" }}
  {{- $_ := merge (unset .object.metadata.labels "release") (.Values.monitoring.labels | default dict) }}
{{- end }}

{{- define "fairtime.dashboard" }}
  {{- $_ := merge (unset .object.metadata.labels "grafana_dashboard") (.Values.monitoring.dashboardLabels | default dict) }}
{{- end }}

{{- define "fairtime.runbook" }}
  {{- range .object.spec.groups }}
    {{- range .rules }}
      {{- if .alert }}
        {{- $_ := set .annotations "runbook_url" (printf "%s#%s" $.Values.monitoring.runbookUrl (lower .alert)) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
