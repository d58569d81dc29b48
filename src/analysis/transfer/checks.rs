//! The reasons not to begin a move. Between its two steps the room is free for anyone, so what can
//! be known before them is.

use jiff::Timestamp;
use serde_json::Value;

use super::step::TransferStep;
use crate::{
    admission::{ReservationMode, ReservationOutcome, ReservationRequest, inventory::Inventory},
    analysis::{
        client::{ApiClient, ignore_forbidden},
        error::AnalysisError,
        object::{ApiKind, get_name, parse_grant, project_object, read_part},
        published_tenant::PublishedTenant,
    },
    api::{MANAGED_NAME, ShortagePolicy, State},
    environment::cost,
    kubernetes::ResourceList,
    ledger::{Account, ChildId, Part},
    quota::ManagedQuota,
};

/// Whether the tenant has yet to fund this namespace's grant, as it may under
/// `shortagePolicy: Wait`.
pub fn is_waiting(tenant: &PublishedTenant, namespace: &Value) -> Result<bool, AnalysisError> {
    let (child, amounts) = get_claim(namespace)?;
    let is_listed = tenant
        .environments
        .get(get_name(namespace))
        .is_some_and(|listed| listed.state == State::Waiting);
    // A suspension keeps no grant waiting.
    Ok((is_listed && tenant.status.suspension.is_none())
        || tenant
            .account()
            .is_some_and(|account| !account.covers(&child, &amounts)))
}

/// Whether the receiver would wait even once the controller has lowered the giver's claim, which
/// takes it a moment.
pub fn is_crowded_out(
    tenant: &PublishedTenant,
    giver: &Value,
    receiver: &Value,
) -> Result<bool, AnalysisError> {
    let Some(account) = tenant.account() else {
        return Ok(false);
    };
    let (giver, kept) = get_claim(giver)?;
    Ok(!would_fund(account.with_claim(&giver, &kept), receiver)?)
}

/// A namespace as its tenant's child, and what its grant costs.
fn get_claim(namespace: &Value) -> Result<(ChildId, ResourceList), AnalysisError> {
    Ok((
        ChildId::Environment(get_name(namespace).into()),
        cost(&parse_grant(namespace)?.quota),
    ))
}

/// Whether the account would fund the namespace's grant.
fn would_fund(mut account: Account, namespace: &Value) -> Result<bool, AnalysisError> {
    let (child, amounts) = get_claim(namespace)?;
    let reserve = ReservationRequest {
        account: account.id.clone(),
        child,
        part: Part::Base,
        amounts,
        stored: None,
        need: ReservationMode::Informative,
    };
    Ok(!matches!(
        reserve.apply(&mut account),
        ReservationOutcome::Declined(_)
    ))
}

/// Refuses a step that the quota would not follow. It reads the quota, since the Tenant's status
/// may lag.
pub async fn check_not_overridden(
    client: &ApiClient,
    step: &TransferStep,
) -> Result<(), AnalysisError> {
    let quota = client
        .find_visible(ApiKind::QUOTA, Some(step.name()), MANAGED_NAME)
        .await?;
    quota.as_ref().map(reject_overridden).transpose().map(drop)
}

fn reject_overridden(quota: &Value) -> Result<ManagedQuota, AnalysisError> {
    let quota: ManagedQuota = project_object(quota)?;
    if quota.meta.overridden.is_some() {
        let name = &quota.meta.namespace;
        return Err(AnalysisError::new(format!(
            "the quota of {name} is overridden, so it would not follow its ask"
        )));
    }
    Ok(quota)
}

/// Refuses to free `amounts` if they would only pay off an overdraft.
pub fn check_within_budget(
    tenant: &PublishedTenant,
    amounts: &ResourceList,
) -> Result<(), AnalysisError> {
    let left = ResourceList::from_amounts(&tenant.status.left);
    let owed = left.filter(|key, left| amounts.contains(key) && left.is_negative());
    if owed.is_empty()
        || tenant
            .terms
            .as_ref()
            .is_ok_and(|terms| terms.shortage_policy == ShortagePolicy::Warn)
    {
        return Ok(());
    }
    let (name, owed) = (
        &tenant.name,
        ResourceList::default().minus(&owed).readable(),
    );
    Err(AnalysisError::new(format!(
        "tenant \"{name}\" is overdrawn by {owed}, and what is freed would pay that off"
    )))
}

