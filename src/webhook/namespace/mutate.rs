//! Sets the grant, the status and the labels `pending`, `elastic` and `owners-withheld` to what
//! they should be, whatever the request says. An environment also gets or keeps its Pod
//! Security label.

use std::sync::Arc;

use smol_str::SmolStr;

use super::edit::NamespaceEdit;
use crate::{
    admission::{Verb, recompute_grant},
    api::{annotation, label},
    cluster::wire::Labels,
    environment::Pending,
    grant::Grant,
    kubernetes::{
        is_label_name,
        pod_security::{ENFORCE_LABEL, Level},
    },
    ledger::{Account, AccountId},
    protocol::Context,
    webhook::{
        authorizer::Authorizer,
        error::ReviewError,
        ownership::OwnerPolicy,
        patch::{MetadataEntry, patch_metadata},
        review::{Operation, Review, ReviewResponse},
    },
};

/// Handles the mutation of namespaces.
pub(in crate::webhook) struct NamespaceMutator {
    pub context: Arc<Context>,
    pub authorizer: Arc<Authorizer>,
    pub owners: Arc<OwnerPolicy>,
    /// The user that the controller writes as.
    pub controller: String,
}

impl NamespaceMutator {
    pub(in crate::webhook) async fn mutate(
        &self,
        review: &Review<'_>,
    ) -> Result<ReviewResponse, ReviewError> {
        let mut answer = ReviewResponse::default();
        if !matches!(review.operation, Operation::Create | Operation::Update) {
            return Ok(answer);
        }
        let edit = NamespaceEdit::parse(review)?;
        let new = edit.new.labels();
        if new.tenant.is_none() && !edit.changes_tenant() {
            if self.owners.self_service && review.operation == Operation::Create {
                self.add_owned_tenant_label(review, &edit, &mut answer)
                    .await?;
            }
            return Ok(answer);
        }
        let by_controller = review.user_info.username == self.controller;
        let stored = edit.old.annotations().grant;
        let sent = edit.new.annotations().grant;

        let is_regrant = by_controller && sent != stored;
        let computed = match &new.tenant {
            Some(tenant)
                if (edit.changes_grant_inputs() || is_regrant) && is_label_name(tenant) =>
            {
                self.resolve_grant(tenant, &edit).await?
            }
            _ => None,
        };
        let pending = compute_pending_label(review.operation, &edit, by_controller);
        answer.audit.extend(
            computed
                .as_ref()
                .map(|grant| ("quota", grant.quota.to_string())),
        );
        let is_elastic = match &computed {
            Some(grant) => grant.elastic.is_some(),
            None => keeps_grant(&edit) && edit.old.namespace().elastic().is_some(),
        };
        let grant = match computed {
            Some(grant) => Some(serde_json::to_string(&grant)?.into()),
            None if keeps_grant(&edit) => stored,
            None => None,
        };
        let sent_status = edit.new.annotations().status;
        let status = if edit.changes_tenant() {
            None
        } else if by_controller {
            sent_status.clone()
        } else {
            edit.old.annotations().status
        };
        let annotations = [
            MetadataEntry {
                key: annotation::GRANT,
                sent: sent.as_deref(),
                expected: grant.as_deref(),
            },
            MetadataEntry {
                key: annotation::STATUS,
                sent: sent_status.as_deref(),
                expected: status.as_deref(),
            },
        ];
        patch_metadata(
            &mut answer.patch,
            "annotations",
            edit.new.annotations.is_some(),
            &annotations,
        );
        let pending = MetadataEntry {
            key: label::PENDING,
            sent: new.pending.as_deref(),
            expected: pending.as_deref(),
        };
        let elastic = MetadataEntry {
            key: label::ELASTIC,
            sent: new.elastic.as_deref(),
            expected: is_elastic.then_some("true"),
        };
        let mut labels = vec![pending, elastic];
        labels.extend(self.choose_owner_label(review, &edit, &new).await?);
        // `kubectl replace` sends a manifest that lacks the Pod Security label that Allotment added.
        let stored_level = edit.old.labels().pod_security;
        if stored_level.is_some()
            && new.pod_security.is_none()
            && !self.authorizer.is_admin(&review.user_info).await?
        {
            labels.push(MetadataEntry {
                key: ENFORCE_LABEL,
                sent: None,
                expected: stored_level.as_deref(),
            });
        }
        patch_metadata(
            &mut answer.patch,
            "labels",
            edit.new.labels.is_some(),
            &labels,
        );
        Ok(answer)
    }

