//! Applies each write to the checker's records, and checks the invariants.

use std::sync::Arc;

use allotment::{
    ledger::{Account, AccountId, ChildId, Stamp, Supply},
    snapshot::{Id, Kind, Object},
};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    InvariantChecker, Rule, Violation, Writer,
    accounts::{AccountRecord, AccountSpec, Claims, Funding, NodeRecord},
    allowances::expire_excused_pods,
    amounts::{CPU, KEY_INDEXES, UNBOUNDED, add, max, or_zero, read_bounds},
    invariants::Raises,
    loans::LoanRecord,
    namespaces::{Ask, NamespaceRecord, QuotaRecord},
};

impl InvariantChecker {
    /// Takes one write. `document` is the object as JSON, if its kind is stored as a document.
    pub fn observe(
        &mut self,
        writer: Writer,
        id: &Id,
        object: Option<&Object>,
        document: Option<&Value>,
    ) {
        self.write_count += 1;
        let name = if id.namespace.is_empty() {
            &id.name
        } else {
            &id.namespace
        };
        match (id.kind, object) {
            (_, Some(Object::Account(account))) => self.observe_account(account, document.unwrap()),
            (_, Some(Object::Loan(loan))) => {
                let record = LoanRecord::read(loan, document.unwrap());
                self.loans.insert(name.clone(), record);
            }
            (Kind::Node, Some(_)) => {
                let record = NodeRecord::parse(document.unwrap());
                self.nodes.insert(name.clone(), record);
            }
            (Kind::Tenant, None) => self.remove_account(&AccountId::Tenant(name.clone())),
            (Kind::CapacityPool, None) => self.remove_account(&AccountId::Pool(name.clone())),
            (Kind::Loan, None) => drop(self.loans.remove(name)),
            (Kind::Node, None) => drop(self.nodes.remove(name)),
            (Kind::Namespace, None) => drop(self.namespaces.remove(name)),
            _ => self.observe_namespace(writer, (id.kind, name), object, document),
        }
        self.finish_update(name);
    }

    /// Takes a pod that Kubernetes has admitted. `is_stored_late` if storing it takes longer than
    /// Settle waits before a count.
    pub fn observe_new_pod(&mut self, name: &SmolStr, is_stored_late: bool) {
        let namespace = self.namespaces.get_mut(name).unwrap();
        namespace.pod_count += 1;
        namespace.late_pod_count += i64::from(is_stored_late);
        let limit = namespace.quota.as_ref().and_then(|it| it.enforced[CPU]);
        if limit.is_some_and(|limit| namespace.pod_count > limit) {
            self.allow_pod(name, "excused: Kubernetes admits a pod past its quota");
        } else if is_stored_late {
            self.allow_pod(name, "excused: a pod is stored after the count");
        }
        self.finish_update(name);
    }

    /// Takes the end of the API server's attempt to store a pod that had `is_stored_late`.
    pub fn observe_late_store(&mut self, name: &SmolStr) {
        if let Some(namespace) = self.namespaces.get_mut(name) {
            namespace.late_pod_count = (namespace.late_pod_count - 1).max(0);
        }
    }

    pub fn observe_ended_pods(&mut self, name: &SmolStr, count: i64) {
        self.namespaces.get_mut(name).unwrap().pod_count -= count;
        self.finish_update(name);
    }

    /// `name` is that of the namespace or the tenant that has changed.
    fn finish_update(&mut self, name: &SmolStr) {
        self.update_excused_pods();
        self.update_peaks(name);
        if let Err(Violation(rule, message)) = self.check_invariants() {
            self.report_violation(rule, message);
        }
    }

    /// Raises `peak_chargeable` in each account that pays for the namespace or the tenant `name`.
    fn update_peaks(&mut self, name: &SmolStr) {
        let mut edges = Vec::new();
        if let Some(namespace) = self.namespaces.get(name) {
            let payer = namespace.quota.iter().flat_map(|quota| &quota.payer);
            let tenants = payer.chain(&namespace.ask.tenant);
            edges.extend(tenants.map(|id| (id.clone(), namespace.as_child())));
            let allocations = namespace.get_portions().iter();
            edges.extend(allocations.map(|it| (it.lender.clone(), it.child.clone())));
        }
        if let Some(tenant) = self.get_account(&AccountId::Tenant(name.clone())) {
            let suppliers = tenant.list_suppliers().into_iter();
            edges.extend(suppliers.map(|id| (id, ChildId::Tenant(name.clone()))));
        }
        for (id, child) in edges {
            let chargeable = self.get_chargeable(&id, &child);
            let account = self.accounts.entry(id).or_default();
            let peak = account.peak_chargeable.entry(child).or_default();
            *peak = max(*peak, chargeable);
        }
    }

