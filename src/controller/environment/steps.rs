//! Carries out the steps that [`Environment::plan`] finds.
//!
//! The quota and the LimitRange come from the cache, and are written only if unchanged. The
//! namespace is read after them, so a write that lands never puts an older grant over a newer one.

use std::sync::Arc;

use smol_str::SmolStr;

use super::publish;
use crate::{
    admission::EnvironmentState,
    cluster::{Error, Write},
    controller::{suspension, task::Outcome},
    environment::{Environment, Limits},
    kubernetes::{LimitRange, ResourceList},
    plan::{Spec, Step},
    protocol::{Context, QuotaChange},
    quota::{ManagedObjectMeta, ManagedQuota},
    snapshot::{Id, Kind},
};

/// More than any environment needs: regrant, delete, open, fund, and write the LimitRange.
const MAX_STEPS: usize = 8;

/// Takes every step but the removal of the pending label.
pub(super) async fn apply_plan(context: &Context, name: &SmolStr) -> Outcome {
    let Some(mut environment) = fetch_environment(context, name).await? else {
        return Ok(false);
    };
    let mut is_tried = false;
    let mut configures = false;
    let mut changed = false;
    for _ in 0..MAX_STEPS {
        let step = match environment.plan().step {
            None | Some(Step::Ungate) => break,
            Some(step) => step,
        };
        if needs_fresh_read(&environment, &step) {
            confirm_step(context, &mut environment, &step).await?;
        }
        changed = true;
        if !is_tried && let Some(grant) = environment.untried(&step).cloned() {
            if publish::hold_back_grant(context, &mut environment, &grant).await? {
                continue;
            }
            is_tried = true;
        }
        configures |= step != Step::Mark;
        apply_step(context, &mut environment, step).await?;
    }
    // One that has a status is announced when that goes.
    if configures
        && environment.namespace.status.is_none()
        && is_about_to_be_configured(&environment)
    {
        publish::record_event(context, &environment, EnvironmentState::Configured).await;
    }
    Ok(changed)
}

/// Removes the pending label, once fresh reads show that this very namespace has a funded quota in
/// force.
pub(super) async fn remove_gate(context: &Context, name: &SmolStr) -> Outcome {
    let Some(mut environment) = context.reader.fetch_environment(name).await? else {
        return Ok(false);
    };
    // In a suspended tenant, the gate opens on a quota that is stopped already.
    if environment.plan().step != Some(Step::Ungate)
        || suspension::is_stale(&context.cache.read(), &environment)
    {
        return Ok(false);
    }
    if let Some(fund) = environment.get_verifying_step() {
        apply_step(context, &mut environment, fund).await?;
    }
    apply_step(context, &mut environment, Step::Ungate).await?;
    if environment
        .quota
        .as_ref()
        .is_none_or(|quota| quota.suspended_by.is_none())
    {
        publish::record_event(context, &environment, EnvironmentState::Configured).await;
    }
    Ok(true)
}

/// The `allot` objects from the cache, and then the namespace afresh.
async fn fetch_environment(
    context: &Context,
    name: &SmolStr,
) -> Result<Option<Environment>, Error> {
    let quota = context.cache.read().managed(name).cloned();
    let limits = context.cache.read().managed(name).cloned();
    let Some(namespace) = context.api.fetch_namespace(name).await? else {
        return Ok(None);
    };
    let tenant = namespace
        .account()
        .and_then(|tenant| context.cache.read().account(&tenant).cloned());
    Ok(Some(Environment {
        namespace,
        quota,
        limits,
        tenant,
    }))
}

/// Whether the step would do harm if the tenant or the quota in the cache were out of date.
fn needs_fresh_read(environment: &Environment, step: &Step) -> bool {
    match step {
        Step::Regrant(_) | Step::Cap(_) | Step::WriteCapLimits(_) | Step::Lower(_) | Step::Mark => {
            true
        }
        Step::Open => environment.quota.is_some(),
        _ => false,
    }
}

/// Fails unless fresh reads call for the same step, on the same objects.
async fn confirm_step(
    context: &Context,
    environment: &mut Environment,
    step: &Step,
) -> Result<(), Error> {
    let fresh = context
        .reader
        .fetch_environment_of(Arc::clone(&environment.namespace))
        .await?;
    let is_same_quota = match (&fresh.quota, &environment.quota) {
        (Some(stored), Some(observed)) => stored.has_revision_of(observed),
        (stored, observed) => stored.is_none() && observed.is_none(),
    };
    let is_same = is_same_quota && fresh.limits_version() == environment.limits_version();
    if !is_same || fresh.plan().step.as_ref() != Some(step) {
        return Err(Error::CONFLICT);
    }
    *environment = fresh;
    Ok(())
}

/// Whether it is running, and lacks only Kubernetes' enforcement of its quota, which takes moments.
fn is_about_to_be_configured(environment: &Environment) -> bool {
    let Some(quota) = &environment.quota else {
        return false;
    };
    let enforced = ManagedQuota {
        enforced: quota.render_spec(),
        ..ManagedQuota::clone(quota)
    };
    let later = Environment {
        quota: Some(Arc::new(enforced)),
        ..environment.clone()
    };
    later.plan().state == Some(EnvironmentState::Configured)
}

