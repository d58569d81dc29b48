//! Lowers asks and budgets to what the peak of a window calls for.
//!
//! It only ever lowers. Where usage may not show what is needed, it says why and cuts nothing.

pub mod apply;
mod ask;
mod budget;
mod history;
pub mod proposal;
mod tenants;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use self::{ask::AskSizer, budget::BudgetSizer, history::UsageHistory, proposal::Proposal};
use super::{
    client::{ApiClient, MAX_CONCURRENT_REQUESTS},
    error::AnalysisError,
    object::ApiKind,
    overview,
    prometheus::{Prometheus, STEP, TimeRange},
};
use crate::quantity::Quantity;

pub struct RightsizingOptions<'a> {
    /// Only this tenant and those below it.
    pub tenant: Option<&'a str>,
    /// A multiple of [`STEP`].
    pub window_seconds: i64,
    /// The factor by which the peak is raised.
    pub headroom: Quantity,
    /// Whether to lower only asks.
    pub keep_budgets: bool,
}

/// Reads the history and the cluster, and writes nothing.
pub async fn propose_cuts(
    client: &ApiClient,
    prometheus: &Prometheus,
    options: &RightsizingOptions<'_>,
) -> Result<Proposal, AnalysisError> {
    if let Some(name) = options.tenant {
        // A typo should not cost the wait for the history.
        client.get_object::<Value>(ApiKind::TENANT, name).await?;
    }
    // The window takes in the step that is under way.
    let end = TimeRange::floor(Timestamp::now()) + STEP;
    let start = end - options.window_seconds;
    let history = &UsageHistory::fetch(prometheus, TimeRange { start, end }).await?;
    // That may have taken minutes, so the cluster is read after it.
    let overview = &overview::fetch_overview(client, options.tenant).await?;
    let tenants = tenants::fetch_tenants(client, overview).await?;
    // An environment whose Tenant does not exist has no budget to give back to.
    let sizings = overview.environments.iter().filter_map(|entry| {
        Some(AskSizer {
            entry,
            tenant: tenants.get(entry.tenant.as_ref()?)?,
            history,
            headroom: options.headroom,
        })
    });
    let progress = client.start_progress("reading workloads", sizings.clone().count());
    let mut verdicts = stream::iter(sizings)
        .map(async |sizing| sizing.evaluate_environment(client).await)
        .buffered(MAX_CONCURRENT_REQUESTS);
    let mut proposal = Proposal::default();
    while let Some((cut, notes)) = verdicts.next().await {
        proposal.cuts.extend(cut);
        proposal.notes.extend(notes);
        progress.advance();
    }
    if !options.keep_budgets {
        let budgets = BudgetSizer {
            overview,
            tenants: &tenants,
            history,
            headroom: options.headroom,
        };
        budgets.add_cuts(&mut proposal);
    }
    proposal.notes.sort_by_key(|note| note.reason);
    Ok(proposal)
}
