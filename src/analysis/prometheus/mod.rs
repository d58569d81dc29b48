//! Queries of Allotment's own metrics, for the commands that look back in time.
//!
//! Prometheus does the adding up, so an answer has one value for each series, however long the
//! time. No query covers more than a day, and one that is too much for the server is halved.

mod options;
mod response;
mod time_range;

use std::{
    collections::HashMap,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use self::response::QueryError;
pub use self::{
    options::PrometheusOptions,
    response::{MetricSubject, Sample, Series},
    time_range::{DAY, HOUR, STEP, TimeRange, seconds_to_hours},
};
use super::{
    error::AnalysisError,
    progress::{Progress, StartProgress},
};
use crate::cluster::root_cause;

/// Prometheus gives up on a query after two minutes by default, and then says so itself.
const TIMEOUT: Duration = Duration::from_secs(150);

/// The largest answer. A series takes about 130 bytes.
const MAX_ANSWER_MIB: usize = 128;

pub struct Prometheus {
    client: reqwest::Client,
    url: String,
    token: Option<String>,
    matchers: Vec<String>,
    /// The most seconds that one query covers.
    max_query_seconds: AtomicI64,
    start_progress: StartProgress,
}

impl Prometheus {
    /// Checks `options`, and sends nothing yet.
    pub fn new(options: &PrometheusOptions) -> Result<Self, AnalysisError> {
        let (url, token) = (options.parse_url()?, options.read_token()?);
        Ok(Self {
            client: options.build_client(&url)?,
            url: url.to_string().trim_end_matches('/').to_owned(),
            token,
            matchers: options.matchers.clone(),
            max_query_seconds: DAY.into(),
            start_progress: options.start_progress,
        })
    }

    /// Starts to report the progress of `step_count` groups of queries.
    pub fn start_progress(&self, label: &'static str, step_count: usize) -> Progress {
        (self.start_progress)(label, step_count)
    }

    /// PromQL for a metric's series in the chosen cluster that also satisfy `matchers`.
    pub fn format_selector(&self, metric: &str, matchers: &[&str]) -> String {
        let mut all: Vec<_> = self.matchers.iter().map(String::as_str).collect();
        all.extend(matchers);
        format!("{metric}{{{}}}", all.join(","))
    }

    /// Says that it has none of this metric `when`.
    pub fn missing_metric_error(&self, metric: &str, when: &str) -> AnalysisError {
        let series = self.format_selector(metric, &[]);
        AnalysisError::new(format!(
            "Prometheus at {} has no {} {when}: check that it scrapes Allotment, and how long it \
             keeps data",
            self.url,
            series.trim_end_matches("{}"),
        ))
    }

    /// Runs `query` at the end of each of some pieces that make up `span`, and hands every series
    /// of every result to `each`.
    pub async fn query_range(
        &self,
        mut span: TimeRange,
        query: impl Fn(TimeRange) -> String,
        mut each: impl FnMut(Series),
    ) -> Result<(), AnalysisError> {
        while let Some(piece) = span.split_by(self.max_query_seconds.load(Relaxed)).next() {
            match self.send_query(&query(piece), piece.end).await {
                Ok(result) => {
                    result.into_iter().for_each(&mut each);
                    span.start = piece.end;
                }
                Err(QueryError::TooLarge(_)) if piece.seconds() > STEP => {
                    let half = piece.seconds() / STEP / 2 * STEP;
                    self.max_query_seconds.fetch_min(half, Relaxed);
                }
                Err(QueryError::TooLarge(what) | QueryError::Other(what)) => {
                    return Err(AnalysisError::new(format!(
                        "Prometheus at {} {what}",
                        self.url
                    )));
                }
            }
        }
        Ok(())
    }

    /// Applies a `function` such as `sum_over_time` to the points of `series`, where those of one
    /// amount count as one: each replica reports the same.
    ///
    /// To merge series at every point takes Prometheus four times as long, so it is asked to only
    /// if some amount turns out to have two.
    pub async fn aggregate_points(
        &self,
        span: TimeRange,
        function: &str,
        series: &str,
        about: MetricSubject,
        each: impl FnMut(Series),
    ) -> Result<(), AnalysisError> {
        let mut found = HashMap::new();
        let mut has_duplicates = false;
        let apart = |span: TimeRange| format!("{function}({series}{})", span.format_subquery());
        let keep = |it: Series| has_duplicates |= found.insert(about.subject(&it), it).is_some();
        self.query_range(span, apart, keep).await?;
        if !has_duplicates {
            found.into_values().for_each(each);
            return Ok(());
        }
        let merged = format!("max by ({}) ({series})", about.labels());
        let together =
            |span: TimeRange| format!("{function}(({merged}){})", span.format_subquery());
        self.query_range(span, together, each).await
    }

    async fn send_query(&self, query: &str, time: i64) -> Result<Vec<Series>, QueryError> {
        let to_query_error = |error: reqwest::Error| {
            QueryError::Other(if error.is_timeout() {
                format!("did not answer within {TIMEOUT:?}")
            } else {
                format!("cannot be reached: {}", root_cause(&error))
            })
        };
        let mut request = self
            .client
            .post(format!("{}/api/v1/query", self.url))
            .form(&[("query", query), ("time", &time.to_string())]);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let mut response = request.send().await.map_err(to_query_error)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(to_query_error)? {
            if body.len() + chunk.len() > MAX_ANSWER_MIB << 20 {
                return Err(QueryError::Other(format!(
                    "sent an answer above the limit of {MAX_ANSWER_MIB} MiB"
                )));
            }
            body.extend_from_slice(&chunk);
        }
        response::parse_response(&response, &body, self.token.as_deref())
    }
}
