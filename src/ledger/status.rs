//! Computes an account's status from its ledger, and encodes it.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde_json::Value;

use super::{
    Account, AccountId, EnvironmentStates, FundingFailure, HOLD_DURATION, Ledger,
    LedgerDecodeStatus, Limit, MAX_MESSAGE_LENGTH, Stamp, Supply, listing,
    report::{READY, UNFUNDED_FIELD},
};
use crate::{
    api::{
        CapacityPoolStatus, Suspension, TenantStatus, {self},
    },
    input::one_line,
    kubernetes::ResourceList,
};

const OVERDRAWN: &str = "Overdrawn";
const SHRINKING: &str = "Shrinking";
const SUSPENDED: &str = "Suspended";

/// The most holds that a status lists. Every field of a status adds to the time of the write that a
/// review waits for.
const MAX_LISTED_HOLDS: usize = 5;

/// What a condition says.
struct ConditionValue {
    is_true: bool,
    reason: &'static str,
    message: String,
}

/// Makes the account ready to be written, in the current format.
pub fn prepare_write(account: &mut Account, stamp: Stamp, now: Timestamp) {
    if let (Some(budget), Some(ledger)) = (account.budget().cloned(), &mut account.stored.ledger) {
        // A key that is no longer budgeted is no longer kept up, and must be counted anew if it
        // returns.
        ledger.record_only(
            budget
                .names()
                .filter(|key| ledger.records(key))
                .cloned()
                .collect(),
        );
    }
    account.stored.stamp = stamp;
    let message = account
        .report
        .get_ready_condition()
        .map(|it| it.message.clone());
    let unfunded = account
        .get_funding_failure()
        .map(|cause| (cause, message.unwrap_or_default()));
    update_report(account, unfunded, now);
    account.readability = LedgerDecodeStatus::Current;
}

/// Recomputes the report from the ledger, given why a supplier cannot fund the budget.
pub fn update_report(
    account: &mut Account,
    unfunded: Option<(FundingFailure, String)>,
    now: Timestamp,
) {
    update_amounts(account);
    if let Some(ledger) = &account.stored.ledger {
        account.report.loans = listing::format_loans(ledger);
    }
    if let AccountId::Tenant(_) = account.id {
        account.report.holds = account
            .stored
            .ledger
            .as_ref()
            .map(|ledger| list_oldest_holds(ledger, now))
            .unwrap_or_default();
        account.report.overridden = account.get_override_status(now);
        account.report.environments = format_environments(
            account,
            &listing::parse_states(&account.report.environments),
        );
    }
    account.report.observed_generation = Some(account.generation);
    let (readiness, cause) = describe_readiness(account, unfunded);
    account.report.unfunded = cause;
    let mut values = vec![
        (READY, readiness),
        (OVERDRAWN, describe_overdraft(&account.report.left)),
    ];
    values.extend(
        account
            .report
            .suspension
            .as_ref()
            .map(|it| (SUSPENDED, describe_suspension(it))),
    );
    values.extend(describe_pending_cut(&account.get_pending_cut()).map(|it| (SHRINKING, it)));
    let conditions = values
        .iter()
        .map(|(kind, value)| build_condition(account, kind, value, now));
    account.report.conditions = conditions.collect();
}

/// What its environments have received is in their lenders' ledgers, and is shown here too.
fn update_amounts(account: &mut Account) {
    let limit = match (&account.stored.supply, account.get_budget_in_force()) {
        (Supply::Nodes(capacity), _) => Limit::Capacity(capacity.amounts.clone()),
        (Supply::Funded(_), Some(budget)) => Limit::Budget(budget),
        (Supply::Funded(_), None) => return,
    };
    let received = limit.limited(&account.report.received);
    let mut allocated = account.allocated().plus(&received);
    if account.budget().is_some() {
        allocated = limit.limited(&allocated);
    }
    let borrowed = account.borrowed().plus(&received);
    let ledger = account.stored.ledger.as_ref();
    let lent = ledger.map(Ledger::lent).unwrap_or_default();
    let extra = ledger.map(Ledger::extra).cloned().unwrap_or_default();

    // By way of the limit, so that all are printed in its units.
    let in_its_units = |part: &ResourceList| limit.amounts().minus(&limit.amounts().minus(part));
    let report = &mut account.report;
    report.left = if account.spec.is_ok() {
        limit.left(&allocated).plus(&borrowed)
    } else {
        ResourceList::default()
    };
    report.allocated = in_its_units(&allocated);
    report.extra = in_its_units(&extra.plus(&lent).plus(&received)).without_zeros();
    report.borrowed = in_its_units(&borrowed).without_zeros();
    report.lent = in_its_units(&lent).without_zeros();
    report.limit = limit.amounts().clone();
}

