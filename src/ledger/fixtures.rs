//! Accounts from short text, for unit tests.

use super::{Account, AccountId, ChildId, Funds, Stamp, Supply, ValidatedSpec};
use crate::{
    grant::fixtures::{list, yaml},
    input::UnknownFields,
};

/// The account that a request with this spec asks for.
pub fn requested(id: AccountId, spec: &str) -> Account {
    let spec = ValidatedSpec::check(&id, &yaml(spec), UnknownFields::Refuse);
    Account::new(id, spec)
}

/// The funded tenant `shop`, with these environments' claims.
pub fn tenant(spec: &str, claims: &[(&str, &str)]) -> Account {
    let mut tenant = requested(AccountId::Tenant("shop".into()), spec);
    tenant.initialize_ledger(Supply::Funded(Funds {
        sources: tenant.desired_sources(),
        ..Funds::default()
    }));
    for (name, amounts) in claims {
        let child = ChildId::Environment((*name).into());
        tenant
            .stored
            .ledger
            .as_mut()
            .unwrap()
            .raise(&child, &list(amounts), Stamp::default());
    }
    tenant
}
