//! The checker's records of namespaces and their quotas.

use allotment::{
    api::{annotation, label},
    kubernetes::ResourceName,
    ledger::{AccountId, ChildId, Stamp},
};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    accounts::AccountRecord,
    amounts::{
        Amounts, Bounds, CPU, KEY_INDEXES, KEYS, from_cpus, max, or_zero, parse_bounds, to_cost,
    },
};

/// What a user wrote on a namespace.
#[derive(Clone, Default)]
pub struct Ask {
    pub tenant: Option<AccountId>,
    pub quota: Bounds,
}

impl Ask {
    pub fn parse(namespace: &Value) -> Self {
        let metadata = &namespace["metadata"];
        let text = metadata["annotations"][annotation::QUOTA]
            .as_str()
            .unwrap_or_default();
        let parse_amount = |key: &ResourceName| {
            text.split(',').find_map(|pair| {
                pair.strip_prefix(key.as_str())?
                    .strip_prefix('=')?
                    .parse()
                    .ok()
            })
        };
        let tenant = metadata["labels"][label::TENANT].as_str();
        Self {
            tenant: tenant.map(|name| AccountId::Tenant(name.into())),
            quota: KEYS.each_ref().map(parse_amount),
        }
    }
}

/// A namespace, with all that is in it.
#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent fields")]
pub struct NamespaceRecord {
    pub name: SmolStr,
    pub ask: Ask,
    pub grant: Option<Bounds>,
    /// If its stored grant is elastic, its ceiling of CPUs.
    pub ceiling: Option<i64>,
    /// The fewest CPUs that it has been granted, and funded for, since its quota was last written.
    pub min_granted_cpus: i64,
    pub is_pending: bool,
    /// Whether it is pending, and the gate does not block its pods.
    pub is_joining: bool,
    pub is_deleting: bool,
    /// Whether `allot.dev/status` says that its grant is held back.
    pub is_held_back: bool,
    pub quota: Option<QuotaRecord>,
    pub limit_range_payer: Option<AccountId>,
    /// The pods that Kubernetes has admitted, whether or not they are stored yet. Each has one CPU.
    pub pod_count: i64,
    /// How many of those an exception covers. See [`super::allowances`].
    pub excused_pod_count: i64,
    /// How many of those are not stored yet, and take longer for that than Settle waits.
    pub late_pod_count: i64,
    /// The CPUs that it is limited to while it waits to join.
    pub cap: Option<i64>,
    /// The stamp with which Allotment last funded its quota, unless it has left the tenant since.
    pub funding_stamp: Option<Stamp>,
    /// The index of the last write that changed its quota's stamp.
    pub fenced_at: u64,
}

impl NamespaceRecord {
    pub fn as_child(&self) -> ChildId {
        ChildId::Environment(self.name.clone())
    }

    pub fn is_running(&self) -> bool {
        self.ask.tenant.is_some() && !self.is_pending
    }

    pub fn is_in(&self, tenant: &AccountId) -> bool {
        self.ask.tenant.as_ref() == Some(tenant)
    }

    pub fn get_granted_cpus(&self) -> i64 {
        or_zero(self.grant.unwrap_or_default())[CPU]
    }

    /// Outside an environment, a copy of another namespace's quota is the user's own.
    pub fn get_managed_quota(&self) -> Option<&QuotaRecord> {
        self.quota
            .as_ref()
            .filter(|quota| self.ask.tenant.is_some() || !quota.is_copy)
    }

    pub fn get_quota_paid_by(&self, tenant: &AccountId) -> Option<&QuotaRecord> {
        self.get_managed_quota()
            .filter(|quota| quota.payer.as_ref() == Some(tenant))
    }

    /// The loans' portions of its quota. They are in force only while it is running.
    pub fn get_portions(&self) -> &[PortionRecord] {
        match &self.quota {
            Some(quota) if self.is_running() => &quota.allocations,
            _ => &[],
        }
    }

    /// The pods that no loan pays for.
    pub fn count_own_pods(&self) -> i64 {
        let owed = self.quota.as_ref().map_or(0, QuotaRecord::sum_owed_cpus);
        (self.pod_count - owed).max(0)
    }

    /// What it can consume at the expense of the tenant `id`, without its excused pods.
    pub fn get_exposure(&self, id: &AccountId, tenant: &AccountRecord) -> Amounts {
        let Some(quota) = self.get_quota_paid_by(id) else {
            return [0; 3];
        };
        if self.is_running() {
            let pods = from_cpus(self.pod_count - self.excused_pod_count);
            return quota.subtract_loans(max(to_cost(quota.enforced), pods));
        }
        // In a pending namespace only what Allotment has funded since the last rebuild counts.
        let is_funded = |key| {
            self.funding_stamp.and(quota.hard[CPU]).is_some()
                && !tenant.predates_rebuild(self.funding_stamp, key)
        };
        KEY_INDEXES.map(|key| i64::from(is_funded(key)) * to_cost(quota.hard)[key])
    }