/// Refuses to free `amounts` if an environment that waits would be funded with them, ahead of the
/// receiver.
pub async fn check_no_earlier_waiter(
    client: &ApiClient,
    tenant: &PublishedTenant,
    giver: &Value,
    amounts: &ResourceList,
) -> Result<(), AnalysisError> {
    let Some(as_it_is) = tenant.account() else {
        return Ok(());
    };
    let (giver, has) = get_claim(giver)?;
    let with_room = as_it_is.with_claim(&giver, &has.minus(amounts));
    for (name, _) in tenant
        .environments
        .iter()
        .filter(|(_, listed)| listed.state == State::Waiting)
    {
        let namespace = client.find_visible(ApiKind::NAMESPACE, None, name).await?;
        let Some(namespace) = namespace.filter(|namespace| parse_grant(namespace).is_ok()) else {
            continue;
        };
        if would_fund(with_room.clone(), &namespace)? && !would_fund(as_it_is.clone(), &namespace)?
        {
            return Err(AnalysisError::new(format!(
                "{name} waits for room, and would get this first: lower its ask"
            )));
        }
    }
    Ok(())
}

/// Refuses a raise that would be refused even with room for it.
pub async fn check_receiver(client: &ApiClient, step: &TransferStep) -> Result<(), AnalysisError> {
    match step.send(client, true).await {
        Err(error) if !error.is_conflict() && !error.has_only_cause("BudgetShort") => Err(
            AnalysisError::new(format!("{} cannot be raised: {error}", step.name())),
        ),
        _ => Ok(()),
    }
}

/// Refuses a step that would take what is in use, and returns whether the namespace is still as it
/// was read.
pub async fn confirm_idle(client: &ApiClient, step: &TransferStep) -> Result<bool, AnalysisError> {
    let name = step.name();
    // A dry run gives the whole new grant, in which a lowered limit may have lowered its request
    // too.
    let tried = match step.send(client, true).await {
        Err(error) if error.is_conflict() => return Ok(false),
        tried => tried?.object,
    };
    let (before, after) = (parse_grant(&step.before)?.quota, parse_grant(&tried)?);
    let quota: Option<Value> = client
        .find_object(ApiKind::QUOTA, Some(name), MANAGED_NAME)
        .await?;
    let quota = quota.as_ref().map(reject_overridden).transpose()?;
    let Some(quota) = quota.filter(|quota| !quota.enforced.is_empty()) else {
        return Err(AnalysisError::new(format!(
            "{name} has no quota in force yet, so its usage is unknown"
        )));
    };
    let (charged, lent) = (&quota.used, quota.lent());
    // A pod from before the defaults applied is charged nothing, and its successor gets the default
    // limit.
    let pods = ignore_forbidden(client.list_in(ApiKind::POD, name).await)?;
    let mut inventory = Inventory::new(client.fetch_server_version().await);
    for pod in pods.unwrap_or_default() {
        inventory.add_pod(&read_part(ApiKind::POD, &pod, "")?, Timestamp::now());
    }
    let needed = charged.max(&inventory.compute_required_quota(&[after.limit_range]));

    let in_use = after
        .quota
        .iter()
        .filter(|(key, amount)| *amount < before.amount(key).min(needed.amount(key)));
    let problems: Vec<_> = in_use
        .map(|(key, _)| {
            let (granted, used) = (before.amount(key), needed.amount(key));
            let when = if used > charged.amount(key) {
                " once its pods restart with the defaults"
            } else {
                ""
            };
            let idle = granted.saturating_sub(used.min(granted));
            let [used, granted, idle] = key.readable_all([used, granted, idle]);
            let loans = if lent.contains(key) {
                " without its loans, which end"
            } else {
                ""
            };
            format!(
                "{name} uses {used} of its {granted} {key}{when}, so only {idle} is idle{loans}"
            )
        })
        .collect();
    if problems.is_empty() {
        Ok(true)
    } else {
        Err(AnalysisError::new(problems.join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Just after 1 CPU of 8 was moved from `giver`, which had 4, to `receiver`, which had 4 too.
    fn is_crowded_out_with(claims: &[(&str, u32)]) -> bool {
        let namespace = |name, cpus: u32| {
            let grant = json!({"quota": {"limits.cpu": cpus}, "limitRange": []}).to_string();
            json!({"metadata": {"name": name, "annotations": {"allot.dev/grant": grant}}})
        };
        let spec = json!({"budget": {"limits.cpu": 8}, "shortagePolicy": "Wait"});
        let lines: Vec<_> = claims
            .iter()
            .map(|(name, cpus)| format!("Configured limits.cpu={cpus} {name}"))
            .collect();
        let status = json!({"environments": lines.join("\n")});
        let tenant = PublishedTenant::from_object(
            &json!({"metadata": {"name": "payments"}, "spec": spec, "status": status}),
        )
        .unwrap();
        is_crowded_out(&tenant, &namespace("giver", 3), &namespace("receiver", 5)).unwrap()
    }

    #[test]
    fn a_move_has_failed_only_if_a_third_took_the_room() {
        assert!(!is_crowded_out_with(&[("giver", 3), ("receiver", 5)]));
        assert!(
            !is_crowded_out_with(&[("giver", 4), ("receiver", 4)]),
            "the giver's claim is about to fall"
        );
        assert!(is_crowded_out_with(&[
            ("giver", 3),
            ("receiver", 4),
            ("third", 1)
        ]));
    }
}
