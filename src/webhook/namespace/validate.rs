//! Gathers the facts about a namespace that joins, leaves or asks, has it judged, and reserves its
//! growth.

use std::sync::Arc;

use smol_str::SmolStr;

use super::edit::{NamespaceEdit, list_new_typos};
use crate::{
    admission::{
        AdmissionDecision, Refusal, Verb, Verdict, Warning,
        inventory::NamespaceContents,
        loan,
        namespace::{
            NamespaceChange, NamespaceFacts, NamespaceRequest, ResolvedGrant, {self},
        },
    },
    cluster::{Backoff, Error},
    environment::Environment,
    ledger::{Account, AccountId},
    protocol::Context,
    webhook::{
        authorizer::Authorizer,
        commit::{CommitResult, Committer},
        error::ReviewError,
        lookup::{find_nearest_name, get_or_fetch_account},
        ownership::OwnerPolicy,
        review::{Operation, Review, ReviewResponse},
    },
};

/// Handles the validation of namespaces.
pub(in crate::webhook) struct NamespaceValidator {
    pub context: Arc<Context>,
    pub authorizer: Arc<Authorizer>,
    pub committer: Arc<Committer>,
    pub owners: Arc<OwnerPolicy>,
    /// Allotment's own namespace.
    pub home: SmolStr,
}

impl NamespaceValidator {
    pub(in crate::webhook) async fn validate(
        &self,
        review: &Review<'_>,
    ) -> Result<ReviewResponse, ReviewError> {
        if !matches!(review.operation, Operation::Create | Operation::Update) {
            return Ok(ReviewResponse::default());
        }
        let edit = NamespaceEdit::parse(review)?;
        let (tenant, ask) = (edit.new.labels().tenant, edit.new.ask());
        let old = (review.operation == Operation::Update).then(|| self.with_cached_objects(&edit));
        let request = NamespaceRequest {
            name: &edit.new.name,
            tenant: tenant.as_ref(),
            ask: &ask,
            old: old.as_ref(),
        };

        // Mutation has set the label if the user may not bind the owners' roles here. Without
        // `self_service` no role is bound, so that causes no refusal or warning.
        let withholds_owners = self.owners.self_service
            && old.is_some()
            && edit.changes_tenant()
            && edit.new.labels().owners_withheld.is_some();

        let mut answer = ReviewResponse::default();
        if request.classify_change() != NamespaceChange::Nothing {
            answer.verdict = self.decide(review, request, withholds_owners).await?;
            answer.audit.extend(
                request
                    .tenant
                    .or(request.get_previous_tenant())
                    .map(|tenant| ("tenant", tenant.to_string())),
            );
        }
        if withholds_owners && answer.verdict.refusals.is_empty() {
            answer
                .verdict
                .warnings
                .push(Warning::OwnersWithheld.to_string());
        }
        if tenant.is_some() {
            answer.verdict.warnings.extend(list_new_typos(review)?);
        }
        Ok(answer)
    }

    /// The namespace as the review has it, with its `allot` objects from the cache.
    fn with_cached_objects(&self, edit: &NamespaceEdit) -> Environment {
        self.context
            .cache
            .read()
            .environment_of(Arc::new(edit.old.namespace()))
    }

    /// Judges by the cached tenant, and again by a fresh one if that was out of date.
    async fn decide(
        &self,
        review: &Review<'_>,
        request: NamespaceRequest<'_>,
        withholds_owners: bool,
    ) -> Result<Verdict, Error> {
        let denials = if request.is_refused_unconditionally() {
            Vec::new()
        } else {
            self.list_missing_permissions(review, request, withholds_owners)
                .await?
        };
        if request.is_refused_unconditionally() || !denials.is_empty() {
            return Ok(namespace::evaluate_namespace(
                request,
                NamespaceFacts {
                    home: &self.home,
                    denials,
                    ..NamespaceFacts::default()
                },
            )
            .verdict);
        }
        let mut tenant = match request.tenant {
            Some(name) => {
                get_or_fetch_account(&self.context, &AccountId::Tenant(name.clone())).await?
            }
            None => None,
        };
        let dry_run = review.dry_run || self.is_duplicate(request).await?;
        let mut contents = None;
        let mut backoff = Backoff::new(&*self.context.clock);
        loop {
            let judgement = self
                .evaluate_request(request, tenant.as_deref(), &mut contents)
                .await?;
            match self
                .committer
                .commit(judgement, tenant.as_ref(), dry_run, &mut backoff)
                .await?
            {
                CommitResult::Final(verdict) => return Ok(verdict),
                CommitResult::Outdated(current) => tenant = current,
            }
        }
    }

