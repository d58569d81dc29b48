# The API server enforces this by itself, so it holds, and the glass can be broken, while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-guard
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        {{- include "allot.environments" . | nindent 8 }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourcequotas, limitranges]
  matchConditions:
    # Not resourceNames, which a deletecollection would pass by.
    - name: named-allot
      expression: "(oldObject == null ? object : oldObject).metadata.name == 'allot'"
    # The namespace controller can be ahead of the cache that namespaceObject comes from.
    - name: not-a-controller
      expression: >-
        !(request.userInfo.username in
        ['{{ include "allot.user" . }}', 'system:serviceaccount:kube-system:namespace-controller'])
  variables:
    - name: tenant
      expression: namespaceObject.metadata.labels['allot.dev/tenant']
    # An override can overdraw every tenant above this one. A stored object says which is at the top.
    - name: root
      expression: >-
        oldObject == null ? variables.tenant :
        oldObject.metadata.?annotations[?'allot.dev/root'].orValue(variables.tenant)
    - name: same
      expression: >-
        request.operation == 'UPDATE' && object.?spec == oldObject.?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations
    # Re-encryption and restores write an object back as it is, but for its managedFields. A namespace that is being
    # deleted may lose these objects and their finalizers; an edit would still be believed.
    - name: harmless
      expression: >-
        has(namespaceObject.metadata.deletionTimestamp) ? request.operation != 'UPDATE' || variables.same :
        variables.same && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
    # On either object, so that the annotation can be removed.
    - name: overridden
      expression: >-
        [object, oldObject].exists(o, o != null && has(o.metadata.annotations) &&
        'allot.dev/override' in o.metadata.annotations)
  validations:
    # A restore creates these objects, and the controller then checks them.
    - expression: variables.harmless || variables.overridden || request.operation == 'CREATE'
      reason: Forbidden
      messageExpression: >-
        'Allotment manages this ' + request.kind.kind + ' for tenant "' + variables.tenant +
        '". To change it, change the ask: allot set ' +
        (request.kind.kind == 'LimitRange' ?
        'limit-range ' + request.namespace + ' Container.max.cpu=AMOUNT' :
        'namespace ' + request.namespace + ' KEY=AMOUNT') + ' --overwrite' +
        '. In an emergency, first annotate this object with allot.dev/override=REASON.'
    - expression: >-
        variables.harmless || !variables.overridden ||
        authorizer.group('allot.dev').resource('tenants').name(variables.root).check('override').allowed()
      reason: Forbidden
      messageExpression: >-
        'the annotation allot.dev/override needs the RBAC verb "override" on tenant "' + variables.root +
        '", which you lack. A cluster admin can grant it, or make the change.'
---
{{ include "allot.enforce" (list . "allot-guard") }}
