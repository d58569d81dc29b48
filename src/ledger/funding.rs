//! What an account's suppliers have funded, and what its spec requires of them.

use std::sync::Arc;

use super::{
    Account, AccountId, Capacity, DeviceKeys, Devices, Fit, FundingFailure, Funds, Limit, Node,
    Source, Supply, ValidatedSpec, survey,
};
use crate::{
    api::{NodeCounts, ShortagePolicy},
    grant::{Suppliers, TenantTerms},
    kubernetes::{ResourceList, ResourceName},
};

impl Account {
    /// The amounts of a loan from this account, with the other side of each pair.
    pub fn complete_loan(&self, amounts: &ResourceList) -> ResourceList {
        let budget = self.budget().cloned().unwrap_or_default();
        self.get_device_pairs().complete_within(amounts, &budget)
    }

    pub(super) fn sources(&self) -> &[Source] {
        self.funds().map_or(&[], |funds| &funds.sources)
    }

    /// Whether it has ever been funded.
    pub fn has_sources(&self) -> bool {
        !self.sources().is_empty()
    }

    /// The keys that are 0 unless it budgets them.
    pub fn restricted(&self) -> &[ResourceName] {
        self.funds().map_or(&[], |funds| &funds.restricted)
    }

    /// What its supply lets it give out; `None` while that is not known.
    pub fn limit(&self) -> Option<Limit> {
        match &self.stored.supply {
            // A pool that cannot be read stops nothing: it goes on counting, and limits nothing.
            Supply::Nodes(_) if self.spec.is_err() => Some(Limit::Budget(ResourceList::default())),
            Supply::Nodes(capacity) if capacity.generation != self.generation => None,
            Supply::Nodes(capacity) => Some(Limit::Capacity(capacity.amounts.clone())),
            Supply::Funded(funds) if funds.sources.is_empty() || funds.cut_off => None,
            // No review sees the finalizer go, and its supplier is then freed of all that it has.
            Supply::Funded(_) if self.deleting => None,
            Supply::Funded(funds) => {
                let funded = |key| {
                    funds
                        .sources
                        .iter()
                        .find_map(|source| source.amounts.get(key))
                        .unwrap_or_default()
                };
                let amounts = self
                    .budget()?
                    .iter()
                    .map(|(key, amount)| (key.clone(), amount.min(funded(key))));
                Some(Limit::Budget(amounts.collect()))
            }
        }
    }

    /// Whether its supply is about to catch up with its spec.
    pub fn awaits_supply(&self) -> bool {
        match &self.stored.supply {
            Supply::Nodes(_) => self.limit().is_none(),
            Supply::Funded(_) => !self.is_funded() && self.get_funding_failure().is_none(),
        }
    }

    /// The sources that its spec calls for.
    pub fn desired_sources(&self) -> Vec<Source> {
        let Some(spec) = self.tenant_spec() else {
            return Vec::new();
        };
        let source = |account, amounts| Source { account, amounts };
        let (main, others) = match &spec.suppliers {
            Suppliers::Parent(parent) => {
                return vec![source(
                    AccountId::Tenant(parent.clone()),
                    spec.budget.clone(),
                )];
            }
            Suppliers::Pools { main, others } => (main, others),
        };
        let is_other = |key: &ResourceName| others.iter().any(|(_, keys)| keys.contains(key));
        let rest = spec.budget.filter(|key, _| !is_other(key));
        let mut sources = vec![source(AccountId::Pool(main.clone()), rest)];
        for (pool, keys) in others.iter() {
            let amounts = spec.budget.filter(|key, _| keys.contains(key));
            sources.push(source(AccountId::Pool(pool.clone()), amounts));
        }
        sources
    }

    /// The part of `amounts`, in keys of its budget, that its spec has this supplier pay for.
    pub fn get_amounts_paid_by(
        &self,
        supplier: &AccountId,
        amounts: &ResourceList,
    ) -> ResourceList {
        let sources = self.desired_sources();
        let source = sources.iter().find(|source| source.account == *supplier);
        amounts.filter(|key, _| source.is_some_and(|source| source.amounts.contains(key)))
    }

    /// Whether this account has funded it.
    pub fn is_paid_by(&self, supplier: &AccountId) -> bool {
        self.sources()
            .iter()
            .any(|source| source.account == *supplier)
    }

    /// Whether a tenant pays for it that its spec no longer names.
    pub fn is_leaving_parent(&self) -> bool {
        self.sources().iter().any(|source| match &source.account {
            AccountId::Tenant(payer) => Some(payer) != self.parent(),
            AccountId::Pool(_) => false,
        })
    }

    /// The accounts that its spec names, and those that still pay for it.
    pub fn list_suppliers(&self) -> Vec<AccountId> {
        let mut suppliers: Vec<_> = self
            .desired_sources()
            .into_iter()
            .map(|source| source.account)
            .collect();
        suppliers.extend(self.sources().iter().map(|source| source.account.clone()));
        suppliers.sort();
        suppliers.dedup();
        suppliers
    }

    /// Whether its suppliers have funded the budget as it now is.
    pub fn is_funded(&self) -> bool {
        self.tenant_spec().is_some()
            && !self.is_cut_off()
            && self.sources() == self.desired_sources()
    }

