//! Gathers the facts about a Tenant or a CapacityPool, has it judged, and reserves a budget's
//! growth.

use std::{collections::HashSet, sync::Arc};

use serde::de::IgnoredAny;
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    authorizer::Authorizer,
    budget::BudgetValidator,
    commit::Committer,
    error::ReviewError,
    ownership::OwnerPolicy,
    review::{Operation, Review, ReviewResponse, parse_bounded},
};
use crate::{
    admission::{
        Refusal, TenantRelatives, Verb,
        account::{
            AccountDependents, AccountFacts, TenantOverride, evaluate_account, evaluate_deletion,
        },
    },
    cluster::{
        Error, Query,
        wire::{
            Metadata, Parts, {self},
        },
    },
    environment::Namespace,
    input::UnknownFields,
    kubernetes::is_label_name,
    ledger::{Account, AccountId, Ledger, Loan, Node, ValidatedSpec},
    protocol::Context,
    quota::ManagedQuota,
    snapshot::{Object, ObjectStore},
};

/// The constructor of one kind of [`AccountId`].
pub(super) type AccountKind = fn(SmolStr) -> AccountId;

/// Refuses an invalid spec before the API server checks it against the schema, whose refusal of an
/// update would be a 422.
pub(super) fn refuse_invalid(
    review: &Review<'_>,
    kind: AccountKind,
) -> Result<ReviewResponse, ReviewError> {
    let new = parse_requested_account(&parse_bounded(review.get_object()?)?, kind);
    Ok(if new.spec.is_ok() {
        ReviewResponse::default()
    } else {
        evaluate_account(&new, AccountFacts::default())
            .verdict
            .into()
    })
}

/// The account that a request asks for. Only here is an unknown field refused.
fn parse_requested_account(object: &Parts<Value>, kind: AccountKind) -> Account {
    let id = kind(object.metadata.name.clone());
    let spec = ValidatedSpec::check(&id, &object.spec, UnknownFields::Refuse);
    Account::new(id, spec)
}

fn parse_stored_account(json: &str, kind: AccountKind) -> Result<Arc<Account>, serde_json::Error> {
    parse_bounded::<IgnoredAny>(json)?;
    Ok(Arc::new(wire::parse_account(kind, json)?))
}

/// Handles Tenants and CapacityPools.
pub(super) struct AccountHandler {
    pub context: Arc<Context>,
    pub authorizer: Arc<Authorizer>,
    pub committer: Arc<Committer>,
    pub owners: Arc<OwnerPolicy>,
    pub budgets: BudgetValidator,
}

impl AccountHandler {
    pub(super) async fn validate(
        &self,
        review: &Review<'_>,
        kind: AccountKind,
    ) -> Result<ReviewResponse, ReviewError> {
        if review.operation == Operation::Delete {
            return self.validate_deletion(review, kind).await;
        }
        let object: Parts<Value> = parse_bounded(review.get_object()?)?;
        let previous: Option<Parts<Value>> =
            review.get_old_object().map(parse_bounded).transpose()?;
        if previous.is_some_and(|previous| previous.spec == object.spec) {
            return Ok(ReviewResponse::default());
        }
        let mut new = parse_requested_account(&object, kind);
        let old = review
            .get_old_object()
            .map(|json| parse_stored_account(json, kind))
            .transpose()?;
        let stored_pairs = old.as_deref().unwrap_or(&new).get_device_pairs();
        let pairs = (self.context.cache.read().device_keys()).update_pairs(stored_pairs);
        new.set_device_pairs(pairs);

        let mut answer = ReviewResponse::default();
        let mut facts = AccountFacts {
            old: old.as_deref(),
            ignores_owners: !self.owners.self_service,
            ..AccountFacts::default()
        };
        if new.tenant_spec().is_some() {
            facts.family = self.fetch_family(&new, facts.old).await?;
            facts.denials = self
                .list_tenant_denials(review, (&new, facts.old), &facts.family)
                .await?;
        }
        if let (Some(old), Some(spec)) = (&old, new.tenant_spec())
            && facts.denials.is_empty()
        {
            // A new parent's keys come with it.
            let parent = facts
                .family
                .lineage
                .ancestors
                .first()
                .and_then(|it| it.budget());
            let keys: Vec<_> = parent.iter().flat_map(|it| it.names()).cloned().collect();
            let spec = &spec.with_restricted(&keys);
            facts.glass = self
                .check_override(review, old, &object.metadata, &mut answer)
                .await?;
            let objections = self
                .budgets
                .check_budget(old, spec, &facts.glass, review.dry_run)
                .await?;
            facts.budget_refusals = objections.refusals;
            facts.pending_cuts = objections.pending_cuts;
            facts.environments = self
                .context
                .cache
                .read()
                .environments(old.name())
                .cloned()
                .collect();
            facts.stranded = self
                .budgets
                .find_stranded_environments(
                    &facts.environments,
                    &spec.with_restricted(old.restricted()),
                )
                .await;
        }
        if new.pool_terms().is_some() {
            self.add_pool_facts(&new.id, &mut facts);
        }
        answer.verdict = self
            .committer
            .commit_unconditionally(evaluate_account(&new, facts), review.dry_run)
            .await?;
        Ok(answer)
    }

