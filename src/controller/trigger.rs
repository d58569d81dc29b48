//! The events that reconcilers map to tasks.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::{
    api::MANAGED_NAME,
    cluster::Change,
    environment::Namespace,
    ledger::{Account, AccountId, ChildId, Loan},
    quota::ManagedQuota,
    snapshot::{Id, Kind, Object, Variant},
};

/// An event that every reconciler receives. A `SmolStr` is the name of a namespace.
pub(super) enum Trigger {
    /// A Tenant or a CapacityPool changed.
    Account(AccountId, Versions<Account>),
    Loan(Versions<Loan>),
    Namespace(SmolStr, Versions<Namespace>),
    /// The managed quota changed, or the managed LimitRange, in which case both versions are absent.
    ManagedObject(SmolStr, Versions<ManagedQuota>),
    UnmanagedLimitRange(SmolStr),
    /// A Node, a DeviceClass or a ResourceSlice changed.
    Hardware,
    Rbac(Id),
    /// A workload controller recorded an Event about a refused pod.
    PodRefused(SmolStr),
    /// The periodic resync reached this unchanged object.
    Resync(Object),

    // Reconcilers emit the remaining variants.
    /// The account's claim for the child, or what it follows from, changed.
    Claim(AccountId, ChildId),
    /// An ancestor of this tenant was replaced, moved, invalidated or suspended.
    Lineage(AccountId),
    /// The namespace's identity, tenant or grant changed, or that tenant's spec.
    EnvironmentSpec(SmolStr),
    /// An object changed in an environment that this tenant has or pays for.
    EnvironmentObject(AccountId, SmolStr),
    /// The environment's plan was computed again.
    EnvironmentPlanned(SmolStr),
    /// One of this tenant's backlog entries changed.
    Backlog(AccountId),
    /// Usage fell in one of this tenant's elastic environments that has extra.
    IdleExtra(AccountId),
}

impl Trigger {
    /// The trigger for a change in the cache, if a reconciler watches that object.
    pub(super) fn from_change(change: &Change) -> Option<Self> {
        let id = change.new.as_ref().or(change.old.as_ref())?.id();
        Some(match id.kind {
            Kind::Tenant => Self::Account(AccountId::Tenant(id.name), change.into()),
            Kind::CapacityPool => Self::Account(AccountId::Pool(id.name), change.into()),
            Kind::Loan => Self::Loan(change.into()),
            Kind::Namespace => Self::Namespace(id.name, change.into()),
            Kind::ResourceQuota | Kind::LimitRange if id.name == MANAGED_NAME => {
                Self::ManagedObject(id.namespace, change.into())
            }
            Kind::LimitRange => Self::UnmanagedLimitRange(id.namespace),
            Kind::Node | Kind::DeviceClass | Kind::ResourceSlice => Self::Hardware,
            Kind::ClusterRole | Kind::ClusterRoleBinding | Kind::RoleBinding => Self::Rbac(id),
            Kind::ResourceQuota | Kind::Event => return None,
        })
    }
}

/// An object before and after a change. Either may be absent.
pub(super) struct Versions<T> {
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

impl<T: Variant> From<&Change> for Versions<T> {
    fn from(change: &Change) -> Self {
        let [old, new] = [&change.old, &change.new].map(|it| T::of(it.as_ref()?).cloned());
        Self { old, new }
    }
}

impl<T> Versions<T> {
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.old.iter().chain(&self.new).map(Arc::as_ref)
    }

    pub(super) fn differ_in<'a, P: PartialEq>(&'a self, project: impl Fn(&'a T) -> P) -> bool {
        self.old.as_deref().map(&project) != self.new.as_deref().map(&project)
    }
}
