{{- /* Values that are valid one by one, and together would leave the webhooks unreachable. */}}
{{- with .Values }}
{{- if and .hostNetwork (has 10250 (list (int .port) (int .opsPort))) }}
{{- fail "hostNetwork needs a port other than 10250, which the kubelet has: set port=8443, for example" }}
{{- end }}
{{- if eq (int .port) (int .opsPort) }}
{{- fail "port and opsPort must differ" }}
{{- end }}
{{- if and .tls.certManager.enabled (or .tls.secretName .tls.caBundle) }}
{{- fail "tls.certManager.enabled makes the Secret and the caBundle: leave tls.secretName and tls.caBundle empty" }}
{{- end }}
{{- if and .tls.secretName (not .tls.caBundle) }}
{{- fail "tls.secretName needs the CA that signed it: add --set-file tls.caBundle=ca.crt" }}
{{- end }}
{{- if and .tls.caBundle (not (or .tls.secretName .webhook.url)) }}
{{- fail "tls.caBundle needs the certificate that it signed: set tls.secretName" }}
{{- end }}
{{- if and .tls.caBundle (or (not (contains "BEGIN CERTIFICATE" .tls.caBundle)) (contains "PRIVATE KEY" .tls.caBundle)) }}
{{- fail "tls.caBundle must be PEM certificates, not base64 and with no key: use --set-file tls.caBundle=ca.crt" }}
{{- end }}
{{- if and .webhook.url (or .tls.certManager.enabled .tls.secretName .tls.clientCaConfigMap .networkPolicy.enabled .serviceMonitor.enabled) }}
{{- fail "with webhook.url the chart runs no pods, so tls.certManager, tls.secretName, tls.clientCaConfigMap, networkPolicy and serviceMonitor would do nothing: unset them" }}
{{- end }}
{{- if and .networkPolicy.enabled (not .networkPolicy.apiServerCidrs) }}
{{- fail "networkPolicy.enabled needs networkPolicy.apiServerCidrs, the addresses that the API servers call from" }}
{{- end }}
{{- if and .networkPolicy.enabled .hostNetwork }}
{{- fail "a NetworkPolicy does not protect a hostNetwork pod: use the nodes' firewall or tls.clientCaConfigMap" }}
{{- end }}
{{- end }}
