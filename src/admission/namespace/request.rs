//! What a request does to a namespace, and which facts its verdict needs.

use smol_str::SmolStr;

use super::resolved_grant::ResolvedGrant;
use crate::{
    admission::Refusal,
    api::label,
    environment::{Environment, cost},
    grant::{Ask, Grant, tenant_name_fault},
    input::{Problem, Problems},
    kubernetes::is_label_name,
    ledger::{Account, ChildId},
};

/// A namespace as a request would leave it.
#[derive(Clone, Copy, Debug)]
pub struct NamespaceRequest<'a> {
    /// Its name.
    pub name: &'a SmolStr,
    /// Its label `allot.dev/tenant`.
    pub tenant: Option<&'a SmolStr>,
    /// Its profile and its ask.
    pub ask: &'a Ask,
    /// The namespace as it is stored, with its `allot` objects, unless it is being created.
    pub old: Option<&'a Environment>,
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamespaceChange {
    /// It touches nothing that a grant follows from.
    Nothing,
    /// It creates an environment.
    Creates,
    /// It gives a tenant to a namespace that has no quota in force.
    Joins,
    /// It takes an enforced quota from one tenant to another.
    Moves,
    /// It changes the ask or the profile.
    Asks,
    /// It takes the namespace out of its tenant.
    Leaves,
}

impl<'a> NamespaceRequest<'a> {
    /// What it does.
    pub fn classify_change(&self) -> NamespaceChange {
        let Some(old) = self.old.map(|old| &old.namespace) else {
            return if self.tenant.is_some() {
                NamespaceChange::Creates
            } else {
                NamespaceChange::Nothing
            };
        };
        match (old.tenant.as_ref(), self.tenant) {
            (None, None) => NamespaceChange::Nothing,
            (Some(_), None) => NamespaceChange::Leaves,
            (before, after) if before == after && old.ask == *self.ask => NamespaceChange::Nothing,
            (before, after) if before == after => NamespaceChange::Asks,
            _ if old.is_running() => NamespaceChange::Moves,
            _ => NamespaceChange::Joins,
        }
    }

    /// The tenant that the namespace leaves, if it leaves one.
    pub fn get_previous_tenant(&self) -> Option<&'a SmolStr> {
        let before = self.old?.namespace.tenant.as_ref()?;
        (Some(before) != self.tenant).then_some(before)
    }

    /// Whether its names are wrong, so that nothing may be looked up by them.
    pub fn is_refused_unconditionally(&self) -> bool {
        !self.list_name_problems().is_empty()
    }

    /// Whether the verdict depends on what the namespace runs.
    pub fn needs_contents(&self, offer: &ResolvedGrant) -> bool {
        let (Some(old), Ok(grant)) = (self.old, &offer.grant) else {
            return false;
        };
        if old.namespace.deleting {
            return false;
        }
        if self.classify_change() != NamespaceChange::Asks {
            return true;
        }
        match (old.in_force(), &old.namespace.grant) {
            (Some(in_force), Some(granted)) => {
                grant.may_narrow(&in_force) || grant.may_narrow(granted)
            }
            _ => old.namespace.is_joining(),
        }
    }

    /// Whether the namespace's claim may be past the budget, as after an override, and so be no
    /// room to grow into.
    pub fn needs_projection(&self, tenant: &Account) -> bool {
        let (Some(granted), Some(claim)) = (self.granted(), tenant.claim(&self.child())) else {
            return false;
        };
        tenant.is_overdrawn() && !cost(&granted.quota).covers(&claim.amounts)
    }

    pub(super) fn child(&self) -> ChildId {
        ChildId::Environment(self.name.clone())
    }

    /// Its grant in this tenant until now.
    pub(super) fn granted(&self) -> Option<&'a Grant> {
        if self.classify_change() == NamespaceChange::Asks {
            self.old?.namespace.grant.as_ref()
        } else {
            None
        }
    }

    /// Whether pods may run in it, though it has no quota in force.
    pub(super) fn is_open(&self) -> bool {
        self.old.is_some_and(|old| old.namespace.is_joining())
    }

    fn list_name_problems(&self) -> Problems {
        let mut problems =
            Problems::from_iter(self.tenant.and_then(|tenant| check_tenant_name(tenant)));
        if !is_label_name(self.name) {
            problems.push(Problem::new(
                "metadata.name",
                "it is not a namespace's name",
            ));
        }
        problems
    }

    /// What refuses it whatever the tenant.
    pub fn list_unconditional_refusals(&self, home: &str) -> Vec<Refusal> {
        if let Err(problems) = self.list_name_problems().or(()) {
            return vec![self.invalid(problems)];
        }
        if self.tenant.is_some() && (self.name.starts_with("kube-") || self.name == home) {
            return vec![Refusal::Protected {
                namespace: self.name.clone(),
            }];
        }
        // Its quota goes before its pods, and then nothing would say who pays for those.
        if self.classify_change() == NamespaceChange::Moves
            && self.old.is_some_and(|old| old.namespace.deleting)
        {
            let fault =
                "the namespace is being deleted, and stays with its tenant until it is gone";
            return vec![self.invalid(Problem::new(label::TENANT, fault).into())];
        }
        Vec::new()
    }

    pub(super) fn invalid(&self, problems: Problems) -> Refusal {
        Refusal::Invalid {
            kind: "namespace",
            name: self.name.clone(),
            problems,
        }
    }
}

/// What is wrong with the value of the tenant label, if no Tenant could have that name.
pub fn check_tenant_name(name: &str) -> Option<Problem> {
    tenant_name_fault(name).map(|fault| Problem::new(label::TENANT, fault))
}
