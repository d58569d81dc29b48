{{- /* The namespaces that Kubernetes, a cluster's provider and its add-ons make for themselves. */}}
{{- define "allot.providerNamespaces" -}}
Kubernetes: [kube-*]
OpenShift: [openshift, openshift-*, redhat-*, dedicated-admin]
GKE: [gke-*, gmp-system, gmp-public, config-management-*, resource-group-system, cnrm-system,
  configconnector-operator-system, asm-system]
EKS: [amazon-*, aws-*, eks-*]
AKS: [aks-*, azure-*, app-routing-system, azappconfig-system, dapr-system, flux-system, gatekeeper-system,
  calico-system, tigera-operator]
IBM: [ibm-*, calico-apiserver]
Rancher: [cattle-*, fleet-default, fleet-local, fleet-system]
{{- end }}

{{- /* A CEL expression: whether the new namespace has one of these names, in which a final * matches any ending. */}}
{{- define "allot.isNamed" -}}
{{ toJson . }}.exists(name, name.endsWith('*') ? object.metadata.name.startsWith(name.replace('*', '')) : object.metadata.name == name)
{{- end }}

{{- /* A CEL expression: whether the new namespace has one of the names in allot.providerNamespaces. */}}
{{- define "allot.hasProviderName" -}}
{{- $names := list }}
{{- range include "allot.providerNamespaces" . | fromYaml }}
{{- $names = concat $names . }}
{{- end }}
{{- include "allot.isNamed" $names }}
{{- end }}
