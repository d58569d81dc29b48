//! Keeps the roles and bindings of tenants' owners.
//!
//! | For each | Object | Lets its owners |
//! | --- | --- | --- |
//! | tenant with owners | a binding to the chart's [`OWNER_ROLE`] | create namespaces, tenants and loans |
//! | | a ClusterRole, and its binding | use it, run its loans and the tenants below it, and watch their namespaces |
//! | environment below one | a binding to each role | resize and delete it, and work in it |
//!
//! RBAC cannot limit a create by name, so the chart's admission policies do.

use std::{cmp::Reverse, sync::Arc};

use futures::future::try_join_all;
use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef};
use smol_str::{SmolStr, format_smolstr};

use crate::{
    api::{GROUP, Owner},
    cluster::{Error, Write},
    controller::task::Outcome,
    environment::Namespace,
    ledger::{AccountId, ChildId, Lineage, Loan},
    protocol::Context,
    snapshot::{
        Id, Kind, Object, ObjectStore, Variant,
        rbac::{DesiredRbac, OWNER_ROLE, OWNERS_PREFIX, Rbac, Rights, TENANT_PREFIX},
    },
};

/// The chart's ClusterRole that, bound inside a namespace, reaches that Namespace object.
const ENVIRONMENT_ROLE: &str = "allot-environment-owner";

/// With a field selector on the name, `list` and `watch` reach one object, as `kubectl wait` needs.
const VERBS_ON_OWN: [&str; 5] = ["get", "list", "watch", "use", "own"];
const VERBS_ON_THOSE_BELOW: [&str; 3] = ["update", "patch", "delete"];

/// `kubectl delete` waits with these, and no binding inside a namespace reaches them.
const VERBS_ON_ENVIRONMENTS: [&str; 2] = ["list", "watch"];

const VERBS_ON_LOANS: [&str; 6] = ["get", "list", "watch", "update", "patch", "delete"];

/// The most environments that one role names, and the most loans, so that it fits etcd. Environments
/// that are being deleted come first, and loans that have not ended.
const MAX_RESOURCE_NAMES: usize = 4_000;

/// The roles and bindings of one tenant or environment.
pub(super) struct RbacDiff {
    desired: Vec<DesiredRbac>,
    stored: Vec<Arc<Rbac>>,
}

impl RbacDiff {
    /// `None` while the chart's role is absent, as during an uninstall, and for a namespace that is
    /// being deleted. `roles` are those that owners have in their environments.
    pub(super) fn compute(
        objects: &ObjectStore,
        subject: &ChildId,
        roles: &[SmolStr],
    ) -> Option<Self> {
        let anchor = get_anchor(objects)?;
        let (desired, stored): (_, Vec<_>) = match subject {
            ChildId::Tenant(name) => {
                let stored = get_tenant_ids(name)
                    .into_iter()
                    .filter_map(|id| objects.get(&id));
                (build_tenant_rbac(objects, name), stored.collect())
            }
            ChildId::Loan(_) => return None,
            ChildId::Environment(name) => {
                let namespace = objects.named::<Namespace>(name);
                if namespace.is_some_and(|namespace| namespace.deleting) {
                    return None;
                }
                let desired = namespace.map(|it| build_environment_rbac(objects, it, roles));
                let stored = objects.of_kind_within(Kind::RoleBinding, name);
                (desired.unwrap_or_default(), stored.collect())
            }
        };
        let with_anchor = |(id, rights)| DesiredRbac {
            id,
            rights,
            anchor: anchor.clone(),
        };
        Some(Self {
            desired: desired.into_iter().map(with_anchor).collect(),
            stored: stored.into_iter().filter_map(Rbac::of).cloned().collect(),
        })
    }

    /// What makes the stored objects the desired ones.
    pub(super) fn list_writes(&self) -> Vec<Write> {
        let delete = |stored: &Rbac| Write::Delete(stored.id.clone(), stored.version);
        let is_surplus = |stored: &&Arc<Rbac>| self.desired.iter().all(|it| it.id != stored.id);
        let mut writes: Vec<_> = self
            .stored
            .iter()
            .filter(is_surplus)
            .map(|it| delete(it))
            .collect();
        for desired in &self.desired {
            let put = |version| Write::Rbac(Box::new(desired.clone()), version);
            match self.stored.iter().find(|stored| stored.id == desired.id) {
                Some(stored) if stored.is(desired) => {}
                Some(stored) if stored.can_become(desired) => writes.push(put(stored.version)),
                Some(stored) => writes.extend([delete(stored), put(0)]),
                None => writes.push(put(0)),
            }
        }
        writes
    }
}

