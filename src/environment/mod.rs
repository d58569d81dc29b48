//! An environment's objects, cut down to what Allotment decides on: its Namespace, ResourceQuota
//! and LimitRange.

mod claimant;
#[cfg(test)]
pub(crate) mod fixtures;
mod loans;
mod management;

use std::sync::Arc;

pub use claimant::Claimant;
pub use management::ManagementState;
use smol_str::SmolStr;

use crate::{
    api::{EnvironmentStatus, MANAGED_NAME},
    grant::{Ask, Elastic, Grant, digest},
    kubernetes::{LimitRange, ResourceList, ResourceName},
    ledger::{Account, AccountId, Child, ChildId, Enforced, Identity},
    quantity::Quantity,
    quota::{ManagedObjectMeta, ManagedQuota},
};

/// The value of the label that a namespace carries until its first grant is enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    /// It was created as an environment, so the gate holds its pods back.
    New,
    /// It was labelled later, and its workloads go on running.
    Joining,
}

impl Pending {
    /// The label's value.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Joining => "joining",
        }
    }
}

/// A Namespace. It is an environment if it has a tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is an independent label or field"
)]
pub struct Namespace {
    /// Which object it is.
    pub id: Identity,
    /// The tenant that its label names.
    pub tenant: Option<SmolStr>,
    /// Its profile and its ask.
    pub ask: Ask,
    /// The stored grant, if it has one that can be read.
    pub grant: Option<Grant>,
    /// Whether its first grant is still to be enforced.
    pub pending: Option<Pending>,
    /// Whether it has the label that sends its pods to Allotment, as an elastic one must.
    pub has_elastic_label: bool,
    /// Whether it has the label `pod-security.kubernetes.io/enforce`.
    pub has_pod_security_label: bool,
    /// Whether it has the label `allot.dev/owners-withheld`.
    pub owners_withheld: bool,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// What Allotment has published of it. It has none while all is well.
    pub status: Option<Arc<EnvironmentStatus>>,
}

impl Namespace {
    /// Its name.
    pub fn name(&self) -> &SmolStr {
        &self.id.name
    }

    /// The tenant that its label names, as an account.
    pub fn account(&self) -> Option<AccountId> {
        self.tenant.clone().map(AccountId::Tenant)
    }

    /// The namespace as a tenant's ledger knows it.
    pub fn as_child(&self) -> ChildId {
        ChildId::Environment(self.name().clone())
    }

    /// Whether it has had a grant enforced, so that its `allot` objects have been under guard ever
    /// since.
    pub fn is_running(&self) -> bool {
        self.tenant.is_some() && self.grant.is_some() && self.pending.is_none()
    }

    /// How its quota grows above its stored grant, if it does.
    pub fn elastic(&self) -> Option<&Elastic> {
        self.grant.as_ref()?.elastic.as_deref()
    }

    /// Whether pods may run in it though it has never had a grant enforced.
    pub fn is_joining(&self) -> bool {
        !self.is_running() && self.pending != Some(Pending::New)
    }

    /// Why this grant is held back, if the controller has found that it would strand what runs.
    pub fn holds_back(&self, grant: &Grant) -> Option<&str> {
        let status = self.status.as_deref()?;
        (*status.held_back.as_ref()? == digest(grant)).then_some(&status.message)
    }

    /// What it is held to while it waits, in the budgeted keys that no grant in force bounds.
    pub fn cap(&self) -> ResourceList {
        self.status
            .as_ref()
            .map(|status| ResourceList::from_amounts(&status.cap))
            .unwrap_or_default()
    }

    /// Sorts the oldest first. Creation times are whole seconds, so the order of the last writes
    /// breaks ties.
    pub fn seniority(&self) -> impl Ord + use<> {
        (
            self.id.created,
            self.status
                .as_ref()
                .map_or(self.id.version, |status| status.order),
        )
    }
}

impl ManagedObjectMeta {
    /// Whether Allotment wrote it, and for this very namespace.
    pub fn is_written_for(&self, namespace: &Namespace) -> bool {
        self.payer.is_some() && self.namespace_uid.as_ref() == Some(&namespace.id.uid)
    }
}

/// A LimitRange object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Which object it is.
    pub meta: ManagedObjectMeta,
    /// `spec.limits`; `None` if it cannot be read.
    pub items: Option<LimitRange>,
}

/// What a quota of these amounts costs a tenant: itself, and one namespace.
pub fn cost(quota: &ResourceList) -> ResourceList {
    let mut cost = quota.without_zeros().with_extended_limits();
    cost.insert(ResourceName::NAMESPACES, Quantity::from(1));
    cost
}

/// A namespace, with all that bears on its quota. Clones share everything.
#[derive(Clone, Debug)]
pub struct Environment {
    /// The namespace.
    pub namespace: Arc<Namespace>,
    /// Its `allot` ResourceQuota.
    pub quota: Option<Arc<ManagedQuota>>,
    /// Its `allot` LimitRange.
    pub limits: Option<Arc<Limits>>,
    /// The tenant that its label names.
    pub tenant: Option<Arc<Account>>,
}

