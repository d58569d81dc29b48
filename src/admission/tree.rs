//! A Tenant's place in its tree: whether it may be there, and who may put it there.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{Refusal, Verb, Verdict};
use crate::{
    api::ShortagePolicy,
    input::Problem,
    ledger::{Account, AccountId, Lineage, LineageFault, MAX_LEVELS},
};

/// The tenants around one, as a request would leave them.
#[derive(Clone, Debug, Default)]
pub struct TenantRelatives {
    /// Those above it.
    pub lineage: Lineage,
    /// Those below it: its children, then theirs, and so on.
    pub generations: Vec<Vec<Arc<Account>>>,
}

impl TenantRelatives {
    /// The tenant's children.
    pub fn children(&self) -> &[Arc<Account>] {
        self.generations.first().map_or(&[], Vec::as_slice)
    }

    /// Refuses a parent that makes a cycle, or a sixth level.
    pub(super) fn check_parent(&self, tenant: &Account, verdict: &mut Verdict) {
        let Some(fault) = self.find_parent_fault(tenant) else {
            return;
        };
        verdict.refusals.push(Refusal::Invalid {
            kind: tenant.id.kind(),
            name: tenant.name().clone(),
            problems: Problem::new("spec.parentName", fault.to_string()).into(),
        });
    }

    fn find_parent_fault(&self, tenant: &Account) -> Option<LineageFault> {
        if let Some(LineageFault::Cycle(_) | LineageFault::TooDeep(_)) = self.lineage.fault {
            return self.lineage.fault.clone();
        }
        let mut line = self.find_longest_descendant_path();
        line.push(tenant.name().clone());
        line.extend(self.lineage.names().cloned());
        (line.len() > MAX_LEVELS).then_some(LineageFault::TooDeep(line))
    }

    /// From one of the lowest tenants up to a child.
    fn find_longest_descendant_path(&self) -> Vec<SmolStr> {
        let mut line = Vec::new();
        let mut wanted = None;
        for generation in self.generations.iter().rev() {
            let is_next = |it: &&Arc<Account>| wanted.is_none_or(|name| it.name() == name);
            if let Some(next) = generation.iter().find(is_next) {
                line.push(next.name().clone());
                wanted = next.parent();
            }
        }
        line
    }

    /// The verbs that it takes to give a tenant this spec, each with the account that it is on.
    pub fn list_required_permissions(
        &self,
        new: &Account,
        old: Option<&Account>,
    ) -> Vec<(Verb, AccountId)> {
        let tenant = |name: &SmolStr| AccountId::Tenant(name.clone());
        let old_parent = old.and_then(Account::parent);
        let is_placed_anew = new.parent() != old_parent;
        let mut verbs = Vec::new();
        if is_placed_anew {
            verbs.extend(old_parent.map(|parent| (Verb::Release, tenant(parent))));
        }
        verbs.extend(new.parent().map(|parent| (Verb::Use, tenant(parent))));
        // Only the supplier's side lifts a suspension, or hands that to another supplier. A parent is
        // asked in any case.
        let supplier = |it: &Account| {
            it.desired_sources()
                .into_iter()
                .next()
                .map(|source| source.account)
        };
        if let Some(old) = old
            && old.has_suspend()
            && (!new.has_suspend() || supplier(new) != supplier(old))
            && old_parent.is_none()
        {
            verbs.extend(supplier(old).map(|pool| (Verb::Use, pool)));
        }

        let overdraws = if is_placed_anew {
            has_warn_policy(new)
                || self
                    .generations
                    .iter()
                    .flatten()
                    .any(|it| has_warn_policy(it))
        } else {
            has_warn_policy(new) && !old.is_some_and(has_warn_policy)
        };
        if overdraws {
            verbs.extend(
                self.lineage
                    .root()
                    .map(|root| (Verb::Override, tenant(root))),
            );
        }
        verbs
    }
}

/// Whether it admits growth past its budget, which its parent is then charged.
fn has_warn_policy(tenant: &Account) -> bool {
    tenant
        .tenant_spec()
        .is_some_and(|spec| spec.shortage_policy == ShortagePolicy::Warn)
}