    fn observe_namespace(
        &mut self,
        writer: Writer,
        (kind, name): (Kind, &SmolStr),
        object: Option<&Object>,
        document: Option<&Value>,
    ) {
        let old = self.namespaces.remove(name).unwrap_or_default();
        let mut new = NamespaceRecord {
            name: name.clone(),
            ..old.clone()
        };
        match object {
            Some(Object::Namespace(namespace)) => {
                new.ask = Ask::parse(document.unwrap());
                new.grant = namespace.grant.as_ref().map(|it| read_bounds(&it.quota));
                new.ceiling = namespace
                    .elastic()
                    .map(|it| read_bounds(&it.max)[CPU].unwrap_or(UNBOUNDED));
                new.min_granted_cpus = new.min_granted_cpus.min(new.get_granted_cpus());
                new.is_pending = namespace.pending.is_some();
                new.is_deleting = namespace.deleting;
                new.is_joining = namespace.tenant.is_some() && namespace.is_joining();
                new.is_held_back = namespace.status.iter().any(|it| it.held_back.is_some());
                new.cap = read_bounds(&namespace.cap())[CPU];
                new.funding_stamp = new.funding_stamp.filter(|_| new.ask.tenant.is_some());
            }
            Some(Object::Quota(_)) => {
                self.observe_quota(writer, &mut new, QuotaRecord::parse(document.unwrap()));
            }
            Some(Object::Limits(limits)) => {
                new.limit_range_payer = limits.meta.payer.clone().map(AccountId::Tenant);
            }
            _ if kind == Kind::ResourceQuota => (new.quota, new.funding_stamp) = (None, None),
            _ => new.limit_range_payer = None,
        }
        expire_excused_pods(&old, &mut new);
        if writer == Writer::Allotment {
            self.allow_stale_quota_funding(&old, &new);
        }
        self.namespaces.insert(name.clone(), new);
    }

    fn observe_quota(&mut self, writer: Writer, namespace: &mut NamespaceRecord, new: QuotaRecord) {
        let old = namespace.quota.as_ref();
        let (old_cpus, new_cpus) = (old.and_then(|it| it.hard[CPU]), new.hard[CPU]);
        if old.and_then(|it| it.stamp) != new.stamp {
            namespace.fenced_at = self.write_count;
        }
        let last_stamp = new.stamp.map(|stamp| (namespace.name.clone(), stamp));
        self.last_stamps.extend(last_stamp);

        // A funding gives the quota the stamp with which it wrote the claim.
        let payer = new.payer.as_ref().and_then(|id| self.accounts.get(id));
        let is_funding = payer
            .zip(new.stamp)
            .is_some_and(|(payer, stamp)| payer.stamps.contains(&stamp));
        if writer == Writer::Allotment && is_funding {
            namespace.funding_stamp = new.stamp.filter(|_| namespace.ask.tenant.is_some());
        } else if namespace.is_pending && namespace.cap.is_some() && namespace.cap == new_cpus {
            // The cap limits a joining namespace to the pods that it brought, and is not funded.
            namespace.funding_stamp = None;
        }

        let granted = namespace.get_granted_cpus();
        let tenant = (namespace.ask.tenant.as_ref()).and_then(|id| self.accounts.get(id));
        let funded = tenant.map_or(0, |it| it.claims.get(&namespace.as_child()).get_base_cpus());
        let floor = std::mem::replace(&mut namespace.min_granted_cpus, granted.min(funded));
        let payer = new.payer.clone();
        namespace.quota = Some(new);
        let (Some(old_cpus), Some(new_cpus), Some(payer), Writer::Allotment) =
            (old_cpus, new_cpus, payer, writer)
        else {
            return;
        };
        self.allow_base_growth(&payer, new_cpus.min(granted) - old_cpus);
        if namespace.ceiling.is_none() || !namespace.is_running() {
            return;
        }
        if new_cpus > old_cpus.max(granted) {
            self.record_event("a quota gets extra");
        } else if new_cpus < old_cpus && old_cpus > granted {
            self.record_event("extra goes back");
        }
        if new_cpus < old_cpus.min(floor) {
            let name = &namespace.name;
            let message = format!("{name} is lowered to {new_cpus} CPUs, and is granted {floor}");
            self.report_violation(Rule::KeepsGrant, message);
        }
    }

    fn remove_account(&mut self, id: &AccountId) {
        let account = self.accounts.get_mut(id).unwrap();
        let old = account.clone();
        (account.stored, account.claims) = (None, Claims::default());
        account.capacity = [None; 3];
        self.record_lost_claims(id, &old);
    }

