//! The compare-and-swap on an account. Changes that arrive together share one write.
//!
//! The queue here only saves conflicts. What keeps two changes apart is the API server's
//! `resourceVersion`.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{api_client::ApiClient, projection::SharedReads, single_flight::SingleFlight};
use crate::{
    admission::RetryReason,
    cluster::{Error, Event, Write},
    ledger::{Account, AccountId, Funds, Ledger, LedgerDecodeStatus, Stamp, Supply, prepare_write},
};

/// Each conflict means that another write landed. So an account that outruns this many fresh reads
/// is very busy, not stuck.
const MAX_FRESH_ATTEMPTS: u32 = 100;

/// With this many changes queued, a burst is on, and a pause lets more of it share the write.
const BURST_JOB_COUNT: usize = 3;
const BURST_DELAY: Duration = Duration::from_millis(15);

/// The replica that wrote last knows the new version first, and with changes waiting it would win
/// every time, until the others' reviews timed out. So it stands back for as long as its write took,
/// up to this. A queue that empties is dropped, so a lone change never waits.
const MAX_YIELD_TIME: Duration = Duration::from_millis(400);

/// After a conflict the watch has mostly brought the winner's version, which saves a read. But a
/// watch that lags brings only outdated ones.
const MAX_CACHED_ATTEMPTS: u32 = 3;

/// The step of a job that only reads. A round of these alone need not wait for its turn.
const READ: &str = "read";

/// An account about to be written.
pub struct AccountTransaction {
    account: Arc<Account>,
    changed: bool,
    /// The stamp of this write.
    pub stamp: Stamp,
    /// The time of this write.
    pub now: Timestamp,
}

impl AccountTransaction {
    /// The account, with the changes before this one in the same write.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The account, which will now be written.
    pub fn edit(&mut self) -> &mut Account {
        self.changed = true;
        Arc::make_mut(&mut self.account)
    }

    /// Changes the ledger, if there is one.
    pub(super) fn edit_ledger(&mut self, change: impl FnOnce(&mut Ledger, Stamp)) {
        let stamp = self.stamp;
        if let Some(ledger) = &mut self.edit().stored.ledger {
            change(ledger, stamp);
        }
    }
}

/// What [`Self::update_account`] did.
pub struct Updated<R> {
    /// What the change returned.
    pub result: R,
    /// The account after it.
    pub account: Arc<Account>,
}

/// The account after a write or a fresh read; `None` if there is no such account.
type AccountResult = Result<Option<Arc<Account>>, Error>;

/// What the jobs made of one version of an account.
enum WriteOutcome {
    Unchanged,
    Written(Arc<Account>),
}

struct Job {
    /// The step of the ledger that it is part of, for the metrics.
    step: &'static str,
    change: Box<dyn Fn(&mut AccountTransaction) + Send + Sync>,
    outcome: OnceLock<AccountResult>,
}

/// The changes that wait for one account.
#[derive(Default)]
pub(super) struct WriteQueue {
    /// One write for all the jobs that wait.
    round: SingleFlight<()>,
    /// A job stays until it has an outcome, or nobody waits for it.
    jobs: Mutex<Vec<Weak<Job>>>,
    /// The uptime until which the account is left to other replicas.
    others_turn: Mutex<Duration>,
    /// Refusals that arrive together share their reads likewise.
    pub readings: SharedReads,
}

impl WriteQueue {
    fn list_pending_jobs(&self) -> Vec<Arc<Job>> {
        let mut jobs = self.jobs.lock();
        jobs.retain(|job| job.upgrade().is_some_and(|job| job.outcome.get().is_none()));
        jobs.iter().filter_map(Weak::upgrade).collect()
    }

    /// Replaces the jobs of an attempt with those that wait now.
    fn collect_jobs(&self, jobs: &mut Vec<Arc<Job>>) {
        // First, or the last attempt would keep alive a job whose caller has gone.
        jobs.clear();
        *jobs = self.list_pending_jobs();
    }
}

/// The queues of the accounts that are being changed.
#[derive(Default)]
pub(super) struct WriteQueues(Mutex<BTreeMap<AccountId, Weak<WriteQueue>>>);

