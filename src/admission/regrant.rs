//! What a tenant's present terms mean for an environment that has a grant already.

use super::EnvironmentState;
use crate::{
    environment::Namespace,
    grant::{Grant, TenantTerms},
    kubernetes::ResourceName,
};

/// What [`recompute_grant`] finds.
#[derive(Debug, Default)]
pub struct RecomputedGrant {
    /// The grant to store instead of the namespace's, if the terms give another.
    pub grant: Option<Grant>,
    /// What is wrong with what they give.
    pub fault: Option<EnvironmentState>,
}

impl RecomputedGrant {
    /// The grant that the namespace is to have, and why, if the controller has found that it would
    /// strand what runs.
    pub fn get_deferred_grant<'a>(
        &'a self,
        namespace: &'a Namespace,
    ) -> Option<(&'a Grant, &'a str)> {
        let desired = self.grant.as_ref().or(namespace.grant.as_ref())?;
        Some((desired, namespace.holds_back(desired)?))
    }
}

/// Works the namespace's grant out again.
pub fn recompute_grant(terms: &TenantTerms, namespace: &Namespace) -> RecomputedGrant {
    let resolved = match terms.resolve(&namespace.ask) {
        Ok(resolved) => resolved,
        Err(rejected) => {
            return RecomputedGrant {
                grant: None,
                fault: Some(EnvironmentState::InvalidGrant(rejected.problems)),
            };
        }
    };
    let mut found = RecomputedGrant::default();
    let over = terms.over_max(&namespace.ask, &resolved);
    if !over.is_empty() {
        let reasons: Vec<_> = over.iter().map(ToString::to_string).collect();
        found.fault = Some(EnvironmentState::OverMax(reasons.join("; ")));
    }
    // An environment that a lowered max has overtaken may still shrink towards it.
    let grows_past_max = over
        .iter()
        .any(|over| raises_resource(namespace.grant.as_ref(), &resolved.grant, &over.name));
    if !grows_past_max && namespace.grant.as_ref() != Some(&resolved.grant) {
        found.grant = Some(resolved.grant);
    }
    found
}

/// Whether `new` gives more of a resource than `old`, which gives nothing if there is none, and any
/// amount of a resource that it does not name.
pub fn raises_resource(old: Option<&Grant>, new: &Grant, key: &ResourceName) -> bool {
    old.is_none_or(|old| {
        old.quota
            .get(key)
            .is_some_and(|old| new.quota.amount(key) > old)
    })
}
