//! Judges manifests as the webhook would if they were applied to an empty cluster.
//!
//! The result depends on what the files hold, and not on their order: pools come first, then
//! tenants, environments, loans and what is in environments, each sorted. Every verdict and its wording come from
//! [`crate::judge`].

mod accounts;
mod contents;
mod environments;
pub mod export;
mod finding;
mod hooks;
mod index;
mod loans;
mod other_kinds;
mod result;
mod typos;

use super::object::format_suggestion;
use crate::manifest::{self, Manifests, Source};

pub use finding::{CheckFinding, Severity};
pub use result::{CheckResult, CheckedEnvironment, CheckedLoan, CheckedPool, CheckedTenant};

/// Judges `manifests`, whose errors become findings. Objects that name no namespace are put in
/// `default_namespace`.
pub fn check_manifests(manifests: Manifests, default_namespace: Option<&str>) -> CheckResult {
    let Manifests {
        mut objects,
        errors,
    } = manifests;
    if let Some(namespace) = default_namespace {
        for metadata in objects
            .iter_mut()
            .filter_map(|object| object.value.get_mut("metadata")?.as_object_mut())
        {
            if metadata
                .get("namespace")
                .is_none_or(|named| named.is_null() || named == "")
            {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
    }
    let mut result = CheckResult::from_objects(&objects);
    result
        .findings
        .extend(errors.into_iter().map(CheckFinding::from));
    result
        .findings
        .extend(default_namespace.and_then(|name| unknown_environment(name, &result)));
    result.findings.sort_by(|a, b| a.at.cmp(&b.at));
    result
}

/// What `--namespace` sends anywhere but to an environment would pass without being judged.
fn unknown_environment(name: &str, result: &CheckResult) -> Option<CheckFinding> {
    let known = || {
        result
            .environments
            .iter()
            .map(|environment| environment.name.as_str())
    };
    if known().any(|known| known == name) {
        return None;
    }
    let hint = format_suggestion(name, known());
    let message =
        format!("--namespace: the files hold no namespace {name:?} that has a tenant{hint}");
    Some(
        manifest::Error {
            at: Source {
                file: "<flags>".into(),
                line: None,
            },
            message,
        }
        .into(),
    )
}
