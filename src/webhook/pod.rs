//! Pods, volume claims, device claims and resizes: the gate of a new environment, the
//! ResourceClaims that a pod names, and the raise of an elastic quota.
//!
//! Kubernetes checks the quota right after validation, and does all the refusing, in the words that
//! operators look for. Validation only raises the quota first. What fits the current quota is
//! admitted even after an error or at the deadline.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{
    charge::{ChargeRules, ChargedKind},
    error::ReviewError,
    review::{Operation, Review, ReviewResponse},
};
use crate::{
    admission::{
        EnvironmentState, Refusal, RetryReason, Verb, Verdict, Warning,
        overdue_claims::{ChargedClaim, OverdueClaim, find_overdue_claims},
    },
    api::State,
    cluster::{Deadline, Error, Lookup, wire::Parts, workloads},
    environment::Environment,
    kubernetes::{device::DeviceClaim, is_label_name, pod::Pod},
    ledger::{AccountId, DeviceClass},
    protocol::{Context, ScaleOutcome},
    quota::ManagedQuota,
};

/// Handles pods, and the other objects that a quota is charged for.
pub(super) struct PodHandler {
    pub context: Arc<Context>,
}

impl PodHandler {
    /// Keeps what a quota bounds out of a new environment until that quota is in force.
    ///
    /// It never admits a pod, even if the quota exists by now. The API server applied LimitRange
    /// defaults before this call, so only a retry is sure to get them.
    pub(super) async fn gate_pending_environment(
        &self,
        review: &Review<'_>,
    ) -> Result<ReviewResponse, ReviewError> {
        let namespace = SmolStr::from(&*review.namespace);
        let cached = self
            .context
            .cache
            .read()
            .environment(&namespace)
            .filter(|it| it.namespace.pending.is_some());
        let now = self.context.clock.now();
        let waited = cached.as_ref().map_or(0, |it| {
            now.duration_since(it.namespace.id.created).as_secs()
        });
        let is_quota_pending = cached.is_some_and(|it| find_blocking_state(&it).is_none());
        let obstacle = if is_quota_pending || !is_label_name(&namespace) {
            None
        } else {
            self.context
                .reader
                .fetch_environment(&namespace)
                .await?
                .as_ref()
                .and_then(find_blocking_state)
        };
        Ok(ReviewResponse::from(match obstacle {
            None => Refusal::Undecided(RetryReason::Gate { namespace, waited }).into(),
            // So that the rest of an apply, which may create the Tenant, goes through. But a
            // ResourceClaim that got in would give its devices to any later pod, whatever the
            // quota.
            Some((_, EnvironmentState::TenantMissing))
                if !matches!(&*review.kind.kind, "Pod" | "ResourceClaim") =>
            {
                Verdict::default()
            }
            Some((tenant, state)) => Refusal::Gated {
                namespace,
                tenant,
                state,
            }
            .into(),
        }))
    }

    /// Admits a pod whose ResourceClaims cannot be read by `deadline`.
    pub(super) async fn validate(
        &self,
        review: &Review<'_>,
        kind: ChargedKind,
        deadline: Deadline,
    ) -> ReviewResponse {
        let namespace = SmolStr::from(&*review.namespace);
        let claim_names = match kind {
            ChargedKind::Pod => parse_shared_claim_names(review).unwrap_or_default(),
            ChargedKind::VolumeClaim | ChargedKind::DeviceClaim => Vec::new(),
        };
        if !claim_names.is_empty() {
            let reads = futures::future::try_join(
                self.fetch_overdue_claims(&namespace),
                self.context.api.fetch_namespace(&namespace),
            );
            let Some(Ok((overdue_claims, Some(stored)))) =
                deadline.run(&*self.context.clock, reads).await
            else {
                return ReviewResponse::default();
            };
            if let Some(claim) = overdue_claims
                .iter()
                .find(|it| claim_names.contains(&it.name))
            {
                return Verdict::from(Refusal::InsufficientQuota(claim.to_string())).into();
            }
            // The API server sends such a pod from a fixed environment too.
            if !stored.has_elastic_label {
                return ReviewResponse::default();
            }
        }
        self.raise_quota(review, namespace, kind, deadline)
            .await
            .into()
    }

    async fn fetch_overdue_claims(&self, namespace: &SmolStr) -> Result<Vec<OverdueClaim>, Error> {
        let quota = self
            .context
            .api
            .fetch_managed::<ManagedQuota>(namespace)
            .await?;
        let has_overdue_loan =
            |quota: &ManagedQuota| quota.loans.iter().any(|it| !it.overdue.is_empty());
        let Some(quota) = quota.filter(|quota| has_overdue_loan(quota)) else {
            return Ok(Vec::new());
        };
        let mut claims = Vec::new();
        let add_claim = |Parts { metadata, spec, .. }: Parts<DeviceClaim>| {
            let created = metadata.creation_timestamp.unwrap_or_default();
            claims.push(ChargedClaim {
                creation_order: (created, metadata.version()),
                name: metadata.name,
                usage: spec.usage(),
            });
        };
        let lookup = Lookup::DeviceClaims { namespace };
        workloads::each(&*self.context.cluster, lookup, add_claim).await?;
        Ok(find_overdue_claims(&quota, claims))
    }

