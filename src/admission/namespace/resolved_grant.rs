//! An ask, resolved under one tenant's terms.

use crate::{
    environment::cost,
    grant::{Ask, Grant, OverMax, Rejected, TenantTerms},
    kubernetes::ResourceList,
};

/// What one ask comes to under one tenant's terms, whoever asks.
#[derive(Clone, Debug)]
pub struct ResolvedGrant {
    /// The grant, or why there is none.
    pub grant: Result<Grant, Rejected>,
    /// What the tenant must have left; `None` if even the quota is invalid.
    pub(super) cost: Option<ResourceList>,
    pub(super) over_max: Vec<OverMax>,
    pub(super) warnings: Vec<String>,
}

impl ResolvedGrant {
    /// Resolves `ask` under `terms`.
    pub fn new(terms: &TenantTerms, ask: &Ask) -> Self {
        let budgeted =
            |quota: &ResourceList| cost(quota).filter(|key, _| terms.budget.contains(key));
        match terms.resolve(ask) {
            Ok(resolved) => Self {
                cost: Some(budgeted(&resolved.grant.quota)),
                over_max: terms.over_max(ask, &resolved),
                warnings: resolved.warnings(),
                grant: Ok(resolved.grant),
            },
            Err(rejected) => Self {
                cost: rejected.quota.as_ref().map(budgeted),
                over_max: Vec::new(),
                warnings: Vec::new(),
                grant: Err(rejected),
            },
        }
    }
}
