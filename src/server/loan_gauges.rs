//! The metrics of loans. Amounts come from the quotas, so a Loan that was deleted still shows while
//! pods hold it. One that has ended has no series of its own.

use std::{collections::BTreeMap, fmt, sync::Arc};

use prometheus_client::encoding::DescriptorEncoder;
use smol_str::SmolStr;

use super::gauges::gauge;
use crate::{
    kubernetes::ResourceList,
    ledger::{AccountId, Loan},
    quota::ManagedQuota,
    snapshot::ObjectStore,
};

/// The loans of a cluster, held outside the cache's lock.
pub(super) struct Loans {
    all: Vec<Arc<Loan>>,
    allocations: Vec<Held>,
}

/// What an environment has of one loan.
struct Held {
    loan: SmolStr,
    namespace: SmolStr,
    lender: AccountId,
    outstanding: ResourceList,
    overdue: ResourceList,
}

impl Loans {
    pub(super) fn of(objects: &ObjectStore) -> Self {
        let mut allocations = Vec::new();
        for quota in objects
            .all::<ManagedQuota>()
            .filter(|it| !it.loans.is_empty())
        {
            let namespace = &quota.meta.namespace;
            // Anywhere else, the quota may have been planted.
            if objects
                .environment(namespace)
                .is_none_or(|it| !it.namespace.is_running())
            {
                continue;
            }
            for allocation in quota.loans.iter() {
                let is_open = objects
                    .loans_to(namespace)
                    .any(|it| *it.name() == allocation.loan);
                allocations.push(Held {
                    loan: allocation.loan.clone(),
                    namespace: namespace.clone(),
                    lender: allocation.lender.clone(),
                    outstanding: allocation.owed(),
                    overdue: if is_open {
                        allocation.overdue.clone()
                    } else {
                        allocation.owed()
                    },
                });
            }
        }
        Self {
            all: objects.all().cloned().collect(),
            allocations,
        }
    }

    pub(super) fn encode(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let outstanding = self
            .allocations
            .iter()
            .flat_map(|it| it.series(&it.outstanding));
        gauge(
            encoder,
            "loan_outstanding",
            "What an environment has of a loan",
            outstanding,
        )?;
        let overdue = self
            .allocations
            .iter()
            .flat_map(|it| it.series(&it.overdue));
        gauge(
            encoder,
            "loan_overdue",
            "The part of that which should have gone back",
            overdue,
        )?;

        let ends = self.all.iter().filter_map(|loan| {
            let terms = loan.open_terms()?;
            let labels = [
                ("loan", loan.name().as_str()),
                ("namespace", terms.namespace.as_str()),
            ];
            Some((labels, terms.end.as_duration().as_secs_f64()))
        });
        gauge(
            encoder,
            "loan_end_timestamp_seconds",
            "When a loan ends",
            ends,
        )?;

        let mut counts = BTreeMap::<_, u32>::new();
        for state in self.all.iter().filter_map(|loan| loan.status.state) {
            *counts.entry(state).or_default() += 1;
        }
        let counts = counts
            .into_iter()
            .map(|(state, count)| ([("state", state.as_str())], count.into()));
        gauge(encoder, "loans", "Loans in each state", counts)
    }
}

impl Held {
    fn series<'a>(
        &'a self,
        amounts: &'a ResourceList,
    ) -> impl Iterator<Item = ([(&'static str, &'a str); 5], f64)> {
        amounts.iter().map(|(resource, amount)| {
            let labels = [
                ("loan", self.loan.as_str()),
                ("namespace", self.namespace.as_str()),
                ("lender_kind", self.lender.kind()),
                ("lender", self.lender.name().as_str()),
                ("resource", resource.as_str()),
            ];
            (labels, amount.to_f64())
        })
    }
}
