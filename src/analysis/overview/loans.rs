//! The loans of an overview: those that the user may read, and those that only a lender's status or a
//! quota still tells of.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::{live::list_visible, loan_holders::list_holders, visible::VisibleEnvironment};
use crate::{
    admission::LoanProgress,
    analysis::{
        client::{ApiClient, MAX_CONCURRENT_REQUESTS},
        error::AnalysisError,
        object::{ApiKind, get_name, project_object},
        text::{format_amount, get_display_order},
    },
    api::{LoanClaim, LoanState},
    kubernetes::ResourceList,
    ledger::{AccountId, Loan},
    quota::ManagedQuota,
};

/// A loan that ends within this time is about to.
const ENDS_SOON_WINDOW: SignedDuration = SignedDuration::from_hours(24);

/// One loan.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoanEntry {
    pub name: String,
    pub namespace: String,
    pub lender: Option<AccountId>,
    /// `None` if the user may not read the Loan, or Allotment has not seen it yet.
    pub state: Option<LoanState>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub amounts: ResourceList,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub outstanding: ResourceList,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Timestamp>,
    /// `None` if the Loan is deleted, or the user may not read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Timestamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_soon: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The newest of the objects that use what is overdue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_by: Vec<String>,
    #[serde(skip)]
    pub is_ready: bool,
    /// Whether its status is about to change.
    #[serde(skip)]
    pub is_passing: bool,
}

impl LoanEntry {
    /// `None` for a Loan that is invalid.
    pub fn from_loan(loan: &Loan) -> Option<Self> {
        let (terms, status, now) = (loan.terms()?, &loan.status, Timestamp::now());
        let is_current = status.observed_generation == Some(loan.generation);
        let ready = status.conditions.first().filter(|_| is_current);
        let message = ready.map_or("Allotment has not yet acted on its present spec", |it| {
            &it.message
        });
        // This machine's clock may be ahead of the replicas'.
        let is_late = terms.end <= now && !loan.has_ended();
        Some(Self {
            name: loan.name().to_string(),
            namespace: terms.namespace.to_string(),
            lender: terms.lender.clone(),
            state: status.state,
            message: message.to_owned(),
            amounts: terms.amounts.clone(),
            outstanding: ResourceList::from_amounts(&status.outstanding),
            start: terms.start,
            end: Some(terms.end),
            ends_soon: status.state == Some(LoanState::Active)
                && terms.end.duration_since(now) < ENDS_SOON_WINDOW,
            reason: terms.reason.to_string(),
            held_by: Vec::new(),
            is_ready: ready.is_some_and(|it| it.status == "True"),
            is_passing: is_late
                || ready
                    .is_none_or(|it| LoanProgress::TRANSIENT_REASONS.contains(&it.reason.as_str())),
        })
    }

    /// Whether it is not as its spec says, and not about to be.
    pub fn needs_attention(&self) -> bool {
        self.state.is_some() && !self.is_ready && !self.is_passing
    }

    /// The word for its state.
    pub fn shown_state(&self) -> &'static str {
        self.state.map_or("Unknown", LoanState::as_str)
    }

    /// Its amounts for display. Where both sides of a pair agree, the resource stands for them.
    pub fn shown_amounts(&self) -> String {
        let mut keys: Vec<_> = self.amounts.iter().collect();
        keys.sort_by_key(|(key, _)| get_display_order(key));
        let mut pairs = Vec::new();
        for (key, amount) in keys {
            let agree = key.partner().and_then(|it| self.amounts.get(&it)) == Some(amount);
            let name = if agree { key.resource() } else { key.as_str() };
            pairs.push(format!("{name}={}", format_amount(key, amount)));
        }
        pairs.dedup();
        pairs.join(",")
    }

    /// Its message, and what keeps it overdue.
    pub fn explanation(&self) -> String {
        if self.held_by.is_empty() {
            return self.message.clone();
        }
        format!("{}. In use by {}", self.message, self.held_by.join(", "))
    }
}

/// Gathers loans from what a command has read.
pub(super) struct LoanCollector {
    /// By namespace and name.
    found: BTreeMap<(String, String), LoanEntry>,
    /// Whether the user may list Loans, so that one which is missing was deleted.
    has_all: bool,
}

impl LoanCollector {
    /// The loans that have not ended, from these Tenants or to these environments. With `pools`,
    /// those are the whole cluster's.
    pub(super) async fn fetch_related(
        client: &ApiClient,
        tenants: &[Value],
        pools: Option<&[Value]>,
        environments: &[VisibleEnvironment],
    ) -> Result<Vec<LoanEntry>, AnalysisError> {
        let mut loans = Self::fetch(client).await?;
        for quota in environments.iter().filter_map(|it| it.quota.found()) {
            loans.add_portions(quota);
        }
        loans.add_lenders(tenants, pools.unwrap_or_default());
        let namespaces: HashSet<_> = environments.iter().map(|it| it.name.as_str()).collect();
        let lenders: Vec<_> = tenants
            .iter()
            .map(|it| Some(AccountId::Tenant(get_name(it).into())))
            .collect();
        let keep = |loan: &LoanEntry| {
            let is_theirs = namespaces.contains(&*loan.namespace) || lenders.contains(&loan.lender);
            loan.state != Some(LoanState::Ended) && (pools.is_some() || is_theirs)
        };
        loans.finish(client, keep).await
    }

