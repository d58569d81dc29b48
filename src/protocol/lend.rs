//! The allocations that loans have of a quota.
//!
//! An allocation grows by Fund: the quota is read, the loan's claim is written, and the quota is written
//! as it was read. It ends in two writes. The first takes it off `spec.hard`, and
//! keeps it as overdue. The second, after a count of the pods, drops what they no longer hold. Then
//! Settle lowers the claim.

use std::sync::Arc;

use futures::future::try_join_all;
use smol_str::SmolStr;

use super::{
    ClaimReceipt, QuotaChange, absorb::LoanAbsorber, account_writer::AccountWriter,
    api_reader::ApiReader, claim_writer::ClaimWriter, quota_writer::QuotaWriter,
    usage_count::UsageCounter,
};
use crate::{
    cluster::Error,
    kubernetes::ResourceList,
    ledger::{Account, Growth, Loan, Part},
    plan::{LoanPlanner, LoanStep, OpenLoan},
    quota::{Allocation, ManagedQuota},
};

/// Starts, ends and repays the loans on a quota.
pub struct LoanWriter {
    pub(super) accounts: Arc<AccountWriter>,
    pub(super) reader: Arc<ApiReader>,
    pub(super) usage: Arc<UsageCounter>,
    pub(super) quotas: Arc<QuotaWriter>,
    pub(super) claims: Arc<ClaimWriter>,
    pub(super) absorber: Arc<LoanAbsorber>,
}

impl LoanWriter {
    /// Takes the next step for an environment's loans, and says whether that changed the quota.
    pub async fn reconcile_loans(&self, name: &SmolStr) -> Result<bool, Error> {
        let Some(lending) = self.fetch_lending(name).await? else {
            return Ok(false);
        };
        let is_changed = match (lending.plan_step(), &lending.environment.quota) {
            (Some(LoanStep::Set(allocations)), Some(quota)) => {
                self.set_portions(&lending, quota, allocations).await?;
                true
            }
            (Some(LoanStep::Repay), Some(quota)) => self.repay_overdue(quota).await?,
            _ => false,
        };
        Ok(is_changed || self.absorber.absorb_loan_usage(name).await?)
    }

    /// Reads a quota afresh, and then its namespace, its loans and their lenders.
    async fn fetch_lending(&self, name: &SmolStr) -> Result<Option<LoanPlanner>, Error> {
        let Some(environment) = self.reader.fetch_quota_then_namespace(name).await? else {
            return Ok(None);
        };
        let Some(quota) = &environment.quota else {
            return Ok(None);
        };
        let offered = async |loan: Arc<Loan>| {
            let Some((lender, _)) = loan.edge() else {
                return Ok(None);
            };
            let lender = self.accounts.refresh_account(lender).await?;
            Ok::<_, Error>(lender.map(|lender| OpenLoan { loan, lender }))
        };
        let loans = self.reader.list_loans_to(name, &quota.loans).await?;
        let loans = try_join_all(loans.into_iter().map(offered)).await?;
        Ok(Some(LoanPlanner {
            environment,
            loans: loans.into_iter().flatten().collect(),
        }))
    }

    async fn set_portions(
        &self,
        lending: &LoanPlanner,
        quota: &Arc<ManagedQuota>,
        loans: Arc<[Allocation]>,
    ) -> Result<(), Error> {
        let fund = async |allocation: &Allocation| {
            let growth = allocation
                .lent
                .saturating_sub(&quota.get_lent_by(&allocation.loan, &allocation.lender));
            match lending.find_loan(allocation) {
                _ if growth.is_empty() => Ok(None),
                Some(offered) => self.fund_loan(offered, &growth).await.map(Some),
                None => Err(Error::CONFLICT),
            }
        };
        let receipts = try_join_all(loans.iter().map(fund)).await?;
        let (meta, hard) = lending.get_allocation_beside(quota, &loans);
        let change = QuotaChange::SetLoans {
            meta,
            hard,
            loans,
            receipts: receipts.into_iter().flatten().collect(),
        };
        self.quotas.apply(quota, change).await.map(drop)
    }

    /// The first half of Fund, for an allocation that is to grow by this much.
    async fn fund_loan(
        &self,
        OpenLoan { loan, lender }: &OpenLoan,
        growth: &ResourceList,
    ) -> Result<ClaimReceipt, Error> {
        let (Some(terms), Some((_, child))) = (loan.terms(), loan.edge()) else {
            return Err(Error::CONFLICT);
        };
        // Under other terms, the lender might not pay for a key.
        let assumed = Arc::clone(lender);
        let check = move |account: &Account| account.has_terms_of(&assumed);
        let claim = Growth::base(&child, &terms.amounts);
        let receipt = self
            .claims
            .write_claim(&lender.id, claim, check)
            .await?
            .into_receipt()?;
        self.claims
            .confirm_backing(receipt.account(), Part::Base, growth)
            .await?;
        Ok(receipt)
    }

    /// Drops the overdue amounts that a count finds unused. Returns whether there were any.
    async fn repay_overdue(&self, observed: &Arc<ManagedQuota>) -> Result<bool, Error> {
        let quota = Arc::new(self.usage.verify_usage(observed).await?);
        let loans = quota.get_repaid_allocations();
        if loans == quota.loans {
            return Ok(false);
        }
        let change = QuotaChange::SetLoans {
            meta: quota.meta.clone(),
            hard: quota.hard.clone(),
            loans,
            receipts: Vec::new(),
        };
        self.quotas.apply(&quota, change).await?;
        Ok(true)
    }
}
