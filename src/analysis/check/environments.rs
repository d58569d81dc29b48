//! Has each namespace judged as a new one, and reserves in its tenant what the judge says to: the
//! oldest first, then by name.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use smol_str::SmolStr;

use super::{
    accounts::AccountSet,
    contents,
    finding::FindingLog,
    index::{ContentKind, NamedObject, NamespaceManifest},
    result::{CheckResult, CheckedEnvironment},
};
use crate::{
    admission::{
        AdmissionDecision, EnvironmentState, Refusal, ReservationOutcome, Verdict,
        namespace::{NamespaceFacts, NamespaceRequest, ResolvedGrant, evaluate_namespace},
        unmanaged::PayingTenant,
    },
    analysis::{HOME_NAMESPACE, object::format_suggestion},
    environment::{Environment, Namespace},
    grant::{Ask, Grant},
    input::{Problem, clipped, listed},
    kubernetes::{ResourceList, nearest},
    ledger::{Account, AccountId, ChildId, Identity, LoanTerms, Node, Part, Stamp},
};

/// Notes on more skipped namespaces than this would bury the findings.
const MAX_NOTED: usize = 10;

/// The environments that are yet to be judged, and those that have been.
pub(super) struct EnvironmentChecker<'a> {
    by_tenant: BTreeMap<&'a str, Vec<NamespaceManifest<'a>>>,
    contents: HashMap<&'a str, Vec<(ContentKind, NamedObject<'a>)>>,
    nodes: &'a [Node],
    judged: Vec<CheckedEnvironment>,
    /// By tenant, those that have a grant and hold something: each one's index in `judged`, its ask
    /// and its grant.
    unfilled: HashMap<SmolStr, Vec<(usize, Ask, Grant)>>,
    judged_contents: usize,
    /// The kinds in environments of which nothing was counted.
    skipped_kinds: BTreeSet<&'a str>,
}

