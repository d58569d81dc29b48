//! The pools and tenants of some manifests, as accounts in memory that the judge's reservations are
//! applied to.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::json;
use smol_str::SmolStr;

use super::{finding::FindingLog, index::NamedObject};
use crate::{
    admission::{
        AdmissionDecision, Refusal, ReservationMode, ReservationOutcome, ReservationRequest,
        TenantRelatives,
        account::{AccountFacts, evaluate_account},
    },
    api::DEFAULT_POOL,
    grant::Grant,
    input::UnknownFields,
    kubernetes::{ResourceList, nearest},
    ledger::{
        Account, AccountId, Capacity, ChildId, DeviceKeys, Devices, Lineage, MAX_LEVELS, Node,
        Part, PoolTerms, Stamp, Supply, ValidatedSpec,
    },
    snapshot::{Object, ObjectStore, SearchScope, Snapshot},
};

/// The pools, and the tenants that have been judged.
pub(super) struct AccountSet {
    pub(super) accounts: BTreeMap<AccountId, Account>,
    /// Few repositories hold Nodes, and their absence does not mean that the cluster has none.
    has_nodes: bool,
}

impl AccountSet {
    /// Judges the pools. With Nodes and no pool `default`, there is the one that an install
    /// provides.
    pub(super) fn open(
        pools: &[NamedObject<'_>],
        nodes: &[Node],
        devices: &Devices,
        log: &mut FindingLog,
    ) -> Self {
        let mut accounts = BTreeMap::new();
        if !nodes.is_empty() {
            let id = AccountId::Pool(DEFAULT_POOL.into());
            let spec = ValidatedSpec::check(
                &id,
                &json!({"shortagePolicy": "Warn"}),
                UnknownFields::Refuse,
            );
            accounts.insert(id.clone(), Account::new(id, spec));
        }
        for &named in pools {
            let pool = parse_account(AccountId::Pool(named.name.into()), named);
            log.add_verdict(
                named.object,
                &evaluate_account(&pool, AccountFacts::default()).verdict,
            );
            accounts.insert(pool.id.clone(), pool);
        }

        let all: Vec<_> = accounts.values().cloned().collect();
        for pool in accounts.values_mut() {
            let (mut capacity, counts) = pool
                .compute_capacity(all.iter(), nodes.iter(), devices)
                .unwrap_or_default();
            if nodes.is_empty() {
                capacity = Capacity {
                    amounts: pool
                        .pool_terms()
                        .map(PoolTerms::fixed_capacity)
                        .unwrap_or_default(),
                    ..capacity
                };
            }
            pool.initialize_ledger(Supply::Nodes(capacity));
            pool.report.nodes = counts;
        }
        Self {
            accounts,
            has_nodes: !nodes.is_empty(),
        }
    }

    /// Judges a tenant, and returns it with the reason why it would be refused, if it would. It is
    /// funded even if its supplier is short, so that one run shows what is wrong with its environments
    /// too.
    pub(super) fn admit_tenant(
        &mut self,
        PendingTenant {
            named,
            mut tenant,
            lineage,
        }: PendingTenant<'_>,
        devices: &DeviceKeys,
        log: &mut FindingLog,
    ) -> (Account, Option<String>) {
        tenant.set_device_pairs(devices.update_pairs(tenant.get_device_pairs()));
        let family = TenantRelatives {
            lineage,
            generations: Vec::new(),
        };
        let AdmissionDecision {
            mut verdict,
            mut reserves,
            ..
        } = evaluate_account(
            &tenant,
            AccountFacts {
                family,
                ..AccountFacts::default()
            },
        );
        // Several are tried first, so that one pool keeps nothing of what another refuses.
        let is_declined = |accounts: &mut Self, reserve: &ReservationRequest| {
            let trial = ReservationRequest {
                need: ReservationMode::Informative,
                ..reserve.clone()
            };
            matches!(
                accounts.apply_reservation(&trial),
                ReservationOutcome::Declined(_)
            )
        };
        if reserves.len() > 1 && reserves.iter().any(|reserve| is_declined(self, reserve)) {
            for reserve in &mut reserves {
                reserve.need = ReservationMode::Informative;
            }
        }
        let mut declined = None;
        for reserve in &reserves {
            let outcome = self.apply_reservation(reserve);
            if let ReservationOutcome::Declined(refusal) = &outcome {
                declined.get_or_insert_with(|| refusal.to_string());
            }
            reserve.apply_outcome(outcome, &mut verdict);
        }
        log.add_verdict(named.object, &verdict);

        let suppliers: Vec<_> = reserves
            .iter()
            .filter_map(|it| self.accounts.get(&it.account))
            .map(without_claims)
            .collect();
        tenant.set_supply(Supply::Funded(tenant.desired_funds(&suppliers)));
        tenant.initialize_ledger(
            tenant
                .compute_restricted_funds(devices, &[])
                .map_or_else(|| tenant.stored.supply.clone(), Supply::Funded),
        );
        let fault = verdict.refusals.first().map(|refusal| match refusal {
            Refusal::Invalid { problems, .. } => problems.to_string(),
            _ => refusal.to_string(),
        });
        (tenant, fault.or(declined))
    }

    pub(super) fn apply_reservation(&mut self, reserve: &ReservationRequest) -> ReservationOutcome {
        let Some(account) = self.accounts.get_mut(&reserve.account) else {
            if reserve.account == AccountId::Pool(DEFAULT_POOL.into()) {
                // An install provides it, and nothing is known of its nodes.
                return ReservationOutcome::Reserved;
            }
            let alike = self
                .accounts
                .keys()
                .filter(|id| id.kind() == reserve.account.kind());
            let names = alike.map(|id| id.name().as_str());
            return ReservationOutcome::NoAccount(
                nearest(reserve.account.name(), names).map(Into::into),
            );
        };
        match account.limit() {
            // It has its own error.
            _ if account.spec.is_err() => ReservationOutcome::Reserved,
            Some(limit) if !self.has_nodes && account.funds().is_none() => {
                let known = reserve
                    .amounts
                    .filter(|key, _| limit.amounts().contains(key));
                ReservationRequest {
                    amounts: known,
                    ..reserve.clone()
                }
                .apply(account)
            }
            _ => reserve.apply(account),
        }
    }

    /// The tenants above one.
    pub(super) fn lineage(&self, tenant: &Account) -> Lineage {
        let parent = |name: &SmolStr| self.accounts.get(&AccountId::Tenant(name.clone()));
        Lineage::of(tenant, |name| parent(name).cloned().map(Arc::new))
    }

    /// The most that a tenant could give an environment of each elastic key, with borrowing.
    pub(super) fn available(
        &self,
        tenant: &Account,
        child: &ChildId,
        grant: &Grant,
    ) -> ResourceList {
        let Some(elastic) = &grant.elastic else {
            return ResourceList::default();
        };
        let mut objects = ObjectStore::default();
        if !tenant.borrowing_max().is_empty() {
            let above = self.lineage(tenant).ancestors;
            let root = above.last().map_or(tenant, Arc::as_ref);
            for pool in root
                .list_suppliers()
                .iter()
                .filter_map(|id| self.accounts.get(id))
            {
                objects.put(self.as_lender_to(root, pool).into());
            }
            for ancestor in above {
                objects.put(Object::Account(ancestor));
            }
        }
        let tree = Snapshot {
            objects: &objects,
            now: Timestamp::UNIX_EPOCH,
        };
        tree.available(
            tenant,
            child,
            &elastic.part_of(&grant.quota),
            SearchScope::Borrowing,
        )
    }

    /// Without Nodes, a pool is taken to have enough of all that its spec does not name.
    fn as_lender_to(&self, tenant: &Account, pool: &Account) -> Account {
        let mut pool = pool.clone();
        let enough = pool
            .allocated()
            .plus(&tenant.get_draw(&tenant.borrowing_max()));
        if let (Supply::Nodes(capacity), false) = (&mut pool.stored.supply, self.has_nodes) {
            capacity.amounts = capacity.amounts.with_defaults(&enough);
        }
        pool
    }

    /// Keeps a tenant, and charges the accounts that fund it.
    pub(super) fn insert_tenant(&mut self, tenant: Account) {
        let id = tenant.id.clone();
        self.accounts.insert(id.clone(), tenant);
        self.charge_suppliers(&id);
    }

    /// Charges the accounts above an admitted tenant all that it has, which under `Warn` or by
    /// borrowing may be more than its budget.
    fn charge_suppliers(&mut self, tenant: &AccountId) {
        let mut next = vec![tenant.clone()];
        for _ in 0..MAX_LEVELS {
            let mut charges = Vec::new();
            for account in next.iter().filter_map(|id| self.accounts.get(id)) {
                for supplier in account.list_suppliers() {
                    let enforced = account.as_child_of(&supplier).enforced;
                    charges.extend(
                        enforced.map(|it| (supplier, account.name().clone(), it.consumable)),
                    );
                }
            }
            next.clear();
            for (supplier, child, amounts) in charges {
                let found = self.accounts.get_mut(&supplier);
                let child = ChildId::Tenant(child);
                // Without a claim, it was not funded.
                if let Some(ledger) = found.and_then(|it| it.stored.ledger.as_mut())
                    && ledger.claim(&child).is_some()
                {
                    ledger.raise_as(Part::Extra, &child, &amounts, Stamp::default());
                    next.push(supplier);
                }
            }
        }
    }
}

/// A Tenant that is yet to be judged.
pub(super) struct PendingTenant<'a> {
    named: NamedObject<'a>,
    tenant: Account,
    lineage: Lineage,
}

