//! The edit of one object, in a file or in the cluster.

use kube::api::PatchParams;
use serde_json::Value;

use super::{
    amounts::AmountLocation,
    change::{AmountChange, KeyKind},
    gitops::predict_revert,
    try_patch,
};
use crate::{
    analysis::{
        client::{self, ApiClient, DryRun, WriteResponse},
        error::AnalysisError,
        object::{ApiKind, get_tenant},
        retry::retry_on_conflict,
    },
    api::{MANAGED_NAME, annotation},
    grant::TenantTerms,
    input::quoted,
    kubernetes::ResourceList,
};

/// An object after its edit.
pub struct EditResult {
    pub object: Value,
    /// Such as `limits.cpu 12 -> 14`. `None` if nothing had to be written.
    pub summary: Option<String>,
    /// From admission, and about a GitOps tool or an override that undoes the edit.
    pub warnings: Vec<String>,
}

/// What an error stops.
pub enum EditError {
    Object(AnalysisError),
    /// The other objects would fare no better.
    Cluster(client::ApiError),
}

impl From<AnalysisError> for EditError {
    fn from(error: AnalysisError) -> Self {
        Self::Object(error)
    }
}

impl From<client::ApiError> for EditError {
    fn from(error: client::ApiError) -> Self {
        if error.is_about_cluster() {
            Self::Cluster(error)
        } else {
            Self::Object(error.into())
        }
    }
}

/// The changes to make to each object, and how to write them.
pub struct AmountEditor<'a> {
    pub keys: KeyKind,
    pub changes: &'a [AmountChange],
    /// Whether an amount that is already set may be replaced.
    pub overwrite: bool,
    pub dry_run: DryRun,
    /// The version that the object must have.
    pub resource_version: Option<&'a str>,
    pub field_manager: &'a str,
}

impl AmountEditor<'_> {
    fn plan_patch(
        &self,
        location: AmountLocation,
        object: &Value,
        in_force: &ResourceList,
    ) -> Result<Option<Value>, AnalysisError> {
        let changes = self
            .changes
            .iter()
            .map(|change| change.to_absolute(in_force));
        location.plan_patch(
            object,
            &changes.collect::<Result<Vec<_>, _>>()?,
            self.overwrite,
        )
    }

    fn format_summary(&self, old: &ResourceList, new: &ResourceList) -> String {
        let line = |change: &AmountChange| {
            let key = &change.name;
            let [from, to] = key.readable_all([old.amount(key), new.amount(key)]);
            let shown = |of: &ResourceList, text| {
                if of.contains(key) {
                    text
                } else {
                    "unset".to_owned()
                }
            };
            format!("{key} {} -> {}", shown(old, from), shown(new, to))
        };
        self.changes.iter().map(line).collect::<Vec<_>>().join(", ")
    }

    /// Edits an object that is sent nowhere, and so has to be checked here.
    pub fn edit_offline(
        &self,
        kind: ApiKind,
        mut object: Value,
        terms: Option<&TenantTerms>,
    ) -> Result<EditResult, AnalysisError> {
        let location = AmountLocation::new(kind, self.keys);
        let old = location.read_effective(&object, terms)?;
        let Some(patch) = self.plan_patch(location, &object, &old)? else {
            return Ok(EditResult {
                object,
                summary: None,
                warnings: Vec::new(),
            });
        };
        let warnings = Vec::from_iter(predict_revert(&object, &patch));
        json_patch::merge(&mut object, &patch);
        location.validate_object(&object)?;
        // Nobody has worked the grant out again, so the stored one says nothing of a key that was
        // removed.
        let new = if terms.is_some() {
            location.read_effective(&object, terms)?
        } else {
            location.read_own_amounts(&object)?
        };
        Ok(EditResult {
            object,
            summary: Some(self.format_summary(&old, &new)),
            warnings,
        })
    }

    pub async fn edit_in_cluster(
        &self,
        client: &ApiClient,
        kind: ApiKind,
        name: &str,
        mut listed: Option<Value>,
    ) -> Result<EditResult, EditError> {
        let attempt = async || {
            let object = match listed.take() {
                Some(object) => object,
                None => client.get_object(kind, name).await?,
            };
            self.try_edit(client, kind, object).await
        };
        let mut edited = retry_on_conflict("it", attempt).await?;
        if !self.changes.is_empty() {
            edited.warnings.extend(
                describe_override(client, AmountLocation::new(kind, self.keys), name).await,
            );
        }
        Ok(edited)
    }

    /// `None` if the object has changed since it was read.
    async fn try_edit(
        &self,
        client: &ApiClient,
        kind: ApiKind,
        object: Value,
    ) -> Result<Option<EditResult>, EditError> {
        if kind == ApiKind::NAMESPACE {
            get_tenant(&object)?;
        }
        let version = &object["metadata"]["resourceVersion"];
        if let Some(requested) = self.resource_version
            && version != requested
        {
            let message =
                format!("it has changed: its resource version is {version}, not {requested:?}");
            return Err(AnalysisError::new(message).into());
        }
        if self.dry_run == DryRun::Client {
            return Ok(Some(self.edit_offline(kind, object, None)?));
        }
        let location = AmountLocation::new(kind, self.keys);
        let old = location.read_effective(&object, None)?;
        let Some(mut patch) = self.plan_patch(location, &object, &old)? else {
            return Ok(Some(EditResult {
                object,
                summary: None,
                warnings: Vec::new(),
            }));
        };
        // An ask is one string, so its patch holds only for the version that was read. So does a
        // sum, and the finding that a key is not yet set. Other patches go unconditioned, since a
        // busy tenant's version moves with every claim.
        let is_relative = self.changes.iter().any(AmountChange::is_relative);
        if kind == ApiKind::NAMESPACE
            || is_relative
            || !self.overwrite
            || self.resource_version.is_some()
        {
            patch["metadata"]["resourceVersion"] = version.clone();
        }
        let field_manager = Some(self.field_manager.to_owned());
        let params = PatchParams {
            dry_run: self.dry_run == DryRun::Server,
            field_manager,
            ..PatchParams::default()
        };
        let Some(WriteResponse {
            object: stored,
            warnings,
        }) = try_patch(client, kind, &object, &patch, &params).await?
        else {
            return Ok(None);
        };
        // A pool's status has yet to follow, while admission writes a namespace's grant along with
        // its ask.
        let new = if location == AmountLocation::Capacity {
            location.read_own_amounts(&stored)?
        } else {
            location.read_effective(&stored, None)?
        };
        Ok(Some(EditResult {
            object: stored,
            summary: Some(self.format_summary(&old, &new)),
            warnings,
        }))
    }
}

/// A warning if the `allot` object is overridden, and so will not follow the ask.
async fn describe_override(
    client: &ApiClient,
    location: AmountLocation,
    namespace: &str,
) -> Option<String> {
    let kind = match location {
        AmountLocation::Quota => ApiKind::QUOTA,
        AmountLocation::LimitRange => ApiKind::LIMIT_RANGE,
        AmountLocation::Budget | AmountLocation::Capacity => return None,
    };
    // The edit is stored, so an error here only omits the warning.
    let managed = client
        .find_visible(kind, Some(namespace), MANAGED_NAME)
        .await
        .ok()??;
    let reason = managed["metadata"]["annotations"][annotation::OVERRIDE].as_str()?;
    Some(format!(
        "this takes no effect while its {} is overridden ({}). To end that: kubectl annotate {} \
         {MANAGED_NAME} --namespace {namespace} {}-",
        kind.name,
        quoted(reason),
        kind.display_name(),
        annotation::OVERRIDE,
    ))
}
