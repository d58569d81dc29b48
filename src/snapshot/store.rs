//! A set of objects, with the tree of accounts as an index.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use smol_str::SmolStr;

use super::{Followed, Id, Kind, Object, Undercounts, Variant, foreign};
use crate::{
    environment::{Environment, Namespace},
    ledger::{Account, AccountId, ChildId, DeviceKeys, Devices, Funds, Lineage, Loan, MAX_LEVELS},
    plan::{LoanFacts, LoanPlanner, OpenLoan},
    quota::ManagedQuota,
};

/// A set of objects.
#[derive(Clone, Debug, Default)]
pub struct ObjectStore {
    all: BTreeMap<Id, Object>,
    /// What names each account, which may not exist, as its tenant, its supplier or its lender.
    /// A loan that has ended is left out.
    children: BTreeMap<AccountId, BTreeSet<ChildId>>,
    /// The namespace and the name of each loan that has not ended.
    open_loans: BTreeSet<(SmolStr, SmolStr)>,
    /// Of every Node and DeviceClass that was ever here.
    device_keys: DeviceKeys,
    /// The sum of [`foreign::weight`].
    foreign_weight: usize,
    /// The namespaces of which some ResourceQuota or LimitRange was left out.
    partial: BTreeSet<SmolStr>,
    /// Where the quotas here are known to be wrong.
    pub undercounts: Undercounts,
}

impl ObjectStore {
    /// One object of any kind.
    pub fn get(&self, id: &Id) -> Option<&Object> {
        self.all.get(id)
    }

    /// One cluster-scoped object.
    pub fn named<T: Followed>(&self, name: &SmolStr) -> Option<&Arc<T>> {
        T::of(self.get(&Id::new(T::KIND, name))?)
    }

    /// A namespace's `allot` ResourceQuota or LimitRange.
    pub fn managed<T: Followed>(&self, namespace: &SmolStr) -> Option<&Arc<T>> {
        T::of(self.get(&Id::managed(T::KIND, namespace))?)
    }

