# Teaches Argo CD the health of Tenants, CapacityPools and Loans. It is a patch, so do not `kubectl apply` it:
#   kubectl patch configmap argocd-cm --namespace argocd --type merge --patch-file manifests/argocd/health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.allot.dev_Tenant: &health |
    -- A sync waits on Progressing and Suspended, and fails on Degraded, before it applies the next wave. So a state
    -- that only a later wave or a later commit can end is Healthy, with a message that explains it.
    local health_by_reason = {
      -- These end by themselves in a moment.
      AwaitingParent = "Progressing", AwaitingPool = "Progressing", LedgerDamaged = "Progressing",
      Rebuilding = "Progressing", Surveying = "Progressing",
      Reserving = "Progressing", Starting = "Progressing", Ending = "Progressing",
      -- These end when a namespace or a workload changes.
      PoolShort = "Healthy", ParentShort = "Healthy", LenderShort = "Healthy", LenderClosed = "Healthy",
      NoEnvironment = "Healthy", EnvironmentPending = "Healthy", Overridden = "Healthy",
      InUse = "Healthy", HeldByOverride = "Healthy", NamespaceDeleting = "Healthy",
    }

    local function explained(health, cause)
      return {status = health, message = cause.reason .. ": " .. (cause.message or "")}
    end

    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, overdrawn, suspended = conditions.Ready, conditions.Overdrawn, conditions.Suspended

    if status.observedGeneration ~= obj.metadata.generation or ready == nil then
      return {status = "Progressing", message = "Allotment has not yet acted on the present spec"}
    end
    if ready.status ~= "True" then
      return explained(health_by_reason[ready.reason] or "Degraded", ready)
    end
    -- The condition is False until the quotas enforce a suspension, or its end.
    if suspended ~= nil then
      return explained(suspended.status == "True" and "Healthy" or "Progressing", suspended)
    end
    if overdrawn ~= nil and overdrawn.status == "True" then
      return explained("Healthy", overdrawn)
    end
    if conditions.Shrinking ~= nil then
      return explained("Healthy", conditions.Shrinking)
    end

    -- A Namespace has no health in Argo CD, so its Tenant's message reports it.
    for _, environment in ipairs(status.unready or {}) do
      if environment.state ~= "Configuring" then
        local message = "environment " .. environment.name .. " is " .. environment.state
        return {status = "Healthy", message = message .. ": " .. (environment.message or "")}
      end
    end
    return {status = "Healthy", message = status.state}
  resource.customizations.health.allot.dev_CapacityPool: *health
  resource.customizations.health.allot.dev_Loan: *health
