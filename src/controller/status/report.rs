//! An account's status. It is written only where it differs from what the cache shows.
//!
//! Caches lag, each by its own amount. So before a replica changes an entry of `status.unready` it
//! fetches that environment, and no replica undoes what another has rightly written.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use smol_str::SmolStr;

use crate::{
    admission::{EnvironmentState, Refusal, ReservationOutcome},
    api::{State, Unready},
    cluster::{Error, Event},
    controller::{blocked, environment::publish, suspension, task::Outcome},
    environment::{Environment, cost},
    input::one_line,
    kubernetes::ResourceList,
    ledger::{
        Account, AccountId, FundingFailure, LedgerDecodeStatus, LineageFault, MAX_MESSAGE_LENGTH,
        Report, format_environments, parse_states, update_report,
    },
    protocol::{AccountTransaction, Context},
    quota::ManagedQuota,
    snapshot::ObjectStore,
};

/// The most environments that `status.unready` lists.
const MAX_LISTED_UNREADY: usize = 20;

/// The most environments that one report fetches. Its write leads to the next report, which
/// reads the next.
const MAX_FETCHES: usize = 60;

/// What this replica knows of a tenant's environments, besides the cache.
#[derive(Default)]
pub(super) struct BacklogSnapshot {
    /// Those that are not ready, oldest first.
    pub unready: Vec<(SmolStr, State)>,
    /// Why the API server refused the last write for some of those.
    pub refused: BTreeMap<SmolStr, String>,
}

/// All that a report is made from, besides the account.
struct ReportInputs {
    backlog_snapshot: BacklogSnapshot,
    /// The environments that were fetched; `None` for one that is gone.
    fresh: BTreeMap<SmolStr, Option<Environment>>,
    /// Whether a change in `used` alone is worth a write.
    includes_usage: bool,
}

/// Writes an account's status if it is out of date, or in an earlier format.
pub(super) async fn update_status(
    context: &Context,
    id: &AccountId,
    backlog_snapshot: BacklogSnapshot,
    includes_usage: bool,
) -> Outcome {
    let cached = context.cache.read().account(id).cloned();
    let Some(cached) = cached else {
        return Ok(false);
    };
    if let LedgerDecodeStatus::Newer(version) = cached.readability {
        tracing::warn!(
            account = id.kind(), name = %id.name(), version, "the ledger has a newer format: not writing its status"
        );
        context
            .api
            .record_event(Event::LedgerNewer(cached, version))
            .await;
        return Ok(false);
    }

    let mut inputs = ReportInputs {
        backlog_snapshot,
        fresh: BTreeMap::new(),
        includes_usage,
    };
    let now = context.clock.now();
    let differing = inputs.list_stale_entries(&context.cache.read(), &cached, now);
    inputs.fresh = try_join_all(
        differing
            .into_iter()
            .map(|name| fetch_environment(context, name)),
    )
    .await?
    .into_iter()
    .collect();

    let cache = Arc::clone(&context.cache);
    let outdated = move |account: &Account, now| {
        let report = inputs.build_report(&cache.read(), account, now);
        (report != account.report || account.readability == LedgerDecodeStatus::Older)
            .then_some(report)
    };
    if outdated(&cached, now).is_none() {
        return Ok(false);
    }
    let change = move |transaction: &mut AccountTransaction| {
        let Some(report) = outdated(transaction.account(), transaction.now) else {
            return false;
        };
        transaction.edit().report = report;
        true
    };
    Ok(context
        .accounts
        .update_account(id, "report", change)
        .await?
        .is_some_and(|updated| updated.result))
}

async fn fetch_environment(
    context: &Context,
    name: SmolStr,
) -> Result<(SmolStr, Option<Environment>), Error> {
    let Some(namespace) = context.api.fetch_namespace(&name).await? else {
        return Ok((name, None));
    };
    let (quota, limits) = futures::try_join!(
        context.api.fetch_managed(&name),
        context.api.fetch_managed(&name)
    )?;
    Ok((
        name,
        Some(Environment {
            namespace,
            quota,
            limits,
            tenant: None,
        }),
    ))
}

impl ReportInputs {
    /// The environments whose entries the cache would add, change or remove.
    fn list_stale_entries(
        &self,
        objects: &ObjectStore,
        account: &Account,
        now: Timestamp,
    ) -> Vec<SmolStr> {
        let account = Arc::new(with_current_status(objects, account, now));
        let mut names = self.list_candidates(&account);
        names.retain(|name| {
            let cached = objects
                .environment(name)
                .and_then(|environment| self.build_entry(environment, &account, now));
            cached.as_ref() != find_listed_entry(&account, name)
        });

        let mut published = parse_states(&account.report.environments);
        let changed = self
            .backlog_snapshot
            .unready
            .iter()
            .filter(|(name, state)| published.remove(name) != Some(*state));
        names.extend(changed.map(|(name, _)| name.clone()));
        names.extend(published.into_keys());
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        names.truncate(MAX_FETCHES);
        names
    }

    /// The environments that are listed, or may have to be.
    fn list_candidates(&self, account: &Account) -> Vec<SmolStr> {
        let mut names: Vec<_> = self
            .backlog_snapshot
            .unready
            .iter()
            .take(MAX_LISTED_UNREADY)
            .map(|(name, _)| name.clone())
            .collect();
        for entry in &account.report.unready {
            if !names.iter().any(|name| *name == entry.name) {
                names.push(entry.name.as_str().into());
            }
        }
        names
    }

