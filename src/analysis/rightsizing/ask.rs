//! The ask that one environment should have.
//!
//! History only says which environments are candidates. What a cut leaves also covers the
//! workloads that are there now, as `allot adopt` counts them.

use serde_json::Value;

use super::{
    history::UsageHistory,
    proposal::{Cut, NoteReason, ProposedAmount, SizingNote, is_sized, is_worth_cutting},
    tenants::SizedTenant,
};
use crate::{
    admission::inventory::Inventory,
    analysis::{
        adoption::{NamespaceSurvey, with_headroom},
        client::ApiClient,
        edit::amounts::AmountLocation,
        error::AnalysisError,
        object::{ApiKind, parse_grant, project_object},
        overview::{EntryState, OverviewEntry},
        text::format_amount,
    },
    environment::Namespace,
    grant::{Grant, TenantTerms},
    kubernetes::{ResourceList, ResourceName, pod::Pod},
    quantity::Quantity,
};

/// An environment whose peak is more than this many times its mean is better off elastic.
const BURST_RATIO: u32 = 3;

/// One environment, and what it is judged by.
pub struct AskSizer<'a> {
    pub entry: &'a OverviewEntry,
    pub tenant: &'a SizedTenant,
    pub history: &'a UsageHistory,
    pub headroom: Quantity,
}

/// One budgeted key of its grant.
struct KeyUsage<'a> {
    key: &'a ResourceName,
    grant: Quantity,
    peak: Quantity,
    /// The peak with headroom.
    with_margin: Quantity,
}

impl AskSizer<'_> {
    pub async fn evaluate_environment(&self, client: &ApiClient) -> (Option<Cut>, Vec<SizingNote>) {
        let shares = self.list_key_usage();
        if let Some(objection) = self.find_skip_reason(&shares) {
            return (None, vec![objection]);
        }
        let mut notes = self.list_advice(&shares);
        match self.plan_cut(client, &shares).await {
            Ok(cut) => (cut, notes),
            Err(error) => {
                notes.push(self.build_note(NoteReason::Unreadable, error.to_string()));
                (None, notes)
            }
        }
    }

    fn list_key_usage(&self) -> Vec<KeyUsage<'_>> {
        let mut shares = Vec::new();
        for (key, figures) in self.entry.figures(&[]) {
            if !is_sized(key) {
                continue;
            }
            let statistics = self
                .history
                .environments
                .get_statistics(&self.entry.name, key);
            let peak = statistics.peak().max(figures.used.unwrap_or_default());
            shares.push(KeyUsage {
                key,
                grant: figures.granted.saturating_sub(figures.extra),
                peak,
                with_margin: with_headroom(key, peak, self.headroom),
            });
        }
        shares
    }

    /// Why its usage does not show what it needs.
    fn find_skip_reason(&self, shares: &[KeyUsage]) -> Option<SizingNote> {
        let (entry, history) = (self.entry, self.history);
        if entry.status.state == EntryState::Blocked {
            return Some(self.build_note(NoteReason::Blocked, "pods are being refused there"));
        }
        if history.blocked_namespaces.contains(entry.name.as_str()) {
            return Some(
                self.build_note(NoteReason::Blocked, "pods were refused there in the window"),
            );
        }
        if history
            .suspended
            .contains(self.tenant.published.name.as_str())
        {
            return Some(self.build_note(NoteReason::NotSettled, "it was suspended in the window"));
        }
        if !entry.overrides.is_empty() {
            return Some(self.build_note(NoteReason::NotSettled, "it is overridden"));
        }
        if !entry.status.state.is_good() {
            return Some(
                self.build_note(NoteReason::NotSettled, format!("it is {}", entry.status)),
            );
        }
        let keys = shares.iter().map(|share| share.key);
        let shortfall =
            history.describe_missing_history(&history.environments, &entry.name, keys)?;
        Some(self.build_note(NoteReason::ShortHistory, shortfall))
    }

    /// What a lower ask would not mend.
    fn list_advice(&self, shares: &[KeyUsage]) -> Vec<SizingNote> {
        if self.entry.elastic {
            return Vec::new();
        }
        let (mut tight, mut bursty) = (Vec::new(), Vec::new());
        for share in shares {
            let key = share.key;
            let mean = self
                .history
                .environments
                .get_statistics(&self.entry.name, key)
                .mean();
            let peak = format_amount(key, share.peak);
            if share.with_margin > share.grant {
                tight.push(format!(
                    "{key} peaked at {peak} of {}",
                    format_amount(key, share.grant)
                ));
            }
            if share.peak > mean.saturating_mul(BURST_RATIO) {
                let mean = format_amount(key, mean);
                bursty.push(format!("{key} averages {mean} and peaks at {peak}"));
            }
        }
        [
            (NoteReason::Tight, tight),
            (NoteReason::BetterElastic, bursty),
        ]
        .into_iter()
        .filter(|(_, parts)| !parts.is_empty())
        .map(|(reason, parts)| self.build_note(reason, parts.join(", ")))
        .collect()
    }

    async fn plan_cut(
        &self,
        client: &ApiClient,
        shares: &[KeyUsage<'_>],
    ) -> Result<Option<Cut>, AnalysisError> {
        if !shares
            .iter()
            .any(|it| is_worth_cutting(it.grant, it.with_margin))
        {
            return Ok(None);
        }
        let name = &self.entry.name;
        let namespace: Value = client.get_object(ApiKind::NAMESPACE, name).await?;
        let grant = parse_grant(&namespace)?;
        let survey = NamespaceSurvey::fetch(client, name).await?;
        if let Some(gap) = survey.gaps.first() {
            return Err(AnalysisError::new(gap));
        }
        let needs = WorkloadRequirements::from_survey(&survey, &grant);
        let mut changes: Vec<_> = shares
            .iter()
            .map(|share| needs.propose_amount(share, grant.quota.amount(share.key)))
            .filter(|amount| is_worth_cutting(amount.now, amount.proposed))
            .collect();
        if changes.is_empty() {
            return Ok(None);
        }

        let terms = self
            .tenant
            .published
            .terms
            .as_ref()
            .map_err(AnalysisError::new)?;
        keep_pairs_in_order(&mut changes, &namespace, &grant, terms);
        let freed = grant
            .quota
            .saturating_sub(&predict_quota(&namespace, &changes, terms)?);
        let freed = freed.filter(|key, _| terms.budget.contains(key));
        let tenant = self.entry.tenant.as_deref();
        Ok(Some(Cut::new(
            ApiKind::NAMESPACE,
            name,
            tenant,
            changes,
            freed,
        )))
    }

    fn build_note(&self, reason: NoteReason, message: impl Into<String>) -> SizingNote {
        SizingNote::new(ApiKind::NAMESPACE, &self.entry.name, reason, message)
    }
}

