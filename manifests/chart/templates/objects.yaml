{{- /*
The chart is an overlay on base.yaml, which is what kustomize builds. Each object is moved to the release's namespace,
and _overlay.tpl lays the values over it.

The Namespace is left out: as part of the release, it would take the daily totals with it at `helm uninstall`.
*/}}
{{- $leftOut := list "Namespace" }}
{{- if .Values.priorityClassName }}
  {{- $leftOut = append $leftOut "fairtime-controller" }}
{{- end }}
{{- if not (.Values.watchdog).enabled }}
  {{- $leftOut = append $leftOut "fairtime-watchdog" }}
{{- end }}
{{- if not .Values.admission.defaultUser }}
  {{- $leftOut = concat $leftOut (list "MutatingAdmissionPolicy" "MutatingAdmissionPolicyBinding") }}
{{- end }}
{{- if not (include "fairtime.monitored" .) }}
  {{- $leftOut = concat $leftOut (list "ConfigMap" "PrometheusRule" "ServiceMonitor") }}
{{- end }}

{{- range .Files.Get "base.yaml" | splitList "\n---\n" }}
  {{- /* Through JSON, which quotes a namespace such as 2030 or no. */}}
  {{- $object := fromYaml . | toJson | replace "fairtime-system" $.Release.Namespace | fromJson }}
  {{- if not (or (has $object.kind $leftOut) (has $object.metadata.name $leftOut)) }}
    {{- $_ := include "fairtime.overlay" (dict "object" $object "Values" $.Values "Chart" $.Chart "Capabilities" $.Capabilities) }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
