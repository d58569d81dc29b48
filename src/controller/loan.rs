//! Keeps each Loan's status up to date, which also starts and ends it, and applies loans to quotas.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use smol_str::SmolStr;

use super::{
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::Trigger,
};
use crate::{
    admission::LoanProgress,
    cluster::{Error, Event, Write},
    environment::Environment,
    kubernetes::ResourceList,
    ledger::{AccountId, ChildId, Identity, Ledger, Loan},
    plan::{LoanFacts, LoanStep},
    protocol::Context,
    quota::ManagedQuota,
    snapshot::{Id, Kind, Object, ObjectStore, Snapshot},
};

/// Timers use uptime, so the wall clock is checked this often in case it has jumped.
const MAX_RECHECK_DELAY: Duration = Duration::from_mins(1);

/// Owns [`Task::Lend`] and [`Task::Loan`].
#[derive(Default)]
pub(super) struct LoanReconciler {
    /// The elastic environments that run on loans because their tenant has no room, with that
    /// tenant.
    pending_absorptions: BTreeMap<SmolStr, AccountId>,
}

impl LoanReconciler {
    pub(super) fn handle_trigger(
        &self,
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        trigger: &Trigger,
    ) {
        match trigger {
            Trigger::Loan(versions) => {
                for loan in versions.iter() {
                    scheduler.enqueue(Task::Loan(loan.name().clone()));
                    if let Some((lender, child)) = loan.edge() {
                        // Its start or end must not wait for the backoff of another loan's repayment.
                        if let Some(name) = child.namespace() {
                            scheduler.enqueue_without_backoff(Task::Lend(name.clone()));
                        }
                        scheduler.emit(Trigger::Claim(lender.clone(), child));
                    }
                }
            }
            Trigger::Namespace(name, versions) => {
                if versions.old.is_some()
                    && versions.differ_in(|it| (&it.id.uid, &it.tenant, it.deleting))
                {
                    emit_claims_in_ledgers(scheduler, objects, name);
                }
                let quota = objects.managed::<ManagedQuota>(name).map(Arc::as_ref);
                emit_claims_of_borrower(scheduler, objects, name, quota.into_iter());
            }
            Trigger::ManagedObject(name, quota) => {
                emit_claims_of_borrower(scheduler, objects, name, quota.iter());
            }
            Trigger::Account(id, _) => {
                self.retry_absorptions(scheduler, objects, id);
                for loan in objects.unfunded_loans(id) {
                    scheduler.enqueue(Task::Loan(loan.name().clone()));
                }
            }
            Trigger::IdleExtra(id) => self.retry_absorptions(scheduler, objects, id),
            Trigger::Claim(_, ChildId::Loan(loan)) => {
                scheduler.enqueue(Task::Lend(loan.namespace.clone()));
                scheduler.enqueue(Task::Loan(loan.name.clone()));
            }
            Trigger::Resync(Object::Loan(loan)) => {
                scheduler.enqueue(Task::Loan(loan.name().clone()));
            }
            Trigger::Resync(Object::Namespace(namespace)) => {
                scheduler.enqueue(Task::Lend(namespace.name().clone()));
            }
            _ => {}
        }
    }

    /// Account `id` may have room now, for its own environments or for tenants that borrow.
    fn retry_absorptions(&self, scheduler: &mut Scheduler, objects: &ObjectStore, id: &AccountId) {
        for (namespace, tenant) in &self.pending_absorptions {
            if tenant == id
                || objects
                    .account(tenant)
                    .is_some_and(|it| !it.borrowing_max().is_empty())
            {
                scheduler.enqueue(Task::Lend(namespace.clone()));
            }
        }
    }

    /// Also updates `pending_absorptions`.
    pub(super) fn schedule_lending(
        &mut self,
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        self.pending_absorptions.remove(name);
        let lending = objects.lending(name)?;
        let (environment, step) = (&lending.environment, lending.plan_step());
        let tenant = environment.namespace.account();
        let tree = Snapshot {
            objects,
            now: scheduler.context.clock.now(),
        };
        if step.is_none() && tree.size_absorption(environment).is_none() {
            if !environment
                .as_elastic_quota()?
                .get_absorption_target()
                .is_empty()
            {
                self.pending_absorptions.insert(name.clone(), tenant?);
            }
            return None;
        }
        // A user may be waiting for a quota to rise, but not for one to drop.
        let priority = match step {
            Some(LoanStep::Set(allocations))
                if allocations.iter().all(|it| it.overdue.is_empty()) =>
            {
                Priority::Admitted
            }
            _ => Priority::Routine,
        };
        let delay =
            scheduler.get_writer_delay(environment.quota.as_ref()?.stamp.unwrap_or_default());
        Some(Schedule::RunAfter(delay, priority.lane(tenant)))
    }

    pub(super) fn schedule_status(
        scheduler: &Scheduler,
        objects: &ObjectStore,
        name: &SmolStr,
    ) -> Option<Schedule> {
        let facts = objects.loan_facts(objects.named(name)?);
        let (loan, now) = (&facts.loan, scheduler.context.clock.now());
        if !is_stale(&facts, now) {
            let delay = facts.next_time()?.duration_since(now).unsigned_abs();
            return Some(Schedule::RecheckAfter(delay.min(MAX_RECHECK_DELAY)));
        }
        let (lender, child) = loan.edge().unzip();
        let claim = child.and_then(|child| facts.lender.as_ref()?.claim(&child));
        let delay = scheduler.get_writer_delay(claim.map(|it| it.stamp).unwrap_or_default());
        let priority = match loan.open_terms_at(now) {
            Some(_) => Priority::Admitted,
            None => Priority::Routine,
        };
        Some(Schedule::RunAfter(delay, priority.lane(lender.cloned())))
    }

