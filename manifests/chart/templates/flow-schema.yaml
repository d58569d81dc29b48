# A request keeps its seat in the API server while a webhook reviews it. By default Allotment would share a priority
# level with every other ServiceAccount, so a burst from a GitOps tool could take the seats that its own reviews need.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: allot
  labels:
    {{- include "allot.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: allot, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}
