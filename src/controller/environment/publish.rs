//! Keeps the annotation `allot.dev/status` true, and holds back a grant that would strand what
//! runs.
//!
//! The annotation is how replicas share what only a look at the pods, or a failed write, can tell.
//! It is written on fresh reads alone, so a replica whose cache lags cannot undo another's.

use std::time::Duration;

use smol_str::SmolStr;

use crate::{
    admission::{EnvironmentState, inventory::QuotaShortfall},
    api::{EnvironmentStatus, State},
    cluster::{Error, Event, Write},
    controller::task::Outcome,
    environment::Environment,
    grant::Grant,
    ledger::Identity,
    plan::Plan,
    protocol::Context,
};

/// Delay between the two checks that release a grant. An operator's pod is absent for a moment whenever it
/// is recreated.
const CONFIRMATION_DELAY: Duration = Duration::from_secs(3);

/// An environment's state, given why this replica's last write for it was refused.
pub(in crate::controller) fn get_state(
    environment: &Environment,
    plan: &Plan,
    refused: Option<&str>,
) -> Option<EnvironmentState> {
    match (environment.state_by(plan)?, refused) {
        (published @ EnvironmentState::WriteRefused(_), _) => Some(published),
        (_, Some(message)) if plan.step.is_some() => Some(EnvironmentState::write_refused(message)),
        (state, _) => Some(state),
    }
}

/// Brings the published status up to date.
pub(super) async fn update_status(
    context: &Context,
    name: &SmolStr,
    refused: Option<String>,
) -> Outcome {
    let Some(mut environment) = context.reader.fetch_environment(name).await? else {
        return Ok(false);
    };
    let Some(state) = get_state(&environment, &environment.plan(), refused.as_deref()) else {
        return Ok(false);
    };
    if !environment.is_status_stale(&state) {
        return Ok(false);
    }
    let status = environment.status(&state);
    write_status(context, &mut environment, state, status).await?;
    Ok(true)
}

/// Tries a grant on what runs. If it would strand some of that, publishes this and returns true.
pub(super) async fn hold_back_grant(
    context: &Context,
    environment: &mut Environment,
    grant: &Grant,
) -> Result<bool, Error> {
    if is_forced(context, environment) {
        return Ok(false);
    }
    let contents = context
        .api
        .fetch_contents(environment.namespace.name(), environment.quota.as_deref())
        .await?;
    let mut stranded = environment.stranded_by(grant, &contents);
    let unpaid = environment.unpaid_usage(grant, &contents);
    if stranded.is_empty()
        && !unpaid.is_empty()
        && !context.reserver.hold_extra(environment, &unpaid).await?
    {
        // The tenant has no room for the quota to grow into.
        let lacks = unpaid.iter().map(|(key, needs)| QuotaShortfall {
            key: key.clone(),
            needs,
            granted: grant.quota.amount(key),
        });
        stranded.short = lacks.collect();
    }
    if stranded.is_empty() {
        return Ok(false);
    }
    let status = environment.status_holding(grant, &stranded);
    if status.as_ref() != environment.namespace.status.as_deref() {
        write_status(
            context,
            environment,
            EnvironmentState::would_break(&stranded),
            status,
        )
        .await?;
    }
    Ok(true)
}

/// Tries a grant that is held back again, and releases it if it strands nothing any more.
pub(super) async fn retry_grant(context: &Context, name: &SmolStr) -> Outcome {
    let Some(mut environment) = context.reader.fetch_environment(name).await? else {
        return Ok(false);
    };
    let Some(grant) = environment.plan().held_back else {
        return Ok(false);
    };
    if !is_forced(context, &environment) {
        if hold_back_grant(context, &mut environment, &grant).await? {
            return Ok(false);
        }
        context.clock.sleep(CONFIRMATION_DELAY).await;
        if hold_back_grant(context, &mut environment, &grant).await? {
            return Ok(false);
        }
    }
    let status = environment.status(&EnvironmentState::Configuring);
    write_status(
        context,
        &mut environment,
        EnvironmentState::Configuring,
        status,
    )
    .await?;
    Ok(true)
}

fn is_forced(context: &Context, environment: &Environment) -> bool {
    environment
        .tenant
        .as_ref()
        .is_some_and(|tenant| tenant.is_overridden(context.clock.now()))
}

/// Writes the status with its cap complete, and records an Event if the reason is new.
async fn write_status(
    context: &Context,
    environment: &mut Environment,
    state: EnvironmentState,
    mut status: Option<EnvironmentStatus>,
) -> Result<(), Error> {
    let uncapped = environment.uncapped(&state);
    if let Some(status) = &mut status
        && !uncapped.is_empty()
    {
        let contents = context
            .api
            .fetch_contents(environment.namespace.name(), environment.quota.as_deref())
            .await?;
        environment.extend_cap(status, &uncapped, &contents);
    }
    let is_new_reason = state.to_state() != State::Configuring
        && environment
            .namespace
            .status
            .as_ref()
            .is_none_or(|published| published.reason != state.reason());

    let outcome = match context
        .api
        .write(Write::Publish(environment.namespace.id.clone(), status))
        .await
    {
        Ok(written) => {
            environment.namespace = written.ok_or(Error::CONFLICT)?;
            Ok(())
        }
        // Where even this write is refused, the Event is all that those who work in the namespace
        // get.
        Err(refusal @ Error::Refused(_)) => Err(refusal),
        Err(error) => return Err(error),
    };
    if is_new_reason {
        record_event(context, environment, state).await;
    }
    outcome
}

/// Records an Event. It is named after the last write, so that replicas which report the same
/// state record it once.
pub(super) async fn record_event(
    context: &Context,
    environment: &Environment,
    state: EnvironmentState,
) {
    let namespace = &environment.namespace;
    let Some(tenant) = &namespace.tenant else {
        return;
    };
    let version = namespace
        .id
        .version
        .max(environment.quota_version())
        .max(environment.limits_version());
    let message = environment.with_consequence(&state, &state.format_public_message(tenant));
    context
        .api
        .record_event(Event::Environment(
            Identity {
                version,
                ..namespace.id.clone()
            },
            state,
            message,
        ))
        .await;
}