    pub(super) async fn reconcile_lending(context: &Context, name: SmolStr) -> Outcome {
        context.lender.reconcile_loans(&name).await
    }

    /// Writes on fresh reads alone, so that a replica whose cache lags cannot undo another's status.
    pub(super) async fn reconcile_status(context: &Context, name: SmolStr) -> Outcome {
        let Some(mut loan) = context
            .api
            .fetch::<Loan>(&Id::new(Kind::Loan, &name))
            .await?
        else {
            return Ok(false);
        };
        let facts = fetch_facts(context, Arc::clone(&loan)).await?;
        let now = context.clock.now();
        if !is_stale(&facts, now) {
            return Ok(false);
        }
        let (status, progress) = facts.compute_status(now);
        if status != loan.status {
            let is_reported = loan.status.observed_generation == Some(loan.generation)
                && loan
                    .status
                    .conditions
                    .iter()
                    .any(|it| it.reason == progress.reason());
            let write = Write::LoanStatus(loan.meta.clone(), Box::new(status));
            loan = context.api.write(write).await?.ok_or(Error::CONFLICT)?;
            if !is_reported && !progress.is_transient() {
                record_events(context, &loan, facts.environment.as_ref(), progress).await;
            }
        }
        if loan.has_ended() != loan.has_ended_label {
            let write = Write::LabelEnded(loan.meta.clone(), loan.has_ended());
            context.api.write::<Loan>(write).await?;
        }
        Ok(true)
    }
}

/// The loans of `lender` that lack a claim, oldest first, each with the amounts that it needs.
pub(super) fn list_waiting_loans(
    objects: &ObjectStore,
    lender: &AccountId,
    now: Timestamp,
) -> Vec<(ChildId, ResourceList)> {
    let mut loans = objects.unfunded_loans(lender);
    loans.sort_by_key(|loan| loan.meta.created);
    loans
        .iter()
        .filter_map(|loan| objects.loan_facts(loan).get_missing_claim(now))
        .collect()
}

/// Emits [`Trigger::Claim`] for each loan to namespace `name`, and for each that is in `quotas`.
fn emit_claims_of_borrower<'a>(
    scheduler: &mut Scheduler,
    objects: &ObjectStore,
    name: &SmolStr,
    quotas: impl Iterator<Item = &'a ManagedQuota>,
) {
    let allocations = quotas.flat_map(|quota| quota.loans.iter());
    let applied = allocations.map(|it| (&it.lender, ChildId::loan(name, &it.loan)));
    for (lender, child) in applied.chain(objects.loans_to(name).filter_map(|loan| loan.edge())) {
        scheduler.emit(Trigger::Claim(lender.clone(), child));
    }
}

/// Emits [`Trigger::Claim`] for each claim of a loan to namespace `name`. A deleted namespace loses
/// its quota first, so only the ledgers still record its lenders.
fn emit_claims_in_ledgers(scheduler: &mut Scheduler, objects: &ObjectStore, name: &SmolStr) {
    let first = ChildId::loan(name, &SmolStr::default());
    for lender in objects.tenants().chain(objects.pools()) {
        let claims = lender.ledger().into_iter().flat_map(Ledger::loans);
        let loans = claims
            .map(|(child, _)| child)
            .skip_while(|child| **child < first);
        for child in loans.take_while(|child| child.namespace() == Some(name)) {
            scheduler.emit(Trigger::Claim(lender.id.clone(), child.clone()));
        }
    }
}

/// Whether the Loan's status or label is out of date.
fn is_stale(facts: &LoanFacts, now: Timestamp) -> bool {
    let loan = &facts.loan;
    facts.compute_status(now).0 != loan.status || loan.has_ended() != loan.has_ended_label
}

async fn fetch_facts(context: &Context, loan: Arc<Loan>) -> Result<LoanFacts, Error> {
    let (Some(terms), Some((lender, _))) = (loan.terms(), loan.edge()) else {
        return Ok(LoanFacts {
            loan,
            environment: None,
            lender: None,
        });
    };
    let (namespace, quota, lender) = futures::try_join!(
        context.api.fetch_namespace(&terms.namespace),
        context.api.fetch_managed(&terms.namespace),
        context.accounts.refresh_account(lender)
    )?;
    let environment = namespace.map(|namespace| Environment::new(namespace, quota));
    Ok(LoanFacts {
        loan,
        environment,
        lender,
    })
}

/// Those who work in the environment may not be able to read the Loan.
async fn record_events(
    context: &Context,
    loan: &Loan,
    environment: Option<&Environment>,
    progress: LoanProgress,
) {
    if let Some(Environment { namespace, .. }) = environment
        && namespace.is_running()
        && !namespace.deleting
    {
        let id = Identity {
            version: loan.meta.version,
            ..namespace.id.clone()
        };
        context
            .api
            .record_event(Event::LoanTo(id, loan.name().clone(), progress.clone()))
            .await;
    }
    context
        .api
        .record_event(Event::Loan(loan.meta.clone(), progress))
        .await;
}