impl<'a> EnvironmentChecker<'a> {
    pub(super) fn new(
        members: Vec<NamespaceManifest<'a>>,
        contents: HashMap<&'a str, Vec<(ContentKind, NamedObject<'a>)>>,
        nodes: &'a [Node],
    ) -> Self {
        let judged = Vec::with_capacity(members.len());
        let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
        for member in members {
            by_tenant
                .entry(member.tenant.unwrap_or_default())
                .or_default()
                .push(member);
        }
        Self {
            by_tenant,
            contents,
            nodes,
            judged,
            unfilled: HashMap::new(),
            judged_contents: 0,
            skipped_kinds: BTreeSet::new(),
        }
    }

    /// Judges the environments of a tenant.
    pub(super) fn admit_to(&mut self, tenant: &mut Account, log: &mut FindingLog) {
        let mut members = self
            .by_tenant
            .remove(tenant.name().as_str())
            .unwrap_or_default();
        let Some(terms) = tenant.tenant_terms().cloned() else {
            for member in &members {
                // The Tenant has its own error, and to call it missing would mislead.
                let verdict = Verdict {
                    warnings: Vec::new(),
                    ..member.judge(NamespaceFacts::default()).verdict
                };
                log.add_verdict(member.named.object, &verdict);
                self.judged.push(
                    member.environment(ResourceList::default(), EnvironmentState::TenantInvalid),
                );
            }
            return;
        };
        members.sort_by_cached_key(|member| member.named.get_age_order());
        let mut offers = HashMap::new();
        for member in &members {
            let offer = offers
                .entry(&member.ask)
                .or_insert_with(|| ResolvedGrant::new(&terms, &member.ask));
            let state = member.admit(tenant, offer, log);
            let mut judged = member.environment(ResourceList::default(), state);
            if let Ok(grant) = &offer.grant {
                (judged.quota, judged.elastic) = (grant.quota.clone(), grant.elastic.is_some());
                if self.contents.contains_key(member.named.name) {
                    let unfilled = self.unfilled.entry(tenant.name().clone()).or_default();
                    unfilled.push((self.judged.len(), member.ask.clone(), grant.clone()));
                }
            } else {
                self.contents.remove(member.named.name);
            }
            self.judged.push(judged);
        }
    }

    /// An environment as a review of a loan would find it. One whose tenant is not in the files has no
    /// grant.
    pub(super) fn environment(&self, name: &SmolStr, accounts: &AccountSet) -> Option<Environment> {
        let mut waiting = self.by_tenant.values().flatten();
        let (tenant, ask) = match self.judged.iter().find(|it| it.name == *name) {
            Some(judged) => (judged.tenant.clone(), judged.ask.clone()),
            None => waiting
                .find(|it| it.named.name == name)
                .map(|it| (it.tenant.unwrap_or_default().into(), it.ask.clone()))?,
        };
        let account = accounts.accounts.get(&AccountId::Tenant(tenant.clone()));
        let namespace = Namespace {
            id: Identity {
                name: name.clone(),
                ..Identity::default()
            },
            tenant: Some(tenant),
            ask,
            ..Namespace::default()
        };
        Some(Environment {
            tenant: account.cloned().map(Arc::new),
            ..Environment::new(Arc::new(namespace), None)
        })
    }

    /// Adds a loan to its environment's quota.
    pub(super) fn add_loan(&mut self, loan: &LoanTerms) {
        if let Some(judged) = self.judged.iter_mut().find(|it| it.name == loan.namespace) {
            judged
                .extra
                .add(&loan.amounts.filter(|key, _| judged.quota.contains(key)));
        }
    }

    /// Judges what is in a tenant's environments, and charges it their extra, the oldest first.
    pub(super) fn check_contents(
        &mut self,
        tenant: &mut Account,
        accounts: &AccountSet,
        log: &mut FindingLog,
    ) {
        let Some(terms) = tenant.tenant_terms().cloned() else {
            return;
        };
        let (name, left) = (
            tenant.name().clone(),
            terms.budget.minus(&tenant.allocated()),
        );
        let payer = PayingTenant {
            tenant: &name,
            left: &left,
            shortage_policy: terms.shortage_policy,
        };
        for (index, ask, grant) in self.unfilled.remove(&name).unwrap_or_default() {
            let judged = &mut self.judged[index];
            let child = ChildId::Environment(judged.name.clone());
            let mut objects = self
                .contents
                .remove(judged.name.as_str())
                .unwrap_or_default();
            let skipped = objects.extract_if(.., |(content, _)| *content == ContentKind::Other);
            self.skipped_kinds
                .extend(skipped.map(|(_, named)| named.object.kind()));
            self.judged_contents += objects.len();
            let setting = contents::ContentChecker {
                namespace: &judged.name,
                grant: &grant,
                max: terms.max_for(&ask),
                lent: judged.extra.clone(),
                available: accounts.available(tenant, &child, &grant),
                payer,
                policy: terms.workload_policy,
                nodes: self.nodes,
            };
            judged.used = setting.check_objects(objects, log);
            let grown = grant.extra_in(
                &judged
                    .used
                    .with_extended_limits()
                    .saturating_sub(&judged.extra),
            );
            judged.extra.add(&grown);
            if let Some(ledger) = &mut tenant.stored.ledger
                && !grown.is_empty()
                && ledger.claim(&child).is_some()
            {
                ledger.raise_as(
                    Part::Extra,
                    &child,
                    &grant.quota.plus(&grown),
                    Stamp::default(),
                );
            }
        }
    }

    /// Judges the environments that are left, whose tenant is none of `tenants`, and adds all to
    /// the result.
    pub(super) fn finish(
        mut self,
        tenants: &[NamedObject<'_>],
        result: &mut CheckResult,
        log: &mut FindingLog,
    ) {
        for (tenant, members) in std::mem::take(&mut self.by_tenant) {
            let meant = nearest(tenant, tenants.iter().map(|named| named.name)).map(SmolStr::from);
            for member in members {
                let verdict = member
                    .judge(NamespaceFacts {
                        nearest_tenant: meant.clone(),
                        ..NamespaceFacts::default()
                    })
                    .verdict;
                log.add_verdict(member.named.object, &verdict);
                let state = verdict
                    .refusals
                    .first()
                    .map_or(EnvironmentState::TenantMissing, state_after);
                self.judged
                    .push(member.environment(ResourceList::default(), state));
            }
        }
        for objects in self.contents.values_mut() {
            objects.retain(|(content, _)| *content != ContentKind::Other);
        }
        result.notes.extend(self.describe_skipped());
        self.judged.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        (result.environments, result.contents) = (self.judged, self.judged_contents);
    }

    /// Notes on the objects that no environment took.
    fn describe_skipped(&self) -> Vec<String> {
        let is_placed = |it: &NamedObject<'_>| {
            it.object.value["metadata"]["namespace"]
                .as_str()
                .is_some_and(|it| !it.is_empty())
        };
        let mut notes = Vec::new();
        if let Some(kinds) = listed(self.skipped_kinds.iter().map(|kind| clipped(kind))) {
            notes.push(format!(
                "any pods that these kinds make were not counted: {}",
                kinds.replace(';', ",")
            ));
        }
        let unplaced_count = self
            .contents
            .values()
            .flatten()
            .filter(|(_, it)| !is_placed(it))
            .count();
        if unplaced_count > 0 {
            notes.push(format!(
                "{unplaced_count} of the objects name no namespace: pass --namespace to check them"
            ));
        }
        let named = self
            .contents
            .iter()
            .filter(|(_, objects)| objects.iter().any(|(_, it)| is_placed(it)));
        let mut namespaces: Vec<_> = named.map(|(namespace, _)| *namespace).collect();
        namespaces.sort_unstable();
        for &name in namespaces.iter().take(MAX_NOTED) {
            let hint = format_suggestion(name, self.judged.iter().map(|it| it.name.as_str()));
            let hint = if self.judged.iter().any(|it| it.name == name) {
                ""
            } else {
                &hint
            };
            notes.push(format!(
                "the objects in namespace {name:?} were not checked, since the files give it no \
                 grant{hint}"
            ));
        }
        if namespaces.len() > MAX_NOTED {
            notes.push(format!(
                "nor were those in {} more",
                namespaces.len() - MAX_NOTED
            ));
        }
        notes
    }
}

