# A namespace that is being deleted loses its quota before the objects that finalizers keep. Kubernetes lets nothing be
# created there, and this lets nothing grow.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-terminating
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        {{- include "allot.environments" . | nindent 8 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumeclaims, services, pods/resize]}
  variables:
    - name: new
      expression: dyn(object.spec)
    - name: old
      expression: dyn(oldObject.spec)
    - name: grows
      expression: >-
        request.kind.kind == 'PersistentVolumeClaim' ?
        quantity(variables.new.resources.requests.storage).isGreaterThan(quantity(variables.old.resources.requests.storage)) :
        request.kind.kind == 'Service' ?
        variables.new.type in ['NodePort', 'LoadBalancer'] && (variables.new.type != variables.old.type ||
        size(variables.new.ports.filter(port, has(port.nodePort))) > size(variables.old.ports.filter(port, has(port.nodePort)))) :
        variables.new != variables.old
  validations:
    - expression: "!has(namespaceObject.metadata.deletionTimestamp) || !variables.grows"
      reason: Forbidden
      messageExpression: >-
        'namespace "' + request.namespace + '" is being deleted, so nothing in it may grow or be resized'
---
{{ include "allot.enforce" (list . "allot-terminating") }}
