# A business unit whose head divides its budget between teams.
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: retail
spec:
  budget: {limits.cpu: 200, limits.memory: 400Gi, requests.storage: 2Ti}
  owners:
    - {kind: Group, name: retail-heads}
---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: shop
spec:
  parentName: retail
  budget: {limits.cpu: 60, limits.memory: 120Gi, requests.storage: 500Gi}
  # On a busy day it borrows what retail has not handed out.
  max: {limits.cpu: 100, limits.memory: 200Gi}
  defaults: {elastic: true}
  owners:
    - {kind: Group, name: shop-leads}
    - {kind: ServiceAccount, name: shop-deployer, namespace: ci}
---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: search
spec:
  parentName: retail
  budget: {limits.cpu: 40, limits.memory: 80Gi, requests.storage: 1Ti}
  owners:
    - {kind: Group, name: search-leads}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop-prod
  labels: {allot.dev/tenant: shop}
  annotations: {allot.dev/quota: "limits.cpu=24,limits.memory=48Gi"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: search-prod
  labels: {allot.dev/tenant: search}
  annotations: {allot.dev/quota: "limits.cpu=16,limits.memory=32Gi,requests.storage=500Gi"}
