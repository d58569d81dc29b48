//! Keeps an account able to give: supplied, counted, and with no child waiting that fits.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use jiff::Timestamp;

use super::{
    backlog::Backlog,
    loan::list_waiting_loans,
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::{Trigger, Versions},
};
use crate::{
    api::DEFAULT_POOL,
    cluster::Write,
    ledger::{Account, AccountId, ChildId, Growth, Node, Stamp, Supply, update_report},
    protocol::{AccountTransaction, Context},
    snapshot::{Object, ObjectStore, Snapshot},
};

/// Node changes within this time share one write of the pool.
const NODE_DEBOUNCE: Duration = Duration::from_millis(250);

/// Owns [`Task::DefaultPool`] and [`Task::Account`].
pub(super) struct AccountReconciler {
    creates_default_pool: bool,
    /// The revision of the cluster's device keys for which the tenants were last enqueued.
    device_revision: usize,
}

impl AccountReconciler {
    pub(super) fn new(creates_default_pool: bool) -> Self {
        Self {
            creates_default_pool,
            device_revision: 0,
        }
    }

    pub(super) fn handle_trigger(
        &mut self,
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        trigger: &Trigger,
    ) {
        match trigger {
            Trigger::Account(id, versions) => {
                scheduler.enqueue(Task::Account(id.clone()));
                match id {
                    AccountId::Pool(_) => handle_pool_change(scheduler, objects, id, versions),
                    AccountId::Tenant(_) => handle_tenant_change(scheduler, objects, id, versions),
                }
            }
            Trigger::Hardware => {
                mark_pools_dirty(scheduler, objects);
                let revision = objects.device_keys().get_revision();
                if std::mem::replace(&mut self.device_revision, revision) != revision {
                    for tenant in objects.tenants() {
                        scheduler.enqueue(Task::Account(tenant.id.clone()));
                    }
                }
            }
            Trigger::Loan(versions) => {
                for (lender, _) in versions.iter().filter_map(|loan| loan.edge()) {
                    scheduler.enqueue(Task::Account(lender.clone()));
                }
            }
            Trigger::Namespace(name, _) | Trigger::ManagedObject(name, _) => {
                for (lender, child) in objects.loans_to(name).filter_map(|loan| loan.edge()) {
                    if objects
                        .account(lender)
                        .is_some_and(|it| it.claim(&child).is_none())
                    {
                        scheduler.enqueue(Task::Account(lender.clone()));
                    }
                }
            }
            Trigger::Claim(_, ChildId::Tenant(name)) => {
                scheduler.enqueue(Task::Account(AccountId::Tenant(name.clone())));
            }
            Trigger::Lineage(id) | Trigger::Backlog(id) => {
                scheduler.enqueue(Task::Account(id.clone()));
            }
            Trigger::IdleExtra(id) => enqueue_reclaimers(scheduler, objects, id),
            Trigger::Resync(Object::Account(account)) => {
                let task = Task::Account(account.id.clone());
                let is_pool = matches!(account.id, AccountId::Pool(_));
                if is_pool
                    && recompute_pool(objects, account, scheduler.context.clock.now()).is_some()
                {
                    scheduler.mark_dirty(task);
                } else {
                    scheduler.enqueue(task);
                }
            }
            _ => {}
        }
    }

    pub(super) fn schedule_default_pool(&self, objects: &ObjectStore) -> Option<Schedule> {
        let is_missing = objects
            .account(&AccountId::Pool(DEFAULT_POOL.into()))
            .is_none();
        (self.creates_default_pool && is_missing)
            .then(|| Schedule::RunAfter(Duration::ZERO, Priority::Ledger.lane(None)))
    }

