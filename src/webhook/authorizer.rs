//! Access reviews of the user who sent a request. Only [`Authorizer::is_admin`] is cached.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;

use super::{review::Review, ttl_cache::TtlCache};
use crate::{
    admission::{Refusal, Verb},
    cluster::{Error, User},
    ledger::AccountId,
    protocol::Context,
};

/// The longest time for which [`Authorizer::is_admin`] misses a change of RBAC.
const ADMIN_CACHE_TTL: Duration = Duration::from_secs(5);

const MAX_CACHED_USERS: usize = 256;

/// A user whose serialized info is larger is not cached.
const MAX_CACHE_KEY_BYTES: usize = 16 * 1024;

pub(super) struct Authorizer {
    context: Arc<Context>,
    /// Keyed by the whole serialized [`User`], since an authorizer may decide by any field.
    admin_cache: TtlCache<bool>,
}

impl Authorizer {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            admin_cache: TtlCache::new(ADMIN_CACHE_TTL, MAX_CACHED_USERS),
        }
    }

    /// Returns the refusal if the user lacks `verb` on `account`.
    pub(super) async fn authorize(
        &self,
        review: &Review<'_>,
        verb: Verb,
        account: &AccountId,
    ) -> Result<Option<Refusal>, Error> {
        let user = &review.user_info;
        let is_allowed = self.context.cluster.allows(user, verb, account).await?;
        Ok((!is_allowed).then(|| Refusal::Denied {
            user: user.username.to_string(),
            verb: verb.as_str(),
            account: account.clone(),
        }))
    }

    /// Reviews `permissions` concurrently, and returns a refusal for each that the user lacks, in order.
    pub(super) async fn list_denials(
        &self,
        review: &Review<'_>,
        permissions: &[(Verb, AccountId)],
    ) -> Result<Vec<Refusal>, Error> {
        let checks = permissions
            .iter()
            .map(|(verb, account)| self.authorize(review, *verb, account));
        Ok(try_join_all(checks).await?.into_iter().flatten().collect())
    }

    /// Whether `user` may patch every Tenant, as of at most [`ADMIN_CACHE_TTL`] ago.
    pub(super) async fn is_admin(&self, user: &User) -> Result<bool, Error> {
        // The TTL starts before the access review, so a slow response does not extend it.
        let now = self.context.clock.uptime();
        let key = serde_json::to_string(user)
            .ok()
            .filter(|key| key.len() <= MAX_CACHE_KEY_BYTES);
        if let Some(is_admin) = key.as_ref().and_then(|key| self.admin_cache.get(key, now)) {
            return Ok(is_admin);
        }
        let is_admin = self.context.cluster.is_admin(user).await?;
        if let Some(key) = key {
            self.admin_cache.insert(key.into(), is_admin, now);
        }
        Ok(is_admin)
    }
}
