//! What a cluster would come to if it held some manifests and nothing else.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::{
    Severity,
    accounts::{AccountSet, PendingTenant},
    environments::EnvironmentChecker,
    finding::{CheckFinding, FindingLog},
    index::{ManifestIndex, NamedObject},
    loans,
};
use crate::{
    admission::EnvironmentState,
    api::{LoanState, NodeCounts},
    grant::{Ask, Suppliers},
    kubernetes::ResourceList,
    ledger::{Account, AccountId, DeviceClass, DeviceKeys, Devices, Ledger, Loan, Node},
    manifest::Object,
};

/// The pools, tenants and environments of some manifests, each sorted by name, and what is wrong
/// with them.
#[derive(Debug, Default)]
pub struct CheckResult {
    /// The pools. With Nodes and no pool `default`, it has the one that an install provides.
    pub pools: Vec<CheckedPool>,
    /// The tenants.
    pub tenants: Vec<CheckedTenant>,
    /// The environments.
    pub environments: Vec<CheckedEnvironment>,
    /// The loans that have not ended.
    pub loans: Vec<CheckedLoan>,
    /// The errors and warnings, by file and line.
    pub findings: Vec<CheckFinding>,
    /// How many workloads, quotas, LimitRanges, pods and claims are in environments that have a
    /// grant.
    pub contents: usize,
    /// What was left unchecked for want of other objects. That is no fault of the files.
    pub notes: Vec<String>,
}

/// A CapacityPool.
#[derive(Debug, Default)]
pub struct CheckedPool {
    /// Its name.
    pub name: SmolStr,
    /// With no Nodes in the manifests, only its fixed figures.
    pub capacity: ResourceList,
    /// The budgets of the tenants that it funds, and its loans.
    pub allocated: ResourceList,
    /// The part of that which it lends.
    pub lent: ResourceList,
    /// Its nodes.
    pub nodes: NodeCounts,
    /// Why its spec is invalid.
    pub fault: Option<String>,
}

/// A Tenant.
#[derive(Debug, Default)]
pub struct CheckedTenant {
    /// Its name.
    pub name: SmolStr,
    /// What it draws on, if its spec is valid.
    pub suppliers: Option<Suppliers>,
    /// As its status would show it.
    pub budget: ResourceList,
    /// The grants of its environments that are Configured, its children's budgets, and extra.
    pub allocated: ResourceList,
    /// The part of that which is extra.
    pub extra: ResourceList,
    /// What it would borrow for that.
    pub borrowed: ResourceList,
    /// The part of what is allocated that it lends.
    pub lent: ResourceList,
    /// The part of what is borrowed that others lend to its environments.
    pub received: ResourceList,
    /// Why its spec is invalid, or why its supplier does not fund it.
    pub fault: Option<String>,
}

/// A Loan.
#[derive(Debug)]
pub struct CheckedLoan {
    /// The loan, with its lender filled in.
    pub loan: Arc<Loan>,
    /// The state that it would be in now.
    pub state: LoanState,
    /// Why it would not be funded.
    pub fault: Option<String>,
}

/// A namespace that has a tenant.
#[derive(Debug)]
pub struct CheckedEnvironment {
    /// Its name.
    pub name: SmolStr,
    /// The tenant that it names.
    pub tenant: SmolStr,

    /// Its profile and its ask.
    pub ask: Ask,
    /// The quota of its grant; empty if it has none.
    pub quota: ResourceList,
    /// Whether its quota follows its pods.
    pub elastic: bool,
    /// What it would hold above its grant, loans included.
    pub extra: ResourceList,
    /// What its workloads need or, in a dump of a cluster, what its quota reports.
    pub used: ResourceList,
    /// Whether it would get its grant.
    pub state: EnvironmentState,
}

