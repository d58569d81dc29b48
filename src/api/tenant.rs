//! The Tenant: a budget, and what its environments get unless they ask for something else.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Amounts,
    crd::{conditions_schema, ledger_schema},
};

/// The tenant's budget, and the defaults for its environments. With no budget, it may allot no cpu,
/// memory, storage or accelerators.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "allot.dev",
    version = "v1",
    kind = "Tenant",
    category = "allot",
    status = "TenantStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "A Tenant is a budget that cannot be overdrawn. Each namespace with the label \
             allot.dev/tenant=NAME (an environment) gets a ResourceQuota and a LimitRange out of \
             it. The name is a label value, so it has 63 characters at most."
)]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// The most that the quotas of all environments may add up to, such as {limits.cpu: 32,
    /// limits.memory: 64Gi}. It takes any ResourceQuota key, and count/namespaces for the number of
    /// environments. Cpu, memory, requests.storage, accelerators and DeviceClasses are 0 unless
    /// named; any other key is not budgeted unless named.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub budget: Amounts,

    /// The most that the tenant may hold with borrowing, by key of the budget, such as
    /// {limits.cpu: 48}. It borrows what its supplier has not allocated, and only for the extra of
    /// elastic environments. Of a key that is not here it borrows nothing.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub max: Amounts,
    /// What happens to an environment that asks for more than is left. Refuse (the default): the
    /// request is refused. Wait: it is admitted, keeps the quota that it has, and is funded when it
    /// fits. Warn: it is admitted and funded with a warning, which overdraws the budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortage_policy: Option<ShortagePolicy>,

    /// What happens to a Deployment, Job or other workload whose pods do not fit its environment.
    /// Warn (the default): it is admitted with a warning. Refuse: it is refused. Ignore: it is not
    /// checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_policy: Option<WorkloadPolicy>,

    /// The CapacityPool that the budget is drawn from: "default" unless named. A pool that does not
    /// exist limits nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool_name: Option<String>,

    /// Other CapacityPools, each of which supplies some keys of the budget in place of poolName,
    /// such as [{name: gpu, keys: [nvidia.com/gpu]}].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolKeys>,

    /// The Tenant that the budget is drawn from, in place of any pool. Every key that the parent
    /// budgets is 0 here unless named. A tree has five levels at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_name: Option<String>,

    /// Who may create and run this tenant's environments, and the tenants below it. It needs the
    /// chart value selfService.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<Owner>,

    /// Whether new pods, Jobs, volume claims and device claims are stopped, here and in the tenants below.
    /// What runs stays, and so do the grants. To lift it takes the verb use on the parent or the pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,
    /// What every environment gets. It overrides the built-in values key by key, and is overridden
    /// in turn by the environment's profile and by its annotations allot.dev/quota and
    /// allot.dev/limit-range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Defaults>,

    /// Kinds of environment, such as dev and prod. A namespace picks one with the label
    /// allot.dev/profile, and whoever may use the tenant may pick any. A profile overrides the
    /// defaults key by key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub profiles: Vec<Profile>,
}

/// A pool, and the keys of a budget that come from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolKeys {
    /// The name of the CapacityPool.
    pub name: String,

    /// Keys of the budget. Either side of a pair, such as limits.cpu, stands for both.
    pub keys: Vec<String>,
}

/// An RBAC subject.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    /// User, Group or ServiceAccount.
    pub kind: String,

    /// Its name.
    pub name: String,

    /// The namespace of a ServiceAccount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,

    /// It follows from the kind, and may be left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
}

/// What growth that does not fit a tenant's budget gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ShortagePolicy {
    /// It is refused.
    #[default]
    Refuse,
    /// It is admitted with a warning, and funded when it fits. A budget cut likewise waits for what
    /// is allocated to fit it.
    Wait,
    /// It is admitted, charged and warned of.
    Warn,
}

/// What a workload whose pods do not fit its environment gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadPolicy {
    /// It is admitted with a warning.
    #[default]
    Warn,
    /// It is refused.
    Refuse,
    /// It is not checked.
    Ignore,
}

/// One layer of an environment's grant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Defaults {
    /// Whether the environment's quota grows and shrinks with its pods, volume claims and device
    /// claims: from quota, which it always has, up to max and what the tenant can give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elastic: Option<bool>,
    /// The hard limits of the environment's ResourceQuota, such as {limits.cpu: 2, limits.memory:
    /// 4Gi}. Where only limits.X is named, requests.X equals it.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub quota: Amounts,

    /// Items of the environment's LimitRange, one for each type at most. They are merged with the
    /// other layers by type, field and resource.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limit_range: Vec<LimitRangeItem>,

    /// The most that one environment's quota may be, by ResourceQuota key. A key that would
    /// otherwise be unlimited gets this amount.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub max: Amounts,
}

/// A kind of environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// The value of the label allot.dev/profile that picks this profile.
    pub name: String,

    /// What the profile changes in the tenant's defaults.
    #[serde(flatten)]
    pub settings: Defaults,
}

