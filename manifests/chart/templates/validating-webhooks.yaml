apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "allot.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: namespaces.allot.dev
    {{- include "allot.call" (list . "/validate") | nindent 4 }}
    {{- include "allot.namespaceWebhook" . | nindent 4 }}
  - name: tenants.allot.dev
    {{- include "allot.call" (list . "/validate") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - apiGroups: [allot.dev]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [tenants]
        scope: Cluster
    matchConditions:
      {{- include "allot.specChanges" . | nindent 6 }}
  - name: loans.allot.dev
    {{- include "allot.call" (list . "/validate") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [loans], scope: Cluster}
    matchConditions:
      {{- include "allot.specChanges" . | nindent 6 }}
  # A bad pool overdraws no tenant, and its status reports it, so this one may be skipped.
  - name: capacitypools.allot.dev
    {{- include "allot.call" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - apiGroups: [allot.dev]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [capacitypools]
        scope: Cluster
    matchConditions:
      {{- include "allot.specChanges" . | nindent 6 }}
      # A replica creates the pool `default` before any is ready to review it.
      - name: not-allotment
        expression: request.userInfo.username != '{{ include "allot.user" . }}'
  {{- include "allot.workloadWebhooks" . | nindent 2 }}
  # Raises an elastic quota just before Kubernetes checks it. Without an answer, the quota holds as it stands.
  - name: elastic.allot.dev
    {{- include "allot.call" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.elasticTimeoutSeconds }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, persistentvolumeclaims]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/resize, persistentvolumeclaims]
        scope: Namespaced
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [resourceclaims]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        {{- include "allot.environments" . | nindent 8 }}
        - {key: allot.dev/elastic, operator: In, values: ["true"]}
    matchConditions:
      - name: may-cost-more
        expression: >-
          request.operation == 'CREATE' || request.resource.resource == 'pods' ||
          object.spec.resources != oldObject.spec.resources
  # Keeps new pods off a ResourceClaim that has outlived its loan. The webhook above does that in elastic environments.
  - name: shared-claims.allot.dev
    {{- include "allot.call" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ .Values.webhook.workloadTimeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        {{- include "allot.environments" . | nindent 8 }}
        - {key: allot.dev/elastic, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: names-a-resource-claim
        expression: has(object.spec.resourceClaims) && object.spec.resourceClaims.exists(c, has(c.resourceClaimName))
  # The replicas send dry runs through this one, to learn which addresses the API servers call from.
  - name: callers.allot.dev
    {{- include "allot.call" (list . "/caller") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [events]
        scope: Namespaced
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    objectSelector:
      matchLabels: {allot.dev/echo: "true"}
