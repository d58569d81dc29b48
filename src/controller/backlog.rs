//! The environments that are not Configured. A restore makes thousands at once, so one tenant's are
//! found without a scan.

use std::{collections::BTreeMap, time::Duration};

use smol_str::SmolStr;

use crate::{
    api::State, environment::Namespace, kubernetes::ResourceList, ledger::AccountId,
    snapshot::ObjectStore,
};

/// What is kept of an environment that is not Configured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct BacklogEntry {
    pub tenant: AccountId,
    pub state: State,
    pub reason: &'static str,
    /// The claim that it needs and lacks.
    pub missing_claim: Option<ResourceList>,
    /// The uptime at which it ceased to be Configured.
    pub since: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// By tenant and namespace.
    entries: BTreeMap<AccountId, BTreeMap<SmolStr, BacklogEntry>>,
    /// Each namespace's tenant in `entries`.
    tenants: BTreeMap<SmolStr, AccountId>,
    /// By namespace, the API server's message for this replica's last write, if it was refused.
    pub refused_writes: BTreeMap<SmolStr, String>,
}

impl Backlog {
    pub(super) fn get(&self, namespace: &SmolStr) -> Option<&BacklogEntry> {
        self.entries
            .get(self.tenants.get(namespace)?)?
            .get(namespace)
    }

    pub(super) fn len(&self) -> usize {
        self.tenants.len()
    }

    /// The entries of `tenant`, sorted by namespace.
    pub(super) fn iter_tenant(
        &self,
        tenant: &AccountId,
    ) -> impl Iterator<Item = (&SmolStr, &BacklogEntry)> + use<'_> {
        self.entries.get(tenant).into_iter().flatten()
    }

    /// The entries of `tenant`, oldest namespace first.
    pub(super) fn list_oldest_first(
        &self,
        objects: &ObjectStore,
        tenant: &AccountId,
    ) -> Vec<(&SmolStr, &BacklogEntry)> {
        let mut entries: Vec<_> = self.iter_tenant(tenant).collect();
        entries.sort_by_cached_key(|(name, _)| {
            objects.named::<Namespace>(name).map(|it| it.seniority())
        });
        entries
    }

    /// Replaces or removes a namespace's entry, and returns the one that it had.
    pub(super) fn set(
        &mut self,
        namespace: &SmolStr,
        entry: Option<BacklogEntry>,
    ) -> Option<BacklogEntry> {
        let before = self.remove(namespace);
        if let Some(entry) = entry {
            self.tenants.insert(namespace.clone(), entry.tenant.clone());
            self.entries
                .entry(entry.tenant.clone())
                .or_default()
                .insert(namespace.clone(), entry);
        }
        before
    }

    fn remove(&mut self, namespace: &SmolStr) -> Option<BacklogEntry> {
        let tenant = self.tenants.remove(namespace)?;
        let siblings = self.entries.get_mut(&tenant)?;
        let removed = siblings.remove(namespace);
        if siblings.is_empty() {
            self.entries.remove(&tenant);
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_environment_that_moves_is_listed_under_its_new_tenant_alone() {
        let tenant = |name: &str| AccountId::Tenant(name.into());
        let waiting = |name| BacklogEntry {
            tenant: tenant(name),
            state: State::Waiting,
            reason: "",
            missing_claim: None,
            since: Duration::ZERO,
        };
        let mut backlog = Backlog::default();
        backlog.set(&"dev".into(), Some(waiting("a")));
        backlog.set(&"prod".into(), Some(waiting("a")));
        assert_eq!(
            backlog.set(&"dev".into(), Some(waiting("b"))),
            Some(waiting("a"))
        );

        let names = |name| {
            backlog
                .iter_tenant(&tenant(name))
                .map(|(name, _)| name.to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!([names("a"), names("b")], [["prod"], ["dev"]]);
    }
}
