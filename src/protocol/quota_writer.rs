//! The only code that writes an `allot` quota.
//!
//! An allocation in force grows only by a [`ClaimReceipt`], and only a write of a claim returns
//! one. So the claim is always written before the quota.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{ClaimReceipt, api_client::ApiClient};
use crate::{
    api::Blocked,
    cluster::{Error, Write},
    kubernetes::ResourceList,
    ledger::ChildId,
    quota::{Allocation, ManagedObjectMeta, ManagedQuota, QuotaUpdate, QuotaWrite},
    snapshot::{Id, Kind},
};

/// A delete can be conditional only on `resourceVersion`, which every pod changes. It is repeated
/// at a fresh version up to this many times.
const MAX_DELETE_ATTEMPTS: usize = 16;

/// One change to a quota.
pub enum QuotaChange {
    /// Sets the tenant's allocation of a quota that is not in force, and so is charged to nobody:
    /// it is new, or its namespace is pending.
    SetUnverified(ManagedObjectMeta, ResourceList),
    /// Sets the tenant's allocation, with each amount cut to the present one. New keys are added.
    Lower(ManagedObjectMeta, ResourceList),
    /// Sets the tenant's allocation, for which the receipt's claim was written.
    Fund(ManagedObjectMeta, ResourceList, ClaimReceipt),
    /// Sets the allocations, and lowers the tenant's allocation as [`Self::Lower`] does. An allocation
    /// without a receipt is cut to what it lends at present.
    SetLoans {
        /// The new marks.
        meta: ManagedObjectMeta,
        /// The tenant's allocation.
        hard: ResourceList,
        /// The allocations.
        loans: Arc<[Allocation]>,
        /// The receipts of the allocations that grow.
        receipts: Vec<ClaimReceipt>,
    },
    /// Sets or removes the tenant that suspends it.
    Suspend(Option<SmolStr>),
    /// Sets a new stamp, so that every write from an earlier read fails.
    Fence,
    /// Sets or removes the annotation `allot.dev/blocked`.
    SetBlocked(Option<Arc<Blocked>>),
    /// Sets the namespace's UID, the root and the amendment. The stamp stays, since it may be the
    /// proof of a funding.
    SetMeta(ManagedObjectMeta),
}

/// Writes quotas, each on the condition that it has the revision that was read.
pub struct QuotaWriter {
    pub(super) api: Arc<ApiClient>,
}

impl QuotaWriter {
    /// Applies `change` to `observed`, and returns the stored quota with its status at that moment.
    pub async fn apply(
        &self,
        observed: &Arc<ManagedQuota>,
        change: QuotaChange,
    ) -> Result<Arc<ManagedQuota>, Error> {
        let write = QuotaWrite {
            update: self.to_update(observed, change),
            observed: Arc::clone(observed),
        };
        self.api
            .write(Write::Quota(write))
            .await?
            .ok_or(Error::CONFLICT)
    }

    /// Deletes the quota if it has the revision of `observed`.
    pub async fn delete(&self, observed: &ManagedQuota) -> Result<(), Error> {
        let namespace = &observed.meta.namespace;
        let mut version = observed.meta.version;
        for _ in 0..MAX_DELETE_ATTEMPTS {
            let delete = Write::Delete(Id::managed(Kind::ResourceQuota, namespace), version);
            match self.api.write::<ManagedQuota>(delete).await {
                Err(Error::CONFLICT) => {}
                result => return result.map(drop),
            }
            match self.api.fetch_managed::<ManagedQuota>(namespace).await? {
                Some(stored) if stored.has_revision_of(observed) => version = stored.meta.version,
                _ => break,
            }
        }
        Err(Error::CONFLICT)
    }

    fn to_update(&self, observed: &ManagedQuota, change: QuotaChange) -> QuotaUpdate {
        let with_new_stamp =
            |meta, hard| observed.to_replacement(meta, hard, self.api.next_stamp());
        QuotaUpdate::Replace(Box::new(match change {
            QuotaChange::Fence => return QuotaUpdate::Stamp(self.api.next_stamp()),
            QuotaChange::SetBlocked(blocked) => {
                return QuotaUpdate::Blocked(self.api.next_stamp(), blocked);
            }
            QuotaChange::SetMeta(meta) => return QuotaUpdate::Meta(meta),
            QuotaChange::SetUnverified(meta, hard) => with_new_stamp(meta, hard),
            QuotaChange::Lower(meta, hard) => with_new_stamp(meta, hard.bounded_by(&observed.hard)),
            QuotaChange::Fund(meta, hard, receipt) => {
                observed.to_replacement(meta, hard, receipt.stamp())
            }
            QuotaChange::SetLoans {
                meta,
                hard,
                loans,
                receipts,
            } => ManagedQuota {
                loans: (loans.iter())
                    .map(|allocation| limit_to_funded(observed, allocation, &receipts))
                    .collect(),
                ..with_new_stamp(meta, hard.bounded_by(&observed.hard))
            },
            QuotaChange::Suspend(suspended_by) => ManagedQuota {
                suspended_by,
                ..with_new_stamp(observed.meta.clone(), observed.hard.clone())
            },
        }))
    }
}

fn limit_to_funded(
    observed: &ManagedQuota,
    allocation: &Allocation,
    receipts: &[ClaimReceipt],
) -> Allocation {
    let child = ChildId::loan(&observed.meta.namespace, &allocation.loan);
    if receipts
        .iter()
        .any(|it| it.is_for(&allocation.lender, &child))
    {
        return allocation.clone();
    }
    Allocation {
        lent: allocation
            .lent
            .min(&observed.get_lent_by(&allocation.loan, &allocation.lender)),
        ..allocation.clone()
    }
}
