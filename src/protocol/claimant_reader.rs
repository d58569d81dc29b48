//! How each kind of child is read. A new kind adds an arm to each `match` here.
//!
//! | Child | Desired | Enforced | Fenced by |
//! | --- | --- | --- | --- |
//! | an environment | its grant | its quota | the quota's stamp |
//! | a tenant | its budget | its funds | the funds' stamp |
//! | a loan | its amounts, until it ends | its allocation of a quota | the quota's stamp |

use std::{collections::BTreeMap, sync::Arc};

use super::{
    api_client::ApiClient,
    api_reader::ApiReader,
    loan_reader::{ClaimantEntry, LoanReader},
};
use crate::{
    admission::recompute_grant,
    cluster::{Error, Query},
    environment::{Claimant, Environment, Namespace, cost},
    ledger::{Account, AccountId, ChildId, Loan},
    quota::ManagedQuota,
    snapshot::{Id, Kind},
};

/// Reads an account's children afresh.
pub struct ClaimantReader {
    pub(super) api: Arc<ApiClient>,
    pub(super) reader: Arc<ApiReader>,
    pub(super) loan_reader: Arc<LoanReader>,
}

impl ClaimantReader {
    /// Reads the objects of a child afresh: what is enforced, and then what is desired.
    pub(super) async fn fetch_claimant(&self, child: &ChildId) -> Result<Claimant, Error> {
        let found = match child {
            ChildId::Environment(name) => self
                .reader
                .fetch_quota_then_namespace(name)
                .await?
                .map(Claimant::Environment),
            ChildId::Loan(id) => {
                let environment = self
                    .reader
                    .fetch_quota_then_namespace(&id.namespace)
                    .await?;
                let loan = self
                    .api
                    .fetch::<Loan>(&Id::new(Kind::Loan, &id.name))
                    .await?;
                environment.map(|environment| Claimant::Loan {
                    environment,
                    name: id.name.clone(),
                    loan,
                })
            }
            ChildId::Tenant(name) => self
                .api
                .fetch_account(&AccountId::Tenant(name.clone()))
                .await?
                .map(Claimant::Tenant),
        };
        Ok(found.unwrap_or(Claimant::Absent))
    }

    /// Reads every child afresh, in the order in which they get room: the tenants, the loans that have
    /// been funded, the environments that are running, the other environments, and the other loans,
    /// each from the oldest. An elastic environment whose grant waits may run on extra alone, so it
    /// comes after the others that run.
    pub async fn list_claimants(&self, account: &Account) -> Result<Vec<ClaimantEntry>, Error> {
        let tenants = self.reader.list_child_tenants(account).await?;
        self.list_claimants_with(account, &tenants).await
    }

    /// The same, for one who has just read its tenants.
    pub async fn list_claimants_with(
        &self,
        account: &Account,
        tenants: &[Arc<Account>],
    ) -> Result<Vec<ClaimantEntry>, Error> {
        let mut members = to_tenant_entries(account, tenants)?;
        let (environments, loans) = futures::try_join!(
            self.list_environment_members(account),
            self.loan_reader.list_loan_members(account)
        )?;
        members.extend(loans.funded);
        members.extend(environments);
        members.extend(loans.waiting);
        Ok(members)
    }

    async fn list_environment_members(
        &self,
        tenant: &Account,
    ) -> Result<Vec<ClaimantEntry>, Error> {
        if let AccountId::Pool(_) = tenant.id {
            return Ok(Vec::new());
        }
        let quotas = self
            .api
            .list::<ManagedQuota>(Query::Quotas(tenant.name().clone()))
            .await?;
        let mut quotas: BTreeMap<_, _> = quotas
            .into_iter()
            .map(|quota| (quota.meta.namespace.clone(), quota))
            .collect();
        let mut environments = Vec::new();
        for namespace in self
            .api
            .list::<Namespace>(Query::Environments(tenant.name().clone()))
            .await?
        {
            let quota = quotas.remove(namespace.name());
            environments.push(Environment::new(namespace, quota));
        }
        // The rest are paid for by this tenant, in namespaces that are on their way out of it.
        for (name, quota) in quotas {
            if let Some(namespace) = self.api.fetch_namespace(&name).await? {
                environments.push(Environment::new(namespace, Some(quota)));
            }
        }
        environments.sort_by_key(|Environment { namespace, .. }| {
            let may_wait = namespace.is_running()
                && namespace.elastic().is_some()
                && namespace.status.is_some();
            (!namespace.is_running(), may_wait, namespace.seniority())
        });
        Ok(environments
            .iter()
            .map(|environment| to_environment_entry(tenant, environment))
            .collect())
    }
}

fn to_tenant_entries(
    account: &Account,
    tenants: &[Arc<Account>],
) -> Result<Vec<ClaimantEntry>, Error> {
    // What a later release has funded cannot be read, and must not count as nothing.
    if let Some(newer) = tenants.iter().find(|tenant| tenant.has_newer_format()) {
        return Err(Error::Unavailable(format!(
            "a later release keeps the ledger of {}",
            newer.id
        )));
    }
    let member = |tenant: &Arc<Account>| ClaimantEntry {
        id: ChildId::Tenant(tenant.name().clone()),
        claimant: Claimant::Tenant(Arc::clone(tenant)),
        child: tenant.as_child_of(&account.id),
        unstored: false,
        eligible: true,
        was_funded: true,
    };
    Ok(tenants.iter().map(member).collect())
}

fn to_environment_entry(tenant: &Account, environment: &Environment) -> ClaimantEntry {
    let namespace = &environment.namespace;
    let mut member = ClaimantEntry {
        id: namespace.as_child(),
        claimant: Claimant::Environment(environment.clone()),
        child: environment.as_child_of(&tenant.id),
        unstored: false,
        eligible: false,
        was_funded: namespace.is_running(),
    };
    let Some(terms) = tenant.tenant_terms() else {
        return member;
    };
    if member.child.desired.is_none() || namespace.deleting {
        return member;
    }
    let regrant = recompute_grant(terms, namespace);
    if regrant.get_deferred_grant(namespace).is_none() {
        member.eligible = regrant.fault.is_none();
        if let Some(grant) = regrant.grant {
            member.child.desired = Some(cost(&grant.quota));
            member.unstored = true;
        }
    }
    member
}