    async fn validate_deletion(
        &self,
        review: &Review<'_>,
        kind: AccountKind,
    ) -> Result<ReviewResponse, ReviewError> {
        let account = parse_stored_account(review.get_object()?, kind)?;
        let mut answer = ReviewResponse::default();
        let mut tenants = self.context.api.list::<Account>(Query::Tenants).await?;
        tenants.retain(|tenant| tenant.list_suppliers().contains(&account.id));
        let (mut namespaces, mut has_movers, mut glass) =
            (Vec::new(), false, TenantOverride::Absent);
        // A Tenant that no label can name has no environments.
        if let AccountId::Tenant(name) = &account.id
            && is_label_name(name)
        {
            namespaces = self
                .context
                .api
                .list(Query::Environments(name.clone()))
                .await?;
            has_movers = self.pays_for_movers(name, &namespaces).await?;
            let metadata = Metadata::of(review.get_object()?)?;
            glass = self
                .check_override(review, &account, &metadata, &mut answer)
                .await?;
        }
        let loans = self.list_outstanding_loans(&account).await?;
        answer.verdict = evaluate_deletion(
            &account,
            AccountDependents {
                tenants,
                namespaces,
                loans,
                has_movers,
            },
            glass,
        );
        Ok(answer)
    }

    /// Whether a tenant with these environments pays for the quota of another tenant's.
    async fn pays_for_movers(
        &self,
        tenant: &SmolStr,
        own: &[Arc<Namespace>],
    ) -> Result<bool, Error> {
        let own: HashSet<_> = own.iter().map(|it| it.name()).collect();
        for quota in self
            .context
            .api
            .list::<ManagedQuota>(Query::Quotas(tenant.clone()))
            .await?
        {
            let name = &quota.meta.namespace;
            if !own.contains(name)
                && let Some(namespace) = self.context.api.fetch_namespace(name).await?
                && namespace.tenant.is_some()
                && namespace.is_running()
                && !namespace.deleting
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `new` is the metadata that the request would leave, or that of the Tenant which it deletes.
    /// An active override is recorded in the audit log.
    async fn check_override(
        &self,
        review: &Review<'_>,
        stored: &Account,
        new: &Metadata,
        answer: &mut ReviewResponse,
    ) -> Result<TenantOverride, Error> {
        let Some(reason) = new.annotations().override_reason else {
            return Ok(TenantOverride::Absent);
        };
        let now = self.context.clock.now();
        if stored
            .overridden
            .as_ref()
            .is_some_and(|mark| mark.has_reason(&reason))
            && let Some(status) = stored.get_override_status(now)
            && !stored.is_overridden(now)
        {
            return Ok(TenantOverride::Expired(status.expiration_time.0));
        }
        let lineage = self.context.reader.fetch_lineage(stored).await?;
        let root = AccountId::Tenant(lineage.root().unwrap_or(stored.name()).clone());
        if let Some(denial) = self
            .authorizer
            .authorize(review, Verb::Override, &root)
            .await?
        {
            return Ok(TenantOverride::Denied(denial));
        }
        answer.audit.push(("override", reason.into()));
        Ok(TenantOverride::Active)
    }

    /// Adds the cached pools, nodes and active tenants. They lead only to warnings.
    fn add_pool_facts(&self, pool: &AccountId, facts: &mut AccountFacts<'_>) {
        let objects = self.context.cache.read();
        facts.pools = objects.pools().cloned().collect();
        facts.nodes = objects.all::<Node>().cloned().collect();
        let tenants = objects
            .tenants_of(pool)
            .filter(|tenant| objects.environments(tenant.name()).next().is_some());
        facts.active_tenants = tenants.cloned().collect();
    }

    /// The ancestors and descendants of `new`, which replaces `old`.
    async fn fetch_family(
        &self,
        new: &Account,
        old: Option<&Account>,
    ) -> Result<TenantRelatives, Error> {
        let mut family = TenantRelatives {
            lineage: self.context.reader.fetch_lineage(new).await?,
            generations: self.context.cache.read().generations(new.name()),
        };
        // Only a new parent depends on the descendants. Most new tenants have none, and are spared the
        // list: one that the cache misses and that ends up too deep is never funded.
        let has_new_parent =
            new.parent().is_some() && new.parent() != old.and_then(Account::parent);
        if has_new_parent && (old.is_some() || !family.generations.is_empty()) {
            let mut all = ObjectStore::default();
            for tenant in self.context.api.list::<Account>(Query::Tenants).await? {
                all.put(Object::Account(tenant));
            }
            family.generations = all.generations(new.name());
        }
        Ok(family)
    }

    /// The verbs that the request takes and its user lacks.
    async fn list_tenant_denials(
        &self,
        review: &Review<'_>,
        (new, old): (&Account, Option<&Account>),
        family: &TenantRelatives,
    ) -> Result<Vec<Refusal>, Error> {
        let mut verbs = family.list_required_permissions(new, old);
        // Whoever may create tenants below their own must not take over what waits for another of
        // that name.
        if old.is_none() && new.parent().is_some() && self.is_referenced(new, family).await? {
            verbs.push((Verb::Use, new.id.clone()));
        }
        let mut denials = self.authorizer.list_denials(review, &verbs).await?;
        if let Some(parent) = new.parent().filter(|_| old.is_none() && denials.is_empty()) {
            denials.extend(
                self.owners
                    .check_name_prefix(review, new.name(), parent)
                    .await?,
            );
        }
        Ok(denials)
    }

    /// Whether a namespace or a Tenant names this one already.
    async fn is_referenced(
        &self,
        tenant: &Account,
        family: &TenantRelatives,
    ) -> Result<bool, Error> {
        if !family.children().is_empty() {
            return Ok(true);
        }
        let environments = Query::Environments(tenant.name().clone());
        let namespaces: Vec<Arc<Namespace>> = self.context.api.list(environments).await?;
        Ok(!namespaces.is_empty())
    }

    /// The names of an account's loans that have not ended, or that pods still hold.
    async fn list_outstanding_loans(&self, account: &Arc<Account>) -> Result<Vec<SmolStr>, Error> {
        let now = self.context.clock.now();
        let mut open = self.context.api.list::<Loan>(Query::OpenLoans).await?;
        open.retain(|loan| {
            loan.open_terms_at(now)
                .is_some_and(|it| it.lender.as_ref() == Some(&account.id))
        });
        let mut names: Vec<_> = open.iter().map(|loan| loan.name().clone()).collect();
        if account
            .ledger()
            .is_some_and(|ledger| !ledger.lent().is_empty())
        {
            let firm = self.context.projector.project_account(account).await?.firm;
            let claims = firm.ledger().into_iter().flat_map(Ledger::loans);
            let held = claims.filter(|(_, claim)| !claim.amounts.is_empty());
            names.extend(held.map(|(id, _)| id.name().clone()));
        }
        names.sort();
        names.dedup();
        Ok(names)
    }
}
