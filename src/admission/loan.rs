//! The verdict on a Loan that is created, changed or deleted.
//!
//! To lend more, or for longer, is the lender's to agree to, and has to fit. To lend less is either
//! side's, and always passes.

use std::sync::Arc;

use jiff::Timestamp;
use smol_str::SmolStr;

use super::{
    AdmissionDecision, Refusal, ReservationMode, ReservationRequest, StoredAmounts, Verdict,
    Warning, recompute_grant,
};
use crate::{
    api::{ShortagePolicy, label},
    environment::Environment,
    input::{Problem, Problems},
    kubernetes::{ResourceList, ResourceName},
    ledger::{Account, AccountId, ChildId, Lineage, Loan, LoanTerms, Part, PreviousEnds},
};

/// The most loans from one account that have not ended.
pub const MAX_LOANS: usize = 1_000;
/// The most to one environment, beside those of other tenants that came first. They are all on its
/// quota, in one annotation.
pub const MAX_LOANS_TO_ONE: usize = 100;

/// A Loan as a request would leave it.
#[derive(Clone, Copy, Debug)]
pub struct LoanRequest<'a> {
    /// Its name.
    pub name: &'a SmolStr,
    /// Its terms.
    pub new: &'a LoanTerms,
    /// Those that are stored, if there are any that can be read.
    pub old: Option<&'a LoanTerms>,
    /// The time.
    pub now: Timestamp,
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoanChange {
    /// It creates a loan, or raises or extends one.
    Lends,
    /// It lowers, shortens or ends one, or only changes its reason.
    Lessens,
    /// It would lend, but `spec.end` is in the past, as in a backup or an old manifest.
    Records,
}

/// Returns the lineage of the tenant with the given name, if that tenant is known.
pub type LineageLookup<'a> = &'a (dyn Fn(&SmolStr) -> Option<Lineage> + Sync);

/// What the judge must be told of a request that [lends](LoanChange::Lends).
#[derive(Default)]
pub struct LoanReviewFacts<'a> {
    /// The namespace, if it exists.
    pub environment: Option<&'a Environment>,
    /// The tenants above its tenant.
    pub above_borrower: Lineage,
    /// The lender, if it exists.
    pub lender: Option<&'a Account>,
    /// The tenants above that.
    pub above_lender: Lineage,
    /// Whether the Loan may be in the cluster already, as one in a repository may.
    pub may_exist: bool,
    /// The cluster's loans, at least those that have not ended.
    pub loans: &'a [Arc<Loan>],
    /// Finds the lineages of those loans' lenders.
    pub find_lineage: Option<LineageLookup<'a>>,
    /// Whether the user has the verb `override` on the root of the environment's tree.
    pub may_override: bool,
}

