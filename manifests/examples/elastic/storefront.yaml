# A tenant with a fixed production environment, and previews that share whatever that leaves.
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: storefront
spec:
  budget:
    limits.cpu: 24
    limits.memory: 48Gi
    requests.storage: 200Gi
  # The previews may also use 8 CPUs and 16Gi that the pool has not given to anyone.
  max:
    limits.cpu: 32
    limits.memory: 64Gi
  profiles:
    # It has all of this at all times, and its pods never call Allotment.
    - name: prod
      quota:
        limits.cpu: 16
        limits.memory: 32Gi
        requests.storage: 100Gi
    # It is granted nothing, so an empty one costs nothing. Its quota follows its pods, up to max.
    - name: preview
      elastic: true
      max:
        limits.cpu: 6
        limits.memory: 12Gi
---
apiVersion: v1
kind: Namespace
metadata:
  name: storefront-prod
  labels:
    allot.dev/tenant: storefront
    allot.dev/profile: prod
---
apiVersion: v1
kind: Namespace
metadata:
  name: storefront-pr-101
  labels:
    allot.dev/tenant: storefront
    allot.dev/profile: preview
---
apiVersion: v1
kind: Namespace
metadata:
  name: storefront-pr-102
  labels:
    allot.dev/tenant: storefront
    allot.dev/profile: preview