    /// Whether the tenant's grant must be held back, since the pods could not all be created again.
    pub fn would_break(&self, tenant: &AccountRecord) -> bool {
        let (grant, pod_count) = (tenant.resolve_grant(&self.ask), self.count_own_pods());
        if let Some(ceiling) = tenant.spec.ceiling {
            let old_ceiling = self
                .ceiling
                .or(self.grant.and_then(|grant| grant[CPU]))
                .filter(|_| self.is_running());
            let affordable = tenant.get_affordable_cpus(&self.as_child());
            let has_no_room = self.is_joining && pod_count > affordable.max(or_zero(grant)[CPU]);
            return has_no_room
                || (pod_count > ceiling && old_ceiling.is_none_or(|old| ceiling < old));
        }
        let hard = self
            .quota
            .as_ref()
            .and_then(|quota| quota.hard[CPU])
            .filter(|_| self.is_running());
        if let Some(ceiling) = self.ceiling.filter(|_| self.is_running()) {
            // It stays elastic while its pods use extra.
            let old_limit = ceiling.max(self.get_granted_cpus());
            return Some(pod_count) > grant[CPU] && grant[CPU] < Some(old_limit);
        }
        let is_unreviewed =
            !self.is_running() || self.grant != Some(grant) || self.ask.quota[CPU].is_none();
        is_unreviewed
            && Some(pod_count) > grant[CPU]
            && hard.is_none_or(|hard| grant[CPU] < Some(hard))
    }
}

#[derive(Clone)]
pub struct QuotaRecord {
    pub payer: Option<AccountId>,
    pub root: Option<SmolStr>,
    pub stamp: Option<Stamp>,
    pub is_copy: bool,
    /// `spec.hard` without what loans add.
    pub hard: Bounds,
    /// `status.hard`
    pub enforced: Bounds,
    /// `status.used`
    pub used: Bounds,
    /// Whether `status.hard` has `pods: 0`.
    pub is_suspended: bool,
    pub allocations: Vec<PortionRecord>,
}

/// The CPUs of a quota that one loan pays for.
#[derive(Clone)]
pub struct PortionRecord {
    pub lender: AccountId,
    pub child: ChildId,
    pub lent: i64,
    pub overdue: i64,
}

impl PortionRecord {
    pub fn get_owed_cpus(&self) -> i64 {
        self.lent + self.overdue
    }
}

impl QuotaRecord {
    pub fn parse(document: &Value) -> Self {
        let (metadata, status) = (&document["metadata"], &document["status"]);
        let get_annotation = |key: &str| metadata["annotations"][key].as_str();
        let namespace = SmolStr::new(metadata["namespace"].as_str().unwrap());
        let parse_portion = |allocation: Value| PortionRecord {
            lender: serde_json::from_value(allocation["lender"].clone()).unwrap(),
            child: ChildId::loan(&namespace, &allocation["loan"].as_str().unwrap().into()),
            lent: or_zero(parse_bounds(&allocation["lent"]))[CPU],
            overdue: or_zero(parse_bounds(&allocation["overdue"]))[CPU],
        };
        let allocations: Vec<Value> =
            serde_json::from_str(get_annotation(annotation::LOANS).unwrap_or("[]")).unwrap();
        let allocations: Vec<_> = allocations.into_iter().map(parse_portion).collect();
        let mut hard = parse_bounds(&document["spec"]["hard"]);
        hard[CPU] = hard[CPU].map(|all| all - allocations.iter().map(|it| it.lent).sum::<i64>());
        Self {
            payer: get_annotation(annotation::PAYER).map(|name| AccountId::Tenant(name.into())),
            root: get_annotation(annotation::ROOT).map(SmolStr::new),
            stamp: get_annotation(annotation::STAMP).map(|stamp| stamp.parse().unwrap()),
            is_copy: get_annotation(annotation::NAMESPACE_UID).is_none(),
            hard,
            enforced: parse_bounds(&status["hard"]),
            used: parse_bounds(&status["used"]),
            is_suspended: status["hard"]["pods"] == "0",
            allocations,
        }
    }

    /// `spec.hard`
    pub fn get_spec(&self) -> Bounds {
        let lent: i64 = self.allocations.iter().map(|it| it.lent).sum();
        let mut spec = self.hard;
        spec[CPU] = spec[CPU].map(|own| own + lent);
        spec
    }

    pub fn sum_owed_cpus(&self) -> i64 {
        self.allocations
            .iter()
            .map(PortionRecord::get_owed_cpus)
            .sum()
    }

    /// The payer's share of `total`: what no loan pays for, and at least its part of `spec.hard`.
    pub fn subtract_loans(&self, mut total: Amounts) -> Amounts {
        total[CPU] -= self.sum_owed_cpus();
        max(to_cost(self.hard), total)
    }

    /// The payer's share of the largest of `spec.hard`, `status.hard` and `status.used`.
    pub fn get_consumable(&self) -> Amounts {
        self.subtract_loans(max(to_cost(self.enforced), to_cost(self.used)))
    }
}
