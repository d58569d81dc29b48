//! The AdmissionReview envelope, in and out.
//!
//! The objects in it stay text until a reviewer asks for them, so one that cannot be read spoils
//! only its own verdict, and can still be deleted.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::Patch;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, Error as _},
};
use serde_json::value::RawValue;

use crate::{
    admission::{Refusal, StatusCause, Verdict},
    cluster::User,
    input::{clipped, quoted},
    kubernetes::or_default,
};

const API_VERSION: &str = "admission.k8s.io/v1";

/// A tree takes up to 100 times the memory of its text. A large Deployment has some 3,000 values.
const MAX_VALUES: usize = 30_000;

/// Which of the API server's two rounds of webhooks is calling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// `POST /mutate`
    Mutate,
    /// `POST /validate`
    Validate,
}

impl Phase {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

/// A body that is no AdmissionReview, so that there is no request to answer.
#[derive(Debug, thiserror::Error)]
#[error("the body is not an admission.k8s.io/v1 AdmissionReview: {0}")]
pub struct MalformedReview(pub String);

/// Answers AdmissionReviews, from bytes to bytes.
#[async_trait]
pub trait Webhook: Send + Sync {
    /// Answers before `time_left` is over, with a refusal that can be retried if it could not
    /// decide.
    async fn review(
        &self,
        phase: Phase,
        body: &[u8],
        time_left: Duration,
    ) -> Result<Vec<u8>, MalformedReview>;
}

/// What the user is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct GroupKind<'a> {
    #[serde(default, borrow)]
    pub group: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct GroupResource<'a> {
    #[serde(borrow)]
    pub group: Cow<'a, str>,
    #[serde(borrow)]
    pub resource: Cow<'a, str>,
}

/// The `request` of an AdmissionReview.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Review<'a> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: GroupKind<'a>,
    /// For a subresource such as `scale`, what it belongs to.
    #[serde(default, borrow)]
    pub resource: GroupResource<'a>,
    pub operation: Operation,
    /// Empty under `generateName`, and for a deletecollection.
    #[serde(default, borrow)]
    pub name: Cow<'a, str>,
    #[serde(default, borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(default)]
    pub user_info: User,
    #[serde(default, deserialize_with = "or_default")]
    pub dry_run: bool,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

impl<'a> Review<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, MalformedReview> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            #[serde(borrow)]
            api_version: Cow<'a, str>,
            #[serde(borrow)]
            request: Review<'a>,
        }
        let envelope: Envelope<'_> =
            serde_json::from_slice(body).map_err(|e| MalformedReview(quoted(&e.to_string())))?;
        if envelope.api_version != API_VERSION {
            return Err(MalformedReview(format!(
                "its apiVersion is {}",
                quoted(&envelope.api_version)
            )));
        }
        Ok(envelope.request)
    }

    /// The object as it would be stored or, for a deletion, as it is.
    pub(super) fn get_object(&self) -> Result<&'a str, serde_json::Error> {
        let object = if self.operation == Operation::Delete {
            self.old_object
        } else {
            self.object
        };
        object
            .map(RawValue::get)
            .ok_or_else(|| serde_json::Error::custom("the review has none"))
    }

    /// The object as it is stored, if this is an update.
    pub(super) fn get_old_object(&self) -> Option<&'a str> {
        if self.operation == Operation::Update {
            self.old_object.map(RawValue::get)
        } else {
            None
        }
    }
}

/// Deserializes `json`, unless it has more than [`MAX_VALUES`] values.
pub(super) fn parse_bounded<T: DeserializeOwned>(json: &str) -> Result<T, serde_json::Error> {
    let (mut in_string, mut escaped, mut values) = (false, false, 0);
    for byte in json.bytes() {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        values += usize::from(!in_string && matches!(byte, b'{' | b'[' | b','));
    }
    if values > MAX_VALUES {
        return Err(serde_json::Error::custom(format_args!(
            "it has more than {MAX_VALUES} values"
        )));
    }
    serde_json::from_str(json)
}

/// The content of the AdmissionReview's `response`.
#[derive(Debug, Default)]
pub(super) struct ReviewResponse {
    pub verdict: Verdict,
    pub patch: Patch,
    /// For the API server's audit log, besides the verdict.
    pub audit: Vec<(&'static str, String)>,
}

impl From<Verdict> for ReviewResponse {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            ..Self::default()
        }
    }
}

impl ReviewResponse {
    /// The verdict in one word, for logs, metrics and the audit log.
    pub(super) fn get_verdict_label(&self) -> &'static str {
        match self.verdict.code() {
            None if self.verdict.warnings.is_empty() => "admitted",
            None => "warned",
            Some(422) => "invalid",
            Some(429 | 500) => "undecided",
            Some(_) => "refused",
        }
    }

    /// The code that the client gets, if this is a refusal.
    pub(super) fn code(&self, review: &Review<'_>) -> Option<u16> {
        if review.operation == Operation::Update {
            self.verdict.code_for_update()
        } else {
            self.verdict.code()
        }
    }

    fn status(&self, review: &Review<'_>) -> Option<ResponseStatus> {
        let code = self.code(review)?;
        let reason = match code {
            422 => "Invalid",
            429 => "TooManyRequests",
            500 => "InternalError",
            _ => "Forbidden",
        };
        // For a 422, kubectl prints `The KIND "NAME" is invalid`, and then the causes.
        let (kind, name) = match self.verdict.refusals.first() {
            Some(Refusal::Invalid { kind, name, .. }) => (*kind, name.as_str()),
            _ => (&*review.kind.kind, &*review.name),
        };
        let details = StatusDetails {
            kind: clipped(kind),
            name: clipped(name),
            causes: self.verdict.list_causes(&review.kind.kind),
            retry_after_seconds: self.verdict.retry_after(),
        };
        Some(ResponseStatus {
            code,
            reason,
            message: self.verdict.format_message(),
            details,
        })
    }

    pub(super) fn encode(self, review: &Review<'_>) -> Vec<u8> {
        let status = self.status(review);
        let has_patch = status.is_none() && !self.patch.is_empty();
        let audit = self.audit.iter().map(|(key, value)| (*key, value.as_str()));
        let response = ResponseBody {
            uid: &review.uid,
            allowed: status.is_none(),
            status,
            // The API server drops a warning that has a control character.
            warnings: self
                .verdict
                .warnings
                .iter()
                .map(|text| text.replace(char::is_control, " "))
                .collect(),
            audit_annotations: audit
                .chain([("verdict", self.get_verdict_label())])
                .collect(),
            patch_type: has_patch.then_some("JSONPatch"),
            patch: has_patch.then(|| BASE64_STANDARD.encode(to_json(&self.patch))),
        };
        to_json(&ResponseEnvelope {
            api_version: API_VERSION,
            kind: "AdmissionReview",
            response,
        })
    }
}

/// Every map here has string keys, so this cannot fail.
fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResponseEnvelope<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: ResponseBody<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResponseBody<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<ResponseStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    audit_annotations: BTreeMap<&'static str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

#[derive(Serialize)]
struct ResponseStatus {
    code: u16,
    reason: &'static str,
    message: String,
    details: StatusDetails,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusDetails {
    kind: String,
    name: String,
    causes: Vec<StatusCause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u32>,
}
