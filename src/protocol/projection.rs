//! Reads all that a [`Projection`] of an account needs. Reviews that ask together share the reads.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;

use super::{
    ClaimantEntry, account_writer::AccountWriter, api_client::ApiClient, api_reader::ApiReader,
    claimant_reader::ClaimantReader, single_flight::SingleFlight,
};
use crate::{
    admission::Projection,
    cluster::{Error, Query},
    ledger::{Account, AccountId, Child, ChildId, Devices, Fit, Node, Supply},
};

/// A review has time to count the pods of this many children. Where more have shrunk, it waits for
/// the controller.
const MAX_RECOUNTED_CHILDREN: usize = 4;

/// An account's children and supply, as they were read once.
struct AccountRead {
    /// How many readings had begun before this one.
    number: u64,
    account: Account,
    now: Timestamp,
    children: BTreeMap<ChildId, Child>,
    supply: Supply,
}

impl AccountRead {
    fn project(&self, account: &Account) -> Projection {
        Projection::new(account, self.supply.clone(), &self.children, self.now)
    }
}

/// Takes one [`AccountRead`] of an account at a time, for all who asked before it began.
#[derive(Default)]
pub(super) struct SharedReads {
    begun: AtomicU64,
    current: SingleFlight<Result<Arc<AccountRead>, Error>>,
}

/// Computes what an account will be once the controller has caught up.
pub struct Projector {
    pub(super) api: Arc<ApiClient>,
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) reader: Arc<ApiReader>,
    pub(super) claimants: Arc<ClaimantReader>,
}

impl Projector {
    /// What the account will come to once the controller has caught up. `account` must be fresh.
    pub async fn project_account(self: &Arc<Self>, account: &Account) -> Result<Projection, Error> {
        let queue = self.accounts.get_queue(&account.id);
        let asked = queue.readings.begun.load(Ordering::SeqCst);
        let read = || {
            Arc::clone(self).read_account(
                account.clone(),
                queue.readings.begun.fetch_add(1, Ordering::SeqCst),
            )
        };
        loop {
            let reading = queue.readings.current.join(read).await?;
            let is_alike = reading.account.has_terms_of(account)
                && reading.account.stored.supply == account.stored.supply;
            if is_alike && reading.number >= asked {
                return Ok(reading.project(account));
            }
        }
    }

    /// It is boxed because a tenant's supply needs a projection of its supplier.
    fn read_account(
        self: Arc<Self>,
        account: Account,
        number: u64,
    ) -> BoxFuture<'static, Result<Arc<AccountRead>, Error>> {
        let now = self.api.clock.now();
        let read = async move {
            let (mut census, supply) = futures::try_join!(
                self.claimants.list_claimants(&account),
                self.predict_supply(&account)
            )?;
            self.recount_shrunk(&account, &mut census).await?;
            let children = census.into_iter().map(|it| (it.id, it.child)).collect();
            Ok(Arc::new(AccountRead {
                number,
                account,
                now,
                children,
                supply,
            }))
        };
        read.boxed()
    }

    /// Counts what is really in use in children whose quotas have come down and whose claims have
    /// not. If a quota's own figure has lost pods, that room is not about to be free.
    async fn recount_shrunk(
        &self,
        account: &Account,
        census: &mut [ClaimantEntry],
    ) -> Result<(), Error> {
        let mut recounted = 0;
        for ClaimantEntry {
            id,
            claimant,
            child,
            ..
        } in census
        {
            let (Some(claim), Some(desired), Some(enforced)) =
                (account.claim(id), &child.desired, &child.enforced)
            else {
                continue;
            };
            // What is overdue of a loan stays consumable until its pods have been counted.
            let remains = if let ChildId::Loan(_) = id {
                &enforced.used
            } else {
                &enforced.consumable
            };
            let is_shrunk = enforced.proven
                && claim.hold.is_none()
                && !remains.max(desired).covers(&claim.amounts);
            if is_shrunk
                && recounted < MAX_RECOUNTED_CHILDREN
                && let Some(namespace) = id.namespace()
            {
                recounted += 1;
                claimant.apply_count(&self.api.cluster.usage(namespace).await?);
                child.enforced = claimant.as_child_of(&account.id).enforced;
            }
        }
        Ok(())
    }

    /// The supply that the account is about to have.
    async fn predict_supply(self: &Arc<Self>, account: &Account) -> Result<Supply, Error> {
        let coming = match &account.stored.supply {
            Supply::Nodes(_) => self.predict_capacity(account).await?,
            Supply::Funded(_) if account.awaits_supply() => None,
            Supply::Funded(_) => self.predict_funds(account).await?,
        };
        Ok(coming.unwrap_or_else(|| account.stored.supply.clone()))
    }

    async fn predict_capacity(&self, pool: &Account) -> Result<Option<Supply>, Error> {
        let (pools, nodes) = futures::try_join!(
            self.api.list::<Account>(Query::Pools),
            self.api.list::<Node>(Query::Nodes)
        )?;
        let classes = self.api.list(Query::DeviceClasses).await?;
        let slices = if classes.is_empty() {
            Vec::new()
        } else {
            self.api.list(Query::ResourceSlices).await?
        };
        let devices = Devices { classes, slices };
        let surveyed = pool.compute_capacity(
            pools.iter().map(Arc::as_ref),
            nodes.iter().map(Arc::as_ref),
            &devices,
        );
        Ok(surveyed.map(|(capacity, _)| Supply::Nodes(capacity)))
    }

    async fn predict_funds(self: &Arc<Self>, tenant: &Account) -> Result<Option<Supply>, Error> {
        let lineage = self.reader.fetch_lineage(tenant).await?;
        if lineage.fault.is_some() {
            return Ok(None);
        }
        let mut suppliers = Vec::from_iter(lineage.ancestors.first().cloned());
        if suppliers.is_empty() {
            for source in tenant.desired_sources() {
                suppliers.extend(self.api.fetch_account(&source.account).await?);
            }
        }
        if tenant
            .check_funding_fit(&suppliers)
            .is_some_and(|fit| !fit.is_allowed())
        {
            // A node that joined, or another tenant that shrank, one line earlier counts here too.
            for supplier in &mut suppliers {
                *supplier = Arc::new(self.project_supplier(supplier).await?.firm);
            }
        }
        let is_coming = match tenant.check_funding_fit(&suppliers) {
            Some(Fit::Fits | Fit::Tolerated(_)) => true,
            // A supplier that is not counted yet may well have room.
            Some(Fit::Closed) => suppliers.iter().any(|it| it.is_catching_up()),
            Some(Fit::Short(_) | Fit::Full(_)) | None => false,
        };
        Ok(is_coming.then(|| Supply::Funded(tenant.desired_funds(&suppliers))))
    }

    /// A parent's reading is not shared. One from before a move could be waiting for this one.
    async fn project_supplier(self: &Arc<Self>, supplier: &Account) -> Result<Projection, Error> {
        match supplier.id {
            AccountId::Pool(_) => self.project_account(supplier).await,
            AccountId::Tenant(_) => Ok(Arc::clone(self)
                .read_account(supplier.clone(), 0)
                .await?
                .project(supplier)),
        }
    }
}