impl LoanRequest<'_> {
    /// What it does.
    pub fn classify_change(&self) -> LoanChange {
        let new = self.new;
        let Some(old) = self.old else {
            return if new.end <= self.now {
                LoanChange::Records
            } else {
                LoanChange::Lends
            };
        };
        let starts_sooner = old
            .start
            .is_some_and(|start| start > self.now && new.start < Some(start));
        if new.end <= old.end && old.amounts.covers(&new.amounts) && !starts_sooner {
            LoanChange::Lessens
        } else if new.end <= self.now {
            LoanChange::Records
        } else {
            LoanChange::Lends
        }
    }

    /// The stored `spec.end`, if the Loan has ended and the request must not move that later: its
    /// own `spec.end` is one of `previous_ends`, or is in the past too.
    pub fn get_retained_end(&self, previous_ends: &PreviousEnds) -> Option<Timestamp> {
        let (stored, requested) = (self.old?.end, self.new.end);
        let is_stale = previous_ends.contains(requested) || requested <= self.now;
        (stored <= self.now && requested > stored && is_stale).then_some(stored)
    }

    /// What is wrong with it, whatever the cluster holds.
    pub fn list_problems(&self) -> Problems {
        let mut problems = Problems::default();
        let mut report = |field, message: String| problems.push(Problem::new(field, message));
        let new = self.new;
        if let Some(old) = self.old {
            let fixed = || "cannot be changed: end this Loan, and create another".to_owned();
            if new.namespace != old.namespace {
                report("spec.namespace", fixed());
            }
            if new.lender != old.lender && old.lender.is_some() {
                report("spec.lender", fixed());
            }
        }
        // To end one before its start is to cancel it.
        if self.classify_change() != LoanChange::Lends {
            return problems;
        }
        let end = new.end;
        if let Some(start) = new.start
            && end <= start
        {
            report(
                "spec.end",
                format!("{end} is not after spec.start, {start}: give a later one"),
            );
        }
        problems
    }

    /// The refusal for these problems.
    pub fn refuse_invalid(&self, problems: Problems) -> Refusal {
        Refusal::Invalid {
            kind: "loan",
            name: self.name.clone(),
            problems,
        }
    }

    /// The refusal for a namespace that does not exist, or has no tenant.
    pub fn refuse_missing_environment(&self) -> Refusal {
        let message = format!(
            "\"{}\" is no environment: name a namespace that exists, and has the label {}",
            self.new.namespace,
            label::TENANT
        );
        self.refuse_invalid(Problem::new("spec.namespace", message).into())
    }

    fn child(&self) -> ChildId {
        ChildId::loan(&self.new.namespace, self.name)
    }
}

/// What a stored loan shows to have landed in its lender, which may end a hold there.
pub fn get_stored_amounts(name: &SmolStr, stored: &LoanTerms) -> Option<StoredAmounts> {
    Some(StoredAmounts {
        account: stored.lender.clone()?,
        child: ChildId::loan(&stored.namespace, name),
        amounts: stored.amounts.clone(),
    })
}

/// Judges a request from someone who has the verbs for it.
pub fn evaluate_loan(request: LoanRequest<'_>, facts: &LoanReviewFacts<'_>) -> AdmissionDecision {
    let mut judgement = AdmissionDecision::default();
    let verdict = &mut judgement.verdict;
    let mut problems = request.list_problems();
    if request.classify_change() != LoanChange::Lends {
        if request.old.is_none() {
            verdict.warn(&Warning::LoanEndInPast(request.new.end));
        }
        verdict
            .refusals
            .extend(problems.or(()).err().map(|it| request.refuse_invalid(it)));
        judgement.landed.extend(
            request
                .old
                .and_then(|old| get_stored_amounts(request.name, old)),
        );
        return judgement;
    }

    let environment = facts
        .environment
        .filter(|it| it.namespace.tenant.is_some() && !it.namespace.deleting);
    let (Some(environment), Some(lender)) = (environment, &request.new.lender) else {
        verdict.refusals.push(request.refuse_missing_environment());
        verdict
            .refusals
            .extend(problems.or(()).err().map(|it| request.refuse_invalid(it)));
        return judgement;
    };
    let granted = get_granted_quota(environment);
    problems.extend(check_keys(
        request.new,
        environment,
        granted.as_ref(),
        facts,
        verdict,
    ));
    if let Err(problems) = problems.or(()) {
        verdict.refusals.push(request.refuse_invalid(problems));
        return judgement;
    }

    let borrower = environment.namespace.tenant.as_ref();
    let is_foreign = request
        .new
        .is_foreign_to(borrower, |_| Some(facts.above_lender.clone()));
    let is_counted = |other: &&LoanTerms| {
        is_foreign
            || other.namespace != request.new.namespace
            || !other.is_foreign_to(borrower, |name| facts.find_lineage?(name))
    };
    let others = facts
        .loans
        .iter()
        .filter(|loan| loan.name() != request.name);
    let others: Vec<_> = others
        .filter_map(|loan| loan.open_terms_at(request.now))
        .filter(is_counted)
        .collect();
    verdict
        .refusals
        .extend(check_loan_count(request.new, lender, &others));
    check_max(
        request,
        environment,
        &granted.unwrap_or_default(),
        &others,
        facts,
        verdict,
    );
    check_suspension(lender, environment, facts, verdict);

    let policy = facts
        .lender
        .and_then(|it| Some(it.tenant_spec()?.shortage_policy));
    let need = match (verdict.is_refused(), policy) {
        (true, Some(ShortagePolicy::Wait)) => return judgement,
        (true, _) => ReservationMode::Informative,
        (false, Some(ShortagePolicy::Wait)) => ReservationMode::MayWait { joins: false },
        (false, _) => ReservationMode::Required,
    };
    let complete = |terms: &LoanTerms| match facts.lender {
        Some(lender) => lender.complete_loan(&terms.amounts),
        None => terms.amounts.clone(),
    };
    judgement.reserves.push(ReservationRequest {
        account: lender.clone(),
        child: request.child(),
        part: Part::Base,
        amounts: complete(request.new),
        stored: request.old.map(complete),
        need,
    });
    judgement
}

