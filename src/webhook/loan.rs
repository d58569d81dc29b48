//! Loans. Mutation fills in the lender, and keeps an ended Loan ended; validation gathers the facts,
//! has them judged, and reserves the loan in its lender.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    authorizer::Authorizer,
    commit::Committer,
    error::ReviewError,
    patch::{MetadataEntry, patch_metadata, set_in_spec},
    review::{Operation, Review, ReviewResponse, parse_bounded},
};
use crate::{
    admission::{
        AdmissionDecision, Refusal, Verb, Verdict, Warning,
        loan::{
            LoanChange, LoanRequest, LoanReviewFacts, {self},
        },
    },
    api::{annotation, label},
    cluster::{
        Error, Query,
        wire::{Metadata, Parts},
    },
    environment::Environment,
    input::{Problems, UnknownFields},
    ledger::{Account, AccountId, Lineage, Loan, LoanTerms, PreviousEnds},
    protocol::Context,
};

/// A Loan before and after a request.
struct LoanEdit {
    metadata: Metadata,
    new: Result<LoanTerms, Problems>,
    old: Option<LoanTerms>,
    /// From the request or, if that replaces the object without the annotation, as stored.
    previous_ends: Option<PreviousEnds>,
}

impl LoanEdit {
    fn parse(review: &Review<'_>) -> Result<Self, serde_json::Error> {
        let Parts::<Value> { metadata, spec, .. } = parse_bounded(review.get_object()?)?;
        let previous: Option<Parts<Value>> =
            review.get_old_object().map(parse_bounded).transpose()?;
        let unknown = match review.operation {
            Operation::Delete => UnknownFields::Ignore,
            _ => UnknownFields::Refuse,
        };
        let previous_ends = metadata.annotations().previous_ends;
        let previous_ends =
            previous_ends.or_else(|| previous.as_ref()?.metadata.annotations().previous_ends);
        Ok(Self {
            previous_ends: previous_ends.as_deref().map(PreviousEnds::parse),
            new: LoanTerms::read(&metadata.name, &spec, unknown),
            old: previous.and_then(|old| {
                LoanTerms::read(&metadata.name, &old.spec, UnknownFields::Ignore).ok()
            }),
            metadata,
        })
    }

    /// The request, or the refusal of a spec that cannot be read.
    fn to_request(&self, now: Timestamp) -> Result<LoanRequest<'_>, Box<Refusal>> {
        let name = &self.metadata.name;
        let new = self.new.as_ref().map_err(|problems| Refusal::Invalid {
            kind: "loan",
            name: name.clone(),
            problems: problems.clone(),
        })?;
        Ok(LoanRequest {
            name,
            new,
            old: self.old.as_ref(),
            now,
        })
    }

    /// Keeps an ended Loan's `spec.end` against a stale manifest, and maintains the annotation
    /// `allot.dev/previous-ends`. Returns the `spec.end` that will be stored.
    fn mutate_end(&self, request: LoanRequest<'_>, answer: &mut ReviewResponse) -> Timestamp {
        let requested = request.new.end;
        let mut previous_ends = self.previous_ends.clone();
        let retained = request.get_retained_end(&previous_ends.clone().unwrap_or_default());
        if let Some(stored) = retained {
            set_in_spec(&mut answer.patch, "end", stored.to_string().into());
            let warning = Warning::LoanStaysEnded { stored, requested };
            answer.verdict.warn(&warning);
        } else if let Some(old) = request.old.filter(|old| requested != old.end) {
            previous_ends.get_or_insert_default().insert(old.end);
        }
        let sent = self.metadata.annotations().previous_ends;
        let expected = previous_ends.map(|ends| ends.to_string());
        let entry = MetadataEntry {
            key: annotation::PREVIOUS_ENDS,
            sent: sent.as_deref(),
            expected: expected.as_deref(),
        };
        let has_annotations = self.metadata.annotations.is_some();
        patch_metadata(&mut answer.patch, "annotations", has_annotations, &[entry]);
        retained.unwrap_or(requested)
    }
}

/// Handles Loans.
pub(super) struct LoanHandler {
    pub context: Arc<Context>,
    pub authorizer: Arc<Authorizer>,
    pub committer: Arc<Committer>,
}

impl LoanHandler {
    /// It also refuses an invalid spec, before the schema's 422 could make a client delete the Loan.
    pub(super) async fn mutate(&self, review: &Review<'_>) -> Result<ReviewResponse, ReviewError> {
        let edit = LoanEdit::parse(review)?;
        let request = match edit.to_request(self.context.clock.now()) {
            Ok(request) => request,
            Err(refusal) => return Ok(Verdict::from(*refusal).into()),
        };
        let mut answer = ReviewResponse::default();
        let is_open = request.now < edit.mutate_end(request, &mut answer);
        if request.new.lender.is_none() {
            match self.resolve_default_lender(request).await? {
                Some(lender) => {
                    let lender = serde_json::to_value(lender.as_lender())?;
                    set_in_spec(&mut answer.patch, "lender", lender);
                }
                None if is_open => {
                    return Ok(Verdict::from(request.refuse_missing_environment()).into());
                }
                // The namespace of a Loan that has ended may no longer exist.
                None => {}
            }
        }
        // Lists of the loans that have not ended go by this label.
        if is_open {
            let sent = edit.metadata.labels().ended;
            let ended = MetadataEntry {
                key: label::ENDED,
                sent: sent.as_deref(),
                expected: None,
            };
            patch_metadata(&mut answer.patch, "labels", true, &[ended]);
        }
        Ok(answer)
    }

