//! Makes the cuts, each through admission and only if its amounts are still those that were judged.

use std::collections::HashSet;

use serde_json::Value;

use super::proposal::{Cut, ProposedAmount};
use crate::analysis::{
    client::ApiClient,
    edit::{amounts::AmountLocation, change::KeyKind, update_object},
    error::AnalysisError,
    object::ApiKind,
};

/// Tries each cut in order, and passes its warnings or its error to `on_result`.
pub async fn apply_cuts(
    client: &ApiClient,
    cuts: &[Cut],
    mut on_result: impl FnMut(&Cut, Result<Vec<String>, AnalysisError>),
) {
    let progress = client.start_progress("applying", cuts.len());
    // The tenants whose new budgets depend on a cut that failed.
    let mut skipped_tenants = HashSet::new();
    for cut in cuts {
        let result = if cut.kind == ApiKind::TENANT && skipped_tenants.contains(&cut.name) {
            Err(AnalysisError::new(
                "it stays, since a cut below it was not made",
            ))
        } else {
            apply_cut(client, cut).await
        };
        if result.is_err() {
            skipped_tenants.extend(&cut.freed_in);
        }
        on_result(cut, result);
        progress.advance();
    }
}

async fn apply_cut(client: &ApiClient, cut: &Cut) -> Result<Vec<String>, AnalysisError> {
    let location = AmountLocation::new(cut.kind, KeyKind::Quota);
    let changes: Vec<_> = cut.changes.iter().map(ProposedAmount::to_change).collect();
    let plan = |object: &Value| {
        let in_force = location.read_effective(object, None)?;
        let has_changed = |it: &&ProposedAmount| in_force.amount(&it.resource) != it.now;
        match cut.changes.iter().find(has_changed) {
            Some(ProposedAmount { resource, .. }) => Err(AnalysisError::new(format!(
                "{resource} was changed since it was judged"
            ))),
            None => location.plan_patch(object, &changes, true),
        }
    };
    let patched = update_object(client, (cut.kind, &cut.name), "it", plan).await?;
    Ok(patched.map(|it| it.warnings).unwrap_or_default())
}
