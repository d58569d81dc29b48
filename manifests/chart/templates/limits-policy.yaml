# Closes two ways in which a pod passes a quota, runs with no limit and is charged nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-limits
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        {{- include "allot.environments" . | nindent 8 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize]}
  variables:
    # dyn() lets one expression serve containers and the pod, and releases that have no pod-level resources.
    - name: pod
      expression: dyn(object.spec)
    - name: containers
      expression: variables.pod.containers + variables.pod.?initContainers.orValue([])
    - name: joining
      expression: namespaceObject.metadata.labels[?'allot.dev/pending'].orValue('') == 'joining'
    - name: grant
      expression: namespaceObject.metadata.?annotations[?'allot.dev/grant'].orValue('')
    # The resources whose limits the grant bounds. Any other limit escapes nothing by being 0.
    - name: bounded
      expression: >-
        ['cpu', 'memory'].filter(r, variables.grant.contains('"limits.' + r + '"')) +
        ['ephemeral-storage'].filter(r, variables.grant.contains('"requiresEphemeralLimit":true'))
    - name: zero
      expression: >-
        (variables.containers + [variables.pod]).filter(c, has(c.resources) && has(c.resources.limits) &&
        c.resources.limits.exists(r, r in variables.bounded && sign(quantity(c.resources.limits[r])) == 0))
    # With any pod-level resource, a quota no longer makes each container state its limit. It never does for ephemeral
    # storage, which matters where no LimitRange gives a default.
    - name: unlimited
      expression: >-
        variables.bounded.filter(r,
        (r == 'ephemeral-storage' ? variables.grant.contains('"limitRange":[]') : has(variables.pod.resources)) &&
        !(r in variables.pod.?resources.?limits.orValue({})) &&
        variables.containers.exists(c, !(r in c.?resources.?limits.orValue({}))))
  validations:
    # A namespace that joins has no quota or defaults yet, and its pods go on as they were.
    - expression: variables.joining || size(variables.zero) == 0
      reason: Forbidden
      messageExpression: >-
        'a ' + variables.bounded.join(' or ') + ' limit of 0 means no limit, and the quota would be charged nothing ' +
        'for it. Set a limit above 0, or leave it out, in: ' +
        variables.zero.map(c, has(c.name) ? 'container "' + c.name + '"' : 'spec.resources').join(', ')
    - expression: variables.joining || size(variables.unlimited) == 0
      reason: Forbidden
      messageExpression: >-
        'the quota bounds ' + variables.unlimited.map(r, 'limits.' + r).join(' and ') +
        ', but this pod would run with no such limit. Set it in every container, or for cpu and memory in ' +
        'spec.resources.limits.'
---
{{ include "allot.enforce" (list . "allot-limits") }}
