//! Settles each claim to what its child has, and ends expired holds.

use std::{collections::BTreeSet, time::Duration};

use super::{
    backlog::Backlog,
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::{Trigger, Versions},
};
use crate::{
    api::State,
    ledger::{Account, AccountId, ChildId, Ledger},
    protocol::{Context, STORE_TIME},
    snapshot::{Object, ObjectStore, get_cached_claimant},
};

/// Delay before removing a hold whose request was stored. It costs nothing, and Fund usually
/// removes it without a write of its own.
const LANDED_HOLD_DELAY: Duration = Duration::from_secs(2);

/// Owns [`Task::Settle`].
pub(super) struct ClaimReconciler;

impl ClaimReconciler {
    pub(super) fn handle_trigger(
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        backlog: &Backlog,
        trigger: &Trigger,
    ) {
        match trigger {
            Trigger::Account(id, versions) => {
                for child in list_affected_children(objects, backlog, id, versions) {
                    scheduler.emit(Trigger::Claim(id.clone(), child));
                }
                if let Some(child) = id.as_child() {
                    for supplier in versions.iter().flat_map(Account::list_suppliers) {
                        scheduler.enqueue(Task::Settle(supplier, child.clone()));
                    }
                }
            }
            Trigger::Claim(id, child) => scheduler.enqueue(Task::Settle(id.clone(), child.clone())),
            Trigger::EnvironmentObject(id, name) => {
                scheduler.enqueue(Task::Settle(id.clone(), ChildId::Environment(name.clone())));
            }
            Trigger::Resync(Object::Account(account)) => {
                let claims = account.ledger().into_iter().flat_map(Ledger::claims);
                for child in claims
                    .map(|(child, _)| child)
                    .chain(objects.children(&account.id))
                {
                    scheduler.enqueue(Task::Settle(account.id.clone(), child.clone()));
                }
            }
            _ => {}
        }
    }

    pub(super) fn schedule(
        scheduler: &Scheduler,
        objects: &ObjectStore,
        id: &AccountId,
        child_id: &ChildId,
    ) -> Option<Schedule> {
        let account = objects.account(id)?;
        let child = get_cached_claimant(objects, child_id).as_child_of(id);
        let claim = account.claim(child_id);
        let writer_delay =
            scheduler.get_writer_delay(claim.map_or(account.stored.stamp, |it| it.stamp));
        let run_after = |delay: Duration| {
            // Many loans may end together.
            let is_loan = matches!(child_id, ChildId::Loan(_));
            let priority = if is_loan {
                Priority::Routine
            } else {
                Priority::Ledger
            };
            Some(Schedule::RunAfter(
                delay + writer_delay,
                priority.lane(id.clone()),
            ))
        };
        if account.get_uncharged_amounts(child_id, &child).is_some() {
            return run_after(Duration::ZERO);
        }
        let (claim, now) = (claim?, scheduler.context.clock.now());
        run_after(match claim.settled(&child, now) {
            Some(settled) if settled == *claim => {
                let hold = claim.hold.as_ref()?;
                let remaining = hold.time_left(now).or(hold.lapse_left(now));
                return Some(Schedule::RecheckAfter(
                    remaining.unwrap_or_default().unsigned_abs(),
                ));
            }
            // Part of it has become extra, which others may be waiting to reclaim.
            Some(settled) if settled.amounts == claim.amounts && settled.extra != claim.extra => {
                Duration::ZERO
            }
            Some(settled) if settled.amounts == claim.amounts && settled.hold.is_none() => {
                LANDED_HOLD_DELAY
            }
            // A request that got no hold has this long to be stored.
            _ if claim.hold.as_ref().is_some_and(|it| it.amounts.is_empty()) => STORE_TIME,
            // It may be a raise between its two writes.
            _ if !claim.extra.is_empty() => STORE_TIME,
            _ if writer_delay.is_zero() => Duration::ZERO,
            // The last writer counts the pods first.
            _ => STORE_TIME,
        })
    }

    pub(super) async fn reconcile(context: &Context, id: AccountId, child: ChildId) -> Outcome {
        context.settler.settle_claim(&id, &child).await
    }
}

/// The children whose claims may have to change after a change of account `id`.
fn list_affected_children(
    objects: &ObjectStore,
    backlog: &Backlog,
    id: &AccountId,
    versions: &Versions<Account>,
) -> BTreeSet<ChildId> {
    let empty = Ledger::default();
    let [old, new] = [&versions.old, &versions.new].map(|account| {
        account
            .as_deref()
            .and_then(Account::ledger)
            .unwrap_or(&empty)
    });
    let mut children: BTreeSet<_> = old.differences(new).cloned().collect();
    if versions.differ_in(|it| (&it.meta.uid, it.generation, &it.stored.supply))
        || versions.differ_in(|it| {
            (
                it.ledger().is_some(),
                it.get_funding_failure(),
                it.is_overdrawn(),
            )
        })
    {
        children.extend(objects.children(id).cloned());
    }
    // The fit may have changed for those that wait for funds, and for any while it is overdrawn.
    let unfunded = objects.tenants_of(id).filter(|it| !it.is_funded());
    children.extend(unfunded.filter_map(|it| it.id.as_child()));
    let is_overdrawn = versions.iter().any(Account::is_overdrawn);
    for (name, entry) in backlog.iter_tenant(id) {
        if is_overdrawn || (entry.missing_claim.is_some() && entry.state == State::Configuring) {
            children.insert(ChildId::Environment(name.clone()));
        }
    }
    children
}