/// What the workloads that are in a namespace now call for.
struct WorkloadRequirements {
    /// With every autoscaler at its maximum and every rollout under way.
    workloads: ResourceList,
    largest_rollout: ResourceList,
    /// So that an environment that was empty can still be used.
    one_container: ResourceList,
}

impl WorkloadRequirements {
    fn from_survey(survey: &NamespaceSurvey, grant: &Grant) -> Self {
        let limit_ranges = survey.limit_ranges(grant);
        let rollouts = survey.groups.iter().map(|it| it.rollout(&limit_ranges));
        let mut bare = Inventory::default();
        bare.add_template(String::new(), Pod::of_one_container());
        Self {
            workloads: survey.compute_demand(grant).peak.with_extended_limits(),
            largest_rollout: rollouts
                .fold(ResourceList::default(), |most, it| most.max(&it))
                .with_extended_limits(),
            one_container: bare.compute_max_pod_usage(&limit_ranges),
        }
    }

    fn propose_amount(&self, share: &KeyUsage, now: Quantity) -> ProposedAmount {
        let key = share.key;
        let with_rollout = share.peak.saturating_add(self.largest_rollout.amount(key));
        let mut largest = (share.with_margin, "the peak and headroom");
        for candidate in [
            (with_rollout, "the peak and a rollout"),
            (self.workloads.amount(key), "its workloads at their most"),
            (self.one_container.amount(key), "one default container"),
        ] {
            if candidate.0 > largest.0 {
                largest = candidate;
            }
        }
        ProposedAmount {
            resource: key.clone(),
            now,
            peak: Some(share.peak),
            proposed: with_headroom(key, largest.0, 1.into()),
            basis: largest.1,
        }
    }
}

/// Names the other side of a pair where a cut would otherwise be invalid, or would change a limit
/// by accident. A side that rightly follows by itself stays unnamed, and goes on following.
fn keep_pairs_in_order(
    changes: &mut Vec<ProposedAmount>,
    namespace: &Value,
    grant: &Grant,
    terms: &TenantTerms,
) {
    let mut partners = Vec::new();
    for change in changes.iter() {
        let key = &change.resource;
        let Some(partner) = key.partner().filter(|it| grant.quota.contains(it)) else {
            continue;
        };
        if changes.iter().any(|other| other.resource == partner) {
            continue;
        }
        let now = grant.quota.amount(&partner);
        let requested = if key.is_limit() || key.is_extended() {
            now.min(change.proposed)
        } else {
            now
        };
        let alone = predict_quota(namespace, std::slice::from_ref(change), terms);
        if !alone.is_ok_and(|quota| quota.amount(&partner) == requested) {
            partners.push(ProposedAmount {
                resource: partner,
                now,
                peak: None,
                proposed: requested,
                basis: "the other side of its pair",
            });
        }
    }
    changes.append(&mut partners);
}

/// The quota that the namespace would be granted.
fn predict_quota(
    namespace: &Value,
    amounts: &[ProposedAmount],
    terms: &TenantTerms,
) -> Result<ResourceList, AnalysisError> {
    let changes: Vec<_> = amounts.iter().map(ProposedAmount::to_change).collect();
    let mut edited = namespace.clone();
    if let Some(patch) = AmountLocation::Quota.plan_patch(namespace, &changes, true)? {
        json_patch::merge(&mut edited, &patch);
    }
    let resolved = terms.resolve(&project_object::<Namespace>(&edited)?.ask);
    Ok(resolved
        .map_err(|it| AnalysisError::new(it.problems))?
        .grant
        .quota)
}
