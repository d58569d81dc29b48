//! The names of accounts, and of what draws on them.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::api::Lender;

/// Names an account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AccountId {
    /// A CapacityPool.
    Pool(SmolStr),
    /// A Tenant.
    Tenant(SmolStr),
}

/// Names something that has a claim in an account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChildId {
    /// A Tenant, for its budget.
    Tenant(SmolStr),
    /// A namespace, for its quota.
    Environment(SmolStr),
    /// A Loan, for its allocation of a quota.
    Loan(Box<LoanId>),
}

/// Names a loan. The namespace is part of that, so that its quota can be found once the Loan is
/// deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoanId {
    /// The environment that it is for.
    pub namespace: SmolStr,
    /// The name of the Loan.
    pub name: SmolStr,
}

/// Which object this is, and which version of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// `metadata.name`
    pub name: SmolStr,
    /// `metadata.uid`
    pub uid: SmolStr,
    /// `metadata.resourceVersion`
    pub version: u64,
    /// `metadata.creationTimestamp`
    pub created: Timestamp,
}

impl AccountId {
    /// The name of its object.
    pub fn name(&self) -> &SmolStr {
        let (Self::Pool(name) | Self::Tenant(name)) = self;
        name
    }

    /// The word for it in messages and metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Pool(_) => "pool",
            Self::Tenant(_) => "tenant",
        }
    }

    /// The kind of its object, as a path or a role names it.
    pub fn plural(&self) -> &'static str {
        match self {
            Self::Pool(_) => "capacitypools",
            Self::Tenant(_) => "tenants",
        }
    }

    /// The account as a Loan names it.
    pub fn as_lender(&self) -> Lender {
        let kind = match self {
            Self::Pool(_) => "CapacityPool",
            Self::Tenant(_) => "Tenant",
        };
        Lender {
            kind: kind.to_owned(),
            name: self.name().to_string(),
        }
    }

    /// The account as its suppliers know it. A pool has none.
    pub fn as_child(&self) -> Option<ChildId> {
        match self {
            Self::Pool(_) => None,
            Self::Tenant(name) => Some(ChildId::Tenant(name.clone())),
        }
    }
}

/// As a message names it: `tenant "shop"`.
impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind(), self.name())
    }
}

impl ChildId {
    /// The name of its object.
    pub fn name(&self) -> &SmolStr {
        match self {
            Self::Tenant(name) | Self::Environment(name) => name,
            Self::Loan(loan) => &loan.name,
        }
    }

    /// The loan of this name to that environment.
    pub fn loan(namespace: &SmolStr, name: &SmolStr) -> Self {
        Self::Loan(Box::new(LoanId {
            namespace: namespace.clone(),
            name: name.clone(),
        }))
    }

    /// What sorts before every loan, and after every other child.
    pub fn first_loan() -> Self {
        Self::Loan(Box::default())
    }

    /// The namespace in whose quota its claim takes effect. A tenant has none.
    pub fn namespace(&self) -> Option<&SmolStr> {
        match self {
            Self::Tenant(_) => None,
            Self::Environment(name) => Some(name),
            Self::Loan(loan) => Some(&loan.namespace),
        }
    }
}

/// As a ledger stores it: `t/shop`, `e/shop-web` or `l/shop-web/sale`.
impl fmt::Display for ChildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tenant(name) => write!(f, "t/{name}"),
            Self::Environment(name) => write!(f, "e/{name}"),
            Self::Loan(loan) => write!(f, "l/{}/{}", loan.namespace, loan.name),
        }
    }
}

impl FromStr for ChildId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.split_once('/') {
            Some((_, "")) | None => Err(()),
            Some(("t", name)) => Ok(Self::Tenant(name.into())),
            Some(("e", name)) => Ok(Self::Environment(name.into())),
            Some(("l", names)) => match names.split_once('/') {
                Some(("", _) | (_, "")) | None => Err(()),
                Some((namespace, name)) => Ok(Self::loan(&namespace.into(), &name.into())),
            },
            Some(_) => Err(()),
        }
    }
}
