//! Reads the loans that an account is charged for.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use smol_str::SmolStr;

use super::{api_client::ApiClient, api_reader::MAX_INDIVIDUAL_READS};
use crate::{
    api::LoanState,
    cluster::{Error, Query},
    environment::{Claimant, Environment, Namespace},
    ledger::{Account, AccountId, Child, ChildId, Ledger, Loan},
    quota::ManagedQuota,
};

/// One child in a census.
#[derive(Clone, Debug)]
pub struct ClaimantEntry {
    /// Which child it is.
    pub id: ChildId,
    /// Its objects.
    pub claimant: Claimant,
    /// The child, with what the account's terms make it desire.
    pub child: Child,
    /// Whether the controller has yet to store that.
    pub unstored: bool,
    /// Whether it may be funded further.
    pub eligible: bool,
    /// Whether something has been enforced for it, which may be gone if the child is leaving.
    pub was_funded: bool,
}

/// An account's loans in a census, each from the oldest.
#[derive(Default)]
pub(super) struct LoanEntries {
    pub funded: Vec<ClaimantEntry>,
    pub waiting: Vec<ClaimantEntry>,
}

/// Lists an account's loans as its children.
pub struct LoanReader {
    pub(super) api: Arc<ApiClient>,
}

impl LoanReader {
    /// Reads an account's loans: those that have not ended, and those that are still on a quota.
    pub(super) async fn list_loan_members(&self, account: &Account) -> Result<LoanEntries, Error> {
        // A loan that has no claim is funded later, if it fits then.
        if account
            .ledger()
            .is_some_and(|ledger| ledger.loans().next().is_none())
        {
            return Ok(LoanEntries::default());
        }
        let now = self.api.clock.now();
        let quotas = self.api.list::<ManagedQuota>(Query::LentQuotas).await?;
        let mut loans = self.api.list::<Loan>(Query::OpenLoans).await?;
        loans.retain(|loan| {
            loan.open_terms_at(now).is_some()
                && loan.edge().is_some_and(|(lender, _)| *lender == account.id)
        });
        loans.sort_by_key(|loan| loan.meta.created);

        let mut found: Vec<_> = loans
            .iter()
            .filter_map(|loan| Some((loan.edge()?.1, Some(loan))))
            .collect();
        for id in list_allocated_loans(&account.id, &quotas).chain(list_claimed_loans(account)) {
            if found.iter().all(|(known, _)| *known != id) {
                found.push((id, None));
            }
        }
        let names = found.iter().filter_map(|(id, _)| id.namespace().cloned());
        let namespaces = self.fetch_borrowers(names.collect()).await?;
        let quotas: BTreeMap<_, _> = quotas.iter().map(|it| (&it.meta.namespace, it)).collect();

        let mut members = LoanEntries::default();
        for (id, loan) in found {
            let Some(namespace) = id.namespace().and_then(|name| namespaces.get(name)) else {
                continue;
            };
            let quota = quotas.get(namespace.name()).copied().cloned();
            let claimant = Claimant::Loan {
                environment: Environment::new(Arc::clone(namespace), quota),
                name: id.name().clone(),
                loan: loan.cloned(),
            };
            let member = ClaimantEntry {
                child: claimant.as_child_of(&account.id),
                claimant,
                id,
                unstored: false,
                eligible: loan.is_some() && !namespace.deleting,
                was_funded: false,
            };
            match loan.and_then(|loan| loan.status.state) {
                Some(LoanState::Scheduled | LoanState::Active) => members.funded.push(member),
                _ => members.waiting.push(member),
            }
        }
        Ok(members)
    }

    /// Reads these namespaces. Where they are many, the cache will do for those that it has as
    /// running, which errs on the side of a claim.
    async fn fetch_borrowers(
        &self,
        mut names: Vec<SmolStr>,
    ) -> Result<BTreeMap<SmolStr, Arc<Namespace>>, Error> {
        names.sort();
        names.dedup();
        let are_many = names.len() > MAX_INDIVIDUAL_READS;
        let read = |name: SmolStr| async move {
            let cached = self.api.cache.read().named::<Namespace>(&name).cloned();
            match cached {
                Some(namespace) if are_many && namespace.is_running() => Ok(Some(namespace)),
                _ => self.api.fetch_namespace(&name).await,
            }
        };
        let found: Vec<_> = stream::iter(names)
            .map(read)
            .buffered(MAX_INDIVIDUAL_READS)
            .try_collect()
            .await?;
        Ok(found
            .into_iter()
            .flatten()
            .map(|it| (it.name().clone(), it))
            .collect())
    }
}

/// The loans from this account that have allocations of these quotas.
fn list_allocated_loans<'a>(
    lender: &'a AccountId,
    quotas: &'a [Arc<ManagedQuota>],
) -> impl Iterator<Item = ChildId> + 'a {
    quotas.iter().flat_map(move |quota| {
        let allocations = quota.loans.iter().filter(move |it| it.lender == *lender);
        allocations.map(|it| ChildId::loan(&quota.meta.namespace, &it.loan))
    })
}

fn list_claimed_loans(account: &Account) -> impl Iterator<Item = ChildId> {
    let claims = account.stored.ledger.iter().flat_map(Ledger::loans);
    claims.map(|(id, _)| id.clone())
}
