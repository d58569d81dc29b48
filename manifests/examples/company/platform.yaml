# A unit with three levels, and an environment of its own beside its teams.
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: platform
spec:
  budget: {limits.cpu: 80, limits.memory: 160Gi}
  owners:
    - {kind: Group, name: platform-heads}
---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: tooling
spec:
  parentName: platform
  budget: {limits.cpu: 48, limits.memory: 96Gi}
  owners:
    - {kind: Group, name: tooling-leads}
---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: runners
spec:
  parentName: tooling
  budget: {limits.cpu: 32, limits.memory: 64Gi}
  defaults: {elastic: true}
---
apiVersion: v1
kind: Namespace
metadata:
  name: platform-monitoring
  labels: {allot.dev/tenant: platform}
  annotations: {allot.dev/quota: "limits.cpu=8,limits.memory=32Gi"}
