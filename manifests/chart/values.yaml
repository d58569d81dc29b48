# docs/chart.md describes each value.

image:
  # A release's chart names its own image. With the chart in the source, build one from the Dockerfile.
  repository: allot
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests: {cpu: 50m, memory: 64Mi}
  # No CPU limit: a throttled webhook slows the API server.
  limits: {memory: 256Mi}
# If empty, the chart makes the class `allot`, the highest that is not a system one.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

# A private GKE cluster's firewall lets the API server reach only 443 and 10250. On EKS Fargate the kubelet has 10250
# at the pod's address: use 9443 there.
port: 10250
opsPort: 8081
# "::" is IPv4 and IPv6, or IPv4 alone on a node without IPv6. 0.0.0.0 is IPv4 alone.
listenAddress: "::"
# For an API server that cannot reach pod addresses, as on EKS with another CNI. Change `port` too.
hostNetwork: false

logLevel: info
# Create the CapacityPool `default` whenever it is absent.
defaultPool: true

# Let Allotment keep the roles and bindings of tenants' spec.owners. Read docs/security.md first.
selfService: false
# The ClusterRoles that owners have in their environments.
ownerRoles: [admin]
# The Pod Security level of environments that have owners, or that no admin creates: baseline, restricted, or privileged
# for no label. The label overrides the cluster's default, so choose a level that is at least as strict.
ownerPodSecurity: baseline
# More labels and annotations that a tenant's users may change on an environment: a key, or a prefix followed by *.
ownerLabels: []
ownerAnnotations: []

# What a new namespace without a tenant gets: Ignore, Warn or Refuse.
requireTenant: Ignore
requireTenantExempt:
  groups: []
  # A name, or a prefix followed by *, that anyone may use. Kubernetes' and the providers' own need no entry here.
  names: []

webhook:
  # https://HOST:PORT of an `allot serve` outside the cluster. The chart then runs no pods.
  url: ""
  # How long the apply of a workload, or of a user's own quota or LimitRange, waits before it goes on unchecked.
  workloadTimeoutSeconds: 3
  # How long a pod in an elastic environment waits for Allotment before it meets the quota as it stands.
  elasticTimeoutSeconds: 3

# With nothing set here, the replicas keep a CA of their own. certs/README.md explains the three ways.
tls:
  # A kubernetes.io/tls Secret of your own, and the PEM of the CA that signed it.
  secretName: ""
  caBundle: ""
  certManager:
    enabled: false
    # If empty, the chart has cert-manager make a CA.
    issuerRef: {}
  # A ConfigMap with the key ca.crt. Only clients with a certificate from that CA may send reviews.
  clientCaConfigMap: ""

networkPolicy:
  enabled: false
  # The addresses that the API servers' calls come from.
  apiServerCidrs: []
  # NetworkPolicy peers that may read the metrics. If empty, anyone may.
  metricsFrom: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  # The ServiceMonitor always sends the token in the Secret allot-metrics. This makes that Secret without one.
  sendToken: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
