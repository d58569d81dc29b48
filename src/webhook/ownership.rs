//! The checks that keep a tenant's users inside their tenant and that need other objects: which
//! tenant a name belongs to, a new environment's Pod Security level, and who may hand a namespace to
//! owners. The chart's admission policies have the checks that need only the request.

use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use smol_str::SmolStr;

use super::{authorizer::Authorizer, lookup::get_or_fetch_account, review::Review};
use crate::{
    admission::{Refusal, Verb},
    cluster::Error,
    kubernetes::{is_label_name, pod_security::Level},
    ledger::AccountId,
    protocol::Context,
};

/// Each prefix of `name` that is followed by `-` and can name a tenant, longest first.
fn list_prefixes(name: &str) -> impl Iterator<Item = &str> {
    let prefixes = name.rmatch_indices('-').map(|(end, _)| &name[..end]);
    prefixes.filter(|prefix| is_label_name(prefix))
}

/// The most bytes in the name of a namespace or a tenant.
const MAX_NAME_LENGTH: usize = 63;

/// The settings for tenants' owners, and the checks that follow from them.
pub(super) struct OwnerPolicy {
    pub context: Arc<Context>,
    pub authorizer: Arc<Authorizer>,
    /// Whether the controller keeps roles for owners.
    pub self_service: bool,
    /// The ClusterRoles that owners have in their environments, or would have with `self_service`.
    pub owner_roles: Arc<[SmolStr]>,
    /// The Pod Security level of new environments, except an admin's that have no owners.
    pub pod_security: Level,
}

impl OwnerPolicy {
    /// The tenant with the longest name that the user owns, among the prefixes of `name`.
    pub(super) async fn find_owned_prefix(
        &self,
        review: &Review<'_>,
        name: &str,
    ) -> Result<Option<SmolStr>, Error> {
        if name.len() > MAX_NAME_LENGTH {
            return Ok(None);
        }
        let checks = list_prefixes(name).map(|tenant| async move {
            let id = AccountId::Tenant(tenant.into());
            let is_owner = self
                .context
                .cluster
                .allows(&review.user_info, Verb::Own, &id)
                .await;
            (id, is_owner)
        });
        for (id, is_owner) in join_all(checks).await {
            if is_owner? && get_or_fetch_account(&self.context, &id).await?.is_some() {
                return Ok(Some(id.name().clone()));
            }
        }
        Ok(None)
    }

    /// Refuses a new namespace or child of `tenant` whose `name` equals or extends the longer name of
    /// another tenant, unless the user may use that tenant too.
    pub(super) async fn check_name_prefix(
        &self,
        review: &Review<'_>,
        name: &str,
        tenant: &str,
    ) -> Result<Option<Refusal>, Error> {
        if name.len() > MAX_NAME_LENGTH || !name.starts_with(tenant) {
            return Ok(None);
        }
        let candidates = std::iter::once(name).chain(list_prefixes(name));
        for other in candidates.filter(|other| other.len() > tenant.len()) {
            let id = AccountId::Tenant(other.into());
            let is_cached = self.context.cache.read().account(&id).is_some();
            if is_cached
                && self
                    .authorizer
                    .authorize(review, Verb::Use, &id)
                    .await?
                    .is_some()
                && self.context.accounts.refresh_account(&id).await?.is_some()
            {
                return Ok(Some(Refusal::NameReserved {
                    name: name.into(),
                    tenant: other.into(),
                }));
            }
        }
        Ok(None)
    }

    /// The Pod Security level for a new environment of `tenant`. `None` if an admin creates it and
    /// it has no owners, or if the level is `privileged`, which could only loosen the cluster's default.
    pub(super) async fn choose_pod_security(
        &self,
        review: &Review<'_>,
        tenant: &SmolStr,
    ) -> Result<Option<Level>, Error> {
        if self.pod_security == Level::Privileged {
            return Ok(None);
        }
        // If the cache is stale, the controller sets the label before it binds the owners' roles.
        let has_owners = self.self_service && {
            let objects = self.context.cache.read();
            let tenant = objects.tenant(tenant);
            tenant.is_some_and(|tenant| !objects.lineage(tenant).list_owners(tenant).is_empty())
        };
        let applies = has_owners || !self.authorizer.is_admin(&review.user_info).await?;
        Ok(applies.then_some(self.pod_security))
    }

    /// Whether the user may bind each of the owners' roles in `namespace`.
    pub(super) async fn can_bind_owner_roles(
        &self,
        review: &Review<'_>,
        namespace: &str,
    ) -> Result<bool, Error> {
        let (cluster, user) = (&self.context.cluster, &review.user_info);
        let checks = self
            .owner_roles
            .iter()
            .map(|role| cluster.can_bind(user, namespace, role));
        Ok(!try_join_all(checks).await?.contains(&false))
    }

    /// The refusal of a join by a user who may not bind the owners' roles in `namespace`, if `tenant`
    /// or one of its ancestors has owners.
    pub(super) async fn check_unauthorized_join(
        &self,
        review: &Review<'_>,
        namespace: &SmolStr,
        tenant: &SmolStr,
    ) -> Result<Option<Refusal>, Error> {
        let id = AccountId::Tenant(tenant.clone());
        let Some(tenant) = self.context.accounts.refresh_account(&id).await? else {
            return Ok(None);
        };
        let owners = self
            .context
            .reader
            .fetch_lineage(&tenant)
            .await?
            .list_owners(&tenant);
        Ok((!owners.is_empty()).then(|| Refusal::BindDenied {
            user: review.user_info.username.to_string(),
            namespace: namespace.clone(),
            tenant: tenant.name().clone(),
            roles: self.owner_roles.to_vec(),
        }))
    }
}
