//! The Loan: extra for one environment, until a set time.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amounts, crd::conditions_schema};

/// Who lends what to which environment, and for how long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "allot.dev",
    version = "v1",
    kind = "Loan",
    category = "allot",
    status = "LoanStatus",
    derive = "PartialEq",
    doc = "A Loan raises one environment's quota until a set time, out of what a Tenant or a \
           CapacityPool has left. It changes no budget and no ask. At its end, or when it is \
           deleted, the quota drops, and the lender gets its room back as the pods go. The name has \
           63 characters at most."
)]
#[serde(rename_all = "camelCase")]
pub struct LoanSpec {
    /// The environment that gets the extra. It cannot be changed.
    pub namespace: String,
    /// Who is charged, from the moment that the Loan is admitted. If it is left out, Allotment
    /// fills in the environment's own tenant. It cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lender: Option<Lender>,
    /// What is added to the quota, by ResourceQuota key, such as {nvidia.com/gpu: 4}. Where only one
    /// of requests.X and limits.X is named, the other equals it.
    pub amounts: Amounts,
    /// When the quota rises, in RFC 3339, such as 2027-01-09T00:00:00Z. Without it, at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,
    /// When the quota drops, in RFC 3339. Move it to extend the Loan, or to end it early.
    pub end: Time,
    /// What it is for, in up to 500 characters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A Tenant or a CapacityPool that lends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lender {
    /// Tenant or CapacityPool.
    pub kind: String,
    /// Its name.
    pub name: String,
}

/// Where the Loan stands. Only Allotment writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoanStatus {
    /// The metadata.generation that this status is for. It is -1 until Allotment has written one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Waiting: it is not funded, and the condition Ready says why. Scheduled: the lender is charged,
    /// and the quota has yet to rise. Active: the quota has risen. Overdue: it has ended, and pods
    /// still hold some of it. Ended: the lender has all of it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<LoanState>,
    /// What the environment has of the Loan: all that is lent while it is Active, and what is still
    /// held while it is Overdue.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub outstanding: Amounts,
    /// What is lent besides spec.amounts: the extended resource of a DeviceClass that it names, or
    /// the class of such a resource.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub paired_amounts: Amounts,
    /// The start, once it has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// The end, once it has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Time>,
    /// The condition Ready, which is True once the Loan is Scheduled, Active or Ended as its spec
    /// says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,
}

/// How far a Loan has come.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum LoanState {
    /// It is not funded.
    Waiting,
    /// The lender is charged, and the quota has yet to rise.
    Scheduled,
    /// The quota has risen.
    Active,
    /// It has ended, and pods still hold some of it.
    Overdue,
    /// The lender has all of it back.
    Ended,
}

impl LoanState {
    /// The state as a status names it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "Waiting",
            Self::Scheduled => "Scheduled",
            Self::Active => "Active",
            Self::Overdue => "Overdue",
            Self::Ended => "Ended",
        }
    }
}