    fn build_report(&self, objects: &ObjectStore, stored: &Account, now: Timestamp) -> Report {
        let account = Arc::new(with_current_status(objects, stored, now));
        let mut report = account.report.clone();
        let AccountId::Tenant(tenant) = &account.id else {
            return report;
        };

        let build_entry = |name: SmolStr| match self.fresh.get(&name) {
            Some(fresh) => self.build_entry(fresh.clone()?, &account, now),
            None => find_listed_entry(&account, &name).cloned(),
        };
        let mut unready: Vec<_> = self
            .list_candidates(&account)
            .into_iter()
            .filter_map(build_entry)
            .take(MAX_LISTED_UNREADY)
            .collect();
        // A replica that orders the same entries otherwise must not write.
        if unready.len() == report.unready.len()
            && unready.iter().all(|entry| report.unready.contains(entry))
        {
            unready.clone_from(&report.unready);
        }
        report.unready = unready;
        let mut states = parse_states(&account.report.environments);
        for name in self.fresh.keys() {
            match build_entry(name.clone()) {
                Some(unready) => states.insert(name.clone(), unready.state),
                None => states.remove(name),
            };
        }
        report.environments = format_environments(&account, &states);
        report.environment_count = objects
            .environments(tenant)
            .count()
            .try_into()
            .unwrap_or(u32::MAX);

        if self.includes_usage || report != stored.report {
            let mut used = report.limit.times(0);
            let namespaces = objects.environments_below(tenant);
            for quota in namespaces.filter_map(|it| objects.managed::<ManagedQuota>(it.name())) {
                used.add(&cost(&quota.used).filter(|key, _| report.limit.contains(key)));
            }
            report.used = used;
        }
        report
    }

    /// The environment's entry in this tenant's `status.unready`, if it belongs there.
    fn build_entry(
        &self,
        mut environment: Environment,
        tenant: &Arc<Account>,
        now: Timestamp,
    ) -> Option<Unready> {
        if environment.namespace.tenant.as_ref() != Some(tenant.name()) {
            return None;
        }
        environment.tenant = Some(Arc::clone(tenant));
        let name = environment.namespace.name();
        let refused = self.backlog_snapshot.refused.get(name).map(String::as_str);
        let state = publish::get_state(&environment, &environment.plan(), refused)?;
        if state == EnvironmentState::Configured {
            return None;
        }
        let reason = state.reason().to_owned();
        let message = environment.with_consequence(
            &state,
            &one_line(&state.format_message(tenant.name()), MAX_MESSAGE_LENGTH),
        );
        let last_update_time = match find_listed_entry(tenant, name) {
            Some(old) if old.reason == reason && old.message == message => {
                old.last_update_time.clone()
            }
            _ => Time(now),
        };
        Some(Unready {
            name: name.to_string(),
            state: state.to_state(),
            reason,
            message,
            last_update_time,
        })
    }
}

fn find_listed_entry<'a>(account: &'a Account, name: &str) -> Option<&'a Unready> {
    account
        .report
        .unready
        .iter()
        .find(|entry| entry.name == name)
}

/// The account with its figures and conditions up to date.
fn with_current_status(objects: &ObjectStore, account: &Account, now: Timestamp) -> Account {
    let mut next = account.clone();
    if let AccountId::Tenant(_) = account.id {
        next.report.received = sum_received(objects, account);
        next.report.suspension = suspension::build_status(objects, account);
        next.report.blocked = blocked::build_status(objects, account.name());
    }
    update_report(&mut next, find_funding_failure(objects, account), now);
    next
}

/// What other accounts pay for in the tenant's environments, in the keys of its budget.
fn sum_received(objects: &ObjectStore, tenant: &Account) -> ResourceList {
    let running = objects
        .environments(tenant.name())
        .filter(|it| it.is_running());
    let quotas = running.filter_map(|it| objects.managed::<ManagedQuota>(it.name()));
    let allocations = quotas
        .flat_map(|quota| quota.loans.iter())
        .filter(|it| it.lender != tenant.id);
    let all = allocations.fold(ResourceList::default(), |sum, allocation| {
        sum.plus(&allocation.owed())
    });
    all.filter(|key, _| tenant.budget().is_some_and(|budget| budget.contains(key)))
}

/// Why the tenant's suppliers cannot fund its budget, if they cannot.
fn find_funding_failure(
    objects: &ObjectStore,
    tenant: &Account,
) -> Option<(FundingFailure, String)> {
    match objects.lineage(tenant).fault {
        Some(fault @ LineageFault::Missing(_)) => {
            return Some((FundingFailure::ParentMissing, fault.to_string()));
        }
        Some(fault) => return Some((FundingFailure::ParentInvalid, fault.to_string())),
        None => {}
    }
    let suppliers = objects.suppliers(tenant);
    tenant.check_funding_fit(&suppliers)?;
    let child = tenant.id.as_child()?;
    suppliers.iter().find_map(|supplier| {
        let desired = tenant.as_child_of(&supplier.id).desired?;
        match ReservationOutcome::from_fit(supplier, supplier.check_fit(&child, &desired)) {
            ReservationOutcome::Declined(Refusal::Undecided(_)) => None,
            ReservationOutcome::Declined(refusal) if tenant.parent().is_some() => {
                Some((FundingFailure::ParentShort, refusal.to_string()))
            }
            ReservationOutcome::Declined(refusal) => {
                Some((FundingFailure::PoolShort, refusal.to_string()))
            }
            _ => None,
        }
    })
}