/// `status.environments` with these states. It stays as it is while the claims are being
/// counted.
pub fn format_environments(account: &Account, states: &EnvironmentStates) -> String {
    match &account.stored.ledger {
        Some(ledger) => listing::format_states(ledger, states),
        None => account.report.environments.clone(),
    }
}

/// The condition Ready, and the cause in `unfunded` if no other fault takes precedence.
fn describe_readiness(
    account: &Account,
    unfunded: Option<(FundingFailure, String)>,
) -> (ConditionValue, Option<FundingFailure>) {
    let fault = |reason, message: &str| {
        (
            ConditionValue {
                is_true: false,
                reason,
                message: message.to_owned(),
            },
            None,
        )
    };
    if let Err(problems) = &account.spec {
        return fault("InvalidSpec", &problems.to_string());
    }
    if let LedgerDecodeStatus::Damaged(damage) = &account.readability {
        return fault(
            "LedgerDamaged",
            &format!("the ledger is damaged, and is being rebuilt: {damage}"),
        );
    }
    if account.ledger().is_none() {
        return fault("Rebuilding", "the claims are being counted");
    }
    match (&account.stored.supply, unfunded) {
        (Supply::Nodes(_), _) if account.awaits_supply() => {
            fault("Surveying", "the nodes are being counted")
        }
        (Supply::Funded(_), Some((cause, message))) if !account.is_funded() => (
            ConditionValue {
                is_true: false,
                reason: cause.reason(),
                message,
            },
            Some(cause),
        ),
        (Supply::Funded(_), None) if !account.is_funded() && account.parent().is_some() => fault(
            "AwaitingParent",
            "the budget is being reserved in the parent",
        ),
        (Supply::Funded(_), None) if !account.is_funded() => {
            fault("AwaitingPool", "the budget is being reserved in the pool")
        }
        _ => (
            ConditionValue {
                is_true: true,
                reason: READY,
                message: String::new(),
            },
            None,
        ),
    }
}

/// A condition keeps its `lastTransitionTime` while its status stays the same.
fn build_condition(
    account: &Account,
    kind: &str,
    value: &ConditionValue,
    now: Timestamp,
) -> Condition {
    let status = if value.is_true { "True" } else { "False" };
    let unchanged = account
        .report
        .conditions
        .iter()
        .find(|old| old.type_ == kind && old.status == status);
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: value.reason.into(),
        message: one_line(&value.message, MAX_MESSAGE_LENGTH),
        observed_generation: Some(account.generation),
        last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
    }
}

impl Account {
    /// The value of `status`.
    pub fn encode_status(&self) -> Result<Value, serde_json::Error> {
        let report = self.report.clone();
        let mut claims = self.stored.encode()?;
        if let Some(cause) = report.unfunded {
            claims[UNFUNDED_FIELD] = serde_json::to_value(cause)?;
        }
        let claims = Some(claims);
        match self.id {
            AccountId::Pool(_) => serde_json::to_value(CapacityPoolStatus {
                observed_generation: report.observed_generation,
                capacity: report.limit.to_amounts(),
                allocated: report.allocated.to_amounts(),
                extra: report.extra.to_amounts(),
                lent: report.lent.to_amounts(),
                loans: report.loans,
                left: report.left.to_amounts(),
                nodes: report.nodes,
                conditions: report.conditions,
                claims,
            }),
            AccountId::Tenant(_) => serde_json::to_value(TenantStatus {
                observed_generation: report.observed_generation,
                budget: report.limit.to_amounts(),
                allocated: report.allocated.to_amounts(),
                extra: report.extra.to_amounts(),
                borrowed: report.borrowed.to_amounts(),
                lent: report.lent.to_amounts(),
                received: report.received.to_amounts(),
                left: report.left.to_amounts(),
                used: report.used.to_amounts(),
                device_pairs: (self.get_device_pairs().iter())
                    .map(|(class, resource)| (class.to_string(), resource.to_string()))
                    .collect(),
                root: self.root().map(ToString::to_string),
                environment_count: report.environment_count,
                environments: report.environments,
                loans: report.loans,
                suspension: report.suspension,
                unready: report.unready,
                blocked: report.blocked,
                holds: report.holds,
                overridden: report.overridden,
                conditions: report.conditions,
                claims,
            }),
        }
    }
}

