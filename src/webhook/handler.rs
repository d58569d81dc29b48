//! Connects the handlers, gives each review its deadline, and dispatches it by kind.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use smol_str::SmolStr;
use tracing::Instrument;

use super::{
    account::{AccountHandler, AccountKind, refuse_invalid},
    authorizer::Authorizer,
    budget::BudgetValidator,
    charge::ChargedKind,
    commit::Committer,
    constraints::ConstraintsReader,
    error::ReviewError,
    loan::LoanHandler,
    namespace::{NamespaceMutator, NamespaceValidator},
    ownership::OwnerPolicy,
    pod::PodHandler,
    review::{MalformedReview, Phase, Review, ReviewResponse, Webhook},
    unmanaged::UnmanagedHandler,
    workload::WorkloadHandler,
};
use crate::{
    admission::{Refusal, RetryReason, Verdict, workload::Kind as WorkloadKind},
    cluster::Deadline,
    input::clipped,
    kubernetes::pod_security::Level,
    ledger::AccountId,
    protocol::Context,
};

/// The ServiceAccount that the chart runs the replicas as.
const SERVICE_ACCOUNT: &str = "allot";

/// The share of a review's timeout that is reserved for sending the reply. A reply that arrives late
/// is replaced by the API server's own timeout error.
const REPLY_MARGIN_PERCENT: u32 = 10;

type ResponseFuture<'a> = BoxFuture<'a, Result<ReviewResponse, ReviewError>>;

/// The webhook of one replica.
pub struct AdmissionHandler {
    pub(super) context: Arc<Context>,
    pub(super) namespace_mutator: NamespaceMutator,
    namespace_validator: NamespaceValidator,
    accounts: AccountHandler,
    pub(super) loans: LoanHandler,
    pods: PodHandler,
    workloads: WorkloadHandler,
    unmanaged: UnmanagedHandler,
}

impl AdmissionHandler {
    /// `home` is the namespace that Allotment is installed in.
    pub fn new(context: Arc<Context>, home: &str) -> Self {
        Self::build_handlers(context, home, false, Arc::default(), Level::Privileged)
    }

    /// `self_service` is whether the controller binds `owner_roles`. Joins are checked against
    /// those roles either way.
    pub fn with_owner_settings(
        self,
        self_service: bool,
        owner_roles: Arc<[SmolStr]>,
        pod_security: Level,
    ) -> Self {
        let home = &self.namespace_validator.home;
        Self::build_handlers(self.context, home, self_service, owner_roles, pod_security)
    }

    fn build_handlers(
        context: Arc<Context>,
        home: &str,
        self_service: bool,
        owner_roles: Arc<[SmolStr]>,
        pod_security: Level,
    ) -> Self {
        let authorizer = Arc::new(Authorizer::new(context.clone()));
        let committer = Arc::new(Committer {
            context: context.clone(),
        });
        let constraints = Arc::new(ConstraintsReader {
            context: context.clone(),
        });
        let owners = Arc::new(OwnerPolicy {
            context: context.clone(),
            authorizer: authorizer.clone(),
            self_service,
            owner_roles,
            pod_security,
        });
        Self {
            namespace_mutator: NamespaceMutator {
                context: context.clone(),
                authorizer: authorizer.clone(),
                owners: owners.clone(),
                controller: Self::format_controller_username(home),
            },
            namespace_validator: NamespaceValidator {
                context: context.clone(),
                authorizer: authorizer.clone(),
                committer: committer.clone(),
                owners: owners.clone(),
                home: home.into(),
            },
            accounts: AccountHandler {
                context: context.clone(),
                authorizer: authorizer.clone(),
                committer: committer.clone(),
                owners,
                budgets: BudgetValidator {
                    context: context.clone(),
                },
            },
            loans: LoanHandler {
                context: context.clone(),
                authorizer,
                committer,
            },
            pods: PodHandler {
                context: context.clone(),
            },
            workloads: WorkloadHandler::new(context.clone(), constraints.clone()),
            unmanaged: UnmanagedHandler {
                context: context.clone(),
                constraints,
            },
            context,
        }
    }

    /// The user that the controller must run as: reviews and the guard on the `allot` objects know
    /// it by this name.
    pub fn format_controller_username(home: &str) -> String {
        format!("system:serviceaccount:{home}:{SERVICE_ACCOUNT}")
    }

