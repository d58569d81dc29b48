{{- if .Values.tls.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "allot.tlsSecret" . }}
  dnsNames: [allot.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.certManager.issuerRef | default (dict "name" "allot") | toJson }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  ca: {secretName: allot-issuer}
---
# A renewal keeps this CA's key, because the caBundle changes up to a minute before the mounted certificate does.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: allot-issuer
  namespace: {{ .Release.Namespace | quote }}
spec:
  secretName: allot-issuer
  isCA: true
  commonName: Allotment CA
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: allot-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: allot-self-signed
  namespace: {{ .Release.Namespace | quote }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
