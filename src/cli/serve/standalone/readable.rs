//! Answers for a person. A review with `"readable": true` is decided like any other, and gets the
//! verdict and the grant as indented JSON. An API server would get the grant inside a Base64 patch.

use std::{collections::BTreeMap, error::Error, time::Duration};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::annotation,
    grant::Grant,
    kubernetes::{LimitField, LimitItem, ResourceList},
    webhook::{MalformedReview, Phase, StandaloneWebhook, Webhook},
};

/// The standalone webhook, with readable answers for those who ask.
pub struct Readable(pub StandaloneWebhook);

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    readable: bool,
}

#[derive(Serialize)]
struct Summary {
    allowed: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    message: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    warnings: Value,
    #[serde(flatten)]
    objects: Option<Objects>,
}

/// What the controller makes of a grant.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Objects {
    resource_quota: ResourceList,
    /// By type and field, such as `Container` and `default`.
    limit_range: BTreeMap<String, BTreeMap<&'static str, String>>,
}

#[async_trait]
impl Webhook for Readable {
    async fn review(
        &self,
        phase: Phase,
        body: &[u8],
        time_left: Duration,
    ) -> Result<Vec<u8>, MalformedReview> {
        let answer = self.0.review(phase, body, time_left).await?;
        if !serde_json::from_slice(body).is_ok_and(|options: Options| options.readable) {
            return Ok(answer);
        }
        summarize(body, &answer).map_err(|error| MalformedReview(error.to_string()))
    }
}

fn summarize(review: &[u8], answer: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
    let answer: Value = serde_json::from_slice(answer)?;
    let response = &answer["response"];
    let grant = match response["patch"].as_str() {
        Some(patch) => grant_after(review, patch)?,
        None => None,
    };
    let summary = Summary {
        allowed: response["allowed"].clone(),
        message: response["status"]["message"].clone(),
        warnings: response["warnings"].clone(),
        objects: grant.map(|grant| Objects {
            limit_range: grant.limit_range.items().iter().map(fields).collect(),
            resource_quota: grant.quota,
        }),
    };
    Ok(serde_json::to_vec_pretty(&summary)?)
}

/// The grant of the namespace under review, once it is patched as the API server would.
fn grant_after(review: &[u8], patch: &str) -> Result<Option<Grant>, Box<dyn Error>> {
    let review: Value = serde_json::from_slice(review)?;
    let patch: Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch)?)?;
    let mut namespace = review["request"]["object"].clone();
    json_patch::patch(&mut namespace, &patch)?;
    let grant = namespace["metadata"]["annotations"][annotation::GRANT].as_str();
    Ok(grant.map(serde_json::from_str).transpose()?)
}

fn fields(item: &LimitItem) -> (String, BTreeMap<&'static str, String>) {
    let fields = LimitField::ALL
        .into_iter()
        .filter(|field| !item.get(*field).is_empty())
        .map(|field| (field.as_str(), item.get(field).to_string()));
    (item.kind.as_str().to_owned(), fields.collect())
}
