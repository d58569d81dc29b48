//! The manifest of a new Loan, and the patch that moves the end of a stored one.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    change::{AmountChange, ChangeOperation},
    with_resource_version,
};
use crate::{
    analysis::{
        error::AnalysisError,
        object::{ApiKind, project_object},
        overview::LoanEntry,
    },
    api::annotation,
    input::UnknownFields,
    ledger::{AccountId, LoanTerms, PreviousEnds},
};

/// A loan's name has 63 characters at most, and ends in a dash and these.
const RANDOM_CHARACTERS: usize = 5;

const MAX_PREFIX_LENGTH: usize = 63 - 1 - RANDOM_CHARACTERS;

pub struct LoanOptions<'a> {
    /// By default `namespace` and a random suffix.
    pub name: Option<&'a str>,
    pub namespace: &'a str,
    /// By default the environment's own tenant.
    pub lender: Option<&'a AccountId>,
    /// Each must be an [`ChangeOperation::Set`].
    pub amounts: &'a [AmountChange],
    pub start: Option<Timestamp>,
    pub end: Timestamp,
    pub reason: Option<&'a str>,
}

/// A valid Loan for `options`.
pub fn build_loan(options: &LoanOptions<'_>) -> Result<Value, AnalysisError> {
    let mut spec = json!({"namespace": options.namespace, "end": format_rfc_3339(options.end)});
    for change in options.amounts {
        let ChangeOperation::Set(amount) = change.action else {
            return Err(AnalysisError::invalid_input(format!(
                "write {}=AMOUNT for what is to be added",
                change.name
            )));
        };
        spec["amounts"][change.typed_key()] = json!(amount);
    }
    if let Some(lender) = options.lender {
        spec["lender"] = json!(lender.as_lender());
    }
    if let Some(start) = options.start {
        spec["start"] = format_rfc_3339(start).into();
    }
    if let Some(reason) = options.reason {
        spec["reason"] = reason.into();
    }
    let name = options
        .name
        .map_or_else(|| generate_name(options.namespace), str::to_owned);
    LoanTerms::read(&name, &spec, UnknownFields::Refuse).map_err(AnalysisError::invalid_input)?;
    let ApiKind {
        api_version,
        name: kind,
        ..
    } = ApiKind::LOAN;
    Ok(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
}

/// It is made here, so that a request which is repeated holds nothing twice.
fn generate_name(namespace: &str) -> String {
    let stem: String = namespace.chars().take(MAX_PREFIX_LENGTH).collect();
    let suffix: String = (0..RANDOM_CHARACTERS)
        .map(|_| fastrand::lowercase())
        .collect();
    format!("{stem}-{suffix}")
}

/// The merge patch that sets the end of `loan`, if that is unchanged.
pub fn plan_end(loan: &Value, end: Timestamp) -> Value {
    let mut patch = with_resource_version(json!({"spec": {"end": format_rfc_3339(end)}}), loan);
    // Admission would otherwise take a return to a previous end for a stale manifest.
    if let Some(text) = loan["metadata"]["annotations"][annotation::PREVIOUS_ENDS].as_str() {
        let mut previous_ends = PreviousEnds::parse(text);
        previous_ends.remove(end);
        patch["metadata"]["annotations"] =
            json!({annotation::PREVIOUS_ENDS: previous_ends.to_string()});
    }
    patch
}

/// What a Loan is waiting for, if that takes only a moment.
pub fn describe_pending_loan(object: &Value) -> Option<String> {
    let entry = LoanEntry::from_loan(&project_object(object).ok()?)?;
    entry.is_passing.then_some(entry.message)
}

/// As a Loan's spec has it.
fn format_rfc_3339(time: Timestamp) -> String {
    format!("{time:.0}")
}