/// Takes one step, and leaves the objects in `environment` as they were written.
async fn apply_step(
    context: &Context,
    environment: &mut Environment,
    step: Step,
) -> Result<(), Error> {
    let namespace = Arc::clone(&environment.namespace);
    match step {
        Step::Regrant(grant) => {
            write_namespace(
                context,
                environment,
                Write::Regrant(namespace.id.clone(), grant),
            )
            .await?;
            // The webhook works the grant out for itself, and has kept the old one if it disagrees.
            if environment.namespace == namespace {
                return Err(Error::CONFLICT);
            }
        }
        Step::Ungate => {
            write_namespace(context, environment, Write::Ungate(namespace.id.clone())).await?;
            if environment.namespace.pending.is_some() {
                return Err(Error::Refused(
                    "another webhook puts the label allot.dev/pending back".into(),
                ));
            }
        }
        Step::Open => {
            let meta = environment.build_meta(environment.quota_version());
            let change = QuotaChange::SetUnverified(meta, ResourceList::default());
            change_quota(context, environment, change).await?;
        }
        Step::Cap(hard) => {
            let meta = environment.build_meta(environment.quota_version());
            change_quota(
                context,
                environment,
                QuotaChange::SetUnverified(meta, hard.clone()),
            )
            .await?;
            check_quota(context, environment, &hard).await?;
        }
        Step::Lower(hard) => {
            let mut meta = environment.build_meta(environment.quota_version());
            if let Some(payer) = environment
                .quota
                .as_ref()
                .and_then(|it| it.meta.payer.clone())
            {
                meta.payer = Some(payer);
            }
            change_quota(context, environment, QuotaChange::Lower(meta, hard.clone())).await?;
            check_quota(context, environment, &hard).await?;
        }
        Step::Fund(funding) => {
            let hard = funding.hard.clone();
            context
                .funder
                .fund_environment(environment, funding)
                .await?;
            check_quota(context, environment, &hard).await?;
        }
        Step::WriteLimits => {
            let granted = namespace.grant.as_ref().map(|it| it.limit_range.clone());
            write_limits(context, environment, granted.unwrap_or_default()).await?;
        }
        Step::WriteCapLimits(items) => write_limits(context, environment, items).await?,
        Step::Mark => correct_marks(context, environment).await?,
        Step::DeleteQuota => {
            if let Some(quota) = environment.quota.take() {
                context.quotas.delete(&quota).await?;
            }
        }
        Step::DeleteLimits => {
            let id = Id::managed(Kind::LimitRange, namespace.name());
            environment.limits = context
                .api
                .write(Write::Delete(id, environment.limits_version()))
                .await?;
        }
    }
    Ok(())
}

async fn write_namespace(
    context: &Context,
    environment: &mut Environment,
    write: Write,
) -> Result<(), Error> {
    environment.namespace = context.api.write(write).await?.ok_or(Error::CONFLICT)?;
    Ok(())
}

/// Applies `change` to the environment's quota, or creates one.
async fn change_quota(
    context: &Context,
    environment: &mut Environment,
    change: QuotaChange,
) -> Result<(), Error> {
    let observed = environment.quota.clone().unwrap_or_else(|| {
        Arc::new(ManagedQuota {
            meta: environment.build_meta(0),
            ..ManagedQuota::default()
        })
    });
    environment.quota = Some(context.quotas.apply(&observed, change).await?);
    Ok(())
}

async fn check_quota(
    context: &Context,
    environment: &mut Environment,
    sent: &ResourceList,
) -> Result<(), Error> {
    if let Some(quota) = &environment.quota
        && let Some(meta) =
            compute_amended_marks(Kind::ResourceQuota, sent, &quota.hard, &quota.meta)?
    {
        change_quota(context, environment, QuotaChange::SetMeta(meta)).await?;
    }
    Ok(())
}

async fn write_limits(
    context: &Context,
    environment: &mut Environment,
    sent: LimitRange,
) -> Result<(), Error> {
    let meta = environment.build_meta(environment.limits_version());
    environment.limits = context
        .api
        .write(Write::Limits(Limits {
            meta,
            items: Some(sent.clone()),
        }))
        .await?;
    if let Some(limits) = &environment.limits
        && let Some(meta) = compute_amended_marks(
            Kind::LimitRange,
            &sent,
            &limits.items.clone().unwrap_or_default(),
            &limits.meta,
        )?
    {
        environment.limits = context.api.write(Write::MarkLimits(meta)).await?;
    }
    Ok(())
}

async fn correct_marks(context: &Context, environment: &mut Environment) -> Result<(), Error> {
    if let Some(quota) = &environment.quota
        && let Some(meta) = environment.get_corrected_meta(&quota.meta)
    {
        change_quota(context, environment, QuotaChange::SetMeta(meta)).await?;
    }
    if let Some(limits) = &environment.limits
        && let Some(meta) = environment.get_corrected_meta(&limits.meta)
    {
        environment.limits = context.api.write(Write::MarkLimits(meta)).await?;
    }
    Ok(())
}

/// The marks that accept what another webhook added to an object, if one did. Any other change is
/// an error.
fn compute_amended_marks<S: Spec>(
    kind: Kind,
    sent: &S,
    stored: &S,
    meta: &ManagedObjectMeta,
) -> Result<Option<ManagedObjectMeta>, Error> {
    if let Some(difference) = sent.describe_difference(stored) {
        return Err(Error::Refused(format!(
            "another webhook changes the {}: {difference}",
            kind.as_str()
        )));
    }
    if sent == stored {
        return Ok(None);
    }
    Ok(Some(ManagedObjectMeta {
        amended: Some(sent.compute_amendment(stored).into()),
        ..meta.clone()
    }))
}
