//! The Kubernetes client of every command: requests to the API server, made as the user.
//!
//! kube's typed client drops the warnings that admission sends, words its errors for programmers,
//! and repeats writes whose outcome is unknown. So commands come through here, where an error is
//! one plain sentence and a 409 means that nothing was written.

mod error;
mod write;

use std::{collections::BTreeSet, time::Duration};

use http_body_util::BodyExt;
use hyper::{StatusCode, header, http};
use k8s_openapi::api::authorization::v1::SelfSubjectRulesReview;
use kube::{
    api::{GetParams, ListParams, ObjectList, PostParams},
    core::Status,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use self::error::{NO_WEBHOOK, NOT_SERVED};
pub use self::{
    error::{ApiError, ignore_forbidden},
    write::{DryRun, FIELD_MANAGER, WriteResponse, patch_params},
};
use super::{
    error::AnalysisError,
    object::{ApiKind, get_name},
    progress::{Progress, StartProgress},
};
use crate::{
    cluster::{Kube, connect, root_cause},
    kubernetes::ServerVersion,
};

/// Objects in one page of a list, as kubectl asks for.
const PAGE_SIZE: u32 = 500;

/// How often a request is repeated when the server says when to come back, as in kubectl.
const MAX_THROTTLED_RETRIES: usize = 10;

/// How many requests a command keeps in flight.
pub const MAX_CONCURRENT_REQUESTS: usize = 8;

pub struct ApiClient {
    client: kube::Client,
    /// Its clones share the cached server version.
    cluster: Kube,
    server: String,
    timeout: Duration,
    /// What to run when a token expires during a command.
    login_command: String,
    start_progress: StartProgress,
}

/// The settings of a client that no kubeconfig holds.
pub struct ClientOptions {
    /// The timeout of one request; zero for none.
    pub request_timeout: Duration,
    /// The command that renews the credentials, for the error after a 401.
    pub login_command: String,
    pub start_progress: StartProgress,
}

impl ApiClient {
    /// Sends no request. It needs a runtime.
    pub fn new(config: kube::Config, options: ClientOptions) -> Result<Self, AnalysisError> {
        let server = config.cluster_url.to_string();
        let client = connect(config).map_err(|error| {
            AnalysisError::new(format!("cannot use the kubeconfig: {}", root_cause(&error)))
        })?;
        Ok(Self {
            cluster: Kube::new(client.clone()),
            client,
            server: server.trim_end_matches('/').to_owned(),
            timeout: Some(options.request_timeout)
                .filter(|it| !it.is_zero())
                .unwrap_or(Duration::MAX),
            login_command: options.login_command,
            start_progress: options.start_progress,
        })
    }

    /// [`Self::find`], with `None` also for an object that the user may not read.
    pub async fn find_visible(
        &self,
        kind: ApiKind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>, ApiError> {
        Ok(ignore_forbidden(self.find_object(kind, namespace, name).await)?.flatten())
    }

    /// Every object of a kind in `namespace`.
    pub async fn list_in(&self, kind: ApiKind, namespace: &str) -> Result<Vec<Value>, ApiError> {
        self.list_objects(kind, Some(namespace), ListParams::default())
            .await
    }

    /// Starts to report the progress of `step_count` requests.
    pub fn start_progress(&self, label: &'static str, step_count: usize) -> Progress {
        (self.start_progress)(label, step_count)
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// For a kind that is known only once the command runs.
    pub fn kube_client(&self) -> &kube::Client {
        &self.client
    }

    /// For the lookups in a namespace that the controller also makes.
    pub fn cluster(&self) -> Kube {
        self.cluster.clone()
    }

    /// The API server's version, or the default if it does not answer.
    pub async fn fetch_server_version(&self) -> ServerVersion {
        self.cluster.refresh_server_version().await
    }

    /// One object, if it exists.
    pub async fn find_object<T: DeserializeOwned>(
        &self,
        kind: ApiKind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        // Names go into the URL as they are. No object of ours has one that would mean something
        // else there.
        if !namespace.into_iter().chain([name]).all(is_name) {
            return Ok(None);
        }
        match self
            .send_request(
                kind,
                kind.build_request(namespace)
                    .get(name, &GetParams::default()),
            )
            .await
        {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(|(object, _)| Some(object)),
        }
    }

    /// One object that belongs to no namespace. If it does not exist, the error has the nearest
    /// name that does.
    pub async fn get_object<T: DeserializeOwned>(
        &self,
        kind: ApiKind,
        name: &str,
    ) -> Result<T, ApiError> {
        match self.find_object(kind, None, name).await? {
            Some(object) => Ok(object),
            None => Err(ApiError {
                code: Some(StatusCode::NOT_FOUND),
                message: self.describe_missing(kind, name).await,
                causes: Vec::new(),
            }),
        }
    }

    /// Says that there is no such object.
    async fn describe_missing(&self, kind: ApiKind, name: &str) -> String {
        // The suggestion is best effort, and is omitted if the user may not list.
        let request = kind
            .build_request(None)
            .list_metadata(&ListParams::default());
        let others = self
            .send_request::<ObjectList<Value>>(kind, request)
            .await
            .map(|(list, _)| list.items)
            .unwrap_or_default();
        kind.describe_missing(name, others.iter().map(get_name))
    }

    /// Every object that `selection` picks, in one namespace or in all.
    pub async fn list_objects<T>(
        &self,
        kind: ApiKind,
        namespace: Option<&str>,
        selection: ListParams,
    ) -> Result<Vec<T>, ApiError>
    where
        T: DeserializeOwned + Clone,
    {
        self.fetch_pages(kind, selection, |params| {
            kind.build_request(namespace).list(params)
        })
        .await
    }

    /// How many objects of a kind a namespace holds. Only their metadata is sent.
    pub async fn count_objects(&self, kind: ApiKind, namespace: &str) -> Result<usize, ApiError> {
        let request =
            |params: &ListParams| kind.build_request(Some(namespace)).list_metadata(params);
        Ok(self
            .fetch_pages::<IgnoredAny>(kind, ListParams::default(), request)
            .await?
            .len())
    }

    async fn fetch_pages<T: DeserializeOwned + Clone>(
        &self,
        kind: ApiKind,
        selection: ListParams,
        request: impl Fn(&ListParams) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Vec<T>, ApiError> {
        let (mut objects, mut params) = (Vec::new(), selection.limit(PAGE_SIZE));
        loop {
            let (page, _): (ObjectList<T>, _) = self.send_request(kind, request(&params)).await?;
            objects.extend(page.items);
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(objects),
            }
        }
    }

    /// The objects of a cluster-scoped kind that RBAC lets the user get by name.
    pub async fn list_readable_names(&self, kind: ApiKind) -> Result<BTreeSet<String>, ApiError> {
        const REVIEW: ApiKind = ApiKind::new(
            "authorization.k8s.io/v1",
            "SelfSubjectRulesReview",
            "selfsubjectrulesreviews",
        );
        // It must name a namespace, and has the rules that hold across the cluster too.
        let review = json!({"apiVersion": REVIEW.api_version, "kind": REVIEW.name, "spec": {"namespace": "default"}});
        let request = REVIEW
            .build_request(None)
            .create(&PostParams::default(), review.to_string().into());
        let (review, _): (SelfSubjectRulesReview, _) = self.send_request(REVIEW, request).await?;
        let has = |words: &[String], word: &str| words.iter().any(|it| it == word || it == "*");
        let rules = review
            .status
            .into_iter()
            .flat_map(|status| status.resource_rules);
        let group = kind.group();
        let reaching = rules.filter(|rule| {
            has(&rule.verbs, "get")
                && has(rule.api_groups.as_deref().unwrap_or_default(), group)
                && has(rule.resources.as_deref().unwrap_or_default(), kind.plural)
        });
        Ok(reaching
            .flat_map(|rule| rule.resource_names.unwrap_or_default())
            .collect())
    }

    /// Whether the user has this verb on the objects of a kind in a namespace.
    pub async fn is_allowed(
        &self,
        verb: &str,
        kind: ApiKind,
        namespace: &str,
    ) -> Result<bool, ApiError> {
        const REVIEW: ApiKind = ApiKind::new(
            "authorization.k8s.io/v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
        );
        let attributes = json!({"verb": verb, "group": kind.group(), "resource": kind.plural, "namespace": namespace});
        let review = json!({"apiVersion": REVIEW.api_version, "kind": REVIEW.name, "spec": {"resourceAttributes": attributes}});
        Ok(self.create_object(REVIEW, &review, false).await?.object["status"]["allowed"] == true)
    }

    async fn send_request<T: DeserializeOwned>(
        &self,
        kind: ApiKind,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<(T, Vec<String>), ApiError> {
        let request = request.map_err(|error| ApiError::without_response(root_cause(&error)))?;
        let mut response = self.send_once(request.clone()).await?;
        for _ in 0..MAX_THROTTLED_RETRIES {
            let Some(delay) = parse_retry_after(&response) else {
                break;
            };
            tokio::time::sleep(delay).await;
            response = self.send_once(request.clone()).await?;
        }
        if !response.status().is_success() {
            return Err(self.build_error(kind, &response));
        }
        let object = serde_json::from_slice(response.body()).map_err(|error| {
            ApiError::without_response(format!(
                "cannot read the {} that {} sent: {error}",
                kind.plural, self.server
            ))
        })?;
        let warnings = response.headers().get_all(header::WARNING).iter();
        Ok((
            object,
            warnings
                .filter_map(|header| warning(header.as_bytes()))
                .collect(),
        ))
    }

    async fn send_once(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<Vec<u8>>, ApiError> {
        let exchange = async {
            let (head, body) = self
                .client
                .send(request.map(Into::into))
                .await?
                .into_parts();
            Ok::<_, kube::Error>(http::Response::from_parts(
                head,
                body.collect().await?.to_bytes().into(),
            ))
        };
        let Self {
            server, timeout, ..
        } = self;
        tokio::time::timeout(*timeout, exchange)
            .await
            .map_err(|_| {
                ApiError::without_response(format!(
                    "the cluster at {server} did not answer within {timeout:?}"
                ))
            })?
            .map_err(|error| {
                ApiError::without_response(format!(
                    "cannot reach the cluster at {server}: {}",
                    root_cause(&error)
                ))
            })
    }

    fn build_error(&self, kind: ApiKind, response: &http::Response<Vec<u8>>) -> ApiError {
        let (code, server) = (response.status(), &self.server);
        let status = serde_json::from_slice::<Status>(response.body())
            .ok()
            .filter(|status| !status.message.is_empty());
        let names_object = status
            .as_ref()
            .and_then(|status| status.details.as_ref())
            .is_some_and(|it| !it.name.is_empty());
        let message = match &status {
            _ if code == StatusCode::UNAUTHORIZED => {
                format!(
                    "the cluster at {server} did not accept your credentials: if they have \
                     expired, run `{}` and try again",
                    self.login_command
                )
            }
            _ if code == StatusCode::NOT_FOUND && !names_object => {
                let message = format!(
                    "the cluster at {server} has no {}: is Allotment installed?",
                    kind.plural
                );
                return ApiError {
                    code: Some(NOT_SERVED),
                    message,
                    causes: Vec::new(),
                };
            }
            Some(status)
                if let Some((_, call)) = status.message.split_once("failed calling webhook ") =>
            {
                let message = match call.split_once(".allot.dev\": ") {
                    Some((_, cause)) => {
                        let cause = cause.rsplit(": ").next().unwrap_or(cause);
                        format!(
                            "Allotment is not answering the API server ({cause}): check that \
                             its pods are ready"
                        )
                    }
                    None => status.message.clone(),
                };
                return ApiError {
                    code: Some(NO_WEBHOOK),
                    message,
                    causes: Vec::new(),
                };
            }
            Some(status) => strip_webhook_prefix(&status.message).to_owned(),
            None => format!("the cluster at {server} answered {code}"),
        };
        let causes = status
            .and_then(|status| status.details)
            .map(|details| details.causes)
            .unwrap_or_default();
        ApiError {
            code: Some(code),
            message,
            causes: causes.into_iter().map(|cause| cause.reason).collect(),
        }
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

/// Only a 429 promises that nothing was done.
fn parse_retry_after(response: &http::Response<Vec<u8>>) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let header = response.headers().get(header::RETRY_AFTER)?;
    header.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

/// The text of `299 - "text"`. The API server escapes only quotes and backslashes in it, as JSON
/// does too.
fn warning(header: &[u8]) -> Option<String> {
    serde_json::from_slice(header.strip_prefix(b"299 - ")?).ok()
}

/// Who refused goes without saying when it is Allotment.
fn strip_webhook_prefix(message: &str) -> &str {
    message
        .split_once("allot.dev\" denied the request: ")
        .map_or(message, |(_, refusal)| refusal)
}
