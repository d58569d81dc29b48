# A pod of these classes preempts every tenant's pods. The class is checked where someone introduces it: in a pod, or in
# a workload's template. So a workload that already has one can still be updated, and its pods can be replaced.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-priority
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicationcontrollers]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets, statefulsets, daemonsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
    - name: not-a-workload-controller
      expression: >-
        !request.userInfo.username.matches('^system:(kube-controller-manager|serviceaccount:kube-system:(deployment|replicaset|replication|statefulset|daemon-set|job|cronjob)-controller)$')
  variables:
    # The class after the request, and before it.
    - name: classes
      expression: >-
        [dyn(object), dyn(oldObject)].map(it, it == null ? '' :
        (request.kind.kind == 'Pod' ? it.?spec :
        request.kind.kind == 'CronJob' ? it.?spec.?jobTemplate.?spec.?template.?spec : it.?spec.?template.?spec)
        .?priorityClassName.orValue(''))
    - name: newClass
      expression: "variables.classes[0] == variables.classes[1] ? '' : variables.classes[0]"
  validations:
    {{- if not .Values.priorityClassName }}
    - expression: variables.newClass != 'allot'
      reason: Forbidden
      message: >-
        priorityClassName "allot" is reserved for Allotment's replicas in namespace "{{ .Release.Namespace }}"
    {{- end }}
    - expression: >-
        !variables.newClass.startsWith('system-') || request.namespace == 'kube-system' ||
        !('allot.dev/tenant' in namespaceObject.metadata.?labels.orValue({})) ||
        authorizer.group('scheduling.k8s.io').resource('priorityclasses').namespace(request.namespace)
        .name(variables.newClass).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        'priorityClassName "' + variables.newClass + '" would preempt the pods of other tenants. In an environment it needs ' +
        'the RBAC verb "use" on that PriorityClass, which a cluster admin can grant'
---
{{ include "allot.enforce" (list . "allot-priority") }}
