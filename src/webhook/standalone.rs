//! The same reviews with no cluster: this plays the API server's part, and stores in memory what
//! they admit.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use json_patch::Patch;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{
    charge::{ChargeRules, ChargedKind},
    error::ReviewError,
    handler::AdmissionHandler,
    review::{MalformedReview, Operation, Phase, Review, Webhook},
};
use crate::{
    admission::Verdict,
    cluster::{Error, Memory, wire},
    environment::Namespace,
    ledger::{Account, Identity, Loan},
    quota::ManagedQuota,
    snapshot::{Id, Kind, Object, Variant},
};

/// What the API server allows a webhook by default.
const DEFAULT_REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// A [`AdmissionHandler`] and the memory that it reads.
pub struct StandaloneWebhook {
    reviewer: AdmissionHandler,
    memory: Arc<Memory>,
}

impl StandaloneWebhook {
    /// `memory` must be the reviewer's cluster.
    pub fn new(reviewer: AdmissionHandler, memory: Arc<Memory>) -> Self {
        Self { reviewer, memory }
    }

    /// Creates an object as an admin would, and returns the verdict on that.
    pub async fn create(&self, object: &Value) -> Result<Verdict, MalformedReview> {
        let group = object["apiVersion"]
            .as_str()
            .and_then(|version| Some(version.split_once('/')?.0));
        let request = json!({
            "uid": "", "kind": {"group": group.unwrap_or_default(), "kind": object["kind"]},
            "operation": "CREATE",
            "namespace": object["metadata"]["namespace"].as_str().unwrap_or_default(),
            "object": object,
        });
        let body = json!({"apiVersion": "admission.k8s.io/v1", "request": request}).to_string();
        let review = Review::parse(body.as_bytes())?;
        let verdict = self
            .reviewer
            .handle_review(Phase::Validate, &review, DEFAULT_REVIEW_TIMEOUT)
            .await
            .verdict;
        if verdict.code().is_none() {
            self.store(&review)
                .await
                .map_err(|error| MalformedReview(error.to_string()))?;
        }
        Ok(verdict)
    }

    /// Charges a pod or a claim to its quota if it fits, as Kubernetes would, or gives that back.
    fn charge(&self, review: &Review<'_>, kind: ChargedKind) {
        let now = self.reviewer.context.clock.now();
        let rules = ChargeRules::default();
        let freed = match review.get_object() {
            Ok(json) if review.operation == Operation::Delete => {
                kind.compute_usage(json, now, &rules)
            }
            _ => None,
        };
        let cost = kind.compute_growth(review, now, &rules).unwrap_or_default();
        let id = Id::managed(Kind::ResourceQuota, &SmolStr::from(&*review.namespace));
        // Nothing is charged if the quota is missing or `cost` exceeds what it has left.
        let _ = self.memory.update(&id, |stored| {
            let quota = stored.and_then(ManagedQuota::of).ok_or(Error::CONFLICT)?;
            let cost = cost
                .without_zeros()
                .filter(|key, _| quota.enforced.contains(key));
            if !quota.enforced.minus(&quota.used).covers(&cost) {
                return Err(Error::CONFLICT);
            }
            let used = quota
                .used
                .plus(&cost)
                .saturating_sub(&freed.unwrap_or_default());
            Ok(Some(
                ManagedQuota {
                    used,
                    ..ManagedQuota::clone(quota)
                }
                .into(),
            ))
        });
    }

    /// Stores the outcome of an admitted request.
    async fn store(&self, review: &Review<'_>) -> Result<(), ReviewError> {
        if let Some(kind) = ChargedKind::from_group_kind(&review.kind.group, &review.kind.kind) {
            self.charge(review, kind);
            return Ok(());
        }
        let group = if review.kind.group.is_empty() {
            "v1".into()
        } else {
            format!("{}/v1", review.kind.group)
        };
        let Some(kind) = Kind::of(&group, &review.kind.kind) else {
            return Ok(());
        };
        let mut json: Value = serde_json::from_str(review.get_object()?)?;
        let patch = match (kind, review.operation) {
            (Kind::Namespace, _) => self.reviewer.namespace_mutator.mutate(review).await?.patch,
            (Kind::Loan, Operation::Create | Operation::Update) => {
                self.reviewer.loans.mutate(review).await?.patch
            }
            _ => Patch::default(),
        };
        json_patch::patch(&mut json, &patch)
            .map_err(<serde_json::Error as serde::de::Error>::custom)?;
        if let Some(fields) = json.as_object_mut()
            && kind != Kind::Node
        {
            fields.remove("status");
        }
        let new = wire::parse_object(kind, &json.to_string())?;
        let now = self.reviewer.context.clock.now();
        let stored = self
            .memory
            .update(&new.id(), |old| match (review.operation, old) {
                (Operation::Delete, _) => Ok(None),
                (Operation::Create, Some(_)) if kind != Kind::CapacityPool => Err(Error::CONFLICT),
                _ => Ok(Some(carry_over_server_fields(new.clone(), old, now))),
            });
        // Like the API server, it admits a second create of one name, and then does not store it.
        stored.map(drop).or(Ok(()))
    }
}

/// `new` with what the API server keeps from the object before it, or gives a new one.
fn carry_over_server_fields(mut new: Object, old: Option<&Object>, now: jiff::Timestamp) -> Object {
    match &mut new {
        Object::Account(account) => {
            let account = Arc::make_mut(account);
            if let Some(old) = old.and_then(Account::of) {
                account.meta = old.meta.clone();
                account.generation = old.generation + 1;
                account.stored = old.stored.clone();
                account.report = old.report.clone();
                account.set_supply(old.stored.supply.clone());
            } else {
                account.meta = Identity {
                    created: now,
                    ..account.meta.clone()
                };
                account.generation = 1;
            }
        }
        Object::Loan(loan) => {
            let (loan, old) = (Arc::make_mut(loan), old.and_then(Loan::of));
            loan.meta.created = old.map_or(now, |old| old.meta.created);
            loan.generation = old.map_or(1, |old| old.generation + 1);
            loan.status = old.map(|old| old.status.clone()).unwrap_or_default();
        }
        Object::Namespace(namespace) => {
            Arc::make_mut(namespace).id.created = old
                .and_then(Namespace::of)
                .map_or(now, |old| old.id.created);
        }
        Object::Quota(_)
        | Object::Limits(_)
        | Object::Node(_)
        | Object::DeviceClass(_)
        | Object::ResourceSlice(_)
        | Object::Rbac(_) => {}
    }
    new
}

#[async_trait]
impl Webhook for StandaloneWebhook {
    async fn review(
        &self,
        phase: Phase,
        body: &[u8],
        time_left: Duration,
    ) -> Result<Vec<u8>, MalformedReview> {
        let review = Review::parse(body)?;
        let answer = self.reviewer.handle_review(phase, &review, time_left).await;
        if phase == Phase::Validate && answer.verdict.code().is_none() && !review.dry_run {
            self.store(&review)
                .await
                .map_err(|error| MalformedReview(error.to_string()))?;
        }
        Ok(answer.encode(&review))
    }
}
