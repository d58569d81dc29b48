//! The tree of an overview's tenants, and the figures that are sums over it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{EntryStatus, Overview, OverviewEntry, ResourceFigures};
use crate::{
    kubernetes::{ResourceList, ResourceName},
    ledger::MAX_LEVELS,
    quantity::Quantity,
};

/// For each tenant, its own name and those of the tenants above it, the nearest first.
pub struct Ancestry(HashMap<String, Vec<String>>);

impl Ancestry {
    /// From each tenant's name and its parent's. A parent that is not among them ends the line.
    pub fn new<'a>(tenants: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let parents: HashMap<_, _> = tenants.into_iter().collect();
        let line = |name: &'a str| {
            let mut line = vec![name];
            while let Some(Some(parent)) = line.last().and_then(|last| parents.get(last))
                && parents.contains_key(parent)
                && !line.contains(parent)
                && line.len() <= MAX_LEVELS
            {
                line.push(parent);
            }
            (
                name.to_owned(),
                line.into_iter().map(str::to_owned).collect(),
            )
        };
        Self(parents.keys().copied().map(line).collect())
    }

    /// The line of one tenant; empty if it is unknown.
    pub fn get_chain(&self, tenant: &str) -> &[String] {
        self.0.get(tenant).map_or(&[], Vec::as_slice)
    }
}

impl Overview {
    pub fn build_ancestry(&self) -> Ancestry {
        Ancestry::new(
            self.tenants
                .iter()
                .map(|it| (it.name.as_str(), it.parent.as_deref())),
        )
    }

    /// Puts each tenant after its parent, and gives tenants and environments their root's pools.
    pub(super) fn sort_as_tree(&mut self) {
        let lines = self.build_ancestry();
        let from_the_top =
            |it: &OverviewEntry| lines.get_chain(&it.name).iter().rev().collect::<Vec<_>>();
        self.tenants.sort_by_cached_key(from_the_top);
        let pools = |it: &OverviewEntry| (it.name.clone(), (it.pool.clone(), it.pools.clone()));
        let pools: HashMap<_, _> = self.tenants.iter().map(pools).collect();
        for entry in self.tenants.iter_mut().chain(&mut self.environments) {
            let line = lines.get_chain(entry.tenant.as_ref().unwrap_or(&entry.name));
            if let Some(of_root) = line.last().and_then(|root| pools.get(root)) {
                (entry.pool, entry.pools) = of_root.clone();
            }
            if entry.tenant.is_none() {
                entry.depth = line.len().saturating_sub(1);
            }
        }
        self.count_namespaces(&lines);
    }

    /// A parent has granted its children's budgets of namespaces, and uses only those that exist.
    fn count_namespaces(&mut self, lines: &Ancestry) {
        let parents: HashSet<_> = self
            .tenants
            .iter()
            .filter_map(|it| it.parent.clone())
            .collect();
        let mut counts = HashMap::<_, i64>::new();
        let tenants = self
            .environments
            .iter()
            .filter_map(|it| it.tenant.as_deref());
        for name in tenants.flat_map(|tenant| lines.get_chain(tenant)) {
            *counts.entry(name).or_default() += 1;
        }
        for tenant in self
            .tenants
            .iter_mut()
            .filter(|it| parents.contains(&it.name))
        {
            if let Some(figures) = tenant.resources.get_mut(&ResourceName::NAMESPACES) {
                let used = Quantity::from(counts.get(&tenant.name).copied().unwrap_or_default());
                figures.used = Some(used);
                figures.idle = Some(figures.granted.saturating_sub(used.min(figures.granted)));
            }
        }
    }

    /// For each tenant, the sum of one key over the environments in it and below it.
    fn sum_by_tenant(&self, key: &ResourceName) -> HashMap<String, ResourceFigures> {
        let lines = self.build_ancestry();
        let mut sums = HashMap::new();
        for environment in &self.environments {
            let (Some(tenant), Some(figures)) =
                (&environment.tenant, environment.resources.get(key))
            else {
                continue;
            };
            for name in lines.get_chain(tenant) {
                let nothing = ResourceFigures {
                    budget: None,
                    ..ResourceFigures::NOTHING
                };
                sums.entry(name.clone()).or_insert(nothing).add(figures);
            }
        }
        sums
    }

