# The API server enforces these by itself, so an owner or a team lead gains nothing while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-owner-creates
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE], resources: [tenants]}
  matchConditions:
    {{- include "allot.createsAsOwner" . | nindent 4 }}
  variables:
    - name: isNamespace
      expression: request.kind.kind == 'Namespace'
    - name: tenant
      expression: >-
        variables.isNamespace ? object.metadata.?labels[?'allot.dev/tenant'].orValue('') :
        object.?spec.?parentName.orValue('')
    - name: owns
      expression: >-
        variables.tenant != '' &&
        authorizer.group('allot.dev').resource('tenants').name(variables.tenant).check('own').allowed()
  validations:
    - expression: "!variables.isNamespace || variables.owns"
      reason: Forbidden
      message: >-
        an owner may create only namespaces that are named TENANT-SOMETHING, for a tenant that they own. The label
        allot.dev/tenant must name that tenant; with selfService, Allotment sets it. `allot status` lists your tenants
    - expression: variables.isNamespace || variables.owns
      reason: Forbidden
      message: >-
        an owner may create a Tenant only below one that they own: name that in spec.parentName. `allot status` lists
        your tenants
---
{{ include "allot.enforce" (list . "allot-owner-creates") }}
---
# A namespace's name is a DNS suffix for every pod, and may be the one that an add-on is installed in later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-names
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE], resources: [tenants]}
  matchConditions:
    - name: has-tenant
      expression: >-
        request.kind.kind == 'Namespace' ? object.metadata.?labels[?'allot.dev/tenant'].hasValue() :
        object.?spec.?parentName.orValue('') != ''
    {{- include "allot.notAdmin" . | nindent 4 }}
  variables:
    - name: isNamespace
      expression: request.kind.kind == 'Namespace'
    - name: tenant
      expression: "variables.isNamespace ? object.metadata.labels['allot.dev/tenant'] : object.spec.parentName"
    - name: hasProviderName
      expression: {{ include "allot.hasProviderName" . | quote }}
    # Common add-ons' default namespaces, which a tenant named `cert` or `ingress` would otherwise cover.
    - name: hasAddOnName
      expression: >-
        object.metadata.name in ['{{ .Release.Namespace }}', 'argo-rollouts', 'cert-manager', 'external-dns',
        'external-secrets', 'gpu-operator', 'ingress-nginx', 'istio-system', 'knative-serving', 'longhorn-system',
        'metallb-system', 'rook-ceph', 'tekton-pipelines']
  validations:
    - expression: object.metadata.name.startsWith(variables.tenant + '-')
      reason: Forbidden
      messageExpression: >-
        'metadata.name of ' + (variables.isNamespace ? 'a namespace' : 'a child') + ' of tenant "' + variables.tenant +
        '" must start with "' + variables.tenant + '-". Only an admin may choose another name'
    - expression: "!object.metadata.name.startsWith('xn--')"
      reason: Forbidden
      message: metadata.name must not start with "xn--", the prefix of internationalized domain names
    - expression: "!variables.isNamespace || !variables.hasProviderName && !variables.hasAddOnName"
      reason: Forbidden
      message: >-
        metadata.name is reserved for Kubernetes, a cluster provider or an add-on. Only an admin may create this namespace
---
{{ include "allot.enforce" (list . "allot-names") }}
