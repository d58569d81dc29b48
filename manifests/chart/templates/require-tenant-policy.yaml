{{- if ne .Values.requireTenant "Ignore" }}
{{- $exempt := .Values.requireTenantExempt }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-require-tenant
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: DoesNotExist}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
  # A JSON list of strings is a CEL one too.
  variables:
    - name: exemptName
      expression: {{ include "allot.isNamed" (concat (list "default" .Release.Namespace) ($exempt.names | default list)) | quote }}
    - name: exemptGroups
      expression: {{ $exempt.groups | default list | toJson | quote }}
    - name: providersName
      expression: {{ include "allot.hasProviderName" . | quote }}
    # Anyone can choose a provider's name, so it counts only from a part of the control plane, or from someone who may
    # create ServiceAccounts in every namespace. An installer needs that right, and a tenant's user never has it.
    - name: byProvider
      expression: >-
        request.userInfo.username.matches('^(system|eks):') &&
        !request.userInfo.username.matches('^system:(serviceaccount:|anonymous$)') ||
        request.userInfo.username.startsWith('system:serviceaccount:kube-system:') ||
        authorizer.group('').resource('serviceaccounts').check('create').allowed()
    # OpenShift creates a project's namespace with rights of its own, for whoever asked.
    - name: forAUser
      expression: "'openshift.io/requester' in object.metadata.?annotations.orValue({})"
  validations:
    - expression: >-
        variables.exemptName ||
        request.userInfo.?groups.orValue([]).exists(group, group in variables.exemptGroups) ||
        variables.providersName && !variables.forAUser && variables.byProvider
      reason: Forbidden
      message: >-
        every new namespace in this cluster must belong to a tenant: create it with the label
        allot.dev/tenant=TENANT
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-require-tenant
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  policyName: allot-require-tenant
  validationActions: [{{ eq .Values.requireTenant "Refuse" | ternary "Deny" "Warn, Audit" }}]
{{- end }}
