//! Sizes one raise for all the reviews that wait in an environment's line.

use std::sync::Arc;

use super::{ScaleOutcome, in_flight::Waiter};
use crate::{
    environment::cost,
    kubernetes::ResourceList,
    ledger::{Account, ChildId, Fit, Growth, Shortage},
    plan::ElasticQuota,
    snapshot::{SearchScope, Snapshot},
};

/// What one raise could do for those who wait.
pub(super) struct RaiseSize {
    pub hard: ResourceList,
    /// The sum of those that it has room for.
    pub demand: ResourceList,
    pub unfunded: Vec<(Arc<Waiter>, ScaleOutcome)>,
}

/// Takes the waiters in order, each if there is room for it beside those before it. The quota is
/// raised unless it has `shares` times their cost left.
pub(super) fn size_raise_for_waiters(
    tree: Snapshot<'_>,
    tenant: &Account,
    elastic_quota: ElasticQuota<'_>,
    waiters: Vec<Arc<Waiter>>,
    shares: u32,
) -> RaiseSize {
    let child = ChildId::Environment(elastic_quota.quota.meta.namespace.clone());
    let keys = elastic_quota.elastic.part_of(&elastic_quota.quota.hard);
    let all = waiters.iter().fold(ResourceList::default(), |sum, it| {
        sum.plus(&elastic_quota.to_elastic_demand(&it.cost))
    });
    // The spare is never what starts a search further afield.
    let within = |reach| tree.available(tenant, &child, &keys, reach);
    let serves_all = |available: &ResourceList| {
        elastic_quota
            .filter_above_bounds(&elastic_quota.get_required_amounts(&all), available)
            .is_empty()
    };
    let mut plenty = within(SearchScope::Left);
    if !serves_all(&plenty) {
        plenty = within(SearchScope::Borrowing);
    }
    let most = if serves_all(&plenty) {
        plenty.clone()
    } else {
        within(SearchScope::Reclaiming)
    };

    let mut demand = ResourceList::default();
    let mut unfunded = Vec::new();
    for waiter in waiters {
        let own = elastic_quota.to_elastic_demand(&waiter.cost);
        let need = elastic_quota
            .get_required_amounts(&demand.plus(&own))
            .filter(|key, _| own.contains(key));
        let (over_max, short) = (
            elastic_quota.filter_above_bounds(&need, &elastic_quota.get_ceiling()),
            elastic_quota.filter_above_bounds(&need, &most),
        );
        if !over_max.is_empty() {
            let max = elastic_quota
                .elastic
                .max
                .filter(|key, _| over_max.contains(key));
            let lent = elastic_quota
                .quota
                .lent()
                .filter(|key, _| over_max.contains(key));
            unfunded.push((waiter, ScaleOutcome::AtCeiling(over_max.plus(&lent), max)));
        } else if short.is_empty() {
            demand.add(&own);
        } else {
            let shortage =
                find_shortage(tenant, elastic_quota, &Growth::extra(&child, &cost(&short)));
            let lender = tree.find_short_lender(tenant, &short.saturating_sub(&most));
            unfunded.push((waiter, ScaleOutcome::TenantShort(short, shortage, lender)));
        }
    }
    let demand_of_all = demand.times(shares);
    let hard = if elastic_quota
        .quota
        .hard
        .covers(&elastic_quota.get_required_amounts(&demand_of_all))
    {
        elastic_quota.quota.hard.clone()
    } else if elastic_quota
        .filter_above_bounds(
            &elastic_quota.get_required_amounts(&demand_of_all.times(2)),
            &plenty,
        )
        .is_empty()
    {
        elastic_quota.size_raise(&demand_of_all, &plenty)
    } else if elastic_quota
        .quota
        .hard
        .covers(&elastic_quota.get_required_amounts(&demand))
    {
        elastic_quota.quota.hard.clone()
    } else {
        elastic_quota.size_raise(&demand, &plenty)
    };
    RaiseSize {
        hard,
        demand,
        unfunded,
    }
}

fn find_shortage(
    tenant: &Account,
    elastic_quota: ElasticQuota<'_>,
    growth: &Growth,
) -> Option<Shortage> {
    match tenant.check_fit_with_credit(growth, None) {
        Fit::Short(shortage) => Some(shortage),
        _ => tenant.find_overdraft(&elastic_quota.quota.hard, growth),
    }
}