impl NamespaceManifest<'_> {
    fn judge(&self, facts: NamespaceFacts<'_>) -> AdmissionDecision {
        let tenant = self.tenant.map(SmolStr::from);
        let request = NamespaceRequest {
            name: &self.named.name.into(),
            tenant: tenant.as_ref(),
            ask: &self.ask,
            old: None,
        };
        evaluate_namespace(
            request,
            NamespaceFacts {
                home: HOME_NAMESPACE,
                ..facts
            },
        )
    }

    /// Judges it and reserves for it, and returns the state that it would be in.
    fn admit(
        &self,
        tenant: &mut Account,
        offer: &ResolvedGrant,
        log: &mut FindingLog,
    ) -> EnvironmentState {
        let AdmissionDecision {
            mut verdict,
            reserves,
            ..
        } = self.judge(NamespaceFacts {
            tenant: Some(tenant),
            offer: Some(offer),
            ..NamespaceFacts::default()
        });
        let mut state = verdict.refusals.first().map(state_after);
        for reserve in reserves {
            let outcome = reserve.apply(tenant);
            if let ReservationOutcome::Declined(refusal) = &outcome {
                state.get_or_insert_with(|| state_after(refusal));
            }
            reserve.apply_outcome(outcome, &mut verdict);
        }
        log.add_verdict(self.named.object, &verdict);
        state.unwrap_or(EnvironmentState::Configured)
    }

    fn environment(&self, quota: ResourceList, state: EnvironmentState) -> CheckedEnvironment {
        CheckedEnvironment {
            name: self.named.name.into(),
            tenant: self.tenant.unwrap_or_default().into(),
            ask: self.ask.clone(),
            quota,
            elastic: false,
            extra: ResourceList::default(),
            used: ResourceList::default(),
            state,
        }
    }
}

/// The state that a namespace would be in, had it been stored in spite of this.
fn state_after(refusal: &Refusal) -> EnvironmentState {
    match refusal {
        Refusal::Short(shortage) => EnvironmentState::BudgetShort(shortage.clone()),
        Refusal::Full { full, .. } => EnvironmentState::TenantFull(*full),
        Refusal::OverMax(_) => EnvironmentState::OverMax(refusal.to_string()),
        Refusal::Invalid { problems, .. } => EnvironmentState::InvalidGrant(problems.clone()),
        _ => EnvironmentState::InvalidGrant(
            Problem::new("metadata.name", refusal.to_string()).into(),
        ),
    }
}
