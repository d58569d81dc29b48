//! The metrics that describe the cluster: budgets, capacity, and each environment's share.
//!
//! They are worked out from the cache at each scrape, so a deleted object leaves no series behind.
//! The cache is locked only to copy pointers, never while a page is written.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet},
    metrics::MetricType,
};

use super::loan_gauges::Loans;
use crate::{
    api::State,
    cluster::Cache,
    environment::{Environment, Namespace},
    kubernetes::{ResourceList, ResourceName},
    ledger::{Account, Report},
    quota::ManagedQuota,
    snapshot::ObjectStore,
};

/// Collects the cluster's gauges from a cache.
#[derive(Debug)]
pub struct Gauges(pub Arc<Cache>);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let objects = self.0.read();
        let tenants: Vec<_> = objects.tenants().cloned().collect();
        let pools: Vec<_> = objects.pools().cloned().collect();
        let environments: Vec<_> = objects
            .all()
            .filter_map(|namespace| Share::of(namespace, &objects))
            .collect();
        let loans = Loans::of(&objects);
        drop(objects);

        let encoder = &mut encoder;
        account_gauges(encoder, "tenant", &tenants, &OF_TENANTS)?;
        account_gauges(encoder, "pool", &pools, &OF_POOLS)?;

        let of_quotas = |amounts: fn(&ManagedQuota) -> ResourceList| {
            environments
                .iter()
                .filter_map(move |each| each.series_of(amounts(each.environment.quota.as_ref()?)))
                .flatten()
        };
        gauge(
            encoder,
            "environment_granted",
            "An environment's quota",
            of_quotas(ManagedQuota::total),
        )?;
        gauge(
            encoder,
            "environment_used",
            "What it uses of that",
            of_quotas(|quota| quota.used.with_extended_limits()),
        )?;

        let extras = environments
            .iter()
            .filter_map(|each| each.series_of(each.extra()?))
            .flatten();
        gauge(
            encoder,
            "environment_extra",
            "What an environment holds above its grant",
            extras,
        )?;
        loans.encode(encoder)?;
        let blocked = environments.iter().filter_map(Share::blocked);
        gauge(
            encoder,
            "environment_blocked",
            "1 for an environment in which a quota or a LimitRange is refusing pods",
            blocked,
        )?;
        let suspended = tenants.iter().filter(|it| it.report.suspension.is_some());
        let suspended = suspended.map(|it| ([("tenant", it.name().as_str())], 1.0));
        gauge(
            encoder,
            "tenant_suspended",
            "1 for a tenant that is suspended, or below one",
            suspended,
        )?;

        let now = Timestamp::now();
        let broken_glass = tenants
            .iter()
            .filter(|tenant| tenant.overridden.is_some())
            .map(|tenant| {
                let labels = [
                    ("tenant", tenant.name().as_str()),
                    ("namespace", ""),
                    ("kind", "Tenant"),
                ];
                (labels, f64::from(u8::from(tenant.is_overridden(now))))
            });
        let overrides = broken_glass.chain(environments.iter().flat_map(Share::overrides));
        gauge(
            encoder,
            "override",
            "1 for an override that is in force, and 0 for one that has expired",
            overrides,
        )?;

        let mut counts = BTreeMap::<_, u32>::new();
        for labels in environments.iter().filter_map(Share::state) {
            *counts.entry(labels).or_default() += 1;
        }
        let counts = counts
            .into_iter()
            .map(|(labels, count)| (labels, count.into()));
        gauge(
            encoder,
            "environments",
            "Environments in each state",
            counts,
        )
    }
}

/// A metric's name, its help, and the part of a status that it shows.
type AccountGauge = (&'static str, &'static str, fn(&Report) -> &ResourceList);

const OF_TENANTS: [AccountGauge; 5] = [
    ("tenant_lent", "What its loans claim", |it| &it.lent),
    ("tenant_budget", "A tenant's budget", |it| &it.limit),
    ("tenant_allocated", "The claims on it", |it| &it.allocated),
    (
        "tenant_extra",
        "The part of those that is above grants",
        |it| &it.extra,
    ),
    ("tenant_borrowed", "What it holds above its budget", |it| {
        &it.borrowed
    }),
];
const OF_POOLS: [AccountGauge; 3] = [
    ("pool_lent", "What its loans claim", |it| &it.lent),
    ("pool_capacity", "What a pool can carry", |it| &it.limit),
    ("pool_allocated", "Its tenants' claims on it", |it| {
        &it.allocated
    }),
];

