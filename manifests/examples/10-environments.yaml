# Three environments of the tenant payments. Together they take 21 of its 32 CPUs and 42Gi of its 64Gi of memory.

# One label is enough. This gets the tenant's defaults: 2 CPUs and 4Gi.
apiVersion: v1
kind: Namespace
metadata:
  name: payments-staging
  labels:
    allot.dev/tenant: payments
---
# This gets the profile prod: 16 CPUs and 32Gi.
apiVersion: v1
kind: Namespace
metadata:
  name: payments-prod
  labels:
    allot.dev/tenant: payments
    allot.dev/profile: prod
---
# This asks for more than the defaults, within the max of the profile dev, and keeps each container under 2 CPUs.
apiVersion: v1
kind: Namespace
metadata:
  name: payments-dev
  labels:
    allot.dev/tenant: payments
    allot.dev/profile: dev
  annotations:
    allot.dev/quota: limits.cpu=3,limits.memory=6Gi
    allot.dev/limit-range: |
      - type: Container
        max: {cpu: 2}
