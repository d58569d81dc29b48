//! Where an account's own limit comes from.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{AccountId, Stamp};
use crate::kubernetes::{DevicePairs, ResourceList, ResourceName};

/// What an account has to give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Supply {
    /// What its nodes can carry.
    Nodes(Capacity),
    /// What other accounts have funded.
    Funded(Funds),
}

/// A pool's capacity when its nodes were last surveyed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    /// The generation of the spec that it follows from. After an edit the pool gives out nothing
    /// until it is surveyed.
    pub generation: i64,
    /// The capacity, by quota key.
    pub amounts: ResourceList,
    /// The cluster's paired DeviceClasses at that time.
    #[serde(
        default,
        rename = "devicePairs",
        skip_serializing_if = "DevicePairs::is_empty"
    )]
    pub device_pairs: DevicePairs,
}

/// What a tenant's suppliers have funded. It is to a tenant what the quota is to an environment:
/// the tenant gives out no more than this, whatever its spec says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Funds {
    /// One for each supplier. There are none until it is first funded.
    pub sources: Vec<Source>,
    /// The keys that its pools restrict or its parent budgets, and the key of every device that the
    /// cluster has had. Sorted.
    pub restricted: Vec<ResourceName>,
    /// The pairs that its spec is completed with.
    #[serde(
        default,
        rename = "devicePairs",
        skip_serializing_if = "DevicePairs::is_empty"
    )]
    pub device_pairs: DevicePairs,
    /// The tenant at the top of the tree, if a parent pays for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<SmolStr>,
    /// Whether its line of parents reaches no pool. It keeps what it has, and gives out no more.
    #[serde(default, rename = "cutOff", skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
    /// Fences writes of these funds. The tenant's `resourceVersion` would too, but a busy tenant
    /// changes it all the time.
    pub stamp: Stamp,
}

/// The part of a budget that one supplier pays for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The supplier.
    #[serde(flatten)]
    pub account: AccountId,
    /// Its keys of the budget.
    pub amounts: ResourceList,
}

impl Supply {
    /// The supply of an account that has no status yet.
    pub fn none(account: &AccountId) -> Self {
        match account {
            AccountId::Pool(_) => Self::Nodes(Capacity::default()),
            AccountId::Tenant(_) => Self::Funded(Funds::default()),
        }
    }
}
