//! An account's status, but for its ledger: the figures and conditions that people read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{
        NodeCounts, Suspension, Unready, {self},
    },
    kubernetes::ResourceList,
};

/// The field of `status.claims` that has [`Report::unfunded`].
pub(super) const UNFUNDED_FIELD: &str = "unfunded";

pub(super) const READY: &str = "Ready";

/// A status has up to 22 messages, and a shortage in every key of a wide budget would make each
/// take 100 KiB.
pub const MAX_MESSAGE_LENGTH: usize = 2_000;

/// A Tenant's or a CapacityPool's status, in amounts that compare by value.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(
    missing_docs,
    reason = "the fields are those of `TenantStatus` and `CapacityPoolStatus`"
)]
pub struct Report {
    pub observed_generation: Option<i64>,
    /// A tenant's budget, or a pool's capacity.
    #[serde(rename = "budget", alias = "capacity")]
    pub limit: ResourceList,
    pub allocated: ResourceList,
    pub extra: ResourceList,
    pub borrowed: ResourceList,
    pub lent: ResourceList,
    pub received: ResourceList,
    pub left: ResourceList,
    pub used: ResourceList,
    pub nodes: NodeCounts,
    pub environment_count: u32,
    pub environments: String,
    pub loans: String,
    pub suspension: Option<Suspension>,
    pub unready: Vec<Unready>,
    pub blocked: Vec<api::Blocked>,
    pub holds: Vec<api::Hold>,
    #[serde(rename = "override")]
    pub overridden: Option<api::Override>,
    pub conditions: Vec<Condition>,
    /// Why a supplier did not fund the budget of `observed_generation`. It is stored as
    /// `status.claims.unfunded`.
    #[serde(skip)]
    pub unfunded: Option<FundingFailure>,
}

impl Report {
    /// Reads a stored status. One that cannot be read is empty, and is rewritten from the ledger.
    pub(super) fn decode(status: &Value) -> Self {
        let mut report = Self::deserialize(status).unwrap_or_default();
        report.unfunded = match status["claims"].get(UNFUNDED_FIELD) {
            Some(cause) => FundingFailure::deserialize(cause).ok(),
            // Migrates a status from a release that stored the cause only as the reason of Ready.
            None => report.get_ready_condition().and_then(|ready| {
                FundingFailure::deserialize(Value::from(ready.reason.as_str())).ok()
            }),
        };
        report
    }

    pub(super) fn get_ready_condition(&self) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.type_ == READY)
    }
}

/// Why a tenant does not have its budget to give out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FundingFailure {
    /// A pool has too little left.
    PoolShort,
    /// Its parent has too little left, or is not funded itself.
    ParentShort,
    /// A tenant above it does not exist.
    ParentMissing,
    /// The tenants above it make a cycle, are too many, or have an invalid spec.
    ParentInvalid,
    /// It is being deleted.
    TenantDeleting,
}

impl FundingFailure {
    /// One word for programs.
    pub fn reason(self) -> &'static str {
        match self {
            Self::PoolShort => "PoolShort",
            Self::ParentShort => "ParentShort",
            Self::ParentMissing => "ParentMissing",
            Self::ParentInvalid => "ParentInvalid",
            Self::TenantDeleting => "TenantDeleting",
        }
    }
}