    async fn fetch(client: &ApiClient) -> Result<Self, AnalysisError> {
        let (objects, has_all) = list_visible(client, ApiKind::LOAN).await?;
        let mut found = BTreeMap::new();
        for object in &objects {
            if let Some(entry) = LoanEntry::from_loan(&project_object(object)?) {
                found.insert((entry.namespace.clone(), entry.name.clone()), entry);
            }
        }
        Ok(Self { found, has_all })
    }

    /// Adds those that these Tenants and CapacityPools are charged for.
    fn add_lenders(&mut self, tenants: &[Value], pools: &[Value]) {
        for tenant in tenants {
            self.add_claims(&AccountId::Tenant(get_name(tenant).into()), tenant);
        }
        for pool in pools {
            self.add_claims(&AccountId::Pool(get_name(pool).into()), pool);
        }
    }

    fn add_claims(&mut self, lender: &AccountId, account: &Value) {
        let listing = account["status"]["loans"].as_str().unwrap_or_default();
        for LoanClaim {
            name,
            namespace,
            amounts,
        } in LoanClaim::parse_all(listing)
        {
            self.add(
                &namespace,
                &name,
                lender,
                &ResourceList::from_amounts(&amounts),
                None,
            );
        }
    }

    /// Adds those that have portions of a quota.
    fn add_portions(&mut self, quota: &ManagedQuota) {
        for allocation in quota.loans.iter() {
            let state = if allocation.lent.is_empty() {
                LoanState::Overdue
            } else {
                LoanState::Active
            };
            self.add(
                &quota.meta.namespace,
                &allocation.loan,
                &allocation.lender,
                &allocation.owed(),
                Some(state),
            );
        }
    }

    fn add(
        &mut self,
        namespace: &str,
        name: &str,
        lender: &AccountId,
        amounts: &ResourceList,
        state: Option<LoanState>,
    ) {
        let repayment = LoanProgress::describe_repayment(amounts);
        let overdue_message = format!("it has ended, and the lender gets it back {repayment}");
        let (state, message) = match state {
            _ if self.has_all => (
                Some(LoanState::Overdue),
                "there is no such Loan any more, and the lender is still charged",
            ),
            Some(LoanState::Overdue) => (state, &*overdue_message),
            _ => (state, "you may not read the Loan"),
        };
        let entry = || LoanEntry {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            lender: Some(lender.clone()),
            state,
            message: message.to_owned(),
            amounts: amounts.clone(),
            outstanding: amounts.clone(),
            is_ready: state == Some(LoanState::Active),
            ..LoanEntry::default()
        };
        self.found
            .entry((namespace.to_owned(), name.to_owned()))
            .or_insert_with(entry);
    }

    /// Those that `keep` accepts, the soonest to end first, with what keeps any overdue.
    async fn finish(
        self,
        client: &ApiClient,
        keep: impl Fn(&LoanEntry) -> bool,
    ) -> Result<Vec<LoanEntry>, AnalysisError> {
        let with_holders = async |mut loan: LoanEntry| {
            if loan.state == Some(LoanState::Overdue) {
                loan.held_by = list_holders(client, &loan.namespace, &loan.outstanding).await?;
            }
            Ok::<_, AnalysisError>(loan)
        };
        let kept = stream::iter(self.found.into_values().filter(keep));
        let mut loans: Vec<_> = kept
            .map(with_holders)
            .buffered(MAX_CONCURRENT_REQUESTS)
            .try_collect()
            .await?;
        loans.sort_by_key(|loan| loan.end);
        Ok(loans)
    }
}

/// Every loan that the user can know of.
pub async fn fetch_loans(client: &ApiClient) -> Result<Vec<LoanEntry>, AnalysisError> {
    let mut loans = LoanCollector::fetch(client).await?;
    let (tenants, _) = list_visible(client, ApiKind::TENANT).await?;
    let (pools, _) = list_visible(client, ApiKind::POOL).await?;
    loans.add_lenders(&tenants, &pools);
    loans.finish(client, |_| true).await
}

/// The loans to one environment that have not ended.
pub async fn fetch_loans_to(
    client: &ApiClient,
    environment: &VisibleEnvironment,
) -> Result<Vec<LoanEntry>, AnalysisError> {
    LoanCollector::fetch_related(client, &[], None, std::slice::from_ref(environment)).await
}
