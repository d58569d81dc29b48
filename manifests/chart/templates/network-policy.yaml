{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "allot.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.port }}}]
      from:
        {{- range .Values.networkPolicy.apiServerCidrs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
    - ports: [{port: {{ .Values.opsPort }}}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