impl CheckResult {
    /// Judges the objects.
    pub fn from_objects(objects: &[Object]) -> Self {
        let (mut result, mut log) = (Self::default(), FindingLog::default());
        let ManifestIndex {
            pools,
            tenants,
            loans,
            nodes,
            device_classes,
            resource_slices,
            members,
            contents,
            bare_nodes,
        } = ManifestIndex::from_objects(objects, &mut log);
        let nodes: Vec<Node> = read_all(&nodes, &mut log);
        let classes: Vec<Arc<DeviceClass>> = read_all(&device_classes, &mut log);
        let accelerators = nodes.iter().flat_map(|node| &node.accelerators);
        let class_keys = classes.iter().filter_map(|class| class.key.as_ref());
        let mut device_keys: DeviceKeys = accelerators.chain(class_keys).collect();
        // Among Nodes without ResourceSlices, a pool would seem to have none of a paired resource.
        let has_known_capacity = nodes.is_empty() || !resource_slices.is_empty();
        for class in classes.iter().filter(|_| has_known_capacity) {
            device_keys.add_class(class);
        }
        // A repository holds classes, and only a dump of a cluster holds slices. Their absence does
        // not mean 0 devices.
        let slices = read_all(&resource_slices, &mut log);
        let devices = if slices.is_empty() {
            Devices::default()
        } else {
            Devices { classes, slices }
        };
        if nodes.is_empty() && !pools.is_empty() {
            result.notes.push(
                "there are no Nodes in the files, so only the pools' spec.capacity was checked"
                    .into(),
            );
        }
        if bare_nodes > 0 {
            result.notes.push(format!(
                "{bare_nodes} of the Nodes have no status.allocatable, and were not counted"
            ));
        }
        let mut accounts = AccountSet::open(&pools, &nodes, &devices, &mut log);

        let mut members = EnvironmentChecker::new(members, contents, &nodes);
        let mut faults = Vec::new();
        for arrival in PendingTenant::in_order(&tenants) {
            let (mut tenant, fault) = accounts.admit_tenant(arrival, &device_keys, &mut log);
            members.admit_to(&mut tenant, &mut log);
            faults.push((tenant.id.clone(), fault));
            accounts.insert_tenant(tenant);
        }
        result.loans = loans::admit_all(loans, &mut accounts, &mut members, &mut log);
        // Extra gets what all the budgets, grants and loans leave.
        for (id, _) in &faults {
            if let Some(mut tenant) = accounts.accounts.remove(id) {
                members.check_contents(&mut tenant, &accounts, &mut log);
                accounts.insert_tenant(tenant);
            }
        }
        members.finish(&tenants, &mut result, &mut log);

        let judged = |(id, fault)| {
            Some(CheckedTenant::from_account(
                accounts.accounts.get(&id)?,
                &result.received_by(&id),
                fault,
            ))
        };
        let tenants = faults.into_iter().filter_map(judged).collect();
        result.tenants = tenants;
        let pools = accounts.accounts.values().filter(|it| it.funds().is_none());
        result.pools = pools.map(CheckedPool::from_account).collect();
        result.tenants.sort_by(|a, b| a.name.cmp(&b.name));
        result.findings = log.0;
        result.findings.sort_by(|a, b| a.at.cmp(&b.at));
        result
    }

    pub fn count_findings(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|it| it.severity == severity)
            .count()
    }

    /// Whether there is no error and, if `is_strict`, no warning either.
    pub fn passes(&self, is_strict: bool) -> bool {
        self.findings
            .iter()
            .all(|it| it.severity == Severity::Warning && !is_strict)
    }

    /// What other accounts lend to a tenant's environments at present.
    fn received_by(&self, tenant: &AccountId) -> ResourceList {
        let is_member = |namespace: &SmolStr| {
            let found = self
                .environments
                .binary_search_by(|it| it.name.cmp(namespace));
            found.is_ok_and(|at| self.environments[at].tenant == *tenant.name())
        };
        let active = self.loans.iter().filter(|it| it.state == LoanState::Active);
        active
            .filter_map(|it| it.loan.terms())
            .filter(|terms| terms.lender.as_ref() != Some(tenant) && is_member(&terms.namespace))
            .fold(ResourceList::default(), |sum, terms| {
                sum.plus(&terms.amounts)
            })
    }
}

fn read_all<T: DeserializeOwned>(objects: &[NamedObject<'_>], log: &mut FindingLog) -> Vec<T> {
    let read = |NamedObject { object, .. }: &NamedObject<'_>| {
        serde_path_to_error::deserialize(&object.value)
            .map_err(|error| log.add_errors(object, [error]))
            .ok()
    };
    objects.iter().filter_map(read).collect()
}

impl CheckedTenant {
    fn from_account(tenant: &Account, received: &ResourceList, fault: Option<String>) -> Self {
        let budget = tenant.budget().cloned().unwrap_or_default();
        let received = received.filter(|key, _| budget.contains(key));
        let lent = tenant.ledger().map(Ledger::lent).unwrap_or_default();
        let grown = tenant
            .ledger()
            .map(Ledger::extra)
            .cloned()
            .unwrap_or_default();
        Self {
            name: tenant.name().clone(),
            suppliers: tenant.tenant_spec().map(|spec| spec.suppliers.clone()),
            budget,
            allocated: tenant.allocated().plus(&received),
            extra: grown.plus(&lent).plus(&received),
            borrowed: tenant.borrowed().plus(&received),
            lent,
            received,
            fault,
        }
    }

    /// Its `spec.parentName`.
    pub fn parent(&self) -> Option<&str> {
        self.suppliers.as_ref()?.parent().map(SmolStr::as_str)
    }

    /// Its `spec.poolName`, unless it has a parent.
    pub fn pool(&self) -> Option<&str> {
        match self.suppliers.as_ref()? {
            Suppliers::Parent(_) => None,
            Suppliers::Pools { main, .. } => Some(main),
        }
    }
}

impl CheckedPool {
    fn from_account(pool: &Account) -> Self {
        Self {
            name: pool.name().clone(),
            capacity: pool
                .limit()
                .map(|limit| limit.amounts().clone())
                .unwrap_or_default(),
            allocated: pool.allocated(),
            lent: pool.ledger().map(Ledger::lent).unwrap_or_default(),
            nodes: pool.report.nodes,
            fault: pool.spec.as_ref().err().map(ToString::to_string),
        }
    }
}