fn account_gauges(
    encoder: &mut DescriptorEncoder,
    kind: &'static str,
    accounts: &[Arc<Account>],
    gauges: &[AccountGauge],
) -> fmt::Result {
    for (name, help, amounts) in gauges {
        let all = accounts
            .iter()
            .flat_map(|it| series(kind, it, amounts(&it.report)));
        gauge(encoder, name, help, all)?;
    }
    Ok(())
}

type Series<'a, const N: usize> = ([(&'static str, &'a str); N], f64);

pub(super) fn gauge(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    mut series: impl Iterator<Item = (impl EncodeLabelSet, f64)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.try_for_each(|(labels, value)| metric.encode_family(&labels)?.encode_gauge(&value))
}

/// Only a tenant that has a parent has that label.
fn series<'a>(
    kind: &'static str,
    account: &'a Account,
    amounts: &'a ResourceList,
) -> impl Iterator<Item = (Vec<(&'static str, &'a str)>, f64)> {
    amounts.iter().map(move |(resource, amount)| {
        let mut labels = vec![
            (kind, account.name().as_str()),
            ("resource", resource.as_str()),
        ];
        labels.extend(account.parent().map(|parent| ("parent", parent.as_str())));
        (labels, amount.to_f64())
    })
}

/// An environment and the tenant that pays for it, held outside the cache's lock.
struct Share {
    environment: Environment,
    /// Not the tenant that the label names, until a move is funded.
    payer: Option<Arc<Account>>,
}

impl Share {
    fn of(namespace: &Arc<Namespace>, objects: &ObjectStore) -> Option<Self> {
        namespace.tenant.as_ref()?;
        let payer = objects
            .payer(namespace.name())
            .and_then(|payer| objects.account(&payer))
            .cloned();
        Some(Self {
            environment: objects.environment_of(Arc::clone(namespace)),
            payer,
        })
    }

    /// Only the keys that are budgeted: the built-in object counts would make four times as many
    /// series.
    fn series_of(&self, amounts: ResourceList) -> Option<impl Iterator<Item = Series<'_, 3>>> {
        let namespace = &self.environment.namespace;
        // The quota of a pending namespace may have been planted.
        if !namespace.is_running() {
            return None;
        }
        let payer = self.payer.as_ref()?;
        let name = namespace.name().as_str();
        let resources = payer
            .report
            .limit
            .names()
            .filter(|resource| **resource != ResourceName::NAMESPACES);
        Some(resources.map(move |resource| {
            let labels = [
                ("tenant", payer.name().as_str()),
                ("namespace", name),
                ("resource", resource.as_str()),
            ];
            (labels, amounts.amount(resource).to_f64())
        }))
    }

    /// `None` for a fixed environment that has none.
    fn extra(&self) -> Option<ResourceList> {
        let Environment {
            namespace, quota, ..
        } = &self.environment;
        let grown = &self.payer.as_ref()?.claim(&namespace.as_child())?.extra;
        let extra = grown.plus(&quota.as_ref()?.lent());
        (namespace.elastic().is_some() || !extra.is_empty()).then_some(extra)
    }

    fn blocked(&self) -> Option<Series<'_, 2>> {
        let Environment {
            namespace, quota, ..
        } = &self.environment;
        if quota.as_ref()?.blocked.is_none() || !namespace.is_running() {
            return None;
        }
        Some((
            [
                ("tenant", namespace.tenant.as_deref()?),
                ("namespace", namespace.name()),
            ],
            1.0,
        ))
    }

    fn overrides(&self) -> impl Iterator<Item = Series<'_, 3>> {
        let tenant = self
            .environment
            .namespace
            .tenant
            .as_deref()
            .unwrap_or_default();
        let quota = self
            .environment
            .quota
            .as_ref()
            .map(|quota| ("ResourceQuota", &quota.meta));
        let limits = self
            .environment
            .limits
            .as_ref()
            .map(|limits| ("LimitRange", &limits.meta));
        let overridden = quota
            .into_iter()
            .chain(limits)
            .filter(|(_, meta)| meta.overridden.is_some());
        overridden.map(move |(kind, meta)| {
            (
                [
                    ("tenant", tenant),
                    ("namespace", meta.namespace.as_str()),
                    ("kind", kind),
                ],
                1.0,
            )
        })
    }

    fn state(&self) -> Option<[(&'static str, &str); 2]> {
        let state = match self.environment.state()?.to_state() {
            State::Configuring => "Configuring",
            State::Configured => "Configured",
            State::Waiting => "Waiting",
            State::Failed => "Failed",
        };
        Some([
            ("tenant", self.environment.namespace.tenant.as_deref()?),
            ("state", state),
        ])
    }
}
