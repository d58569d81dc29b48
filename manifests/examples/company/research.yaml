# A unit whose GPUs come from the pool `gpu`, and all else from the pool `default`.
apiVersion: allot.dev/v1
kind: CapacityPool
metadata:
  name: gpu
spec:
  nodeSelector:
    matchLabels: {nvidia.com/gpu.present: "true"}
  # Its nodes scale to zero, so the most that they can be is stated.
  capacity: {limits.nvidia.com/gpu: 16, requests.nvidia.com/gpu: 16}
---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: research
spec:
  budget: {limits.cpu: 120, limits.memory: 480Gi, nvidia.com/gpu: 12}
  pools:
    - {name: gpu, keys: [nvidia.com/gpu]}
  owners:
    - {kind: Group, name: research-heads}
---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: speech
spec:
  parentName: research
  budget: {limits.cpu: 32, limits.memory: 128Gi, nvidia.com/gpu: 4}
  owners:
    - {kind: Group, name: speech-leads}
---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: vision
spec:
  parentName: research
  budget: {limits.cpu: 64, limits.memory: 256Gi, nvidia.com/gpu: 8}
  owners:
    - {kind: Group, name: vision-leads}
---
apiVersion: v1
kind: Namespace
metadata:
  name: vision-train
  labels: {allot.dev/tenant: vision}
  annotations: {allot.dev/quota: "limits.cpu=32,limits.memory=128Gi,nvidia.com/gpu=4"}
