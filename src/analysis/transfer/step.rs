//! One half of a move: the new ask of one environment, or the new budget of one tenant.

use serde_json::{Value, json};

use crate::{
    analysis::{
        client::{self, ApiClient, WriteResponse},
        edit::{
            amounts::AmountLocation,
            change::{AmountChange, KeyKind},
            gitops, with_resource_version,
        },
        error::AnalysisError,
        object::{ApiKind, get_name, parse_grant},
        published_tenant::PublishedTenant,
    },
    kubernetes::ResourceList,
};

/// An edit, worked out from the object as it was read.
pub struct TransferStep {
    pub kind: ApiKind,
    pub before: Value,
    patch: Value,
    /// Such as `limits.cpu 4 -> 2`.
    pub summary: String,
}

impl TransferStep {
    /// Adds `shift`, which may be negative, to what the namespace is granted or the tenant budgets.
    pub fn plan(kind: ApiKind, before: Value, shift: &ResourceList) -> Result<Self, AnalysisError> {
        let (name, has) = (get_name(&before), amounts_of(kind, &before)?);
        let (mut changes, mut summary) = (Vec::new(), Vec::new());
        for (key, amount) in shift.iter() {
            let what = if kind == ApiKind::TENANT {
                "budget"
            } else {
                "quota"
            };
            let old = has.get(key).ok_or_else(|| {
                AnalysisError::new(format!("{name} has no {what} for {key} to change"))
            })?;
            let new = old
                .checked_add(amount)
                .ok_or_else(|| AnalysisError::new(format!("{key} of {name} would be too large")))?;
            if new.is_negative() {
                let [old, _] = key.readable_all([old, old.saturating_sub(new)]);
                return Err(AnalysisError::new(format!("{name} has only {old} {key}")));
            }
            changes.push(AmountChange::set(key, new));
            let [old, new] = key.readable_all([old, new]);
            summary.push(format!("{key} {old} -> {new}"));
        }
        let patch =
            AmountLocation::new(kind, KeyKind::Quota).plan_patch(&before, &changes, true)?;
        Ok(Self {
            kind,
            patch: patch.unwrap_or_else(|| json!({})),
            summary: summary.join(", "),
            before,
        })
    }

    pub fn name(&self) -> &str {
        get_name(&self.before)
    }

    /// What the object had before.
    pub fn get_previous_amounts(&self) -> Result<ResourceList, AnalysisError> {
        amounts_of(self.kind, &self.before)
    }

    /// Whether the object has the amounts, as they are written, that this step gives it.
    pub fn is_stored_in(&self, object: &Value) -> bool {
        let mut edited = self.before.clone();
        json_patch::merge(&mut edited, &self.patch);
        let written = |object| {
            AmountLocation::new(self.kind, KeyKind::Quota)
                .read_written(object)
                .ok()
        };
        written(&edited) == written(object)
    }

    /// Makes it write again what `taken` replaced, so that a key which came from a default goes
    /// back to following that.
    pub fn restore(&mut self, taken: &Self) {
        self.patch = invert_patch(&taken.patch, &taken.before);
    }

    /// A warning if a GitOps tool will revert it.
    pub fn predict_revert(&self) -> Option<String> {
        gitops::predict_revert(&self.before, &self.patch)
    }

    /// Writes the edit, unless the object has changed since it was read.
    pub async fn send(
        &self,
        client: &ApiClient,
        dry_run: bool,
    ) -> Result<WriteResponse, client::ApiError> {
        let patch = with_resource_version(self.patch.clone(), &self.before);
        client
            .patch_object(
                self.kind,
                self.name(),
                &patch,
                &client::patch_params(dry_run),
            )
            .await
    }
}

fn amounts_of(kind: ApiKind, object: &Value) -> Result<ResourceList, AnalysisError> {
    if kind == ApiKind::TENANT {
        Ok(PublishedTenant::from_object(object)?.budget())
    } else {
        Ok(parse_grant(object)?.quota)
    }
}

/// The merge patch that puts back what `patch` changes in `object`.
fn invert_patch(patch: &Value, object: &Value) -> Value {
    match patch {
        Value::Object(fields) => {
            let each = fields
                .iter()
                .map(|(key, inner)| (key.clone(), invert_patch(inner, &object[key])));
            Value::Object(each.collect())
        }
        _ => object.clone(),
    }
}