    pub(super) fn schedule(
        scheduler: &Scheduler,
        objects: &ObjectStore,
        backlog: &Backlog,
        id: &AccountId,
    ) -> Option<Schedule> {
        let account = objects.account(id).filter(|it| !it.has_newer_format())?;
        let tree = Snapshot {
            objects,
            now: scheduler.context.clock.now(),
        };
        // An account that has never been written has no last writer to wait for.
        let get_delay = |stamp| {
            if stamp == Stamp::default() {
                Duration::ZERO
            } else {
                scheduler.get_writer_delay(stamp)
            }
        };
        let is_pool = matches!(account.stored.supply, Supply::Nodes(_));
        if !is_pool {
            account.tenant_spec()?;
        }
        let delay = if is_pool && scheduler.is_dirty(&Task::Account(id.clone())) {
            // Reviews wait for a pool that is catching up.
            let debounce = if account.is_catching_up() {
                Duration::ZERO
            } else {
                NODE_DEBOUNCE
            };
            debounce + get_delay(account.stored.stamp)
        } else if !is_pool
            && (needs_funds(tree, account)
                || needs_cutting_off(objects, account)
                || objects.restricted_funds(account).is_some()
                || account.ledger().is_none())
        {
            // The replica that admitted a new budget has a hold in the supplier.
            let (suppliers, child) = (objects.suppliers(account), id.as_child()?);
            let mut claims = suppliers.iter().filter_map(|it| it.claim(&child));
            let held = claims.find(|claim| claim.hold.is_some());
            get_delay(held.map_or(account.stored.stamp, |claim| claim.stamp))
        } else if can_admit_waiting(tree, backlog, account) {
            scheduler.get_writer_delay(account.stored.stamp)
        } else {
            return None;
        };
        Some(Schedule::RunAfter(delay, Priority::Ledger.lane(id.clone())))
    }

    pub(super) async fn create_default_pool(context: &Context) -> Outcome {
        context.api.write::<Account>(Write::DefaultPool).await?;
        Ok(true)
    }

    pub(super) fn reconcile<'a>(
        context: &'a Context,
        backlog: &Backlog,
        id: AccountId,
    ) -> BoxFuture<'a, Outcome> {
        let objects = context.cache.read();
        let entries = backlog.list_oldest_first(&objects, &id).into_iter();
        let waiting: Vec<_> = entries
            .filter_map(|(name, it)| {
                Some((
                    ChildId::Environment(name.clone()),
                    it.missing_claim.clone()?,
                ))
            })
            .chain(list_waiting_loans(&objects, &id, context.clock.now()))
            .collect();
        Box::pin(async move {
            let Some(account) = context.cache.read().account(&id).cloned() else {
                return Ok(false);
            };
            let mut changed = match account.stored.supply {
                Supply::Nodes(_) => reconcile_capacity(context, &account).await?,
                Supply::Funded(_) => reconcile_funds(context, &account).await?,
            };
            if changed || account.ledger().is_none() {
                changed |= context.rebuilder.rebuild_ledger(&id).await?;
            }
            if !waiting.is_empty() {
                changed |= context.rebuilder.admit_waiting(&id, waiting).await?;
            }
            Ok(changed)
        })
    }
}

fn handle_pool_change(
    scheduler: &mut Scheduler,
    objects: &ObjectStore,
    id: &AccountId,
    versions: &Versions<Account>,
) {
    scheduler.enqueue(Task::DefaultPool);
    if versions.differ_in(|pool| (&pool.meta.uid, pool.generation, pool.ledger().is_some())) {
        mark_pools_dirty(scheduler, objects);
    } else if versions.differ_in(|pool| (&pool.stored.supply, pool.report.nodes)) {
        scheduler.mark_dirty(Task::Account(id.clone()));
    }
}

fn handle_tenant_change(
    scheduler: &mut Scheduler,
    objects: &ObjectStore,
    id: &AccountId,
    versions: &Versions<Account>,
) {
    // Its parent may be waiting for its ledger to be rebuilt.
    if versions.differ_in(|it| it.stored.ledger.is_some())
        && let Some(parent) = versions.new.as_deref().and_then(Account::parent)
    {
        scheduler.enqueue_without_backoff(Task::Account(AccountId::Tenant(parent.clone())));
    }
    if versions.differ_in(|it| (&it.meta.uid, it.parent(), it.spec.is_ok(), it.has_suspend())) {
        for descendant in objects.generations(id.name()).iter().flatten() {
            scheduler.emit(Trigger::Lineage(descendant.id.clone()));
        }
    }
}

/// A node belongs to one pool, so a change to one pool's nodes can affect every pool.
fn mark_pools_dirty(scheduler: &mut Scheduler, objects: &ObjectStore) {
    for pool in objects.pools() {
        scheduler.mark_dirty_without_backoff(Task::Account(pool.id.clone()));
    }
}

/// Enqueues the accounts that could reclaim idle extra from tenant `id`: itself, those that it
/// borrows from, and their unfunded tenants.
fn enqueue_reclaimers(scheduler: &mut Scheduler, objects: &ObjectStore, id: &AccountId) {
    scheduler.enqueue(Task::Account(id.clone()));
    let Some(tenant) = objects.account(id) else {
        return;
    };
    let lineage = objects.lineage(tenant);
    let tenants = std::iter::once(tenant).chain(&lineage.ancestors);
    for borrower in tenants.take_while(|it| !it.borrowed().is_empty()) {
        for supplier in objects.suppliers(borrower) {
            let unfunded = objects
                .tenants_of(&supplier.id)
                .filter(|it| !it.is_funded());
            for account in unfunded.chain([&supplier]) {
                scheduler.enqueue(Task::Account(account.id.clone()));
            }
        }
    }
}

