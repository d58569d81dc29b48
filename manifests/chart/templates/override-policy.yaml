# The controller acts on a Tenant's override, so setting one takes the verb, also while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-override
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [tenants]}
  matchConditions:
    - name: sets-or-changes-it
      expression: >-
        object.metadata.?annotations[?'allot.dev/override'].hasValue() && (oldObject == null ||
        object.metadata.?annotations[?'allot.dev/override'] != oldObject.metadata.?annotations[?'allot.dev/override'])
  variables:
    # An override can overdraw every tenant above this one.
    - name: root
      expression: >-
        oldObject == null ? object.metadata.name : oldObject.?status.?root.orValue(object.metadata.name)
  validations:
    - expression: authorizer.group('allot.dev').resource('tenants').name(variables.root).check('override').allowed()
      reason: Forbidden
      messageExpression: >-
        'the annotation allot.dev/override needs the RBAC verb "override" on tenant "' + variables.root +
        '", which you lack. A cluster admin can grant it, or make the change.'
---
{{ include "allot.enforce" (list . "allot-override") }}