fn get_anchor(objects: &ObjectStore) -> Option<&SmolStr> {
    Rbac::of(objects.get(&Id::owner_role())?)?.anchor.as_ref()
}

/// A tenant's ClusterRole, the binding to that, and the binding to [`OWNER_ROLE`].
fn get_tenant_ids(tenant: &SmolStr) -> [Id; 3] {
    let id = |kind, prefix| Id::new(kind, &format_smolstr!("{prefix}{tenant}"));
    [
        id(Kind::ClusterRole, TENANT_PREFIX),
        id(Kind::ClusterRoleBinding, TENANT_PREFIX),
        id(Kind::ClusterRoleBinding, OWNERS_PREFIX),
    ]
}

fn build_tenant_rbac(objects: &ObjectStore, name: &SmolStr) -> Vec<(Id, Rights)> {
    let owners = objects
        .tenant(name)
        .map(|tenant| Lineage::default().list_owners(tenant))
        .unwrap_or_default();
    if owners.is_empty() {
        return Vec::new();
    }
    let mut names: Vec<_> = objects
        .subtree(name)
        .iter()
        .map(SmolStr::to_string)
        .collect();
    names.sort();
    let mut rules = vec![build_rule(Kind::Tenant, &VERBS_ON_OWN, names.clone())];
    names.retain(|below| below != name.as_str());
    // A rule with no names would reach every tenant.
    if !names.is_empty() {
        rules.push(build_rule(Kind::Tenant, &VERBS_ON_THOSE_BELOW, names));
    }
    let mut loans = list_subtree_loans(objects, name);
    if !loans.is_empty() {
        loans.sort_by_key(|it| (it.has_ended(), Reverse(it.meta.created)));
        let mut names: Vec<_> = loans
            .iter()
            .take(MAX_RESOURCE_NAMES)
            .map(|it| it.name().to_string())
            .collect();
        names.sort();
        rules.push(build_rule(Kind::Loan, &VERBS_ON_LOANS, names));
    }
    let mut namespaces: Vec<_> = objects.environments_below(name).collect();
    if !namespaces.is_empty() {
        namespaces.sort_by_key(|it| (!it.deleting, it.name().clone()));
        let watched = namespaces.iter().take(MAX_RESOURCE_NAMES);
        let mut names: Vec<_> = watched.map(|it| it.name().to_string()).collect();
        names.sort();
        rules.push(build_rule(Kind::Namespace, &VERBS_ON_ENVIRONMENTS, names));
    }
    let [role, to_role, to_create] = get_tenant_ids(name);
    let bindings = [
        (to_role, build_binding(&role.name, &owners)),
        (to_create, build_binding(OWNER_ROLE, &owners)),
    ];
    let rights = Rights {
        rules: Some(rules),
        ..Rights::default()
    };
    std::iter::once((role, rights)).chain(bindings).collect()
}

/// The loans from these tenants, and to their environments.
fn list_subtree_loans<'a>(objects: &'a ObjectStore, tenant: &SmolStr) -> Vec<&'a Arc<Loan>> {
    let subtree = objects.subtree(tenant);
    let is_within =
        |side: &AccountId| matches!(side, AccountId::Tenant(name) if subtree.contains(name));
    let is_theirs = |loan: &&Arc<Loan>| {
        let Some(terms) = loan.terms() else {
            return false;
        };
        let borrower = objects
            .named::<Namespace>(&terms.namespace)
            .and_then(|it| it.account());
        terms.lender.iter().chain(&borrower).any(is_within)
    };
    objects.all::<Loan>().filter(is_theirs).collect()
}

fn build_environment_rbac(
    objects: &ObjectStore,
    namespace: &Namespace,
    roles: &[SmolStr],
) -> Vec<(Id, Rights)> {
    let owners = list_environment_owners(objects, namespace);
    if owners.is_empty() {
        return Vec::new();
    }
    let to_role = |role: &str| {
        let id = Id {
            kind: Kind::RoleBinding,
            namespace: namespace.name().clone(),
            name: format_smolstr!("{OWNERS_PREFIX}{role}"),
        };
        (id, build_binding(role, &owners))
    };
    roles
        .iter()
        .map(SmolStr::as_str)
        .chain([ENVIRONMENT_ROLE])
        .map(to_role)
        .collect()
}