/// Whether a waiting environment or loan of `account` could get its claim.
fn can_admit_waiting(tree: Snapshot<'_>, backlog: &Backlog, account: &Account) -> bool {
    let loans = list_waiting_loans(tree.objects, &account.id, tree.now);
    let waiting = || {
        let environments = backlog
            .iter_tenant(&account.id)
            .filter_map(|(name, entry)| {
                Some(Growth::base(
                    &ChildId::Environment(name.clone()),
                    entry.missing_claim.as_ref()?,
                ))
            });
        environments.chain(
            loans
                .iter()
                .map(|(child, amounts)| Growth::base(child, amounts)),
        )
    };
    waiting().any(|growth| account.allows_claim(&growth.child, &growth.amounts))
        || tree.find_satisfiable_growth(account, waiting()).is_some()
}

/// Whether `tenant` lacks funds for its current spec, and its suppliers have room for them.
fn needs_funds(tree: Snapshot<'_>, tenant: &Account) -> bool {
    // One that has lost its status may have borrowed, and its suppliers must be asked for that too.
    if tenant.has_unknown_debt() || tree.objects.lineage(tenant).fault.is_some() {
        return false;
    }
    let suppliers = tree.objects.suppliers(tenant);
    let (Some(fit), Some(child)) = (tenant.check_funding_fit(&suppliers), tenant.id.as_child())
    else {
        return false;
    };
    let has_room = |supplier: &Arc<Account>| {
        let desired = tenant.as_child_of(&supplier.id).desired.unwrap_or_default();
        tree.has_room(supplier, &child, &desired)
    };
    fit.is_allowed() || suppliers.iter().all(has_room)
}

/// Whether the lineage of `tenant` reaches no pool, and `cutOff` is not stored yet.
fn needs_cutting_off(objects: &ObjectStore, tenant: &Account) -> bool {
    !tenant.is_cut_off() && objects.lineage(tenant).fault.is_some()
}

async fn reconcile_funds(context: &Context, cached: &Account) -> Outcome {
    // First, so that a new tenant gives out nothing before its devices are bounded.
    let lacks_restrictions = context.cache.read().restricted_funds(cached).is_some();
    let restricted = lacks_restrictions && context.funder.restrict_keys(&cached.id).await?;
    if context
        .api
        .with_tree(|tree| needs_cutting_off(tree.objects, cached))
    {
        return Ok(context.funder.cut_off(&cached.id).await? || restricted);
    }
    if !context.api.with_tree(|tree| needs_funds(tree, cached)) {
        return Ok(restricted);
    }
    // Checked again, since another replica may have been first.
    let Some(tenant) = context.api.fetch_account(&cached.id).await? else {
        return Ok(restricted);
    };
    if context.api.with_tree(|tree| needs_funds(tree, &tenant)) {
        context.funder.fund_tenant(&tenant).await?;
    }
    Ok(true)
}

/// `pool` with its current capacity and status, or `None` if both are up to date.
fn recompute_pool(objects: &ObjectStore, pool: &Account, now: Timestamp) -> Option<Account> {
    let mut next = pool.clone();
    let pools = objects.pools().map(Arc::as_ref);
    let nodes = objects.all::<Node>().map(Arc::as_ref);
    if let Some((capacity, nodes)) = pool.compute_capacity(pools, nodes, &objects.devices()) {
        next.set_supply(Supply::Nodes(capacity));
        next.report.nodes = nodes;
    }
    update_report(&mut next, None, now);
    (next.report != pool.report || next.stored.supply != pool.stored.supply).then_some(next)
}

/// Writes a pool's capacity and status if they are out of date.
async fn reconcile_capacity(context: &Context, cached: &Account) -> Outcome {
    let cache = Arc::clone(&context.cache);
    let recompute = move |pool: &Account, now| recompute_pool(&cache.read(), pool, now);
    if recompute(cached, context.clock.now()).is_none() {
        return Ok(false);
    }
    let change = move |transaction: &mut AccountTransaction| {
        let Some(next) = recompute(transaction.account(), transaction.now) else {
            return false;
        };
        *transaction.edit() = next;
        true
    };
    Ok(context
        .accounts
        .update_account(&cached.id, "report", change)
        .await?
        .is_some_and(|updated| updated.result))
}
