//! A Tenant as the API publishes it.

use std::{cell::OnceCell, collections::BTreeMap};

use serde_json::Value;
use smol_str::SmolStr;

use super::{
    client::ApiClient,
    error::AnalysisError,
    object::{ApiKind, get_name, read_part},
};
use crate::{
    api::{EnvironmentGroup, LoanClaim, State, TenantStatus},
    grant::{Suppliers, TenantTerms},
    input::{Problems, UnknownFields},
    kubernetes::{ResourceList, ResourceName},
    ledger::{Account, AccountId, ChildId, Funds, Stamp, Supply, ValidatedSpec},
};

pub struct PublishedTenant {
    pub name: String,
    /// Its spec, with the keys that its suppliers and the cluster restrict.
    pub terms: Result<TenantTerms, Problems>,
    pub status: TenantStatus,
    pub environments: BTreeMap<String, ListedEnvironment>,
    account: OnceCell<Option<Account>>,
}

/// What `status.environments` says of one environment.
#[derive(Clone)]
pub struct ListedEnvironment {
    pub state: State,
    /// What it has of the budget, unless the list leaves that out.
    pub amounts: Option<ResourceList>,
    /// The part of that above its grant.
    pub extra: ResourceList,
}

impl PublishedTenant {
    /// `None` if the Tenant does not exist, or the user may not read it.
    pub async fn fetch(client: &ApiClient, name: &str) -> Result<Option<Self>, AnalysisError> {
        let object = client.find_visible(ApiKind::TENANT, None, name).await?;
        object.as_ref().map(Self::from_object).transpose()
    }

    pub fn from_object(object: &Value) -> Result<Self, AnalysisError> {
        let name = get_name(object).to_owned();
        let status = read_part::<Option<TenantStatus>>(ApiKind::TENANT, object, "/status")?
            .unwrap_or_default();
        // The status adds a 0 for each restricted key. Its other amounts may lag.
        let zeros = ResourceList::from_amounts(&status.budget).filter(|_, amount| amount.is_zero());
        let restricted: Vec<_> = zeros.names().cloned().collect();
        let to_pair = |(class, resource): (&String, &String)| {
            (
                ResourceName::verbatim(class),
                ResourceName::verbatim(resource),
            )
        };
        let pairs = status.device_pairs.iter().map(to_pair).collect();
        let terms = TenantTerms::read(&name, &object["spec"], UnknownFields::Ignore)
            .map(|terms| terms.with_device_pairs(&pairs).with_restricted(&restricted));

        let mut environments = BTreeMap::new();
        for group in EnvironmentGroup::parse_all(&status.environments) {
            let listed = ListedEnvironment {
                state: group.state.unwrap_or(State::Configuring),
                amounts: group.amounts.as_ref().map(ResourceList::from_amounts),
                extra: ResourceList::from_amounts(&group.extra),
            };
            environments.extend(group.names.into_iter().map(|name| (name, listed.clone())));
        }
        Ok(Self {
            name,
            terms,
            status,
            environments,
            account: OnceCell::new(),
        })
    }

    pub fn budget(&self) -> ResourceList {
        match &self.terms {
            Ok(terms) => terms.budget.clone(),
            Err(_) => ResourceList::from_amounts(&self.status.budget),
        }
    }

    pub fn allocated(&self) -> ResourceList {
        ResourceList::from_amounts(&self.status.allocated)
    }

    /// What it has allocated, and no environment or loan has. It is empty if that cannot be told.
    pub fn given_to_children(&self) -> ResourceList {
        let on_loan = ResourceList::from_amounts(&self.status.lent)
            .plus(&ResourceList::from_amounts(&self.status.received));
        let mut rest = self.allocated().minus(&on_loan);
        for listed in self.environments.values() {
            let Some(amounts) = &listed.amounts else {
                return ResourceList::default();
            };
            rest = rest.minus(amounts);
        }
        rest.saturating_sub(&ResourceList::default())
    }

    pub fn suppliers(&self) -> Option<&Suppliers> {
        self.terms.as_ref().ok().map(|terms| &terms.suppliers)
    }

    pub fn parent(&self) -> Option<&str> {
        self.terms.as_ref().ok()?.parent().map(SmolStr::as_str)
    }

    /// An account in memory with these figures, to ask what would fit. `None` if they are not all
    /// published.
    pub fn account(&self) -> Option<&Account> {
        self.account.get_or_init(|| self.open_account()).as_ref()
    }

    /// A funded account with its terms, and no claims.
    pub fn open_empty_account(&self) -> Option<Account> {
        let terms = ValidatedSpec::Tenant(self.terms.clone().ok()?.into());
        let mut account = Account::new(AccountId::Tenant(self.name.as_str().into()), Ok(terms));
        account.initialize_ledger(Supply::Funded(Funds {
            sources: account.desired_sources(),
            device_pairs: account.get_device_pairs().clone(),
            ..Funds::default()
        }));
        Some(account)
    }

    fn open_account(&self) -> Option<Account> {
        let mut account = self.open_empty_account()?;
        let ledger = account.stored.ledger.as_mut()?;
        for (name, listed) in &self.environments {
            let (child, amounts) = (ChildId::Environment(name.into()), listed.amounts.as_ref()?);
            ledger.charge(
                &child,
                &amounts.saturating_sub(&listed.extra),
                amounts,
                Stamp::default(),
            );
        }
        for LoanClaim {
            name,
            namespace,
            amounts,
        } in LoanClaim::parse_all(&self.status.loans)
        {
            let child = ChildId::loan(&namespace.into(), &name.into());
            ledger.raise(
                &child,
                &ResourceList::from_amounts(&amounts),
                Stamp::default(),
            );
        }
        // The status lists no tenants, so one claim stands for them all.
        let rest = self.given_to_children();
        if !rest.is_empty() {
            ledger.raise(
                &ChildId::Tenant("the tenants below".into()),
                &rest,
                Stamp::default(),
            );
        }
        Some(account)
    }
}
