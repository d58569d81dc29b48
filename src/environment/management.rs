//! Which writes Allotment may make to an environment's quota.

use crate::environment::Environment;

/// The relation between Allotment and an `allot` quota. The first variant that applies is the
/// state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManagementState {
    /// The namespace is being deleted, or has left its tenant.
    Deleting,
    /// The quota has a scope or a deletion timestamp, so it must be deleted and created again.
    Invalid,
    /// The quota has no payer annotation, so Allotment did not write it.
    Unowned,
    /// The namespace is pending. The guard policy does not cover it, so the quota may have been
    /// restored or planted.
    Unverified,
    /// The quota has the annotation `allot.dev/override`.
    Overridden,
    /// The namespace has moved, and its previous tenant still pays for the quota.
    ForeignPayer,
    /// The quota is in force, and the namespace's tenant pays for it.
    Managed,
}

impl ManagementState {
    /// Whether loans may start and end on the quota.
    pub fn allows_loan_changes(self) -> bool {
        matches!(self, Self::Managed | Self::ForeignPayer | Self::Unverified)
    }

    /// Whether a suspension applies. It does to an overridden quota, or an old override would
    /// bypass a new suspension.
    pub fn allows_suspension(self) -> bool {
        self.allows_loan_changes() || self == Self::Overridden
    }
}

impl Environment {
    /// The state of its quota; `None` if it has no quota.
    pub fn management_state(&self) -> Option<ManagementState> {
        let (namespace, quota) = (&self.namespace, self.quota.as_deref()?);
        Some(if namespace.deleting || namespace.tenant.is_none() {
            ManagementState::Deleting
        } else if quota.scoped || quota.meta.deleting {
            ManagementState::Invalid
        } else if quota.meta.payer.is_none() {
            ManagementState::Unowned
        } else if !namespace.is_running() {
            ManagementState::Unverified
        } else if quota.meta.overridden.is_some() {
            ManagementState::Overridden
        } else if quota.meta.payer != namespace.tenant {
            ManagementState::ForeignPayer
        } else {
            ManagementState::Managed
        })
    }

    /// Whether it has a quota on which loans may start and end.
    pub fn can_borrow(&self) -> bool {
        self.management_state()
            .is_some_and(ManagementState::allows_loan_changes)
    }
}