/// The owners who get roles in `namespace`: those of its tenant and of that tenant's ancestors.
pub(super) fn list_environment_owners(objects: &ObjectStore, namespace: &Namespace) -> Vec<Owner> {
    match namespace.tenant.as_ref().and_then(|it| objects.tenant(it)) {
        Some(tenant) if !namespace.owners_withheld => objects.lineage(tenant).list_owners(tenant),
        _ => Vec::new(),
    }
}

fn build_rule(kind: Kind, verbs: &[&str], names: Vec<String>) -> PolicyRule {
    let group = if kind == Kind::Namespace { "" } else { GROUP };
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(vec![kind.plural().to_owned()]),
        resource_names: Some(names),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

fn build_binding(role: &str, owners: &[Owner]) -> Rights {
    Rights {
        role_ref: Some(RoleRef {
            api_group: "rbac.authorization.k8s.io".to_owned(),
            kind: Kind::ClusterRole.as_str().to_owned(),
            name: role.to_owned(),
        }),
        subjects: Some(owners.to_vec()),
        ..Rights::default()
    }
}

/// Reconciles the roles and bindings of `subject`.
pub(super) async fn reconcile_rbac(
    context: &Context,
    subject: &ChildId,
    roles: &[SmolStr],
) -> Outcome {
    let Some(cached) = RbacDiff::compute(&context.cache.read(), subject, roles) else {
        return Ok(false);
    };
    // An owner is waiting for a new namespace's bindings, and nothing can be undone by them.
    if cached.stored.is_empty() && matches!(subject, ChildId::Environment(_)) {
        let creates = cached
            .list_writes()
            .into_iter()
            .map(|write| context.api.write::<Rbac>(write));
        match try_join_all(creates).await {
            Err(Error::CONFLICT) => {}
            written => return written.map(|written| !written.is_empty()),
        }
    }
    let fresh = fetch_objects(context, subject, &cached).await?;
    let writes = RbacDiff::compute(&fresh, subject, roles)
        .map(|it| it.list_writes())
        .unwrap_or_default();
    let has_work = !writes.is_empty();
    for write in writes {
        context.api.write::<Rbac>(write).await?;
    }
    Ok(has_work)
}

/// Reads the roles and bindings, and then all that they follow from. So a write that lands never
/// puts an earlier owner back.
async fn fetch_objects(
    context: &Context,
    subject: &ChildId,
    cached: &RbacDiff,
) -> Result<ObjectStore, Error> {
    let mut ids: Vec<_> = cached.stored.iter().map(|it| it.id.clone()).collect();
    ids.extend(cached.desired.iter().map(|it| it.id.clone()));
    ids.push(Id::owner_role());
    ids.sort();
    ids.dedup();
    let mut objects = ObjectStore::default();
    let stored = try_join_all(ids.iter().map(|id| context.api.fetch::<Rbac>(id))).await?;
    for rbac in stored.into_iter().flatten() {
        objects.put(Object::Rbac(rbac));
    }

    let tenant = match subject {
        ChildId::Tenant(name) => Some(AccountId::Tenant(name.clone())),
        ChildId::Loan(_) => None,
        ChildId::Environment(name) => {
            context
                .api
                .fetch_namespace(name)
                .await?
                .and_then(|namespace| {
                    objects.put(Object::Namespace(Arc::clone(&namespace)));
                    namespace.account()
                })
        }
    };
    let Some(id) = tenant else {
        return Ok(objects);
    };
    let Some(tenant) = context.accounts.refresh_account(&id).await? else {
        return Ok(objects);
    };
    let relatives = match subject {
        ChildId::Tenant(_) => context.reader.list_descendants(&tenant).await?,
        _ => context.reader.fetch_lineage(&tenant).await?.ancestors,
    };
    for account in relatives.into_iter().chain([tenant]) {
        objects.put(Object::Account(account));
    }
    // The cache will do for the right to watch a namespace, and for those on a Loan, whose review
    // asks for the verb `use` besides.
    if let ChildId::Tenant(name) = subject {
        let cache = context.cache.read();
        for namespace in cache.environments_below(name) {
            objects.put(Object::Namespace(Arc::clone(namespace)));
        }
        for loan in list_subtree_loans(&cache, name) {
            objects.put(Object::Loan(Arc::clone(loan)));
        }
    }
    Ok(objects)
}