impl Environment {
    /// With no more than an account needs to know of it.
    pub fn new(namespace: Arc<Namespace>, quota: Option<Arc<ManagedQuota>>) -> Self {
        Self {
            namespace,
            quota,
            limits: None,
            tenant: None,
        }
    }

    /// The marks on its `allot` objects.
    pub fn iter_meta(&self) -> impl Iterator<Item = &ManagedObjectMeta> {
        self.quota
            .iter()
            .map(|quota| &quota.meta)
            .chain(self.limits.iter().map(|limits| &limits.meta))
    }

    /// The marks of an `allot` object that its tenant pays for, to replace this version of it.
    pub fn build_meta(&self, version: u64) -> ManagedObjectMeta {
        ManagedObjectMeta {
            namespace: self.namespace.name().clone(),
            name: MANAGED_NAME.into(),
            version,
            payer: self.namespace.tenant.clone(),
            namespace_uid: Some(self.namespace.id.uid.clone()),
            root: self
                .tenant
                .as_ref()
                .and_then(|tenant| tenant.root().cloned()),
            ..ManagedObjectMeta::default()
        }
    }

    /// The marks as they should be, if Allotment wrote them and they are out of date: the object
    /// is from format 1 or was restored, or its tenant has moved to another tree.
    pub fn get_corrected_meta(&self, meta: &ManagedObjectMeta) -> Option<ManagedObjectMeta> {
        meta.payer.as_ref()?;
        let mut right = ManagedObjectMeta {
            namespace_uid: Some(self.namespace.id.uid.clone()),
            ..meta.clone()
        };
        if let Some(tenant) = &self.tenant
            && meta.payer == self.namespace.tenant
            && tenant.limit().is_some()
        {
            right.root = tenant.root().cloned();
        }
        (right != *meta).then_some(right)
    }

    /// The `resourceVersion` of its quota; 0 if it has none.
    pub fn quota_version(&self) -> u64 {
        self.quota.as_ref().map_or(0, |quota| quota.meta.version)
    }

    /// The `resourceVersion` of its LimitRange; 0 if it has none.
    pub fn limits_version(&self) -> u64 {
        self.limits.as_ref().map_or(0, |limits| limits.meta.version)
    }

    /// The grant that its pods are held to, which may lag behind the stored one. Hand edits and
    /// extra are left out.
    pub fn in_force(&self) -> Option<Grant> {
        if !self.namespace.is_running() {
            return None;
        }
        let mut grant = self.namespace.grant.clone()?;
        if let Some(quota) = &self.quota
            && quota.meta.overridden.is_none()
        {
            let granted = grant
                .elastic
                .as_ref()
                .map(|elastic| elastic.part_of(&grant.quota));
            let hard = quota.hard.filter(|key, _| grant.quota.contains(key));
            grant.quota = hard.bounded_by(&granted.unwrap_or_default());
        }
        match &self.limits {
            Some(limits) if limits.meta.overridden.is_some() || limits.meta.amended.is_some() => {}
            Some(limits) => grant.limit_range = limits.items.clone().unwrap_or_default(),
            None => grant.limit_range = LimitRange::default(),
        }
        Some(grant)
    }

    /// What its loans pay for, ended ones included.
    pub fn owed(&self) -> ResourceList {
        self.quota
            .as_ref()
            .map(|quota| quota.owed())
            .unwrap_or_default()
    }

    /// The environment as that tenant sees it.
    pub fn as_child_of(&self, tenant: &AccountId) -> Child {
        let namespace = &self.namespace;
        let is_member = namespace.tenant.as_ref() == Some(tenant.name());
        let mut child = Child {
            leaving: namespace.deleting,
            elastic: is_member && namespace.elastic().is_some(),
            ..Child::default()
        };
        if let Some(quota) = &self.quota
            && self.is_paid_by(tenant, quota)
        {
            // A quota stays with its payer for as long as the tenant that it moves to has no room,
            // or does not exist. The latter holds for a pending namespace too.
            let is_stuck = !is_member && namespace.tenant.is_some() && namespace.status.is_some();
            let is_overridden = quota.meta.overridden.is_some();
            child.enforced = Some(Enforced {
                promised: cost(&quota.hard),
                consumable: cost(&quota.consumable()),
                used: cost(&quota.own_usage()),
                proven: namespace.is_running(),
                frozen: namespace.deleting || is_stuck || (namespace.is_running() && is_overridden),
            });
        }
        if is_member {
            let mut desired = namespace
                .grant
                .as_ref()
                .map(|grant| grant.quota.clone())
                .unwrap_or_default();
            if let (Some(quota), None) = (&self.quota, &child.enforced)
                && namespace.is_running()
            {
                // To take a quota over from another tenant, this one must have room for all that it
                // can consume.
                desired = desired.max(&quota.consumable());
            }
            child.desired = Some(cost(&desired));
        }
        child
    }

    fn is_paid_by(&self, tenant: &AccountId, quota: &ManagedQuota) -> bool {
        match &quota.meta.payer {
            None => self.namespace.tenant.as_ref() == Some(tenant.name()),
            // A copy in a namespace that is no environment costs nobody anything.
            Some(payer) => {
                payer == tenant.name()
                    && (self.namespace.tenant.is_some()
                        || quota.meta.is_written_for(&self.namespace))
            }
        }
    }
}