    /// It stays the lender if the environment moves, so that no tenant is charged unasked.
    async fn resolve_default_lender(
        &self,
        request: LoanRequest<'_>,
    ) -> Result<Option<AccountId>, Error> {
        if let Some(lender) = request.old.and_then(|old| old.lender.clone()) {
            return Ok(Some(lender));
        }
        let namespace = self
            .context
            .api
            .fetch_namespace(&request.new.namespace)
            .await?;
        Ok(namespace.and_then(|namespace| namespace.account()))
    }

    pub(super) async fn validate(
        &self,
        review: &Review<'_>,
    ) -> Result<ReviewResponse, ReviewError> {
        let mut edit = LoanEdit::parse(review)?;
        if review.operation == Operation::Delete {
            return Ok(self.validate_deletion(review, &edit).await?.into());
        }
        // With no cluster, mutation comes only as the Loan is stored.
        if let Ok(request) = edit.to_request(self.context.clock.now())
            && request.new.lender.is_none()
        {
            let lender = self.resolve_default_lender(request).await?;
            edit.new = edit.new.map(|new| LoanTerms { lender, ..new });
        }
        let verdict = match edit.to_request(self.context.clock.now()) {
            Ok(request) => self.decide(review, request).await?,
            Err(refusal) => Verdict::from(*refusal),
        };
        Ok(verdict.into())
    }

    /// One that cannot be read lends nothing, and may go.
    async fn validate_deletion(
        &self,
        review: &Review<'_>,
        edit: &LoanEdit,
    ) -> Result<Verdict, Error> {
        let Ok(terms) = &edit.new else {
            return Ok(Verdict::default());
        };
        if let Some(denial) = self.authorize_either_side(review, terms).await? {
            return Ok(denial.into());
        }
        let judgement = AdmissionDecision {
            landed: Vec::from_iter(loan::get_stored_amounts(&edit.metadata.name, terms)),
            ..AdmissionDecision::default()
        };
        self.committer
            .commit_unconditionally(judgement, review.dry_run)
            .await
    }

    async fn decide(
        &self,
        review: &Review<'_>,
        request: LoanRequest<'_>,
    ) -> Result<Verdict, Error> {
        let change = request.classify_change();
        let stored = request.old.filter(|old| old.lender.is_some());
        let denial = match (change, stored, &request.new.lender) {
            (LoanChange::Lessens, Some(stored), _) => {
                self.authorize_either_side(review, stored).await?
            }
            (_, _, Some(lender)) => self.authorizer.authorize(review, Verb::Use, lender).await?,
            (LoanChange::Lends, _, None) => Some(request.refuse_missing_environment()),
            (_, _, None) => None,
        };
        if let Some(denial) = denial {
            return Ok(denial.into());
        }
        let (LoanChange::Lends, Some(lender)) = (change, &request.new.lender) else {
            return self
                .committer
                .commit_unconditionally(
                    loan::evaluate_loan(request, &LoanReviewFacts::default()),
                    review.dry_run,
                )
                .await;
        };

        let (environment, lender, loans) = futures::try_join!(
            self.context
                .reader
                .fetch_environment(&request.new.namespace),
            self.context.accounts.refresh_account(lender),
            self.context.api.list::<Loan>(Query::OpenLoans),
        )?;
        let tenant = environment.as_ref().and_then(|it| it.tenant.as_deref());
        let above_borrower = self.fetch_optional_lineage(tenant).await?;
        let may_override = self
            .may_exceed_max(review, environment.as_ref(), &above_borrower)
            .await?;
        let facts = LoanReviewFacts {
            environment: environment.as_ref(),
            above_borrower,
            lender: lender.as_deref(),
            above_lender: self.fetch_optional_lineage(lender.as_deref()).await?,
            may_exist: false,
            loans: &loans,
            find_lineage: Some(&|name| self.context.cache.read().find_lineage(name)),
            may_override,
        };
        self.committer
            .commit_unconditionally(loan::evaluate_loan(request, &facts), review.dry_run)
            .await
    }

    /// The refusal for a user who may use neither the lender nor the environment's tenant.
    async fn authorize_either_side(
        &self,
        review: &Review<'_>,
        loan: &LoanTerms,
    ) -> Result<Option<Refusal>, Error> {
        let namespace = self.context.api.fetch_namespace(&loan.namespace).await?;
        let mut sides = Vec::from_iter(loan.lender.clone());
        sides.extend(namespace.and_then(|namespace| namespace.account()));
        sides.dedup();
        let checks = sides
            .iter()
            .map(|side| self.authorizer.authorize(review, Verb::Use, side));
        for denial in join_all(checks).await {
            if denial?.is_none() {
                return Ok(None);
            }
        }
        let user = review.user_info.username.to_string();
        Ok((!sides.is_empty()).then_some(Refusal::NeitherSide { user, sides }))
    }

    async fn fetch_optional_lineage(&self, account: Option<&Account>) -> Result<Lineage, Error> {
        match account {
            Some(account) => self.context.reader.fetch_lineage(account).await,
            None => Ok(Lineage::default()),
        }
    }

    /// Whether the environment has a `max`, and the user the verb to pass that.
    async fn may_exceed_max(
        &self,
        review: &Review<'_>,
        environment: Option<&Environment>,
        lineage: &Lineage,
    ) -> Result<bool, Error> {
        let Some(Environment {
            namespace,
            tenant: Some(tenant),
            ..
        }) = environment
        else {
            return Ok(false);
        };
        if tenant
            .tenant_terms()
            .is_none_or(|terms| terms.max_for(&namespace.ask).is_empty())
        {
            return Ok(false);
        }

        let root = AccountId::Tenant(lineage.root().unwrap_or(tenant.name()).clone());
        Ok(self
            .authorizer
            .authorize(review, Verb::Override, &root)
            .await?
            .is_none())
    }
}
