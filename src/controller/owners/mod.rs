//! Keeps the roles and bindings of tenants' owners, and the Pod Security label of their environments.

mod pod_security;
mod rbac;

use std::{sync::Arc, time::Duration};

use smol_str::SmolStr;

use self::rbac::RbacDiff;
use super::{
    queue::{Priority, Schedule},
    scheduler::Scheduler,
    task::{Outcome, Task},
    trigger::Trigger,
};
use crate::{
    environment::Namespace,
    kubernetes::pod_security::Level,
    ledger::{AccountId, ChildId, Loan},
    protocol::Context,
    snapshot::{Object, ObjectStore},
};

/// How often an environment that violates its Pod Security level is checked again. No watch reports
/// changes to its workloads.
const POD_SECURITY_RECHECK_INTERVAL: Duration = Duration::from_mins(5);

/// Owns [`Task::Owners`].
#[derive(Clone)]
pub(super) struct OwnersReconciler {
    /// The ClusterRoles that owners have in their environments. `None` disables this reconciler.
    pub roles: Option<Arc<[SmolStr]>>,
    pub pod_security: Level,
}

impl OwnersReconciler {
    pub(super) fn handle_trigger(
        &self,
        scheduler: &mut Scheduler,
        objects: &ObjectStore,
        trigger: &Trigger,
    ) {
        if self.roles.is_none() {
            return;
        }
        let mut subjects = Vec::new();
        match trigger {
            Trigger::Namespace(name, versions) => {
                let is_moved = versions.differ_in(|it| (&it.id.uid, &it.tenant, it.deleting));
                if is_moved {
                    let tenants = versions.iter().filter_map(Namespace::account);
                    subjects.extend(tenants.flat_map(|id| list_with_ancestors(objects, &id)));
                }
                if is_moved
                    || versions.differ_in(|it| (it.has_pod_security_label, it.owners_withheld))
                {
                    subjects.push(ChildId::Environment(name.clone()));
                }
            }
            // The roles on both sides of a loan name it.
            Trigger::Loan(versions) if versions.differ_in(|it| (&it.meta.uid, it.edge())) => {
                for terms in versions.iter().filter_map(Loan::terms) {
                    let borrower = objects
                        .named::<Namespace>(&terms.namespace)
                        .and_then(|it| it.account());
                    let sides = terms.lender.iter().chain(&borrower);
                    subjects.extend(sides.flat_map(|id| list_with_ancestors(objects, id)));
                }
            }
            // Its ancestors' roles name the tenant, and the bindings below it name its owners.
            Trigger::Account(AccountId::Tenant(name), versions)
                if versions
                    .differ_in(|it| (it.parent(), it.tenant_spec().map(|it| &it.owners))) =>
            {
                subjects.push(ChildId::Tenant(name.clone()));
                for tenant in versions.iter() {
                    subjects.extend(
                        objects
                            .lineage(tenant)
                            .names()
                            .cloned()
                            .map(ChildId::Tenant),
                    );
                }
                subjects.extend(objects.environments_below(name).map(|it| it.as_child()));
            }
            Trigger::Rbac(id) => {
                if let Some(subject) = id.kept_for() {
                    // The backoff stays, since another writer may be reverting each write.
                    return scheduler.enqueue(Task::Owners(subject));
                }
                // It is the chart's role, which all the others name as their owner.
                subjects.extend(objects.tenants().filter_map(|it| it.id.as_child()));
                subjects.extend(objects.all::<Namespace>().map(|it| it.as_child()));
            }
            Trigger::Resync(object) => {
                let subject = match object {
                    Object::Account(account) => account.id.as_child(),
                    Object::Namespace(namespace) => Some(namespace.as_child()),
                    Object::Rbac(rbac) => rbac.id.kept_for(),
                    _ => None,
                };
                if let Some(subject) = subject {
                    scheduler.enqueue(Task::Owners(subject));
                }
            }
            _ => {}
        }
        for subject in subjects {
            scheduler.mark_dirty_without_backoff(Task::Owners(subject));
        }
    }

    pub(super) fn schedule(
        &self,
        scheduler: &Scheduler,
        objects: &ObjectStore,
        subject: &ChildId,
    ) -> Option<Schedule> {
        let has_writes = !RbacDiff::compute(objects, subject, self.roles.as_ref()?)?
            .list_writes()
            .is_empty();
        // The creator's next command needs the rights to a new tenant or environment.
        let (is_new, lane) = match subject {
            ChildId::Tenant(name) => (
                true,
                Priority::Admitted.lane(AccountId::Tenant(name.clone())),
            ),
            ChildId::Environment(name) => match objects.named::<Namespace>(name) {
                Some(it) if it.pending.is_some() => (true, Priority::Admitted.lane(it.account())),
                Some(it) => (false, Priority::Routine.lane(it.account())),
                None => (false, Priority::Admitted.lane(objects.payer(name))),
            },
            ChildId::Loan(_) => return None,
        };
        if !has_writes {
            pod_security::find_unlabelled(objects, subject, self.pod_security)?;
        }
        let delay = if has_writes && is_new {
            Duration::ZERO
        } else if has_writes || scheduler.is_dirty(&Task::Owners(subject.clone())) {
            scheduler.peer_delay
        } else {
            POD_SECURITY_RECHECK_INTERVAL
        };
        Some(Schedule::RunAfter(delay, lane))
    }

    pub(super) async fn reconcile(self, context: &Context, subject: ChildId) -> Outcome {
        // First, so that a new owner cannot create a privileged pod in between.
        let labelled = pod_security::reconcile_label(context, &subject, self.pod_security).await?;
        Ok(
            rbac::reconcile_rbac(context, &subject, &self.roles.unwrap_or_default()).await?
                || labelled,
        )
    }
}

/// Tenant `id` and its ancestors. Empty for a pool, and for a tenant that does not exist.
fn list_with_ancestors(objects: &ObjectStore, id: &AccountId) -> Vec<ChildId> {
    let (AccountId::Tenant(name), Some(tenant)) = (id, objects.account(id)) else {
        return Vec::new();
    };
    objects
        .lineage(tenant)
        .names()
        .chain([name])
        .cloned()
        .map(ChildId::Tenant)
        .collect()
}