    /// The funds that it is to have from these suppliers, which are those of
    /// [`Self::desired_sources`] that exist.
    pub fn desired_funds(&self, suppliers: &[Arc<Self>]) -> Funds {
        let present = self.restricted();
        let mut restricted: Vec<_> = present
            .iter()
            .filter(|key| key.is_device())
            .cloned()
            .collect();
        let mut root = None;
        for supplier in suppliers {
            match &supplier.terms {
                Some(ValidatedSpec::Pool(terms)) => {
                    restricted.extend(terms.restricted.iter().cloned());
                }
                Some(ValidatedSpec::Tenant(terms)) => {
                    restricted.extend(terms.budget.names().cloned());
                    root = Some(supplier.root().unwrap_or(supplier.name()).clone());
                }
                // One that is invalid changes nothing.
                None => restricted.extend(present.iter().cloned()),
            }
        }
        restricted.sort();
        restricted.dedup();
        let stamp = self.funds().map(|funds| funds.stamp).unwrap_or_default();
        Funds {
            sources: self.desired_sources(),
            restricted,
            device_pairs: self.get_device_pairs().clone(),
            root,
            cut_off: false,
            stamp,
        }
    }

    /// Whether it lacks its [desired funds](Self::desired_funds) and, if so, whether they fit. A
    /// pool that does not exist limits nothing. Its [`Lineage`](super::Lineage) must have no fault.
    pub fn check_funding_fit(&self, suppliers: &[Arc<Self>]) -> Option<Fit> {
        let child = self.id.as_child()?;
        self.tenant_spec()?;
        if self.funds() == Some(&self.desired_funds(suppliers)) {
            return None;
        }
        let fit = |supplier: &Arc<Self>| {
            supplier.check_fit(
                &child,
                &self.as_child_of(&supplier.id).desired.unwrap_or_default(),
            )
        };
        Some(
            suppliers
                .iter()
                .map(fit)
                .find(|fit| !fit.is_allowed())
                .unwrap_or(Fit::Fits),
        )
    }

    /// Its funds with these devices restricted and paired too, and what its suppliers restrict if they cannot
    /// fund it. `None` if all that is restricted already.
    pub fn compute_restricted_funds(
        &self,
        devices: &DeviceKeys,
        suppliers: &[Arc<Self>],
    ) -> Option<Funds> {
        let funds = self.funds()?;
        let known = funds
            .restricted
            .iter()
            .filter(|key| key.is_device())
            .count();
        let missing = devices.iter().filter(|key| !funds.restricted.contains(key));
        let mut restricted: Vec<_> = missing
            .take(DeviceKeys::MAX_KEYS.saturating_sub(known))
            .cloned()
            .collect();
        if self
            .check_funding_fit(suppliers)
            .is_some_and(|fit| !fit.is_allowed())
        {
            let desired = self.desired_funds(suppliers).restricted;
            restricted.extend(
                desired
                    .into_iter()
                    .filter(|key| !funds.restricted.contains(key)),
            );
        }
        let device_pairs = devices.update_pairs(&funds.device_pairs);
        if restricted.is_empty() && device_pairs == funds.device_pairs {
            return None;
        }
        restricted.extend(funds.restricted.iter().cloned());
        restricted.sort();
        restricted.dedup();
        Some(Funds {
            restricted,
            device_pairs,
            ..funds.clone()
        })
    }

    /// A valid pool's capacity and node counts among these pools, nodes and devices.
    pub fn compute_capacity<'a>(
        &'a self,
        pools: impl Iterator<Item = &'a Self>,
        nodes: impl Iterator<Item = &'a Node>,
        devices: &Devices,
    ) -> Option<(Capacity, NodeCounts)> {
        let terms = self.pool_terms()?;
        let pools = pools.filter(|other| other.id != self.id).chain([self]);
        let pools: Vec<_> = pools
            .filter_map(|pool| Some((pool.name().as_str(), pool.pool_terms()?)))
            .collect();
        let found = survey(self.name(), &pools, nodes, devices);
        let device_pairs = devices.classes.iter().filter_map(|it| it.get_pair());
        let device_pairs = device_pairs.take(DeviceKeys::MAX_KEYS).collect();
        Some((
            Capacity {
                generation: self.generation,
                amounts: terms.get_paired_capacity(&found.allocatable, &device_pairs),
                device_pairs,
            },
            found.nodes,
        ))
    }

    /// Why a supplier does not fund its present budget, once the controller has found that one does
    /// not.
    pub fn get_funding_failure(&self) -> Option<FundingFailure> {
        let is_current = self.report.observed_generation == Some(self.generation);
        self.report
            .unfunded
            .filter(|_| is_current && !self.is_funded())
    }

    /// The cause, for a tenant that is known to give out nothing.
    pub fn get_closure_cause(&self) -> FundingFailure {
        if self.deleting {
            return FundingFailure::TenantDeleting;
        }
        self.get_funding_failure()
            .unwrap_or(FundingFailure::PoolShort)
    }

    /// How far the budget in force is above `spec.budget`, without zeros.
    ///
    /// Under `shortagePolicy: Wait` the budget in force follows the claims down to `spec.budget`,
    /// and never rises on the way. Growth is checked against `spec.budget` at once, and the supplier
    /// stays charged for the claims.
    pub(super) fn get_pending_cut(&self) -> ResourceList {
        let waits = |spec: &&TenantTerms| spec.shortage_policy == ShortagePolicy::Wait;
        let Some(terms) = self.tenant_terms().filter(waits) else {
            return ResourceList::default();
        };
        let claimed = self.allocated().saturating_sub(&self.borrowed());
        claimed
            .min(&self.report.limit)
            .filter(|key, _| terms.budget.contains(key))
            .saturating_sub(&terms.budget)
    }

    /// A valid tenant's budget, plus the part of a cut that is pending.
    pub fn get_budget_in_force(&self) -> Option<ResourceList> {
        Some(self.budget()?.plus(&self.get_pending_cut()))
    }
}