/// The quota of the grant that the environment has, or is about to get.
fn get_granted_quota(environment: &Environment) -> Option<ResourceList> {
    let terms = environment.tenant.as_ref().and_then(|it| it.tenant_terms());
    let coming = terms.and_then(|terms| recompute_grant(terms, &environment.namespace).grant);
    Some(coming.or(environment.namespace.grant.clone())?.quota)
}

/// The keys that would raise nothing. One side of a pair is enough.
fn check_keys(
    loan: &LoanTerms,
    environment: &Environment,
    granted: Option<&ResourceList>,
    facts: &LoanReviewFacts<'_>,
    verdict: &mut Verdict,
) -> Problems {
    let borrower = environment.namespace.tenant.as_ref();
    let lender = facts.lender.filter(|it| it.spec.is_ok());
    // A child may budget a key that its parent does not, and so have any amount. That counts for
    // nothing outside the parent.
    let is_shared = |it: &&Arc<Account>| {
        Some(it.name()) == borrower || facts.above_borrower.names().any(|name| name == it.name())
    };
    let above = facts
        .above_lender
        .ancestors
        .iter()
        .take_while(|it| !is_shared(it));
    let backers: Vec<_> = lender.into_iter().chain(above.map(AsRef::as_ref)).collect();
    let lacking = |key: &ResourceName| backers.iter().find(|it| !it.may_lend(key, borrower));
    let is_bounded = |key: &ResourceName| granted.is_none_or(|quota| quota.contains(key));
    let is_lendable = |key: &ResourceName| lacking(key).is_none();

    let mut problems = Problems::default();
    for key in loan.amounts.names() {
        let sides = || std::iter::once(key.clone()).chain(key.partner());
        if key.is_limit() && loan.amounts.contains(&key.requests_key()) {
            if let Some(lender) = lender
                && is_bounded(key)
                && !is_lendable(key)
                && sides().any(|it| is_lendable(&it))
            {
                verdict.warn(&Warning::NotLent(lender.id.clone(), key.clone()));
            }
        } else if !sides().any(|it| is_bounded(&it)) {
            let namespace = &loan.namespace;
            let message = format!(
                "the quota of namespace \"{namespace}\" has no {key}, so there is nothing to raise: \
                 `kubectl describe quota allot --namespace {namespace}` lists its keys"
            );
            problems.push(Problem::new("spec.amounts", message));
        } else if let Some(backer) = lacking(key)
            && !sides().any(|it| is_lendable(&it))
        {
            let message = format!(
                "{} does not budget {key}, so it has none to lend",
                backer.id
            );
            problems.push(Problem::new("spec.amounts", message));
        }
    }
    problems
}

