{{/* Objects are named `allot` whatever the release is called: a cluster has one Allotment, and it finds them by name. */}}

{{- define "allot.selector" -}}
app.kubernetes.io/name: allot
{{- end }}

{{- define "allot.labels" -}}
{{ include "allot.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of a namespaced object named `allot`. */}}
{{- define "allot.metadata" -}}
name: allot
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "allot.labels" . | nindent 2 }}
{{- end }}

{{/* The user that the replicas act as. */}}
{{- define "allot.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:allot
{{- end }}

{{/* The Secret to mount the serving certificate from. Empty if the replicas make their own. */}}
{{- define "allot.tlsSecret" -}}
{{ .Values.tls.secretName | default (ternary "allot-tls" "" .Values.tls.certManager.enabled) }}
{{- end }}

{{/* The metadata of both webhook configurations. */}}
{{- define "allot.webhookMetadata" -}}
name: allot
labels:
  {{- include "allot.labels" . | nindent 2 }}
annotations:
  # Else AKS rewrites each namespaceSelector, which shows as drift and conflicts with the next upgrade.
  admissions.enforcer/disabled: "true"
  {{- if .Values.tls.certManager.enabled }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/allot
  {{- end }}
{{- end }}

{{/* How a webhook is called. Takes (list $ "/mutate") or (list $ "/validate"). */}}
{{- define "allot.call" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
clientConfig:
  {{- with $root.Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
  {{- if $root.Values.webhook.url }}
  url: {{ print (trimSuffix "/" $root.Values.webhook.url) (last .) | quote }}
  {{- else }}
  service: {name: allot, namespace: {{ $root.Release.Namespace | quote }}, path: {{ last . }}, port: 443}
  {{- end }}
{{- end }}

{{/*
The matchExpressions of a namespaceSelector for environments. Allotment refuses to make these two namespaces
environments, but a label from before the install must not be able to keep it from starting.
*/}}
{{- define "allot.environments" -}}
- {key: allot.dev/tenant, operator: Exists}
- {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
{{- end }}

{{/* What the two webhooks for namespaces share. The subresources can change labels and annotations too. */}}
{{- define "allot.namespaceWebhook" -}}
failurePolicy: Fail
sideEffects: NoneOnDryRun
timeoutSeconds: 10
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [namespaces, namespaces/status, namespaces/finalize]
    scope: Cluster
# This matches the old object or the new, where a namespaceSelector would miss the label's removal.
objectSelector:
  matchExpressions:
    - {key: allot.dev/tenant, operator: Exists}
matchConditions:
  - name: allotment-metadata-changes
    expression: >-
      oldObject == null ||
      [[object.metadata, oldObject.metadata], [oldObject.metadata, object.metadata]].exists(pair,
        ['labels', 'annotations'].exists(field,
          field in pair[0] && pair[0][field].exists(key,
            key.startsWith('allot.dev/') &&
            !(field in pair[1] && key in pair[1][field] && pair[1][field][key] == pair[0][field][key]))))
{{- end }}

{{/* A matchCondition that lets an account's labels, annotations and finalizers change while Allotment is down. */}}
{{- define "allot.specChanges" -}}
- name: spec-changes
  expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
{{- end }}

{{/*
A matchCondition: the user's right to create this object comes from allot-owner or a team lead's role. Their rule has
the empty name, which a create is authorized under. Only a rule without resourceNames also matches the name `*`.
*/}}
{{- define "allot.createsAsOwner" -}}
- name: creates-as-owner
  expression: >-
    !authorizer.group(request.resource.group).resource(request.resource.resource).name('*').check('create').allowed() &&
    authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed()
{{- end }}

{{/* A matchCondition: the user is no admin, that is, may not patch every Tenant. `Cluster::is_admin` is the same check. */}}
{{- define "allot.notAdmin" -}}
- name: not-admin
  expression: "!authorizer.group('allot.dev').resource('tenants').check('patch').allowed()"
{{- end }}

{{/* The binding that puts a policy in force. Takes (list $ NAME). */}}
{{- define "allot.enforce" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ last . }}
  labels:
    {{- include "allot.labels" (first .) | nindent 4 }}
spec:
  policyName: {{ last . }}
  validationActions: [Deny]
{{- end }}
