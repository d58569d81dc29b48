//! Lookups of an account by name.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::{
    cluster::Error,
    kubernetes::nearest,
    ledger::{Account, AccountId},
    protocol::Context,
    snapshot::Id,
};

/// Reads the cache and, on a miss, the API server, since the account may have just been created.
pub(super) async fn get_or_fetch_account(
    context: &Context,
    id: &AccountId,
) -> Result<Option<Arc<Account>>, Error> {
    let cached = context.cache.read().account(id).cloned();
    match cached {
        Some(account) => Ok(Some(account)),
        None => context.accounts.refresh_account(id).await,
    }
}

/// The cached account name that `missing` is most likely a typo for.
pub(super) fn find_nearest_name(context: &Context, missing: &AccountId) -> Option<SmolStr> {
    let objects = context.cache.read();
    let names = objects
        .of_kind(Id::account(missing).kind)
        .map(|(id, _)| id.name.as_str());
    nearest(missing.name(), names).map(SmolStr::new)
}
