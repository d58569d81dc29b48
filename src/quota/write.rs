//! One conditional write of a quota.
//!
//! Every pod create changes a quota's `resourceVersion`, so in a busy namespace a write that is
//! conditional on it never lands. A [`FencingToken`] identifies the spec alone.

use std::sync::Arc;

use smol_str::SmolStr;
use uuid::Uuid;

use super::ManagedQuota;
use crate::{api::Blocked, ledger::Stamp, quota::ManagedObjectMeta};

/// Identifies one revision of a quota's spec. Allotment sets a new stamp whenever it changes the
/// spec, and the guard policy admits another user's edit only with the override annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FencingToken<'a> {
    /// `metadata.uid`. A restored copy has the same stamp, and another UID.
    pub uid: Uuid,
    /// The annotation `allot.dev/stamp`.
    pub stamp: Stamp,
    /// The annotation `allot.dev/override`.
    pub override_reason: Option<&'a SmolStr>,
}

/// A write that lands only if the stored quota [has the revision](ManagedQuota::has_revision_of) of
/// `observed`.
#[derive(Clone, Debug)]
pub struct QuotaWrite {
    /// The quota as it was read. Version 0 requires that none exists.
    pub observed: Arc<ManagedQuota>,
    /// What to change.
    pub update: QuotaUpdate,
}

/// The fields that a [`QuotaWrite`] changes. The status is never one of them.
#[derive(Clone, Debug)]
pub enum QuotaUpdate {
    /// The spec, the labels and the annotations.
    Replace(Box<ManagedQuota>),
    /// The stamp.
    Stamp(Stamp),
    /// The stamp and the annotation `allot.dev/blocked`.
    Blocked(Stamp, Option<Arc<Blocked>>),
    /// The namespace's UID, the root and the amendment.
    Meta(ManagedObjectMeta),
}

impl ManagedQuota {
    /// `None` if Allotment has not stamped the quota. A write is then conditional on its version.
    pub fn fencing_token(&self) -> Option<FencingToken<'_>> {
        Some(FencingToken {
            uid: self.uid,
            stamp: self.stamp?,
            override_reason: self.meta.overridden.as_ref(),
        })
    }

    /// The same quota, such that a write is conditional on its version.
    pub fn without_fencing_token(self) -> Self {
        Self {
            stamp: None,
            ..self
        }
    }

    /// Whether a write that is conditional on `observed` would land on this quota.
    pub fn has_revision_of(&self, observed: &Self) -> bool {
        match observed.fencing_token() {
            Some(token) => self.fencing_token() == Some(token),
            None => self.meta.version == observed.meta.version,
        }
    }
}
