//! From what a namespace runs to its ask, and to whether it should join with that.

use serde::Serialize;

use super::{
    draft::{AskDraft, SourcedAmount, ValueSource},
    review::ImpactReview,
};
use crate::{
    admission::{
        Refusal,
        inventory::NamespaceContents,
        namespace::{NamespaceFacts, NamespaceRequest, ResolvedGrant, evaluate_namespace},
    },
    analysis::{
        HOME_NAMESPACE,
        error::AnalysisError,
        limit_ask::{LimitKey, LimitValues},
    },
    environment::{Environment, Namespace},
    grant::{Ask, Resolved},
    kubernetes::ResourceList,
    ledger::Account,
};

/// One value of an ask.
#[derive(Serialize)]
pub struct AskRow {
    pub key: String,
    pub amount: String,
    pub basis: String,
}

#[derive(Serialize)]
pub struct AdoptionPlan {
    /// `rows` has its values.
    #[serde(skip)]
    pub ask: Ask,
    pub rows: Vec<AskRow>,
    /// The grant's quota, and the extra that it would hold at once.
    pub granted: ResourceList,
    /// Why the webhook would refuse the join, which `--force` cannot change.
    pub refusals: Vec<String>,
    /// Why it joins only with `--force`.
    pub risks: Vec<String>,
    pub warnings: Vec<String>,
}

impl AdoptionPlan {
    /// Whether to write it. `force` accepts the risks, and not the refusals.
    pub fn may_proceed(&self, force: bool) -> bool {
        self.refusals.is_empty() && (self.risks.is_empty() || force)
    }

    /// `chosen` are the values of `--limit-range`.
    pub fn new(
        mut draft: AskDraft<'_>,
        chosen: &LimitValues,
        namespace: Namespace,
        tenant: &Account,
    ) -> Result<Self, AnalysisError> {
        for (key, amount) in chosen {
            draft.no_limit_range = false;
            draft.limits.insert(
                key.clone(),
                SourcedAmount {
                    amount: *amount,
                    basis: ValueSource::Flag,
                },
            );
        }
        draft.take_over_quotas();
        // The quota's keys decide which defaults there are, and the defaults decide what pods cost.
        let unfitted = draft.size_quota()?;
        draft.fit_limit_range(&unfitted);
        let mut resolved = draft.size_quota()?;

        let mut risks = Vec::new();
        let stranded = draft.survey.find_stranded(&resolved.grant);
        if !stranded.is_empty()
            && let Some(bare) = without_limit_range(&draft)
        {
            risks.push(format!(
                "no LimitRange fits ({stranded}), so it asks for none, and pods must state \
                     their own limits"
            ));
            (draft, resolved) = bare;
        }
        let review = ImpactReview::new(&draft, &unfitted, &resolved);
        risks.extend(review.risks());
        let warnings = review.warnings();
        // The webhook refuses a built-in limit for running containers, so `--force` names it in the ask.
        for unchosen in draft
            .survey
            .find_unchosen_limits(&resolved.grant, &resolved)
        {
            let value = SourcedAmount {
                amount: unchosen.limit,
                basis: ValueSource::Force,
            };
            draft
                .limits
                .insert(LimitKey::default_limit(&unchosen.resource), value);
        }
        let ask = draft.ask()?;
        let refusals = list_refusals(&draft, &ask, namespace, tenant);
        let extra = resolved
            .grant
            .extra_in(&draft.survey.inventory.used().with_extended_limits());
        Ok(Self {
            ask,
            rows: list_rows(&draft),
            granted: resolved.grant.quota.plus(&extra),
            refusals,
            risks,
            warnings,
        })
    }
}

/// Why the namespace cannot join whatever it asks for, if it cannot.
pub fn find_barrier(namespace: &Namespace, tenant: &Account) -> Option<Refusal> {
    let request = NamespaceRequest {
        name: namespace.name(),
        tenant: Some(tenant.name()),
        ask: &Ask::default(),
        old: None,
    };
    request
        .list_unconditional_refusals(HOME_NAMESPACE)
        .into_iter()
        .next()
}

/// What the judge has against the join. The budget is weighed for all namespaces together.
fn list_refusals(
    draft: &AskDraft<'_>,
    ask: &Ask,
    namespace: Namespace,
    tenant: &Account,
) -> Vec<String> {
    let old = Environment::new(namespace.into(), None);
    let request = NamespaceRequest {
        name: old.namespace.name(),
        tenant: Some(tenant.name()),
        ask,
        old: Some(&old),
    };
    let offer = ResolvedGrant::new(draft.terms, ask);
    let contents = NamespaceContents {
        inventory: draft.survey.inventory.clone(),
        own: draft.survey.own.clone(),
    };
    let facts = NamespaceFacts {
        home: HOME_NAMESPACE,
        tenant: Some(tenant),
        offer: Some(&offer),
        contents: Some(&contents),
        ..NamespaceFacts::default()
    };
    evaluate_namespace(request, facts)
        .verdict
        .refusals
        .iter()
        .map(ToString::to_string)
        .collect()
}

/// The same draft with `allot.dev/limit-range: none`, if that strands nothing.
fn without_limit_range<'a>(draft: &AskDraft<'a>) -> Option<(AskDraft<'a>, Resolved)> {
    let mut bare = draft.clone();
    bare.limits.clear();
    bare.no_limit_range = true;
    let resolved = bare.size_quota().ok()?;
    bare.survey
        .find_stranded(&resolved.grant)
        .is_empty()
        .then_some((bare, resolved))
}

fn list_rows(draft: &AskDraft<'_>) -> Vec<AskRow> {
    let row = |key, value: &SourcedAmount| AskRow {
        key,
        amount: value.amount.to_string(),
        basis: value.basis.to_string(),
    };
    let mut rows: Vec<_> = draft
        .quota
        .iter()
        .map(|(key, value)| row(key.to_string(), value))
        .collect();
    rows.extend(
        draft
            .limits
            .iter()
            .map(|(key, value)| row(key.to_string(), value)),
    );
    if draft.no_limit_range {
        let was_asked = draft.found.limit_range == draft.ask().ok().and_then(|ask| ask.limit_range);
        let basis = if was_asked {
            ValueSource::Annotation.to_string()
        } else {
            ValueSource::Force.to_string()
        };
        rows.push(AskRow {
            key: "limit-range".to_owned(),
            amount: "none".to_owned(),
            basis,
        });
    }
    rows
}
