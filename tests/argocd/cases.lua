-- Runs the health check on standard input against the cases of the kind that the argument names.

local kind = arg[1]
local check = assert(loadstring(io.read("*a")))

local function condition(type, status, reason, message)
  return {type = type, status = status, reason = reason, message = message}
end

local ready = condition("Ready", "True", "Ready", "")
local within = condition("Overdrawn", "False", "WithinLimit", "")
local over = condition("Overdrawn", "True", "OverLimit", "by pods=1")
local suspended = condition("Suspended", "True", "Suspended", "by retail")
local configuring = {name = "new", state = "Configuring"}

local function current(...)
  return {observedGeneration = 2, conditions = {...}}
end

local function not_ready(reason)
  return current(condition("Ready", "False", reason, "why"))
end

local function with(field, value, status)
  status[field] = value
  return status
end

local function with_environment(state)
  return with("unready", {configuring, {name = "dev", state = state, message = "why"}}, current(ready, within))
end

-- Each is the health, its message, and the status of an object at generation 2.
local unseen = "Allotment has not yet acted on the present spec"
local common = {
  {"Progressing", unseen, nil},
  {"Progressing", unseen, {observedGeneration = -1}},
  {"Progressing", unseen, {observedGeneration = 1, conditions = {ready}}},
  {"Progressing", unseen, current()},
  {"Degraded", "InvalidSpec: why", not_ready("InvalidSpec")},
}
local cases = {
  Tenant = {
    {"Healthy", nil, current(ready, within)},
    {"Progressing", "Suspending: why", current(ready, within, condition("Suspended", "False", "Suspending", "why"))},
    {"Progressing", "Resuming: why", current(ready, within, condition("Suspended", "False", "Resuming", "why"))},
    {"Progressing", "AwaitingPool: why", not_ready("AwaitingPool")},
    {"Progressing", "AwaitingParent: why", not_ready("AwaitingParent")},
    {"Progressing", "Rebuilding: why", not_ready("Rebuilding")},
    {"Progressing", "LedgerDamaged: why", not_ready("LedgerDamaged")},
    {"Healthy", nil, with_environment("Configuring")},
    {"Healthy", "PoolShort: why", not_ready("PoolShort")},
    {"Healthy", "ParentShort: why", not_ready("ParentShort")},
    {"Degraded", "ParentInvalid: why", not_ready("ParentInvalid")},
    {"Degraded", "InvalidSpec: why", current(condition("Ready", "False", "InvalidSpec", "why"), over, suspended)},
    {"Degraded", "ParentMissing: why", not_ready("ParentMissing")},
    {"Healthy", "OverLimit: by pods=1", current(ready, over)},
    {"Healthy", "AboveBudget: why", current(ready, within, condition("Shrinking", "True", "AboveBudget", "why"))},
    {"Healthy", "Suspended: by retail", current(ready, over, suspended)},
    {"Healthy", "environment dev is Waiting: why", with_environment("Waiting")},
    {"Healthy", "environment dev is Failed: why", with_environment("Failed")},
    {"Healthy", "Suspended: by retail", current(ready, within, suspended)},
  },
  CapacityPool = {
    {"Healthy", nil, current(ready, within)},
    {"Progressing", "Surveying: why", not_ready("Surveying")},
    {"Healthy", "OverLimit: by pods=1", current(ready, over)},
  },
  Loan = {
    {"Healthy", "Scheduled", with("state", "Scheduled", current(ready))},
    {"Healthy", "Active", with("state", "Active", current(ready))},
    {"Healthy", "Ended", with("state", "Ended", current(ready))},
    {"Progressing", "Reserving: why", with("state", "Waiting", not_ready("Reserving"))},
    {"Progressing", "Starting: why", with("state", "Scheduled", not_ready("Starting"))},
    {"Progressing", "Ending: why", with("state", "Active", not_ready("Ending"))},
    {"Healthy", "InUse: why", with("state", "Overdue", not_ready("InUse"))},
    {"Healthy", "HeldByOverride: why", with("state", "Overdue", not_ready("HeldByOverride"))},
    {"Healthy", "NamespaceDeleting: why", with("state", "Overdue", not_ready("NamespaceDeleting"))},
    {"Healthy", "NoEnvironment: why", with("state", "Waiting", not_ready("NoEnvironment"))},
    {"Healthy", "EnvironmentPending: why", with("state", "Waiting", not_ready("EnvironmentPending"))},
    {"Healthy", "Overridden: why", with("state", "Waiting", not_ready("Overridden"))},
    {"Healthy", "LenderShort: why", with("state", "Waiting", not_ready("LenderShort"))},
    {"Healthy", "LenderClosed: why", with("state", "Waiting", not_ready("LenderClosed"))},
    {"Degraded", "LenderMissing: why", with("state", "Waiting", not_ready("LenderMissing"))},
    {"Degraded", "NothingToLend: why", with("state", "Waiting", not_ready("NothingToLend"))},
  },
}

for _, list in ipairs({common, assert(cases[kind])}) do
  for _, case in ipairs(list) do
    -- By default, Argo CD keeps libraries such as `string` from a script.
    setfenv(check, {obj = {metadata = {generation = 2}, status = case[3]}, ipairs = ipairs})
    local health = check()
    local got = health.status .. ", " .. tostring(health.message)
    local wanted = case[1] .. ", " .. tostring(case[2])
    assert(got == wanted, kind .. ": wanted " .. wanted .. "; got " .. got)
  end
end
print("tests/argocd: " .. kind .. " ok")
