//! Reads the quotas and LimitRanges that constrain an environment.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::{
    cluster::{
        Query, {self},
    },
    environment::Environment,
    grant::Grant,
    kubernetes::ResourceList,
    plan::Constraints,
    protocol::Context,
    snapshot::{Kind, SearchScope},
};

/// Builds [`Constraints`] from the cache or from fresh reads.
pub(super) struct ConstraintsReader {
    pub context: Arc<Context>,
}

impl ConstraintsReader {
    /// The most that an environment's tenant could give it of each elastic key that it limits.
    pub(super) fn compute_available(
        &self,
        constraints: &Constraints,
        grant: &Grant,
        reach: SearchScope,
    ) -> ResourceList {
        let Environment {
            namespace, tenant, ..
        } = &constraints.environment;
        let (Some(elastic), Some(tenant)) = (&grant.elastic, tenant) else {
            return ResourceList::default();
        };
        let keys = elastic.part_of(&grant.quota);
        self.context
            .api
            .with_tree(|tree| tree.available(tenant, &namespace.as_child(), &keys, reach))
    }

    /// `None` if the cache does not have all of them.
    pub(super) fn get_cached_constraints(&self, name: &SmolStr) -> Option<Constraints> {
        let objects = self.context.cache.read();
        if !objects.has_all_within(name) {
            return None;
        }
        let Environment {
            namespace, tenant, ..
        } = objects.environment(name)?;
        let quotas = objects.within(name).cloned().collect();
        let limit_ranges = objects.within(name).cloned().collect();
        Some(Constraints::new(namespace, tenant, quotas, limit_ranges))
    }

    /// `None` if the namespace is no environment.
    pub(super) async fn fetch_constraints(
        &self,
        name: &SmolStr,
    ) -> Result<Option<Constraints>, cluster::Error> {
        let (namespace, quotas, limit_ranges) = futures::try_join!(
            self.context.api.fetch_namespace(name),
            self.context
                .api
                .list(Query::Within(Kind::ResourceQuota, name.clone())),
            self.context
                .api
                .list(Query::Within(Kind::LimitRange, name.clone())),
        )?;
        let Some(namespace) = namespace else {
            return Ok(None);
        };
        let Some(tenant) = namespace.account() else {
            return Ok(None);
        };
        Ok(Some(Constraints::new(
            namespace,
            self.context.api.fetch_account(&tenant).await?,
            quotas,
            limit_ranges,
        )))
    }
}
