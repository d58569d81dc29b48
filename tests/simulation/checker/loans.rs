//! The checker's records of Loans, and the rules for them at quiescence.

use allotment::{
    api::LoanState,
    ledger::{AccountId, ChildId, Loan},
};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    InvariantChecker, Rule, Violation,
    amounts::{Amounts, CPU, from_cpus, or_zero, parse_bounds},
    ensure,
    namespaces::NamespaceRecord,
};

/// A loan's start and end that no schedule reaches. Every other time has passed at quiescence.
pub const FAR_START: &str = "2098-01-01T00:00:00Z";
pub const FAR_END: &str = "2099-01-01T00:00:00Z";

#[derive(Clone)]
pub struct LoanRecord {
    lender: AccountId,
    child: ChildId,
    cpus: i64,
    has_far_start: bool,
    has_far_end: bool,
    state: Option<LoanState>,
    has_ended_label: bool,
}

impl LoanRecord {
    pub fn read(stored: &Loan, document: &Value) -> Self {
        let spec = &document["spec"];
        // A Loan that is created after its end may have no lender.
        let read_text = |value: &Value| SmolStr::new(value.as_str().unwrap_or_default());
        let lender = read_text(&spec["lender"]["name"]);
        Self {
            lender: if spec["lender"]["kind"] == "Tenant" {
                AccountId::Tenant(lender)
            } else {
                AccountId::Pool(lender)
            },
            child: ChildId::loan(&read_text(&spec["namespace"]), stored.name()),
            cpus: or_zero(parse_bounds(&spec["amounts"]))[CPU],
            has_far_start: spec["start"] == FAR_START,
            has_far_end: spec["end"] == FAR_END,
            state: stored.status.state,
            has_ended_label: stored.has_ended_label,
        }
    }
}

impl InvariantChecker {
    /// Returns the events that the state shows to have happened.
    pub(super) fn check_loans(&self) -> Result<Vec<&'static str>, Violation> {
        let (mut events, mut edges) = (Vec::new(), Vec::new());
        for (name, namespace) in self.namespaces.iter().filter(|(_, it)| it.is_running()) {
            let (Some(quota), Some(tenant)) = (&namespace.quota, &namespace.ask.tenant) else {
                continue;
            };
            let overdue: i64 = quota.allocations.iter().map(|it| it.overdue).sum();
            let excess = (namespace.pod_count - or_zero(quota.get_spec())[CPU]).max(0);
            ensure!(
                overdue <= excess,
                NoLeak,
                "{name} has {overdue} CPUs overdue, and uses {excess} above its quota"
            );
            for allocation in quota.allocations.iter().filter(|it| it.lent > 0) {
                let loan = self.loans.get(allocation.child.name());
                ensure!(
                    loan.is_some_and(
                        |it| it.child == allocation.child && it.lender == allocation.lender
                    ),
                    NoLeak,
                    "{} is deleted, and still adds {} CPUs",
                    allocation.child,
                    allocation.lent
                );
            }
            events.extend(quota.is_suspended.then_some("a suspension holds"));
            edges.extend(quota.allocations.iter().map(|it| (&it.lender, tenant)));
        }
        let is_mutual = |&(lender, borrower): &(_, _)| {
            lender != borrower && edges.contains(&(borrower, lender))
        };
        if edges.iter().any(is_mutual) {
            events.push("two tenants lend to each other");
        }
        for loan in self.loans.values() {
            events.push(self.check_loan(loan)?);
        }
        Ok(events)
    }

    fn check_loan(&self, loan: &LoanRecord) -> Result<&'static str, Violation> {
        let (lender_id, child, cpus) = (&loan.lender, &loan.child, loan.cpus);
        let namespace = self.namespaces.get(child.namespace().unwrap());
        let namespace = namespace.filter(|it| it.ask.tenant.is_some());
        let mut allocations = namespace.iter().flat_map(|it| it.get_portions());
        let (lent, overdue) = allocations
            .find(|it| it.lender == *lender_id && it.child == *child)
            .map_or((0, 0), |it| (it.lent, it.overdue));
        let lender = self.get_account(lender_id);
        let claim = lender.map_or(0, |it| it.claims.get(child).amounts[CPU]);
        let is_due = loan.has_far_end
            && !loan.has_far_start
            && namespace.is_some_and(NamespaceRecord::is_running);
        ensure!(
            is_due || lent == 0,
            NoLeak,
            "{child} still adds {lent} CPUs"
        );
        ensure!(
            loan.has_ended_label != loan.has_far_end,
            TrueStatus,
            "{child} has the wrong label"
        );

        let (states, event): (&[_], _) = if !loan.has_far_end && overdue > 0 {
            (&[LoanState::Overdue], "a loan is overdue")
        } else if !loan.has_far_end {
            (&[LoanState::Ended], "a loan has ended")
        } else if claim < cpus {
            let fits = lender.is_some_and(|it| {
                it.is_funded() && it.claims.has_room(child, from_cpus(cpus), it.get_limit())
            });
            ensure!(
                !fits || namespace.is_none(),
                Funded,
                "{child} fits in {lender_id}, and is not funded"
            );
            let states = &[LoanState::Waiting, LoanState::Active];
            (&states[..=usize::from(lent + overdue > 0)], "a loan waits")
        } else if is_due {
            ensure!(lent == cpus, Funded, "{child} adds {lent} of {cpus} CPUs");
            (&[LoanState::Active], "a loan is active")
        } else if loan.has_far_start {
            (&[LoanState::Scheduled], "a loan is booked")
        } else {
            (&[LoanState::Waiting], "a loan waits")
        };
        ensure!(
            loan.state.is_some_and(|it| states.contains(&it)),
            TrueStatus,
            "{child} is {:?}, and should be {states:?}",
            loan.state
        );
        Ok(event)
    }

    /// Each loan that may have a claim in `lender`, with the least and the most that it may be.
    pub(super) fn list_loan_claim_ranges(
        &self,
        lender: &AccountId,
    ) -> Vec<(ChildId, Amounts, Amounts)> {
        let allocations = self
            .namespaces
            .values()
            .flat_map(NamespaceRecord::get_portions);
        let mut ranges: Vec<_> = allocations
            .filter(|it| it.lender == *lender)
            .map(|it| (it.child.clone(), it.get_owed_cpus(), it.get_owed_cpus()))
            .collect();
        for loan in self.loans.values() {
            let namespace = self.namespaces.get(loan.child.namespace().unwrap());
            let has_environment = namespace.is_some_and(|it| it.ask.tenant.is_some());
            if loan.lender != *lender || !loan.has_far_end || !has_environment {
                continue;
            }
            match ranges.iter_mut().find(|(child, ..)| *child == loan.child) {
                Some((_, _, needed)) => *needed = loan.cpus.max(*needed),
                None => ranges.push((loan.child.clone(), 0, loan.cpus)),
            }
        }
        let ranges = ranges.into_iter();
        ranges
            .map(|(child, required, needed)| (child, from_cpus(required), from_cpus(needed)))
            .collect()
    }
}