    /// Where a tenant does not budget one of `keys`, gives it and its pool the sum over its
    /// environments.
    pub fn sum_unbudgeted(&mut self, keys: &[ResourceName]) {
        for key in keys {
            let sums = self.sum_by_tenant(key);
            for tenant in self
                .tenants
                .iter_mut()
                .filter(|tenant| !tenant.resources.contains_key(key))
            {
                let limits = key.partner().filter(ResourceName::is_limit);
                let of_limits = limits
                    .as_ref()
                    .and_then(|limits| tenant.resources.get(limits));
                if let (Some(&figures), true) = (of_limits, key.is_extended()) {
                    // Its pool has counted these already.
                    tenant.resources.insert(key.clone(), figures);
                    continue;
                }
                let Some(sum) = sums.get(&tenant.name) else {
                    continue;
                };
                tenant.resources.insert(key.clone(), *sum);
                // Its pool has drawn requests along with their limits.
                let is_drawn = limits.is_some_and(|limits| tenant.notable.contains(&limits));
                let pool = self
                    .pools
                    .iter_mut()
                    .find(|pool| tenant.draws_from(key, &pool.name));
                if let (Some(pool), false) = (pool, is_drawn) {
                    pool.resources
                        .entry(key.clone())
                        .or_insert(ResourceFigures::NOTHING)
                        .add(sum);
                }
            }
        }
    }
}

impl OverviewEntry {
    /// The pools that its tree draws on.
    pub fn pool_names(&self) -> impl Iterator<Item = &String> {
        self.pool.iter().chain(self.pools.values())
    }

    /// Whether it is a tenant that draws this key from that pool itself.
    fn draws_from(&self, key: &ResourceName, pool: &str) -> bool {
        let named = self.pools.get(key).or(self.pool.as_ref());
        self.parent.is_none() && named.is_some_and(|named| named == pool)
    }

    /// A pool, with the sums over those of the overview's tenants that draw on it.
    pub fn pool(
        name: &str,
        status: EntryStatus,
        (capacity, lent): (&ResourceList, &ResourceList),
        overview: &Overview,
    ) -> Self {
        let mut resources = BTreeMap::<_, ResourceFigures>::new();
        for (key, amount) in capacity.iter() {
            resources.insert(
                key.clone(),
                ResourceFigures {
                    capacity: Some(amount),
                    ..ResourceFigures::NOTHING
                },
            );
        }
        let mut sums = BTreeMap::new();
        for tenant in &overview.tenants {
            for (key, figures) in tenant
                .resources
                .iter()
                .filter(|(key, _)| tenant.draws_from(key, name))
            {
                resources
                    .entry(key.clone())
                    .or_insert(ResourceFigures::NOTHING)
                    .add(figures);
                // A budget that names only the limits draws as many requests.
                let requests = key.requests_key();
                if !key.is_limit() || tenant.resources.contains_key(&requests) {
                    continue;
                }
                let mut drawn = *figures;
                if !key.is_extended() {
                    let sums = sums
                        .entry(key)
                        .or_insert_with(|| overview.sum_by_tenant(&requests));
                    drawn = ResourceFigures {
                        budget: figures.budget,
                        borrowed: figures.borrowed.saturating_sub(figures.received),
                        ..sums
                            .get(&tenant.name)
                            .copied()
                            .unwrap_or(ResourceFigures::NOTHING)
                    };
                }
                resources
                    .entry(requests)
                    .or_insert(ResourceFigures::NOTHING)
                    .add(&drawn);
            }
        }
        for (key, amount) in lent.iter() {
            resources
                .entry(key.clone())
                .or_insert(ResourceFigures::NOTHING)
                .add_lent(amount);
        }
        let always = [ResourceName::LIMITS_CPU, ResourceName::LIMITS_MEMORY];
        Self::new(name, status, resources).mark_notable(|key, figures| {
            always.contains(key)
                || !figures.granted.is_zero()
                || figures.budget.is_some_and(|budget| !budget.is_zero())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        analysis::overview::{EntryState, HeldAmounts},
        grant::{Suppliers, ask::parse_quota},
    };

    #[test]
    fn a_pool_counts_a_device_whichever_side_a_budget_names() {
        let tenant = |name, budget| {
            let (budget, granted) = (parse_quota(budget).unwrap(), ResourceList::default());
            OverviewEntry::tenant(
                (
                    name,
                    Some(&Suppliers::Pools {
                        main: "gpu".into(),
                        others: [].into(),
                    }),
                ),
                EntryState::Ready.into(),
                &budget,
                &HeldAmounts {
                    granted: granted.clone(),
                    ..HeldAmounts::default()
                },
                None,
            )
        };
        let tenants = vec![
            tenant("a", "limits.nvidia.com/gpu=5"),
            tenant("b", "requests.nvidia.com/gpu=3"),
        ];
        let mut overview = Overview {
            tenants,
            ..Overview::default()
        };
        overview.pools.push(OverviewEntry::pool(
            "gpu",
            EntryState::Ready.into(),
            (&ResourceList::default(), &ResourceList::default()),
            &overview,
        ));
        let key = ResourceName::verbatim("requests.nvidia.com/gpu");
        overview.sum_unbudgeted(std::slice::from_ref(&key));
        let budgets: Vec<_> = overview
            .entries()
            .map(|(_, entry)| entry.resources[&key].budget)
            .collect();
        assert_eq!(budgets, [8, 5, 3].map(|count| Some(count.into())));
    }
}
