{{- /* Allotment's own keys, and those that kubectl, Helm, Argo CD and Flux write on what they apply. */}}
{{- define "allot.allowedKeys" -}}
labels: [allot.dev/*, kubernetes.io/metadata.name, app.kubernetes.io/*, applyset.kubernetes.io/part-of, helm.sh/chart,
  argocd.argoproj.io/instance, kustomize.toolkit.fluxcd.io/*, helm.toolkit.fluxcd.io/*,
  pod-security.kubernetes.io/warn, pod-security.kubernetes.io/warn-version]
annotations: [allot.dev/*, kubernetes.io/description, kubectl.kubernetes.io/*, helm.sh/*, meta.helm.sh/*,
  argocd.argoproj.io/*, kustomize.toolkit.fluxcd.io/*]
{{- end }}

{{- $allowed := include "allot.allowedKeys" . | fromYaml -}}
# Kubernetes, providers and other webhooks act on a namespace's labels and annotations, so a tenant's users may change
# only those on an allow-list. The API server enforces this by itself, also while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-owner-labels
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
  matchConditions:
    # Controllers that label every namespace are exempt. One expression may ask the authorizer only twice.
    - name: cannot-change-every-namespace
      expression: "!['patch', 'update'].exists(verb, authorizer.group('').resource('namespaces').check(verb).allowed())"
    {{- include "allot.notAdmin" . | nindent 4 }}
  variables:
    - name: before
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata)"
    - name: after
      expression: dyn(object.metadata)
    {{- range $field, $added := dict "labels" .Values.ownerLabels "annotations" .Values.ownerAnnotations }}
    - name: old{{ title $field }}
      expression: variables.before.?{{ $field }}.orValue({})
    - name: new{{ title $field }}
      expression: variables.after.?{{ $field }}.orValue({})
    - name: changed{{ title $field }}
      expression: >-
        variables.new{{ title $field }}.filter(key, variables.old{{ title $field }}[?key] != variables.new{{ title $field }}[?key]) +
        variables.old{{ title $field }}.filter(key, !(key in variables.new{{ title $field }}))
    - name: unlisted{{ title $field }}
      expression: >-
        variables.changed{{ title $field }}.filter(key, !{{ concat (get $allowed $field) ($added | default list) | toJson }}
        .exists(pattern, pattern.endsWith('*') ? key.startsWith(pattern.replace('*', '')) : key == pattern))
    {{- end }}
    # Their values are checked instead, whatever ownerLabels says.
    - name: podSecurityLabels
      expression: >-
        variables.changedLabels.filter(key, key.matches('^pod-security[.]kubernetes[.]io/(enforce|audit)(-version)?$'))
    - name: strictness
      expression: "{'privileged': 0, 'baseline': 1, 'restricted': 2}"
    # A pinned version lacks later checks. Without a level, the minimum is ownerPodSecurity, and at least baseline.
    - name: loosenedLabels
      expression: >-
        variables.podSecurityLabels.filter(key, key.endsWith('-version') ?
        variables.newLabels[?key].orValue('latest') != 'latest' :
        variables.strictness[?variables.newLabels[?key].orValue('')].orValue(0) <
        variables.strictness[?variables.oldLabels[?key].orValue('{{ .Values.ownerPodSecurity | default "baseline" | replace "privileged" "baseline" }}')].orValue(2))
    # `helm install --create-namespace` sets the label `name`. Any other value could pass for another namespace.
    - name: refusedKeys
      expression: >-
        variables.unlistedLabels.filter(key, !(key in variables.podSecurityLabels) &&
        !(key == 'name' && variables.newLabels[?key].orValue('') == object.metadata.name))
        .map(key, 'label ' + key) + variables.unlistedAnnotations.map(key, 'annotation ' + key)
    - name: hasVerbLabel
      expression: >-
        authorizer.group('').resource('namespaces').namespace(object.metadata.name).name(object.metadata.name)
        .check('label').allowed()
  validations:
    - expression: size(variables.loosenedLabels) == 0 || variables.hasVerbLabel
      reason: Forbidden
      messageExpression: >-
        'the label ' + variables.loosenedLabels[0] + ' may only be made stricter: an owner may not lower or remove a ' +
        'Pod Security level, or pin its version. Ask a cluster admin'
    # On an update the webhook sets this label. On a create it would lock out the owners of every ancestor.
    - expression: oldObject != null || !('allot.dev/owners-withheld' in variables.newLabels)
      reason: Forbidden
      message: only Allotment sets the label allot.dev/owners-withheld. Remove it from the manifest
    - expression: size(variables.refusedKeys) == 0 || variables.hasVerbLabel
      reason: Forbidden
      messageExpression: >-
        'an owner may not set, change or remove the ' + variables.refusedKeys[0] +
        '. A cluster admin can allow it in the chart value ' +
        (variables.refusedKeys[0].startsWith('label ') ? 'ownerLabels' : 'ownerAnnotations')
---
{{ include "allot.enforce" (list . "allot-owner-labels") }}
