# A team's budget, and what its environments get. The file's name sorts first, so kubectl applies it first.
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: payments
spec:
  # The quotas of all the team's namespaces may add up to this, and no more.
  budget:
    limits.cpu: 32
    limits.memory: 64Gi
    requests.storage: 1Ti
    services.loadbalancers: 2
    count/namespaces: 10
  # What every environment gets, unless its profile or its own annotations say otherwise.
  defaults:
    quota:
      limits.cpu: 2
      limits.memory: 4Gi
      requests.storage: 20Gi
      services.loadbalancers: 0
  profiles:
    # Many small containers, and a cap on what one environment may ask for.
    - name: dev
      limitRange:
        - type: Container
          default: {cpu: 250m, memory: 256Mi}
      max:
        limits.cpu: 4
        limits.memory: 8Gi
    - name: prod
      quota:
        limits.cpu: 16
        limits.memory: 32Gi
        requests.storage: 500Gi
        services.loadbalancers: 1
      limitRange:
        - type: Container
          defaultRequest: {cpu: 100m, memory: 256Mi}