    /// Every object of one kind, by namespace and name.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Id, &Object)> {
        self.all
            .range(Id::new(kind, &SmolStr::default())..)
            .take_while(move |(id, _)| id.kind == kind)
    }

    /// Every object of one type, by namespace and name.
    pub fn all<T: Followed>(&self) -> impl Iterator<Item = &Arc<T>> {
        self.of_kind(T::KIND)
            .filter_map(|(_, object)| T::of(object))
    }

    /// Every ResourceQuota or LimitRange in one namespace, the `allot` one included.
    pub fn within<T: Followed>(&self, namespace: &SmolStr) -> impl Iterator<Item = &Arc<T>> {
        self.of_kind_within(T::KIND, namespace).filter_map(T::of)
    }

    /// Every object of one kind in one namespace.
    pub fn of_kind_within(&self, kind: Kind, namespace: &SmolStr) -> impl Iterator<Item = &Object> {
        let first = Id {
            kind,
            namespace: namespace.clone(),
            name: SmolStr::default(),
        };
        self.all
            .range(first..)
            .take_while(move |(id, _)| id.kind == kind && id.namespace == *namespace)
            .map(|(_, object)| object)
    }

    /// One account.
    pub fn account(&self, id: &AccountId) -> Option<&Arc<Account>> {
        Account::of(self.get(&Id::account(id))?)
    }

    /// One tenant.
    pub fn tenant(&self, name: &SmolStr) -> Option<&Arc<Account>> {
        self.account(&AccountId::Tenant(name.clone()))
    }

    /// Every tenant, by name.
    pub fn tenants(&self) -> impl Iterator<Item = &Arc<Account>> {
        self.of_kind(Kind::Tenant)
            .filter_map(|(_, object)| Account::of(object))
    }

    /// Every pool, by name.
    pub fn pools(&self) -> impl Iterator<Item = &Arc<Account>> {
        self.of_kind(Kind::CapacityPool)
            .filter_map(|(_, object)| Account::of(object))
    }

    /// What draws on this account.
    pub fn children(&self, account: &AccountId) -> impl Iterator<Item = &ChildId> + use<'_> {
        self.children.get(account).into_iter().flatten()
    }

    /// The tenants among those.
    pub fn tenants_of(&self, account: &AccountId) -> impl Iterator<Item = &Arc<Account>> + use<'_> {
        // Tenants sort first.
        let tenants = self
            .children(account)
            .take_while(|child| matches!(child, ChildId::Tenant(_)));
        tenants.filter_map(|child| self.tenant(child.name()))
    }

    /// The namespaces whose label names this tenant, by name.
    pub fn environments(
        &self,
        tenant: &SmolStr,
    ) -> impl Iterator<Item = &Arc<Namespace>> + use<'_> {
        self.children(&AccountId::Tenant(tenant.clone()))
            .filter_map(|child| match child {
                ChildId::Environment(name) => self.named(name),
                ChildId::Tenant(_) | ChildId::Loan(_) => None,
            })
    }

    /// The environments of this tenant, and of every tenant below it.
    pub fn environments_below(
        &self,
        tenant: &SmolStr,
    ) -> impl Iterator<Item = &Arc<Namespace>> + use<'_> {
        self.subtree(tenant)
            .into_iter()
            .flat_map(|name| self.environments(&name))
    }

    /// The loans from this account that have not ended, and that it is not charged for in full.
    pub fn unfunded_loans(&self, lender: &AccountId) -> Vec<&Arc<Loan>> {
        let (Some(account), Some(children)) = (self.account(lender), self.children.get(lender))
        else {
            return Vec::new();
        };
        let unfunded = |child: &ChildId| {
            let loan = self.named::<Loan>(child.name())?;
            (!account.covers(child, &loan.terms()?.amounts)).then_some(loan)
        };
        children
            .range(ChildId::first_loan()..)
            .filter_map(unfunded)
            .collect()
    }

    /// The loans to this namespace that have not ended.
    pub fn loans_to(&self, namespace: &SmolStr) -> impl Iterator<Item = &Arc<Loan>> {
        let from_here = self
            .open_loans
            .range((namespace.clone(), SmolStr::default())..);
        from_here
            .take_while(move |(to, _)| to == namespace)
            .filter_map(|(_, name)| self.named(name))
    }

    /// A namespace with those loans and their lenders.
    pub fn lending(&self, namespace: &SmolStr) -> Option<LoanPlanner> {
        let offered = |loan: &Arc<Loan>| {
            let lender = Arc::clone(self.account(loan.edge()?.0)?);
            Some(OpenLoan {
                loan: Arc::clone(loan),
                lender,
            })
        };
        Some(LoanPlanner {
            environment: self.environment(namespace)?,
            loans: self.loans_to(namespace).filter_map(offered).collect(),
        })
    }

    /// A loan with its namespace and its lender.
    pub fn loan_facts(&self, loan: &Arc<Loan>) -> LoanFacts {
        LoanFacts {
            loan: Arc::clone(loan),
            environment: loan
                .terms()
                .and_then(|terms| self.environment(&terms.namespace)),
            lender: loan
                .edge()
                .and_then(|(lender, _)| self.account(lender))
                .cloned(),
        }
    }

    /// The tenant that is to stop an environment's quota, if any is.
    pub fn suspender(&self, environment: &Environment) -> Option<SmolStr> {
        let present = environment
            .quota
            .as_ref()
            .and_then(|quota| quota.suspended_by.as_ref());
        match &environment.tenant {
            Some(tenant) => self.lineage(tenant).suspender(tenant, present),
            None => present.cloned(),
        }
    }

    /// The accounts that a tenant's spec draws on, as far as they exist.
    pub fn suppliers(&self, tenant: &Account) -> Vec<Arc<Account>> {
        tenant
            .desired_sources()
            .iter()
            .filter_map(|source| self.account(&source.account))
            .cloned()
            .collect()
    }

    /// The tenants above one, which need not be here itself.
    pub fn lineage(&self, tenant: &Account) -> Lineage {
        Lineage::of(tenant, |name| self.tenant(name).cloned())
    }

    /// The lineage of the tenant `name`, if that is cached.
    pub fn find_lineage(&self, name: &SmolStr) -> Option<Lineage> {
        Some(self.lineage(self.tenant(name)?))
    }

    /// The tenants below the one of this name, by their specs: its children, then theirs, and so on.
    pub fn generations(&self, tenant: &SmolStr) -> Vec<Vec<Arc<Account>>> {
        let children_of = |parent: &SmolStr| -> Vec<Arc<Account>> {
            let drawing = self.tenants_of(&AccountId::Tenant(parent.clone()));
            // In a cycle, the tenant is below itself.
            let is_child = |it: &&Arc<Account>| it.parent() == Some(parent) && it.name() != tenant;
            drawing.filter(is_child).cloned().collect()
        };
        let mut generations = Vec::new();
        let mut next = children_of(tenant);
        while !next.is_empty() && generations.len() < MAX_LEVELS {
            let following = next.iter().flat_map(|it| children_of(it.name())).collect();
            generations.push(std::mem::replace(&mut next, following));
        }
        generations
    }

    /// The name of this tenant, and of every tenant below it.
    pub fn subtree(&self, tenant: &SmolStr) -> Vec<SmolStr> {
        let below = self.generations(tenant).into_iter().flatten();
        let below = below.map(|it| it.name().clone());
        std::iter::once(tenant.clone()).chain(below).collect()
    }

    /// The tenant of this name, if it may borrow from that account. To go from suppliers to such
    /// tenants never leads in a circle.
    pub fn borrower(&self, supplier: &AccountId, name: &SmolStr) -> Option<&Arc<Account>> {
        let tenant = self.tenant(name)?;
        let draws = tenant
            .desired_sources()
            .iter()
            .any(|it| it.account == *supplier);
        (draws && self.lineage(tenant).fault.is_none()).then_some(tenant)
    }

    /// A tenant's funds with all that is to be restricted here; `None` if they lack nothing.
    pub fn restricted_funds(&self, tenant: &Account) -> Option<Funds> {
        tenant.compute_restricted_funds(&self.device_keys, &self.suppliers(tenant))
    }

    /// The tenant that a namespace's quota counts against.
    pub fn payer(&self, namespace: &SmolStr) -> Option<AccountId> {
        self.managed::<ManagedQuota>(namespace)?
            .meta
            .payer
            .clone()
            .map(AccountId::Tenant)
    }

    /// Whether [`Self::within`] has all of this namespace's objects. The cache leaves out what is
    /// too large to keep.
    pub fn has_all_within(&self, namespace: &SmolStr) -> bool {
        !self.partial.contains(namespace)
    }

    /// The DeviceClasses and ResourceSlices.
    pub fn devices(&self) -> Devices {
        Devices {
            classes: self.all().cloned().collect(),
            slices: self.all().cloned().collect(),
        }
    }

    /// The keys of the accelerators and DeviceClasses that are here, or ever were.
    pub fn device_keys(&self) -> &DeviceKeys {
        &self.device_keys
    }

    /// The namespace of this name, with all that bears on it.
    pub fn environment(&self, name: &SmolStr) -> Option<Environment> {
        Some(self.environment_of(Arc::clone(self.named(name)?)))
    }

    /// The same for a namespace that need not be here.
    pub fn environment_of(&self, namespace: Arc<Namespace>) -> Environment {
        Environment {
            quota: self.managed(namespace.name()).cloned(),
            limits: self.managed(namespace.name()).cloned(),
            tenant: namespace
                .account()
                .and_then(|tenant| self.account(&tenant))
                .cloned(),
            namespace,
        }
    }

    /// Adds or replaces an object, and returns the one that it replaced.
    pub fn put(&mut self, object: Object) -> Option<Object> {
        let edges = list_edges(&object);
        let open_loan = open_loan(&object);
        self.record_device_keys(&object);
        self.foreign_weight += foreign::estimate_bytes(&object);
        let old = self.all.insert(object.id(), object);
        self.remove_from_indexes(old.as_ref());
        for (account, child) in edges {
            self.children.entry(account).or_default().insert(child);
        }
        self.open_loans.extend(open_loan);
        old
    }

    /// Removes an object, and returns it.
    pub fn remove(&mut self, id: &Id) -> Option<Object> {
        let old = self.all.remove(id);
        self.remove_from_indexes(old.as_ref());
        old
    }

    pub(crate) fn foreign_weight(&self) -> usize {
        self.foreign_weight
    }

    pub(crate) fn mark_partial(&mut self, namespace: &SmolStr) {
        self.partial.insert(namespace.clone());
    }

    fn record_device_keys(&mut self, object: &Object) {
        let keys = match object {
            Object::Node(node) => &*node.accelerators,
            Object::DeviceClass(class) => {
                if class.key.is_none() {
                    tracing::error!(
                        name = %class.name, "no quota can bound a DeviceClass with so long a name"
                    );
                }
                self.device_keys.add_class(class);
                class.key.as_slice()
            }
            _ => return,
        };
        for key in keys {
            if !self.device_keys.add(key) {
                tracing::error!(
                    %key, most = DeviceKeys::MAX_KEYS,
                    "too many kinds of device: this one is not made 0"
                );
            }
        }
    }

    fn remove_from_indexes(&mut self, object: Option<&Object>) {
        let Some(object) = object else { return };
        self.foreign_weight -= foreign::estimate_bytes(object);
        if let Some(loan) = open_loan(object) {
            self.open_loans.remove(&loan);
        }
        for (account, child) in list_edges(object) {
            if let Some(children) = self.children.get_mut(&account)
                && children.remove(&child)
                && children.is_empty()
            {
                self.children.remove(&account);
            }
        }
    }
}

/// Its entry in `open_loans`.
fn open_loan(object: &Object) -> Option<(SmolStr, SmolStr)> {
    let loan = Loan::of(object)?;
    Some((loan.open_terms()?.namespace.clone(), loan.name().clone()))
}

/// Each account that the object draws on, with the object as its child.
fn list_edges(object: &Object) -> Vec<(AccountId, ChildId)> {
    let (accounts, child) = match object {
        Object::Namespace(namespace) => (Vec::from_iter(namespace.account()), namespace.as_child()),
        Object::Account(account) => (
            account.list_suppliers(),
            ChildId::Tenant(account.name().clone()),
        ),
        Object::Loan(loan) => match (loan.edge(), loan.open_terms()) {
            (Some((lender, child)), Some(_)) => (vec![lender.clone()], child),
            _ => return Vec::new(),
        },
        _ => return Vec::new(),
    };
    accounts
        .into_iter()
        .map(|account| (account, child.clone()))
        .collect()
}