fn check_loan_count(
    loan: &LoanTerms,
    lender: &AccountId,
    others: &[&LoanTerms],
) -> Option<Refusal> {
    let from_lender = others.iter().filter(|it| it.lender == loan.lender);
    let to_environment = others.iter().filter(|it| it.namespace == loan.namespace);
    if from_lender.count() >= MAX_LOANS {
        Some(Refusal::TooManyLoans(lender.to_string(), MAX_LOANS))
    } else if to_environment.count() >= MAX_LOANS_TO_ONE {
        let whose = format!("namespace \"{}\"", loan.namespace);
        Some(Refusal::TooManyLoans(whose, MAX_LOANS_TO_ONE))
    } else {
        None
    }
}

fn check_max(
    request: LoanRequest<'_>,
    environment: &Environment,
    granted: &ResourceList,
    others: &[&LoanTerms],
    facts: &LoanReviewFacts<'_>,
    verdict: &mut Verdict,
) {
    let Some(terms) = environment.tenant.as_ref().and_then(|it| it.tenant_terms()) else {
        return;
    };
    let loan = request.new;
    let max = terms
        .max_for(&environment.namespace.ask)
        .filter(|key, _| loan.amounts.contains(key));
    let mut loans = vec![loan];
    loans.extend(others.iter().filter(|it| it.namespace == loan.namespace));
    let lent = compute_peak_lent(&loans, request.now, |time| loan.runs_at(time));
    match check_lent_against_max(&loan.namespace, granted, &lent, &max) {
        Some(refusal) if facts.may_override => verdict.warn(&Warning::Overridden(refusal)),
        refusal => verdict.refusals.extend(refusal),
    }
}

/// The most that these loans add up to from `now` on, at the times that `counts` accepts.
pub fn compute_peak_lent(
    loans: &[&LoanTerms],
    now: Timestamp,
    counts: impl Fn(Timestamp) -> bool,
) -> ResourceList {
    // The sum rises only as one of them starts.
    let starts = loans.iter().map(|loan| loan.start.unwrap_or(now).max(now));
    let sum_at = |time| {
        let running = loans.iter().filter(|loan| loan.runs_at(time));
        running.fold(ResourceList::default(), |sum, loan| sum.plus(&loan.amounts))
    };
    let sums = starts.filter(|time| counts(*time)).map(sum_at);
    sums.fold(ResourceList::default(), |most, sum| most.max(&sum))
}

/// The refusal, if a grant and what is lent are above the environment's `max` together.
pub(super) fn check_lent_against_max(
    namespace: &SmolStr,
    granted: &ResourceList,
    lent: &ResourceList,
    max: &ResourceList,
) -> Option<Refusal> {
    let total = granted.plus(lent);
    let max = max.filter(|key, max| lent.contains(key) && total.amount(key) > max);
    if max.is_empty() {
        return None;
    }
    Some(Refusal::LentOverMax {
        namespace: namespace.clone(),
        total: total.filter(|key, _| max.contains(key)),
        lent: lent.filter(|key, _| max.contains(key)),
        max,
    })
}

/// A tenant that is suspended could otherwise run its pods in another's environment.
fn check_suspension(
    lender: &AccountId,
    environment: &Environment,
    facts: &LoanReviewFacts<'_>,
    verdict: &mut Verdict,
) {
    let tenant = environment.tenant.as_deref();
    if let Some(by) = tenant.and_then(|it| facts.above_borrower.suspender(it, None)) {
        verdict.warn(&Warning::Suspended(by));
    }
    if let Some(by) = facts
        .lender
        .and_then(|it| facts.above_lender.suspender(it, None))
        && environment.namespace.account().as_ref() != Some(lender)
    {
        let refusal = Refusal::LenderSuspended {
            lender: lender.clone(),
            by,
        };
        if facts.may_exist {
            verdict.warnings.push(format!(
                "unless the cluster has this loan already: {refusal}"
            ));
        } else {
            verdict.refusals.push(refusal);
        }
    }
}
