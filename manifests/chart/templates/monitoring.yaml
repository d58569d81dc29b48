{{- define "allot.monitoringMetadata" -}}
{{- $metadata := include "allot.metadata" (first .) | fromYaml }}
{{- merge $metadata (dict "labels" ((last .).labels | default dict)) | toYaml }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "allot.monitoringMetadata" (list . .Values.serviceMonitor) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "allot.selector" . | nindent 6 }}
  endpoints:
    - port: ops
      params: {scope: [replica]}
    # Every replica reports the same gauges of the cluster. Prometheus merges targets that have the same labels, so
    # this scrapes the Service once, and no sum is doubled.
    - port: ops
      params: {scope: [cluster]}
      authorization:
        credentials: {name: allot-metrics, key: token}
      relabelings:
        - {action: replace, targetLabel: __address__, replacement: "allot.{{ .Release.Namespace }}.svc:{{ .Values.opsPort }}"}
        - {action: labeldrop, regex: pod|container|node|namespace}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "allot.monitoringMetadata" (list . .Values.prometheusRule) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "allot.monitoringMetadata" (list . .Values.dashboard) | nindent 2 }}
data:
  allotment.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
