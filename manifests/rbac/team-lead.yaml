# What the leads of one team need to run their environments, and no other tenant's. Replace `payments` throughout.
#
# Without the verb `release` they cannot take a namespace out of the tenant, and so out of its budget.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: payments-lead
rules:
  # See the budget, draw on it, and create namespaces in it.
  - apiGroups: [allot.dev]
    resources: [tenants]
    resourceNames: [payments]
    verbs: [get, use, own]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # Keep the empty name: it makes Allotment's policies admit only `payments-…`, with the label allot.dev/tenant=payments.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [""]
    verbs: [create]
  # Apply, resize and delete these environments. Without the names, this would reach every namespace in the cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [payments-dev, payments-staging, payments-prod]
    verbs: [create, patch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: payments-lead
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: payments-lead}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: payments-leads}
