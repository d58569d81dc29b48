//! The requests that write, and the warnings that come back with them.

use kube::api::{Patch, PatchParams, PostParams};
use serde_json::Value;

use super::{ApiClient, ApiError};
use crate::analysis::object::ApiKind;

/// Who the cluster records as having set a field, unless the user says otherwise.
pub const FIELD_MANAGER: &str = "allot-cli";

/// Whether a write is stored, only computed, or only sent for admission's verdict.
#[derive(Clone, Copy, PartialEq)]
pub enum DryRun {
    None,
    Client,
    Server,
}

/// A write's result.
pub struct WriteResponse {
    pub object: Value,
    pub warnings: Vec<String>,
}

impl ApiClient {
    /// Creates an object that belongs to no namespace.
    pub async fn create_object(
        &self,
        kind: ApiKind,
        object: &Value,
        dry_run: bool,
    ) -> Result<WriteResponse, ApiError> {
        let params = PostParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.to_owned()),
        };
        let request = kind
            .build_request(None)
            .create(&params, object.to_string().into());
        let (object, warnings) = self.send_request(kind, request).await?;
        Ok(WriteResponse { object, warnings })
    }

    /// Sends a JSON merge patch to an object that was read before.
    pub async fn patch_object(
        &self,
        kind: ApiKind,
        name: &str,
        patch: &Value,
        params: &PatchParams,
    ) -> Result<WriteResponse, ApiError> {
        let (object, warnings) = self
            .send_request(
                kind,
                kind.build_request(None)
                    .patch(name, params, &Patch::Merge(patch)),
            )
            .await?;
        Ok(WriteResponse { object, warnings })
    }
}

/// The settings of a patch.
pub fn patch_params(dry_run: bool) -> PatchParams {
    PatchParams {
        dry_run,
        field_manager: Some(FIELD_MANAGER.to_owned()),
        ..PatchParams::default()
    }
}