    /// Gathers the facts that the request needs. `contents` is read at most once in a review.
    async fn evaluate_request(
        &self,
        request: NamespaceRequest<'_>,
        tenant: Option<&Account>,
        contents: &mut Option<NamespaceContents>,
    ) -> Result<AdmissionDecision, Error> {
        let offer = tenant
            .and_then(Account::tenant_terms)
            .map(|terms| ResolvedGrant::new(terms, request.ask));
        if contents.is_none()
            && offer
                .as_ref()
                .is_some_and(|offer| request.needs_contents(offer))
        {
            let quota = request.old.and_then(|old| old.quota.as_deref());
            *contents = Some(self.context.api.fetch_contents(request.name, quota).await?);
        }
        let mut projection = None;
        if let Some(tenant) = tenant
            && request.needs_projection(tenant)
            && let Some(fresh) = self.context.accounts.refresh_account(&tenant.id).await?
        {
            projection = Some(self.context.projector.project_account(&fresh).await?);
        }
        let nearest_tenant = match (request.tenant, tenant) {
            (Some(missing), None) => {
                find_nearest_name(&self.context, &AccountId::Tenant(missing.clone()))
            }
            _ => None,
        };
        let limit_ranges = self
            .context
            .cache
            .read()
            .within(request.name)
            .cloned()
            .collect();
        let (loans, now) = (
            self.context.reader.list_loans_to(request.name, &[]).await?,
            self.context.clock.now(),
        );
        let mut loans: Vec<_> = loans.iter().filter_map(|loan| loan.open_terms()).collect();
        let find_lineage = |name: &SmolStr| self.context.cache.read().find_lineage(name);
        loans.retain(|loan| !loan.is_foreign_to(request.tenant, find_lineage));
        let facts = NamespaceFacts {
            home: &self.home,
            denials: Vec::new(),
            lent: loan::compute_peak_lent(&loans, now, |_| true),
            tenant,
            nearest_tenant,
            offer: offer.as_ref(),
            contents: contents.as_ref(),
            projected: projection.as_ref().map(|projection| &projection.firm),
            limit_ranges,
        };
        Ok(namespace::evaluate_namespace(request, facts))
    }

    /// The rights that the request takes and its user lacks.
    async fn list_missing_permissions(
        &self,
        review: &Review<'_>,
        request: NamespaceRequest<'_>,
        withholds_owners: bool,
    ) -> Result<Vec<Refusal>, Error> {
        let permissions: Vec<_> = [
            (Verb::Release, request.get_previous_tenant()),
            (Verb::Use, request.tenant),
        ]
        .into_iter()
        .filter_map(|(verb, tenant)| Some((verb, AccountId::Tenant(tenant?.clone()))))
        .collect();
        let mut denials = self.authorizer.list_denials(review, &permissions).await?;
        let Some(tenant) = request.tenant.filter(|_| denials.is_empty()) else {
            return Ok(denials);
        };
        if request.classify_change() == NamespaceChange::Creates {
            denials.extend(
                self.owners
                    .check_name_prefix(review, request.name, tenant)
                    .await?,
            );
        } else if withholds_owners {
            denials.extend(
                self.owners
                    .check_unauthorized_join(review, request.name, tenant)
                    .await?,
            );
        }
        Ok(denials)
    }

    /// The API server admits a create before it finds the name taken. Nothing is held for one that
    /// will fail so.
    async fn is_duplicate(&self, request: NamespaceRequest<'_>) -> Result<bool, Error> {
        let is_cached = request.classify_change() == NamespaceChange::Creates
            && self
                .context
                .cache
                .read()
                .environment(request.name)
                .is_some();
        Ok(is_cached
            && self
                .context
                .api
                .fetch_namespace(request.name)
                .await?
                .is_some())
    }
}