    /// Labels a new namespace with the tenant that its name starts with, if the user owns one.
    async fn add_owned_tenant_label(
        &self,
        review: &Review<'_>,
        edit: &NamespaceEdit,
        answer: &mut ReviewResponse,
    ) -> Result<(), ReviewError> {
        // The API server generates a name only after mutation.
        let name = if edit.new.name.is_empty() {
            &edit.new.generate_name
        } else {
            &edit.new.name
        };
        let tenant = self.owners.find_owned_prefix(review, name).await?;
        let label = MetadataEntry {
            key: label::TENANT,
            sent: None,
            expected: tenant.as_deref(),
        };
        patch_metadata(
            &mut answer.patch,
            "labels",
            edit.new.labels.is_some(),
            &[label],
        );
        Ok(())
    }

    /// On a create, the Pod Security label unless the request has one. On an update, the label
    /// `owners-withheld`. `sent` are the request's labels.
    async fn choose_owner_label<'a>(
        &self,
        review: &Review<'_>,
        edit: &NamespaceEdit,
        sent: &'a Labels,
    ) -> Result<Option<MetadataEntry<'a>>, ReviewError> {
        if review.operation == Operation::Update {
            return Ok(Some(MetadataEntry {
                key: label::OWNERS_WITHHELD,
                sent: sent.owners_withheld.as_deref(),
                expected: self
                    .should_withhold_owners(review, edit)
                    .await?
                    .then_some("true"),
            }));
        }
        let (Some(tenant), None) = (&sent.tenant, &sent.pod_security) else {
            return Ok(None);
        };
        let level = self.owners.choose_pod_security(review, tenant).await?;
        Ok(Some(MetadataEntry {
            key: ENFORCE_LABEL,
            sent: None,
            expected: level.map(Level::as_str),
        }))
    }

    /// Whether the namespace has the label `owners-withheld` after an update. A change of tenant and
    /// a removal of that label both take the right to bind the owners' roles in the namespace.
    async fn should_withhold_owners(
        &self,
        review: &Review<'_>,
        edit: &NamespaceEdit,
    ) -> Result<bool, ReviewError> {
        let (old, new) = (edit.old.labels(), edit.new.labels());
        if new.tenant.is_none() {
            return Ok(false);
        }
        if !edit.changes_tenant() {
            if old.owners_withheld.is_none() || new.owners_withheld.is_some() {
                return Ok(old.owners_withheld.is_some());
            }
        } else if let Some(left) = old.tenant.filter(|_| self.owners.self_service) {
            // Validation refuses a move without `release`, so skip the costlier check below.
            let left = AccountId::Tenant(left);
            if self
                .authorizer
                .authorize(review, Verb::Release, &left)
                .await?
                .is_some()
            {
                return Ok(true);
            }
        }
        Ok(!self
            .owners
            .can_bind_owner_roles(review, &edit.new.name)
            .await?)
    }

    /// The grant, if the tenant gives one. Should the cache be behind, the controller corrects it
    /// before it is funded.
    async fn resolve_grant(
        &self,
        tenant: &SmolStr,
        edit: &NamespaceEdit,
    ) -> Result<Option<Grant>, ReviewError> {
        let id = AccountId::Tenant(tenant.clone());
        if !edit.changes_grant_inputs() {
            // The controller is rolling out new terms, which this replica may not have seen yet.
            let Some(tenant) = self.context.accounts.refresh_account(&id).await? else {
                return Ok(None);
            };
            return Ok(tenant
                .tenant_terms()
                .and_then(|terms| recompute_grant(terms, &edit.old.namespace()).grant));
        }
        let ask = edit.new.ask();
        let under = |tenant: &Account| Some(tenant.tenant_terms()?.resolve(&ask).ok()?.grant);
        let cached = self.context.cache.read().account(&id).cloned();
        match cached.as_deref().and_then(under) {
            Some(grant) => Ok(Some(grant)),
            None => Ok(self
                .context
                .accounts
                .refresh_account(&id)
                .await?
                .as_deref()
                .and_then(under)),
        }
    }
}

/// The value that the pending label is to have. Only the controller removes it from an environment.
fn compute_pending_label(
    operation: Operation,
    edit: &NamespaceEdit,
    by_controller: bool,
) -> Option<SmolStr> {
    let old = edit.old.labels();
    edit.new.labels().tenant?;
    if operation == Operation::Create {
        return Some(Pending::New.as_str().into());
    }
    // One that has no grant and is not pending was labelled behind this webhook's back.
    if old.tenant.is_none() || (edit.old.annotations().grant.is_none() && old.pending.is_none()) {
        return Some(Pending::Joining.as_str().into());
    }
    if by_controller {
        edit.new.labels().pending
    } else {
        old.pending
    }
}

/// Whether a namespace that gets no new grant keeps the one that it has.
///
/// Validation admits a move to a Tenant that was created just now. Without a grant, the environment
/// would no longer count as running, and a recount would miss its quota.
fn keeps_grant(edit: &NamespaceEdit) -> bool {
    !edit.changes_tenant()
        || (edit.new.labels().tenant.is_some() && edit.old.namespace().is_running())
}
