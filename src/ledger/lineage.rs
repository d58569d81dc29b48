//! The tenants above a tenant, as the specs name them, and what is wrong with that line.

use std::{fmt, sync::Arc};

use smol_str::SmolStr;

use super::Account;
use crate::api::Owner;

/// The most levels of tenants in a tree. To borrow is a write at each of them.
pub const MAX_LEVELS: usize = 5;

/// The tenants above one.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// Its parent first, as far as they exist.
    pub ancestors: Vec<Arc<Account>>,
    /// Why the line reaches no pool, if it does not.
    pub fault: Option<LineageFault>,
}

/// Why a tenant is cut off from the pools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LineageFault {
    /// This tenant above it does not exist.
    Missing(SmolStr),
    /// This one has an invalid spec.
    Invalid(SmolStr),
    /// Each of these is the parent of the one before, and the last is among the others.
    Cycle(Vec<SmolStr>),
    /// These, from the tenant up, are more than [`MAX_LEVELS`].
    TooDeep(Vec<SmolStr>),
}

impl Lineage {
    /// Follows `spec.parentName` up from the tenant.
    pub fn of(tenant: &Account, find: impl Fn(&SmolStr) -> Option<Arc<Account>>) -> Self {
        let mut ancestors: Vec<Arc<Account>> = Vec::new();
        let fault = loop {
            let last = ancestors.last().map_or(tenant, Arc::as_ref);
            let Some(parent) = last.parent() else {
                let is_invalid = !ancestors.is_empty() && last.spec.is_err();
                break is_invalid.then(|| LineageFault::Invalid(last.name().clone()));
            };
            let line =
                || std::iter::once(tenant.name()).chain(ancestors.iter().map(|it| it.name()));
            let with_parent = || line().chain([parent]).cloned().collect();
            if line().any(|name| name == parent) {
                break Some(LineageFault::Cycle(with_parent()));
            }
            if line().count() == MAX_LEVELS {
                break Some(LineageFault::TooDeep(with_parent()));
            }
            match find(parent) {
                Some(found) => ancestors.push(found),
                None => break Some(LineageFault::Missing(parent.clone())),
            }
        };
        Self { ancestors, fault }
    }

    /// The names above the tenant, with that of one that is missing.
    pub fn names(&self) -> impl Iterator<Item = &SmolStr> {
        let missing = match &self.fault {
            Some(LineageFault::Missing(name)) => Some(name),
            _ => None,
        };
        self.ancestors.iter().map(|it| it.name()).chain(missing)
    }

    /// The owners of `tenant` and of its ancestors, sorted and without duplicates.
    pub fn list_owners(&self, tenant: &Account) -> Vec<Owner> {
        let tenants = std::iter::once(tenant).chain(self.ancestors.iter().map(Arc::as_ref));
        let specs = tenants.filter_map(Account::tenant_spec);
        let mut owners: Vec<_> = specs.flat_map(|spec| spec.owners.iter().cloned()).collect();
        owners.sort();
        owners.dedup();
        owners
    }

    /// The nearest tenant that has `spec.suspend`, from this one up. Where a spec on the way is not
    /// known, the `present` one stays.
    pub fn suspender(&self, tenant: &Account, present: Option<&SmolStr>) -> Option<SmolStr> {
        let mut line = std::iter::once(tenant).chain(self.ancestors.iter().map(Arc::as_ref));
        match line.find(|it| it.has_suspend()) {
            Some(found) => Some(found.name().clone()),
            None if tenant.spec.is_err() || self.fault.is_some() => present.cloned(),
            None => None,
        }
    }

    /// The tenant at the top, if there is any above it.
    pub fn root(&self) -> Option<&SmolStr> {
        self.names().last()
    }
}

impl fmt::Display for LineageFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(name) => write!(
                f,
                "tenant \"{name}\" above it does not exist: create it, or correct spec.parentName"
            ),
            Self::Invalid(name) => write!(
                f,
                "the spec of tenant \"{name}\" above it is invalid: see `kubectl describe tenant \
                 {name}`"
            ),
            Self::Cycle(names) => write!(
                f,
                "the parents make a cycle ({}): give one of these a pool or another parent",
                names.join(" in ")
            ),
            Self::TooDeep(names) => write!(
                f,
                "that makes more than {MAX_LEVELS} levels of tenants ({}): choose a parent nearer \
                 the top",
                names.join(" in ")
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::{AccountId, fixtures::requested};

    /// Each tenant is written as its name and then, after a `>`, its parent's.
    fn fault_of_first(tenants: &str) -> Option<LineageFault> {
        let tenant = |text: &str| {
            let (name, parent) = text.split_once('>').unwrap_or((text, ""));
            let spec = format!("{{parentName: '{parent}'}}");
            Arc::new(requested(AccountId::Tenant(name.into()), &spec))
        };
        let all: Vec<_> = tenants.split(' ').map(tenant).collect();
        Lineage::of(&all[0], |name| {
            all.iter().find(|it| it.name() == name).cloned()
        })
        .fault
    }

    #[test]
    fn a_line_is_sound_if_it_reaches_a_pool_in_five_levels() {
        let names = |names: &str| names.split(' ').map(SmolStr::from).collect();
        for (tenants, fault) in [
            ("a", None),
            ("a>b b>c c>d d>e e", None),
            ("a>b b>c", Some(LineageFault::Missing("c".into()))),
            ("a>b b>Wrong", Some(LineageFault::Invalid("b".into()))),
            ("a>a", Some(LineageFault::Cycle(names("a a")))),
            ("a>b b>c c>b", Some(LineageFault::Cycle(names("a b c b")))),
            (
                "a>b b>c c>d d>e e>a",
                Some(LineageFault::Cycle(names("a b c d e a"))),
            ),
            (
                "a>b b>c c>d d>e e>f f",
                Some(LineageFault::TooDeep(names("a b c d e f"))),
            ),
        ] {
            assert_eq!(fault_of_first(tenants), fault, "{tenants}");
        }
    }
}
