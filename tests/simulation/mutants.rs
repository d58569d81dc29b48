//! Ledgers that are wrong on purpose, to show that the checker can fail.
//!
//! The engine has no switch for them. Each is a connection that drops one of the engine's writes,
//! reorders two, or alters the answer to a read, which to the API server is the same as an engine
//! with that flaw.

use std::{sync::Arc, time::Duration};

use allotment::{
    cluster::{Error, Write},
    environment::Namespace,
    kubernetes::ResourceList,
    ledger::{Account, ChildId, Claim, Ledger},
    quota::{QuotaUpdate, QuotaWrite},
    snapshot::{Id, Object},
};
use smol_str::SmolStr;

use crate::{
    faults::Fault,
    pods::MAX_STORE_DELAY,
    quotas::{is_quota_replacement, is_stamp},
    replica::Connection,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutant {
    /// Settle lowers a claim without stamping the quota.
    SettleDropsStamp,
    /// Fund leaves the stamp of a claim that is high enough as it is.
    FundDropsStamp,
    /// Settle lowers the claim, and then stamps the quota.
    SettleSwapped,
    /// Fund sets the quota, and then writes the claim.
    FundSwapped,
    /// Settle takes `status.used` for a count of the pods.
    SettleBelievesQuota,
    /// Settle counts the pods without waiting for charged ones to be stored.
    SettleSkipsWait,
    /// Settle charges what it counts without reading the quota again.
    SettleSkipsRecheck,
    /// Settle's count does not subtract what is overdue of a loan.
    SettleIgnoresOverdue,
    /// A raise sets the quota, and claims no extra.
    RaiseSkipsClaim,
    /// A tenant borrows with no claim in its pool.
    BorrowSkipsPool,
    /// Idle extra is never taken back.
    NeverReclaims,
}

/// What a mutant's connection keeps between calls.
#[derive(Default)]
pub struct MutantState {
    /// The writes that were acknowledged and not sent yet, each with its environment.
    deferred_writes: Vec<(SmolStr, Write)>,
    /// The quota as Settle last stamped it, until Settle counts the pods.
    stamped_quota: Option<Object>,
    /// The same from then on, as the answer to the next read.
    stale_read: Option<Object>,
}

impl MutantState {
    pub fn take_stale_read(&mut self, id: &Id) -> Option<Object> {
        self.stale_read.take_if(|stale| stale.id() == *id)
    }
}

impl Mutant {
    pub const ALL: [Self; 11] = [
        Self::SettleDropsStamp,
        Self::FundDropsStamp,
        Self::SettleSwapped,
        Self::FundSwapped,
        Self::SettleBelievesQuota,
        Self::SettleSkipsWait,
        Self::SettleSkipsRecheck,
        Self::SettleIgnoresOverdue,
        Self::RaiseSkipsClaim,
        Self::BorrowSkipsPool,
        Self::NeverReclaims,
    ];

    /// The answer to a count of the namespace's pods.
    pub fn count_pods(self, connection: &Connection, namespace: &str) -> ResourceList {
        let quota = connection
            .world
            .get_quota(&namespace.into())
            .unwrap_or_default();
        let list_pods = |min_age| connection.list_stored_pods(namespace, min_age);
        match self {
            Self::SettleBelievesQuota => quota.used.clone(),
            Self::SettleSkipsWait => list_pods(MAX_STORE_DELAY),
            Self::SettleSkipsRecheck => {
                let mut state = connection.mutant_state.lock();
                state.stale_read = state.stamped_quota.take();
                list_pods(Duration::ZERO)
            }
            // To count the overdue amount twice is the same as not to subtract it.
            Self::SettleIgnoresOverdue => {
                let used = list_pods(Duration::ZERO);
                let overdue = quota.loans.iter().map(|it| it.overdue.min(&used));
                overdue.fold(used.clone(), |sum, overdue| sum.plus(&overdue))
            }
            _ => list_pods(Duration::ZERO),
        }
    }

    pub async fn write(
        self,
        connection: &Connection,
        write: Write,
    ) -> Result<Option<Object>, Error> {
        let is_stamp = is_stamp(&write);
        match (self, write) {
            (Self::SettleDropsStamp, Write::Quota(write)) if is_stamp => {
                Ok(Some(Object::Quota(write.observed)))
            }
            (Self::SettleSwapped, Write::Quota(write)) if is_stamp => {
                let observed = Arc::clone(&write.observed);
                let deferred = (observed.meta.namespace.clone(), Write::Quota(write));
                connection
                    .mutant_state
                    .lock()
                    .deferred_writes
                    .push(deferred);
                Ok(Some(Object::Quota(observed)))
            }
            (Self::SettleSkipsRecheck, write) if is_stamp => {
                let stamped = connection.call(write).await?;
                connection
                    .mutant_state
                    .lock()
                    .stamped_quota
                    .clone_from(&stamped);
                Ok(stamped)
            }
            (Self::SettleSwapped, Write::Account(tenant)) => {
                let lowered = changes(connection, &tenant, |old, new| {
                    !new.amounts.covers(&old.amounts)
                });
                let written = connection.call(Write::Account(tenant)).await?;
                for (child, _) in &lowered {
                    release(connection, child);
                }
                Ok(written)
            }
            (Self::FundDropsStamp, Write::Account(mut tenant)) => {
                for (child, old) in changes(connection, &tenant, is_funding) {
                    Arc::make_mut(&mut tenant)
                        .stored
                        .ledger
                        .as_mut()
                        .unwrap()
                        .set(&ChildId::Environment(child), Some(old));
                }
                connection.call(Write::Account(tenant)).await
            }
            (Self::FundSwapped, Write::Account(tenant)) => {
                let [(child, _)] = &changes(connection, &tenant, is_funding)[..] else {
                    return connection.call(Write::Account(tenant)).await;
                };
                if changes(connection, &tenant, |_, _| true).len() > 1 {
                    return connection.call(Write::Account(tenant)).await;
                }
                connection
                    .mutant_state
                    .lock()
                    .deferred_writes
                    .push((child.clone(), Write::Account(Arc::clone(&tenant))));
                Ok(Some(Object::Account(tenant)))
            }
            (Self::FundSwapped, write) if is_quota_replacement(&write) => {
                let child = write.target().0.namespace;
                connection
                    .call(write)
                    .await
                    .inspect(|_| release(connection, &child))
            }
            (Self::RaiseSkipsClaim, Write::Account(tenant))
                if tenant.pool_terms().is_none() && adds_extra(connection, &tenant) =>
            {
                Ok(Some(Object::Account(tenant)))
            }
            (Self::BorrowSkipsPool, Write::Account(pool))
                if pool.pool_terms().is_some() && adds_extra(connection, &pool) =>
            {
                Ok(Some(Object::Account(pool)))
            }
            (Self::NeverReclaims, Write::Quota(write)) if lowers_quota(&write) => {
                Err(Error::CONFLICT)
            }
            (_, write) => connection.call(write).await,
        }
    }
}

fn adds_extra(connection: &Connection, account: &Account) -> bool {
    let extra = |account: &Account| {
        account
            .ledger()
            .map(|it| it.extra().clone())
            .unwrap_or_default()
    };
    let stored = connection.world.store.read().account(&account.id).cloned();
    stored.is_some_and(|stored| !extra(&stored).covers(&extra(account)))
}

fn lowers_quota(write: &QuotaWrite) -> bool {
    matches!(&write.update, QuotaUpdate::Replace(new) if !new.hard.covers(&write.observed.hard))
}

/// Only Fund changes a claim's stamp and nothing else.
fn is_funding(old: &Claim, new: &Claim) -> bool {
    old.amounts == new.amounts && old.hold.is_none() && new.hold.is_none()
}

/// The claims of running environments that this write changes in such a way, as they were in the
/// version that it replaces.
fn changes(
    connection: &Connection,
    tenant: &Account,
    such: impl Fn(&Claim, &Claim) -> bool,
) -> Vec<(SmolStr, Claim)> {
    let (objects, history) = (
        connection.world.store.read(),
        connection.world.history.lock(),
    );
    let before = history
        .get(&tenant.meta.version)
        .and_then(|before| before.ledger());
    let changed = |(child, old): &(&ChildId, &Claim)| {
        let new = tenant.ledger().and_then(|ledger| ledger.claim(child));
        new.is_some_and(|new| new != *old && such(old, new))
            && objects
                .named::<Namespace>(child.name())
                .is_some_and(|namespace| namespace.is_running())
    };
    before
        .into_iter()
        .flat_map(Ledger::claims)
        .filter(changed)
        .map(|(child, old)| (child.name().clone(), old.clone()))
        .collect()
}

/// Sends the second write of a swapped pair. Like any write, it may be slow.
fn release(connection: &Connection, child: &SmolStr) {
    for (_, write) in connection
        .mutant_state
        .lock()
        .deferred_writes
        .extract_if(.., |(deferred, _)| deferred == child)
    {
        let latency = Fault::LateWrite.duration(&mut connection.world.random.lock());
        drop(connection.send(write, latency));
    }
}
