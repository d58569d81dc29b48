//! What the reviews of things inside an environment share: workloads, and users' own quotas and
//! LimitRanges.
//!
//! Kubernetes enforces the quota whatever these say, so they fail open: what cannot be read or
//! decided in time is admitted with a warning. They write nothing. The cache is enough to find
//! nothing wrong, and for nothing else.

use serde_json::Value;
use smol_str::SmolStr;

use super::review::{Operation, Review, ReviewResponse, parse_bounded};
use crate::{
    admission::{Findings, RetryReason, Verdict},
    cluster::{
        Clock, Deadline, {self},
    },
    input::{Problem, quoted},
    kubernetes::is_label_name,
};

/// Why something is admitted without a check.
#[derive(Debug, thiserror::Error)]
pub(super) enum CheckError {
    #[error("{0}")]
    Unreadable(Problem),
    #[error(transparent)]
    Object(#[from] serde_json::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("{}", RetryReason::Deadline)]
    TimedOut,
}

impl From<Problem> for CheckError {
    fn from(problem: Problem) -> Self {
        Self::Unreadable(problem)
    }
}

/// An object that is being created or updated.
pub(super) struct SubmittedObject {
    pub namespace: SmolStr,
    pub new: Value,
    pub old: Option<Value>,
    pub is_dry_run: bool,
    pub deadline: Deadline,
}

/// Answers `review` with what `check` finds. If `check` fails or `deadline` expires, admits the
/// object with a warning.
pub(super) async fn check_or_admit<F: Future<Output = Result<Findings, CheckError>>>(
    clock: &dyn Clock,
    review: &Review<'_>,
    deadline: Deadline,
    check: impl FnOnce(SubmittedObject) -> F,
) -> ReviewResponse {
    let work = async {
        let new: Value = parse_bounded(review.get_object()?)?;
        let old = review.get_old_object().map(parse_bounded).transpose()?;
        let namespace: SmolStr = new["metadata"]["namespace"]
            .as_str()
            .unwrap_or(&review.namespace)
            .into();
        if review.operation == Operation::Delete || !is_label_name(&namespace) {
            return Ok(Findings::default());
        }
        check(SubmittedObject {
            namespace,
            new,
            old,
            is_dry_run: review.dry_run,
            deadline,
        })
        .await
    };
    let outcome = deadline
        .run(clock, Box::pin(work))
        .await
        .unwrap_or(Err(CheckError::TimedOut));
    let mut findings = outcome.unwrap_or_else(|why| {
        Findings::from_warning(format!(
            "{} {} was not checked: {why}",
            review.kind.kind,
            quoted(&review.name)
        ))
    });
    // Of the kinds reviewed here, runners create only Jobs.
    if &*review.kind.kind == "Job" {
        findings.mark_shortage_retryable();
    }
    Verdict::from(findings).into()
}
