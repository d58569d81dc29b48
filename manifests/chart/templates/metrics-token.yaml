{{- if or .Values.serviceMonitor.enabled .Values.serviceMonitor.sendToken }}
# An account that may read metrics and nothing else. Prometheus' own token may do far more, and scrapes are plain HTTP.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: allot-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: allot-metrics
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-metrics
  labels:
    {{- include "allot.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: allot-metrics
  labels:
    {{- include "allot.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: allot-metrics}
subjects:
  - {kind: ServiceAccount, name: allot-metrics, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