impl WriteQueues {
    pub(super) fn get_or_create(&self, account: &AccountId) -> Arc<WriteQueue> {
        let mut queues = self.0.lock();
        if let Some(queue) = queues.get(account).and_then(Weak::upgrade) {
            return queue;
        }
        let queue = Arc::default();
        queues.retain(|_, queue| queue.strong_count() > 0);
        queues.insert(account.clone(), Arc::downgrade(&queue));
        queue
    }
}

/// Changes accounts by compare-and-swap, and reads them afresh.
pub struct AccountWriter {
    pub(super) api: Arc<ApiClient>,
    pub(super) queues: Arc<WriteQueues>,
}

impl AccountWriter {
    /// Applies `change` to the account as it is now, and writes it if it was edited. `None` if
    /// there is no such account.
    ///
    /// `change` may run several times, on cached versions too. The run that counts saw a version
    /// that was current after this call began: either the write proves it, or it was read afresh.
    pub async fn update_account<R: Send + 'static>(
        self: &Arc<Self>,
        id: &AccountId,
        step: &'static str,
        change: impl Fn(&mut AccountTransaction) -> R + Send + Sync + 'static,
    ) -> Result<Option<Updated<R>>, Error> {
        let last_result = Arc::new(Mutex::new(None));
        let slot = Arc::clone(&last_result);
        let change = Box::new(move |transaction: &mut AccountTransaction| {
            *slot.lock() = Some(change(transaction));
        });
        let job = Arc::new(Job {
            step,
            change,
            outcome: OnceLock::new(),
        });
        let queue = self.get_queue(id);
        queue.jobs.lock().push(Arc::downgrade(&job));

        let round = || Arc::clone(self).run_round(id.clone(), Arc::clone(&queue));
        loop {
            if let Some(outcome) = job.outcome.get() {
                let (Some(account), Some(result)) = (outcome.clone()?, last_result.lock().take())
                else {
                    return Ok(None);
                };
                return Ok(Some(Updated { result, account }));
            }
            queue.round.join(round).await;
        }
    }

    /// [`Self::update_account`] for a change that holds only if the account is as it was read. One that is
    /// gone is a conflict too.
    pub(super) async fn update_account_if(
        self: &Arc<Self>,
        id: &AccountId,
        step: &'static str,
        change: impl Fn(&mut AccountTransaction) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        match self.update_account(id, step, change).await? {
            Some(updated) => updated.result,
            None => Err(Error::CONFLICT),
        }
    }

    /// Reads an account afresh, sharing the read, or the proof of a write, with whoever else is at
    /// it.
    pub async fn refresh_account(
        self: &Arc<Self>,
        id: &AccountId,
    ) -> Result<Option<Arc<Account>>, Error> {
        Ok(self
            .update_account(id, READ, |_| ())
            .await?
            .map(|updated| updated.account))
    }

    /// Gives the jobs that wait their outcome.
    async fn run_round(self: Arc<Self>, id: AccountId, queue: Arc<WriteQueue>) {
        let pause = self.get_round_delay(&queue);
        if !pause.is_zero() {
            self.api.clock.sleep(pause).await;
        }
        let mut jobs = Vec::new();
        let outcome = self.commit_jobs(&id, &queue, &mut jobs).await;
        for job in jobs {
            job.outcome.get_or_init(|| outcome.clone());
        }
    }

    fn get_round_delay(&self, queue: &WriteQueue) -> Duration {
        let waiting = queue.list_pending_jobs();
        let mut pause = Duration::ZERO;
        if waiting.iter().any(|job| job.step != READ) {
            pause = queue
                .others_turn
                .lock()
                .saturating_sub(self.api.clock.uptime());
        }
        if waiting.len() >= BURST_JOB_COUNT {
            pause = pause.max(self.api.add_jitter(BURST_DELAY));
        }
        pause
    }

    /// Tries cached versions first, and then a fresh one. It leaves in `jobs` those that the
    /// outcome is for.
    async fn commit_jobs(
        &self,
        id: &AccountId,
        queue: &WriteQueue,
        jobs: &mut Vec<Arc<Job>>,
    ) -> AccountResult {
        let mut tried = 0;
        for _ in 0..MAX_FRESH_ATTEMPTS {
            for _ in 0..MAX_CACHED_ATTEMPTS {
                let cached = self.api.cache.read().account(id).cloned();
                let Some(cached) = cached.filter(|it| it.meta.version > tried) else {
                    break;
                };
                tried = cached.meta.version;
                queue.collect_jobs(jobs);
                match self.try_write(queue, jobs, cached).await {
                    // Only a write would have shown that version to be current.
                    Ok(WriteOutcome::Unchanged) => break,
                    Ok(WriteOutcome::Written(written)) => return Ok(Some(written)),
                    Err(Error::CONFLICT) => {}
                    Err(error) => return Err(error),
                }
            }
            // Taken before the read, which is fresh only for the jobs that came before it.
            queue.collect_jobs(jobs);
            let Some(account) = self.api.fetch_account(id).await? else {
                return Ok(None);
            };
            match self.try_write(queue, jobs, Arc::clone(&account)).await {
                Ok(WriteOutcome::Unchanged) => return Ok(Some(account)),
                Ok(WriteOutcome::Written(written)) => return Ok(Some(written)),
                Err(Error::CONFLICT) => tried = account.meta.version,
                Err(error) => return Err(error),
            }
        }
        Err(Error::CONFLICT)
    }

    /// Runs the jobs on one version of the account.
    async fn try_write(
        &self,
        queue: &WriteQueue,
        jobs: &[Arc<Job>],
        read: Arc<Account>,
    ) -> Result<WriteOutcome, Error> {
        let mut transaction = AccountTransaction {
            account: Arc::clone(&read),
            changed: false,
            stamp: self.api.next_stamp(),
            now: self.api.clock.now(),
        };
        let mut step = None;
        for job in jobs {
            (job.change)(&mut transaction);
            // A shared write counts as a reserve if a review waited for it.
            if std::mem::take(&mut transaction.changed) && (step.is_none() || job.step == "reserve")
            {
                step = Some(job.step);
            }
        }
        let Some(step) = step else {
            return Ok(WriteOutcome::Unchanged);
        };
        if let LedgerDecodeStatus::Newer(version) = read.readability {
            return Err(Error::Unavailable(
                RetryReason::NewerLedger(read.id.clone(), version).to_string(),
            ));
        }

        prepare_write(
            Arc::make_mut(&mut transaction.account),
            transaction.stamp,
            transaction.now,
        );
        let started = self.api.clock.uptime();
        let written = self.api.write(Write::Account(transaction.account)).await;
        if written.is_ok() {
            let now = self.api.clock.uptime();
            *queue.others_turn.lock() = now + MAX_YIELD_TIME.min(now.saturating_sub(started));
        }
        let outcome = match written {
            Ok(_) => "written",
            Err(Error::CONFLICT) => "conflict",
            Err(_) => "failed",
        };
        self.api
            .metrics
            .count_ledger_write(read.id.kind(), step, outcome);

        if let (Ok(_), LedgerDecodeStatus::Damaged(damage)) = (&written, &read.readability) {
            tracing::error!(
                account = read.id.kind(), name = %read.name(), damage,
                "the ledger was damaged, and is rebuilt"
            );
            self.api
                .record_event(Event::LedgerDamaged(Arc::clone(&read), damage.clone()))
                .await;
        }
        written?.map(WriteOutcome::Written).ok_or(Error::CONFLICT)
    }

    /// Sets and stamps a tenant's funds, if those and the spec are still as they were in `read`,
    /// and it has borrowed no more. Otherwise it may have given out more than its suppliers are
    /// taken to have claimed.
    pub(super) async fn set_funds(
        self: &Arc<Self>,
        read: &Account,
        step: &'static str,
        funds: Funds,
    ) -> Result<(), Error> {
        let expected = read.funds_version();
        let most = read
            .allocated()
            .max(&read.budget().cloned().unwrap_or_default());
        let change = move |transaction: &mut AccountTransaction| {
            let current = transaction.account();
            let has_borrowed_more =
                !current.borrowed().is_empty() && !most.covers(&current.allocated());
            if current.funds_version() != expected || has_borrowed_more {
                return Err(Error::CONFLICT);
            }
            let stamp = transaction.stamp;
            transaction.edit().set_supply(Supply::Funded(Funds {
                stamp,
                ..funds.clone()
            }));
            Ok(())
        };
        self.update_account_if(&read.id, step, change).await
    }

    /// The queue of changes to one account.
    pub(super) fn get_queue(&self, id: &AccountId) -> Arc<WriteQueue> {
        self.queues.get_or_create(id)
    }
}
