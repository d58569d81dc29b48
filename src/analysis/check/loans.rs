//! Has each Loan judged as a new one, after all the grants, and reserves it in its lender: the oldest
//! first, then by name.

use std::sync::Arc;

use jiff::Timestamp;
use smol_str::SmolStr;

use super::{
    accounts::AccountSet, environments::EnvironmentChecker, finding::FindingLog,
    index::NamedObject, result::CheckedLoan,
};
use crate::{
    admission::{
        AdmissionDecision, ReservationOutcome,
        loan::{LoanRequest, LoanReviewFacts, evaluate_loan},
    },
    api::LoanState,
    input::UnknownFields,
    ledger::{Account, AccountId, Identity, Loan, LoanTerms},
};

/// Judges the loans, and gives each environment what is lent to it at present.
pub(super) fn admit_all(
    mut loans: Vec<NamedObject<'_>>,
    accounts: &mut AccountSet,
    members: &mut EnvironmentChecker<'_>,
    log: &mut FindingLog,
) -> Vec<CheckedLoan> {
    let now = Timestamp::now();
    loans.sort_by_cached_key(NamedObject::get_age_order);
    let mut admitted: Vec<Arc<Loan>> = Vec::new();
    let mut judged = Vec::new();
    for named in loans {
        let Some(mut terms) = read(named, now, log) else {
            continue;
        };
        let environment = members.environment(&terms.namespace, accounts);
        terms.lender = terms
            .lender
            .or_else(|| environment.as_ref()?.namespace.account());
        let lender = terms
            .lender
            .as_ref()
            .and_then(|id| accounts.accounts.get(id));
        let above =
            |account: Option<&Account>| account.map(|it| accounts.lineage(it)).unwrap_or_default();
        let find_lineage = |name: &SmolStr| {
            let tenant = accounts.accounts.get(&AccountId::Tenant(name.clone()))?;
            Some(accounts.lineage(tenant))
        };
        let facts = LoanReviewFacts {
            environment: environment.as_ref(),
            above_borrower: above(environment.as_ref().and_then(|it| it.tenant.as_deref())),
            lender,
            above_lender: above(lender),
            may_exist: true,
            loans: &admitted,
            find_lineage: Some(&find_lineage),
            // Nothing says who will apply the files, and to pass a max is rare.
            may_override: false,
        };
        let name = named.name.into();
        let request = LoanRequest {
            name: &name,
            new: &terms,
            old: None,
            now,
        };
        let fault = reserve(evaluate_loan(request, &facts), named, accounts, log);

        let state = match fault {
            Some(_) => LoanState::Waiting,
            None if terms.runs_at(now) => LoanState::Active,
            None => LoanState::Scheduled,
        };
        if state == LoanState::Active {
            members.add_loan(&terms);
        }
        let loan = Arc::new(Loan {
            meta: Identity {
                name,
                ..Identity::default()
            },
            generation: 1,
            deleting: false,
            has_ended_label: false,
            spec: Ok(terms),
            status: <_>::default(),
        });
        if fault.is_none() {
            admitted.push(Arc::clone(&loan));
        }
        judged.push(CheckedLoan { loan, state, fault });
    }
    judged
}

/// A Loan that has ended gets no finding, or a repository would start to fail with no change to it.
fn read(
    NamedObject { name, object }: NamedObject<'_>,
    now: Timestamp,
    log: &mut FindingLog,
) -> Option<LoanTerms> {
    let terms = LoanTerms::read(name, &object.value["spec"], UnknownFields::Refuse);
    let terms = terms
        .map_err(|problems| log.add_errors(object, &problems))
        .ok()?;
    (now < terms.end).then_some(terms)
}

/// Logs the verdict, and says why the loan is not funded, if it is not.
fn reserve(
    judgement: AdmissionDecision,
    named: NamedObject<'_>,
    accounts: &mut AccountSet,
    log: &mut FindingLog,
) -> Option<String> {
    let AdmissionDecision {
        mut verdict,
        reserves,
        ..
    } = judgement;
    let mut fault = verdict.refusals.first().map(ToString::to_string);
    for reserve in reserves {
        let outcome = accounts.apply_reservation(&reserve);
        match &outcome {
            ReservationOutcome::Declined(refusal) => fault = fault.or(Some(refusal.to_string())),
            ReservationOutcome::NoAccount(_) => {
                fault = fault.or(Some(format!("{} does not exist", reserve.account)));
            }
            _ => {}
        }
        reserve.apply_outcome(outcome, &mut verdict);
    }
    log.add_verdict(named.object, &verdict);
    fault
}