    fn observe_account(&mut self, stored: &Arc<Account>, document: &Value) {
        let id = &stored.id;
        let account = self.accounts.entry(id.clone()).or_default();
        let old = account.clone();
        read_account(account, stored, document, self.write_count);

        let raises = Raises::classify(account, &old.claims);
        let result = raises.check(id, account, old.get_limit());
        for namespace in self.namespaces.values_mut().filter(|it| it.is_in(id)) {
            let funded = account.claims.get(&namespace.as_child()).get_base_cpus();
            namespace.min_granted_cpus = namespace.min_granted_cpus.min(funded);
        }
        let is_counted = account.is_counted();
        if let Err(Violation(rule, message)) = result {
            self.report_violation(rule, message);
        }
        self.allow_overdraft(id, &old);
        if is_counted {
            self.expire_allowances(id, &old.claims);
            self.reset_peaks(id, &old.claims);
        } else {
            self.record_lost_claims(id, &old);
        }
        self.allow_charge(id, raises.exempt[CPU]);
        self.observe_funding(id, &old, raises.exempt[CPU]);
    }

    /// Restarts `peak_chargeable` for each claim that differs from `old`.
    fn reset_peaks(&mut self, id: &AccountId, old: &Claims) {
        let account = &self.accounts[id];
        let peaks: Vec<_> = (account.peak_chargeable.keys())
            .filter(|child| account.claims.get(child) != old.get(child))
            .map(|child| (child.clone(), self.get_chargeable(id, child)))
            .collect();
        let account = self.accounts.get_mut(id).unwrap();
        account.peak_chargeable.extend(peaks);
    }

    /// Takes what a write of a tenant means for its supplier.
    fn observe_funding(&mut self, id: &AccountId, old: &AccountRecord, charged_cpus: i64) {
        let tenant = &self.accounts[id];
        let Some(supplier) = tenant.funding.supplier.clone() else {
            return;
        };
        let (mut old_required, mut old_cpus) = ([0; 3], 0);
        if old.stored.is_some() && old.is_funded_by(&supplier) {
            (old_required, old_cpus) = (old.get_required_claim(), or_zero(old.funding.budget)[CPU]);
        }
        old_required[CPU] += charged_cpus;
        let required = [old_required, tenant.get_required_claim()];
        let added_cpus = or_zero(tenant.funding.budget)[CPU] - old_cpus;

        let has_moved = old.funding.supplier.iter().any(|old| *old != supplier);
        let has_children = || self.list_accounts().any(|(_, it)| it.is_funded_by(id));
        let events = [
            (tenant.get_borrowed() > 0, "a tenant borrows"),
            (has_moved, "a tenant moves to another supplier"),
            (has_moved && has_children(), "a subtree moves"),
        ];
        let events = events.into_iter().filter(|(happened, _)| *happened);
        self.counters.extend(events.map(|(_, event)| (event, 1)));

        let child = ChildId::Tenant(id.name().clone());
        self.allow_stale_funding(&supplier, &child, old.fenced_at, required);
        self.allow_base_growth(&supplier, added_cpus);
    }
}

/// Updates the fields of a record that follow from the stored object.
fn read_account(record: &mut AccountRecord, stored: &Arc<Account>, document: &Value, index: u64) {
    let (is_new, funding) = (record.stored.is_none(), Funding::read(stored));
    if is_new || funding != record.funding {
        (record.funding, record.fenced_at) = (funding, index);
    }
    record.stored = Some(Arc::clone(stored));
    record.spec = AccountSpec::parse(&stored.id, document);
    record.claims = Claims::read(stored);
    if stored.stored.stamp == Stamp::default() {
        // A damaged ledger leaves the rest of the status.
        record.budget_in_force = or_zero(read_bounds(&stored.report.limit));
    } else if record.stamps.last() != Some(&stored.stored.stamp) {
        record.budget_in_force = add(or_zero(record.get_limit()), record.get_pending_cut());
    }
    record.stamps.push(stored.stored.stamp);
    for key in KEY_INDEXES {
        if !record.claims.counted[key] {
            record.stamp_count_at_rebuild[key] = record.stamps.len();
        }
    }
    if !record.is_counted() {
        record.uncounted_at = index;
    }
    if record.spec.warns {
        record.capacity = [None; 3];
    } else if let (Supply::Nodes(capacity), true) = (&stored.stored.supply, record.is_counted()) {
        // A pool may be counted before its nodes are.
        let old_cpus = record.capacity[CPU];
        record.capacity = read_bounds(&capacity.amounts);
        record.capacity[CPU] = record.capacity[CPU].or(old_cpus);
    }
}