/// Bounds and defaults for one type of object, as in a LimitRange.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitRangeItem {
    /// What the item applies to.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Container", "Pod", "PersistentVolumeClaim"]))]
    pub type_: String,

    /// The least that may be requested, by resource, such as {cpu: 10m}.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub min: Amounts,

    /// The highest limit, or the largest volume claim, by resource.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub max: Amounts,

    /// The limit of a container that states none, by resource.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub default: Amounts,

    /// The request of a container that states neither a request nor a limit, by resource.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub default_request: Amounts,

    /// The most that a limit may be as a multiple of its request, by resource.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub max_limit_request_ratio: Amounts,
}

/// Where the budget stands. Only Allotment writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantStatus {
    /// The metadata.generation that this status is for. It is -1 until Allotment has written one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// The budget in force: spec.budget in canonical form, with the built-in zeros and a 0 for each
    /// key that a pool restricts or the parent budgets. A key that is not here is not budgeted. While
    /// a cut waits, it is what is still allocated.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub budget: Amounts,

    /// The key of each DeviceClass that has an extendedResourceName, with the key of that resource.
    /// Where a budget, an ask or a loan names only one of the two, the other equals it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub device_pairs: BTreeMap<String, String>,

    /// What the environments, the tenants below it and its loans claim, including what is received
    /// and what is held for requests that were just admitted.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub allocated: Amounts,

    /// The part of allocated that environments hold above their grants for the time being: because
    /// they are elastic, or through loans.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub extra: Amounts,
    /// What the tenant holds above its budget to pay for extra: within spec.max, and what is received.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub borrowed: Amounts,
    /// The part of allocated that its loans claim, booked and overdue ones included.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub lent: Amounts,
    /// The part of borrowed that other tenants and pools have lent to its environments.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub received: Amounts,
    /// The budget and what is borrowed, less what is allocated. It is negative when the tenant is
    /// overdrawn.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub left: Amounts,

    /// What pods, volumes and objects really use, here and in the tenants below. Its updates are
    /// rate-limited, so it may lag.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub used: Amounts,

    /// The tenant at the top of its tree, if it has a parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,

    /// The number of environments.
    #[serde(default)]
    #[schemars(with = "i32")]
    pub environment_count: u32,

    /// Every environment, in lines of STATE AMOUNTS [extra:AMOUNTS] NAME NAME…, where AMOUNTS is
    /// what each has of the budget, and extra the part of that above its grant.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub environments: String,

    /// The loans that it is charged for, in lines of NAME NAMESPACE AMOUNTS, up to 64 KiB.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub loans: String,
    /// How far its suspension has come, or the end of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// The environments whose grant is not in force: the oldest 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unready: Vec<Unready>,

    /// The environments in which a quota or a LimitRange is refusing pods: the 20 where that began
    /// first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<Blocked>,

    /// The oldest 5 requests that were admitted, hold budget, and have not been seen stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,

    /// The annotation allot.dev/override on this Tenant, if it has one.
    #[serde(default, rename = "override", skip_serializing_if = "Option::is_none")]
    pub overridden: Option<Override>,

    /// The conditions Ready and Overdrawn, Suspended while there is a suspension, and Shrinking
    /// while a budget cut waits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,

    /// The ledger: one claim for each environment, child and loan. Its form is private to Allotment. Do not edit
    /// it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "ledger_schema")]
    pub claims: Option<serde_json::Value>,
}

/// Budget that is kept for a request which was admitted, and has not been seen stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The namespace or the Tenant that the request was for.
    pub name: String,

    /// What it would have in all.
    pub amounts: Amounts,

    /// When the hold ends by itself.
    pub expiration_time: Time,
}

/// The suspension of a tenant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suspension {
    /// The tenant that has spec.suspend: this one, or one above it. There is none while it resumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The number of environments, here and below, whose quotas have yet to follow.
    #[schemars(with = "i32")]
    pub pending: u32,
}

/// A broken glass on a Tenant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// The value of the annotation.
    pub reason: String,

    /// An hour after the annotation was set or changed. From then on it allows nothing.
    pub expiration_time: Time,
}

/// An environment whose grant is not in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unready {
    /// The name of the namespace.
    pub name: String,

    /// Configuring: its quota is on the way. Waiting: its grant does not fit yet. Failed: it needs
    /// a person.
    pub state: State,

    /// The cause in one word, such as BudgetShort.
    pub reason: String,

    /// The cause, with its numbers.
    pub message: String,

    /// When this entry last changed.
    pub last_update_time: Time,
}

/// An environment in which a quota or a LimitRange is refusing pods.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Blocked {
    /// The name of the namespace.
    pub name: String,

    /// The first 5 workloads that lack pods, as KIND/NAME. `allot why` lists them all.
    pub workloads: Vec<String>,

    /// What refuses the first of them: QuotaExceeded, LimitRange, LimitMissing or NoQuota.
    pub reason: String,

    /// The same, with its numbers.
    pub message: String,

    /// When pods were first seen to be refused.
    pub since: Time,
}

/// How far an environment's grant has come.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum State {
    /// Its quota is on the way.
    Configuring,
    /// Its grant is in force.
    Configured,
    /// Its grant does not fit yet.
    Waiting,
    /// It needs a person.
    Failed,
}