impl<'a> PendingTenant<'a> {
    /// The Tenants from the top of their trees down, and on each level from the oldest.
    pub(super) fn in_order(tenants: &[NamedObject<'a>]) -> Vec<Self> {
        let read = |named: &NamedObject<'a>| {
            Arc::new(parse_account(AccountId::Tenant(named.name.into()), *named))
        };
        let by_name: BTreeMap<_, _> = tenants
            .iter()
            .map(|named| (named.name, read(named)))
            .collect();
        let find = |name: &str| by_name.get(name).cloned();
        let arrival = |named: &NamedObject<'a>| {
            let tenant = Arc::unwrap_or_clone(find(named.name)?);
            let lineage = Lineage::of(&tenant, |name| find(name));
            Some(Self {
                named: *named,
                tenant,
                lineage,
            })
        };
        let mut all: Vec<_> = tenants.iter().filter_map(arrival).collect();
        // One whose parent is missing comes after those that it may have meant.
        all.sort_by_cached_key(|it| {
            (
                it.lineage.fault.is_some(),
                it.lineage.ancestors.len(),
                it.named.get_age_order(),
            )
        });
        all
    }
}

fn parse_account(id: AccountId, named: NamedObject<'_>) -> Account {
    let spec = ValidatedSpec::check(&id, &named.object.value["spec"], UnknownFields::Refuse);
    Account::new(id, spec)
}

/// Only a supplier's terms bear on a tenant's funds.
fn without_claims(supplier: &Account) -> Arc<Account> {
    let mut bare = Account::new(supplier.id.clone(), supplier.spec.clone());
    bare.set_supply(supplier.stored.supply.clone());
    Arc::new(bare)
}
