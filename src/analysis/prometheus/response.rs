//! What Prometheus answers to a query, and what is wrong with an answer.

use reqwest::{Response, StatusCode, header};
use serde::{Deserialize, Deserializer, de};
use smol_str::SmolStr;

use crate::{input::one_line, kubernetes::ResourceName};

/// How much of a server's own words a message repeats.
const MAX_REPEATED: usize = 300;

/// One series of a result.
#[derive(Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    pub labels: SeriesLabels,
    /// Of a query for one moment.
    #[serde(default)]
    value: Sample,
    /// Of a query for a range.
    #[serde(default, rename = "values")]
    pub samples: Vec<Sample>,
}

impl Series {
    pub fn value(&self) -> f64 {
        self.value.1
    }
}

/// The labels of Allotment's metrics. One that a series lacks is empty, as in PromQL.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SeriesLabels {
    pub tenant: SmolStr,
    pub parent: SmolStr,
    pub namespace: SmolStr,
    resource: SmolStr,
    /// Where a scrape puts `namespace` if the target has that label too.
    exported_namespace: SmolStr,
}

impl SeriesLabels {
    pub fn key(&self) -> ResourceName {
        ResourceName::verbatim(&self.resource)
    }
}

/// What a metric has a series for. Its other labels say which replica was scraped, and those of a
/// tenant may include the replica's own namespace.
#[derive(Clone, Copy)]
pub enum MetricSubject {
    Environments,
    Tenants,
}

impl MetricSubject {
    /// The labels that tell one amount from another, for PromQL's `by`.
    pub fn labels(self) -> &'static str {
        match self {
            Self::Environments => "tenant, namespace, exported_namespace, resource",
            Self::Tenants => "tenant, resource",
        }
    }

    /// The name of a series' namespace or tenant, and its key.
    pub fn subject(self, series: &Series) -> (SmolStr, ResourceName) {
        let name = match self {
            Self::Environments => &series.labels.namespace,
            Self::Tenants => &series.labels.tenant,
        };
        (name.clone(), series.labels.key())
    }
}

/// A time in seconds, and a value.
#[derive(Default, Deserialize)]
pub struct Sample(f64, #[serde(deserialize_with = "number")] f64);

impl Sample {
    #[expect(
        clippy::cast_possible_truncation,
        reason = "the points that we ask for are whole seconds"
    )]
    pub fn time(&self) -> i64 {
        self.0 as i64
    }
}

fn number<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    SmolStr::deserialize(from)?
        .parse()
        .map_err(de::Error::custom)
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum ErrorResponse {
    Error {
        #[serde(default, rename = "errorType")]
        kind: String,
        error: String,
    },
}

#[derive(Deserialize)]
struct SuccessResponse {
    data: QueryData,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct QueryData {
    result: Vec<Series>,
}

/// Why there is no result, as the rest of a sentence that starts with the server.
pub enum QueryError {
    /// A query for less time may do.
    TooLarge(String),
    Other(String),
}

/// Reads an answer. Whatever the server says has `token` taken out, since a proxy may repeat it.
pub fn parse_response(
    response: &Response,
    body: &[u8],
    token: Option<&str>,
) -> Result<Vec<Series>, QueryError> {
    let repeat = |words: &str| match token {
        Some(token) => one_line(&words.replace(token, "TOKEN"), MAX_REPEATED),
        None => one_line(words, MAX_REPEATED),
    };
    if !response.status().is_success() {
        return Err(parse_error_response(
            response,
            body,
            token.is_some(),
            repeat,
        ));
    }
    let Ok(SuccessResponse { data, warnings }) = serde_json::from_slice(body) else {
        return Err(QueryError::Other(
            "did not answer as Prometheus' query API does: check the URL".to_owned(),
        ));
    };
    // This is how it tells of a remote store that did not answer.
    if let Some(warning) = warnings.first() {
        return Err(QueryError::Other(format!(
            "warns that its answer may be incomplete: {}",
            repeat(warning)
        )));
    }
    for series in &data.result {
        if !series.labels.exported_namespace.is_empty() {
            return Err(QueryError::Other(
                "has renamed the label namespace to exported_namespace: scrape Allotment with \
                 honor_labels, or pick a job that does with --prometheus-label job=NAME"
                    .to_owned(),
            ));
        }
        if !(0.0..f64::INFINITY).contains(&series.value()) {
            return Err(QueryError::Other(format!(
                "has the value {} in Allotment's metrics, which is no amount",
                series.value()
            )));
        }
    }
    Ok(data.result)
}

fn parse_error_response(
    response: &Response,
    body: &[u8],
    has_token: bool,
    repeat: impl Fn(&str) -> String,
) -> QueryError {
    let code = response.status();
    if let Ok(ErrorResponse::Error { kind, error }) = serde_json::from_slice(body) {
        let message = format!("refused a query: {}", repeat(&error));
        if kind == "timeout" || error.contains("too many samples") {
            return QueryError::TooLarge(message);
        }
        return QueryError::Other(message);
    }
    let is_denied = code == StatusCode::UNAUTHORIZED || code == StatusCode::FORBIDDEN;
    let advice = match code {
        StatusCode::GATEWAY_TIMEOUT => return QueryError::TooLarge(format!("answered {code}")),
        StatusCode::NOT_FOUND => ": give the URL that comes before /api/v1".to_owned(),
        _ if is_denied && has_token => ": it does not accept the token".to_owned(),
        _ if is_denied => ": pass a token with --prometheus-token-file".to_owned(),
        // To follow it would send the token to wherever it leads.
        _ if code.is_redirection() => {
            let location = response.headers().get(header::LOCATION);
            let location = location.and_then(|it| it.to_str().ok()).unwrap_or_default();
            let path = location.split('?').next().unwrap_or_default();
            format!(", and the redirect to \"{}\" is not followed", repeat(path))
        }
        _ => String::new(),
    };
    QueryError::Other(format!("answered {code}{advice}"))
}