    /// At `deadline`, admits what fits the current quota and tells the client to retry otherwise.
    async fn raise_quota(
        &self,
        review: &Review<'_>,
        namespace: SmolStr,
        kind: ChargedKind,
        deadline: Deadline,
    ) -> Verdict {
        let context = &self.context;
        let rules = self.fetch_charge_rules(review, kind, deadline).await;
        let (Some(cost), true) = (
            kind.compute_growth(review, context.clock.now(), &rules),
            is_label_name(&namespace),
        ) else {
            return Verdict::default();
        };
        let mut verdict = Verdict::default();
        if review.dry_run {
            if !context.scaler.fits_at_present(&namespace, &cost) {
                verdict.warn(&Warning::DryRun);
            }
            return verdict;
        }
        let work = async {
            let admission = context.scaler.grow_for(&namespace, &cost).await;
            if let Err(Error::Requeue(reason)) = admission {
                context.metrics.count_requeue("Review", reason.as_str());
                tracing::debug!(
                    reason = reason.as_str(),
                    "the quota was not raised: {reason}"
                );
            }
            let admission = admission.ok()?;
            Some(self.build_warning(review, &namespace, admission).await)
        };
        match deadline.run(&*context.clock, work).await.flatten() {
            Some(Some(warning)) => verdict.warn(&warning),
            Some(None) => {}
            None if context.scaler.fits_at_present(&namespace, &cost) => {}
            None => verdict = Refusal::Undecided(RetryReason::Growing(namespace)).into(),
        }
        verdict
    }

    /// Every release charges a new pod and a volume claim alike, so those wait for no request.
    async fn fetch_charge_rules(
        &self,
        review: &Review<'_>,
        kind: ChargedKind,
        deadline: Deadline,
    ) -> ChargeRules {
        let mut rules = ChargeRules::default();
        if let (ChargedKind::DeviceClaim, _) | (ChargedKind::Pod, Operation::Update) =
            (kind, review.operation)
        {
            let version = self.context.cluster.fetch_server_version();
            rules.server_version = deadline
                .run(&*self.context.clock, version)
                .await
                .unwrap_or_default();
        }
        if rules.server_version.charges_claims_to_extended_resources() {
            let objects = self.context.cache.read();
            let classes = objects.all::<DeviceClass>();
            rules.charged_pairs = classes.filter_map(|class| class.get_pair()).collect();
        }
        rules
    }

    async fn build_warning(
        &self,
        review: &Review<'_>,
        namespace: &SmolStr,
        admission: ScaleOutcome,
    ) -> Option<Warning> {
        match admission {
            ScaleOutcome::Fits => None,
            ScaleOutcome::AtCeiling(needs, max) => Some(Warning::AtCeiling { needs, max }),
            ScaleOutcome::Blocked(why) => Some(Warning::RaiseBlocked(why)),
            ScaleOutcome::Suspended(by) => Some(Warning::Suspended(by)),
            ScaleOutcome::TenantShort(needs, shortage, lender) => {
                let tenant = self
                    .context
                    .cache
                    .read()
                    .environment(namespace)?
                    .namespace
                    .tenant
                    .clone()?;
                let may_see_budget = self
                    .context
                    .cluster
                    .allows(
                        &review.user_info,
                        Verb::Use,
                        &AccountId::Tenant(tenant.clone()),
                    )
                    .await
                    == Ok(true);
                Some(Warning::NoExtra {
                    tenant,
                    keys: needs.names().cloned().collect(),
                    shortage: if may_see_budget { shortage } else { None },
                    lender,
                })
            }
        }
    }
}

/// The ResourceClaims that a new pod names. `None` for an update, or a pod that cannot be parsed.
fn parse_shared_claim_names(review: &Review<'_>) -> Option<Vec<SmolStr>> {
    let json = review.get_object().ok()?;
    // Most pods have none, and are spared a second parse.
    if review.operation != Operation::Create || !json.contains("\"resourceClaimName\"") {
        return None;
    }
    let pod: Parts<Pod> = serde_json::from_str(json).ok()?;
    Some(pod.spec.get_shared_claim_names().cloned().collect())
}

/// The environment's tenant, and why no quota is on the way, if none is.
fn find_blocking_state(environment: &Environment) -> Option<(SmolStr, EnvironmentState)> {
    environment.namespace.pending?;
    let state = environment.state()?;
    match state.to_state() {
        State::Waiting | State::Failed => Some((environment.namespace.tenant.clone()?, state)),
        State::Configuring | State::Configured => None,
    }
}