fn describe_pending_cut(excess: &ResourceList) -> Option<ConditionValue> {
    (!excess.is_empty()).then(|| ConditionValue {
        is_true: true,
        reason: "AboveBudget",
        message: format!(
            "{} more is allocated than spec.budget: status.budget falls as the asks, child \
             budgets and loans are lowered",
            excess.readable()
        ),
    })
}

fn describe_overdraft(left: &ResourceList) -> ConditionValue {
    let over = ResourceList::default().minus(&left.filter(|_, left| left.is_negative()));
    if over.is_empty() {
        return ConditionValue {
            is_true: false,
            reason: "WithinLimit",
            message: String::new(),
        };
    }
    ConditionValue {
        is_true: true,
        reason: "OverLimit",
        message: format!("more is allocated than there is, by {}", over.readable()),
    }
}

fn describe_suspension(Suspension { by, pending }: &Suspension) -> ConditionValue {
    let (reason, message) = match by {
        Some(by) if *pending == 0 => (
            SUSPENDED,
            format!("no new pod, Job or claim starts, since tenant \"{by}\" has spec.suspend"),
        ),
        Some(_) => (
            "Suspending",
            format!("spec.suspend=true is not yet enforced in {pending} ResourceQuotas"),
        ),
        None => (
            "Resuming",
            format!("the suspension is not yet lifted in {pending} ResourceQuotas"),
        ),
    };
    ConditionValue {
        is_true: reason == SUSPENDED,
        reason,
        message,
    }
}

fn list_oldest_holds(ledger: &Ledger, now: Timestamp) -> Vec<api::Hold> {
    let mut holds: Vec<_> = ledger
        .claims()
        .filter_map(|(child, claim)| Some((child, claim.live_hold(now)?)))
        .collect();
    holds.sort_by_key(|(_, hold)| hold.since);
    let shown = holds
        .into_iter()
        .take(MAX_LISTED_HOLDS)
        .map(|(child, hold)| api::Hold {
            name: child.name().to_string(),
            amounts: hold.amounts.to_amounts(),
            expiration_time: Time(hold.since.saturating_add(HOLD_DURATION).unwrap_or(now)),
        });
    shown.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{grant::fixtures::yaml, ledger::Identity};

    #[test]
    fn the_cause_of_an_unfunded_budget_is_stored_apart_from_the_conditions() {
        let read = |generation, status: &Value| {
            let (id, spec) = (
                AccountId::Tenant("shop".into()),
                yaml("{budget: {limits.cpu: 4}}"),
            );
            Account::decode(id, Identity::default(), generation, &spec, status)
        };
        let mut tenant = read(1, &Value::Null);
        tenant.initialize_ledger(Supply::none(&tenant.id));
        update_report(
            &mut tenant,
            Some((FundingFailure::ParentShort, "short".into())),
            Timestamp::UNIX_EPOCH,
        );
        let status = tenant.encode_status().unwrap();
        assert_eq!(read(2, &status).get_funding_failure(), None);

        let mut edited = status.clone();
        edited["conditions"][0]["reason"] = json!("PoolShort");
        assert_eq!(
            read(1, &edited).get_funding_failure(),
            Some(FundingFailure::ParentShort)
        );

        let mut earlier_release = status;
        earlier_release["claims"]
            .as_object_mut()
            .unwrap()
            .remove(UNFUNDED_FIELD)
            .unwrap();
        assert_eq!(read(1, &earlier_release).report, tenant.report);
    }
}