    /// Decides, and logs and counts the verdict. All that a review logs has its one span.
    pub(super) async fn handle_review(
        &self,
        phase: Phase,
        review: &Review<'_>,
        time_left: Duration,
    ) -> ReviewResponse {
        let span = tracing::info_span!(
            "review",
            uid = clipped(&review.uid),
            phase = phase.as_str(),
            kind = clipped(&review.kind.kind),
            operation = review.operation.as_str(),
            object = clipped(&review.name),
            user = clipped(&review.user_info.username),
            dry_run = review.dry_run,
        );
        let clock = &*self.context.clock;
        let started = clock.uptime();
        let margin = time_left * REPLY_MARGIN_PERCENT / 100;
        let deadline = Deadline::after(clock, time_left.saturating_sub(margin));
        let (kind, answer) = self.dispatch(phase, review, deadline);
        let answer = answer.instrument(span.clone()).await;
        let answer = answer
            .unwrap_or_else(|error| Verdict::from(error.into_refusal(kind, &review.name)).into());
        let verdict = answer.get_verdict_label();
        let elapsed = clock.uptime().saturating_sub(started);
        self.context
            .metrics
            .record_review(kind, phase.as_str(), verdict, elapsed);
        if let Some(code) = answer.code(review) {
            tracing::info!(
                parent: &span, verdict, code, reason = answer.verdict.format_message(), ?elapsed
            );
        } else if verdict == "admitted"
            && ChargedKind::from_group_kind(&review.kind.group, &review.kind.kind).is_some()
        {
            // There is one for every pod.
            tracing::debug!(parent: &span, verdict, ?elapsed);
        } else if phase == Phase::Validate {
            tracing::info!(parent: &span, verdict, ?elapsed);
        }
        answer
    }

    /// Returns the kind's metric label and its handler's answer, which is ready by `deadline`.
    fn dispatch<'a>(
        &'a self,
        phase: Phase,
        review: &'a Review<'_>,
        deadline: Deadline,
    ) -> (&'static str, ResponseFuture<'a>) {
        use Phase::{Mutate, Validate};

        // These handlers fail closed: at the deadline, the client is told to retry.
        let fail_closed = |answer: ResponseFuture<'a>| {
            let timed_out = || Ok(Verdict::from(Refusal::Undecided(RetryReason::Deadline)).into());
            let answer = deadline.run(&*self.context.clock, answer);
            answer.map(move |it| it.unwrap_or_else(timed_out)).boxed()
        };
        let gate = || fail_closed(self.pods.gate_pending_environment(review).boxed());
        let review_account = |kind: AccountKind| match phase {
            Mutate => async move { refuse_invalid(review, kind) }.boxed(),
            Validate => fail_closed(self.accounts.validate(review, kind).boxed()),
        };
        match (phase, &*review.kind.group, &*review.kind.kind) {
            (Mutate, "", "Namespace") => (
                "Namespace",
                fail_closed(self.namespace_mutator.mutate(review).boxed()),
            ),
            (Validate, "", "Namespace") => (
                "Namespace",
                fail_closed(self.namespace_validator.validate(review).boxed()),
            ),
            (_, "allot.dev", "Tenant") => ("Tenant", review_account(AccountId::Tenant)),
            (_, "allot.dev", "CapacityPool") => ("CapacityPool", review_account(AccountId::Pool)),
            (Mutate, "allot.dev", "Loan") => {
                ("Loan", fail_closed(self.loans.mutate(review).boxed()))
            }
            (Validate, "allot.dev", "Loan") => {
                ("Loan", fail_closed(self.loans.validate(review).boxed()))
            }
            (Mutate, "", "Service") => ("Service", gate()),
            (_, group, kind) if let Some(kind) = ChargedKind::from_group_kind(group, kind) => {
                match phase {
                    Mutate => (kind.as_str(), gate()),
                    Validate => (
                        kind.as_str(),
                        self.pods.validate(review, kind, deadline).map(Ok).boxed(),
                    ),
                }
            }
            (Validate, "", "ResourceQuota") => (
                "ResourceQuota",
                self.unmanaged
                    .validate_quota(review, deadline)
                    .map(Ok)
                    .boxed(),
            ),
            (Validate, "", "LimitRange") => (
                "LimitRange",
                self.unmanaged
                    .validate_limit_range(review, deadline)
                    .map(Ok)
                    .boxed(),
            ),
            (Validate, "autoscaling", "Scale") => (
                "Scale",
                self.workloads
                    .validate_scale(review, deadline)
                    .map(Ok)
                    .boxed(),
            ),
            (Validate, "autoscaling", "HorizontalPodAutoscaler") => (
                "HorizontalPodAutoscaler",
                self.workloads
                    .validate_autoscaler(review, deadline)
                    .map(Ok)
                    .boxed(),
            ),
            (Validate, group, kind)
                if let Some(kind) = WorkloadKind::from_group_and_name(group, kind) =>
            {
                (
                    kind.as_str(),
                    self.workloads
                        .validate(review, kind, deadline)
                        .map(Ok)
                        .boxed(),
                )
            }
            _ => ("other", async { Ok(ReviewResponse::default()) }.boxed()),
        }
    }
}

#[async_trait]
impl Webhook for AdmissionHandler {
    async fn review(
        &self,
        phase: Phase,
        body: &[u8],
        time_left: Duration,
    ) -> Result<Vec<u8>, MalformedReview> {
        let review = Review::parse(body)?;
        Ok(self
            .handle_review(phase, &review, time_left)
            .await
            .encode(&review))
    }
}
