//! What a Loan's status should say.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::OpenLoan;
use crate::{
    admission::LoanProgress,
    api::{LoanState, LoanStatus},
    environment::Environment,
    input::one_line,
    kubernetes::ResourceList,
    ledger::{Account, ChildId, Fit, Loan, LoanTerms, MAX_MESSAGE_LENGTH},
    quota::{Allocation, ManagedQuota},
};

/// A loan, with all that its status follows from.
#[derive(Clone, Debug)]
pub struct LoanFacts {
    /// The loan.
    pub loan: Arc<Loan>,
    /// Its namespace, if that exists.
    pub environment: Option<Environment>,
    /// Its lender, if that exists.
    pub lender: Option<Arc<Account>>,
}

impl LoanFacts {
    /// The status that it is to have at this time, and the cause of that.
    pub fn compute_status(&self, now: Timestamp) -> (LoanStatus, LoanProgress) {
        let loan = Arc::new(self.advance_to(now));
        let facts = Self {
            loan: Arc::clone(&loan),
            ..self.clone()
        };
        let progress = facts.compute_progress();
        let before = &loan.status;
        let holds = if progress.is_ready() { "True" } else { "False" };
        let unchanged = before.conditions.iter().find(|it| it.status == holds);
        let ready = Condition {
            type_: "Ready".into(),
            status: holds.into(),
            reason: progress.reason().into(),
            message: one_line(&progress.to_string(), MAX_MESSAGE_LENGTH),
            observed_generation: Some(loan.generation),
            last_transition_time: unchanged.map_or(Time(now), |it| it.last_transition_time.clone()),
        };
        let outstanding = facts.get_outstanding_amounts();
        let status = LoanStatus {
            observed_generation: Some(loan.generation),
            state: Some(progress.state(before.state, !outstanding.is_empty())),
            outstanding: outstanding.to_amounts(),
            paired_amounts: facts.get_paired_amounts().to_amounts(),
            conditions: vec![ready],
            ..before.clone()
        };
        (status, progress)
    }

    /// When its status next changes by itself.
    pub fn next_time(&self) -> Option<Timestamp> {
        let terms = self.loan.open_terms()?;
        Some(match terms.start {
            Some(start) if !self.loan.has_started() => start.min(terms.end),
            _ => terms.end,
        })
    }

    /// The claim that it needs and lacks. Its lender raises such claims, oldest first.
    pub fn get_missing_claim(&self, now: Timestamp) -> Option<(ChildId, ResourceList)> {
        let terms = self.loan.open_terms_at(now)?;
        let (_, child) = self.loan.edge()?;
        let lacks = !self.lender.as_ref()?.covers(&child, &terms.amounts);
        (lacks && self.get_active_environment().is_some()).then(|| (child, terms.amounts.clone()))
    }

    /// The loan with the start and the end that have come by this time. One that a replica with
    /// another clock has recorded stays.
    fn advance_to(&self, now: Timestamp) -> Loan {
        let mut loan = Loan::clone(&self.loan);
        let Some(terms) = self.loan.terms() else {
            return loan;
        };
        if !loan.has_started() {
            let has_come = terms.start.is_none_or(|start| start <= now);
            let start = terms.start.unwrap_or(loan.meta.created);
            loan.status.start_time = has_come.then_some(Time(start));
        }
        if !loan.has_ended() {
            loan.status.end_time = (terms.end <= now).then_some(Time(terms.end));
        }
        loan
    }

    /// The other side of each pair of device keys of which the spec names one. It stays as it is once
    /// the loan has ended.
    fn get_paired_amounts(&self) -> ResourceList {
        let stored = ResourceList::from_amounts(&self.loan.status.paired_amounts);
        let (Some(terms), Some(lender)) = (self.loan.open_terms(), &self.lender) else {
            return stored;
        };
        let written = terms.amounts.filter(|key, _| !stored.contains(key));
        let completed = lender.complete_loan(&written);
        completed.filter(|key, _| !written.contains(key))
    }

    fn get_active_environment(&self) -> Option<&Environment> {
        self.environment
            .as_ref()
            .filter(|it| it.namespace.tenant.is_some() && !it.namespace.deleting)
    }

    fn find_allocation(&self) -> Option<(&ManagedQuota, &Allocation)> {
        let quota = self.get_active_environment()?.quota.as_ref()?;
        Some((
            quota,
            quota.find_allocation(self.loan.name(), self.loan.edge()?.0)?,
        ))
    }

    /// What the lender is charged for it.
    fn get_claimed_amounts(&self) -> ResourceList {
        let claim = || self.lender.as_ref()?.claim(&self.loan.edge()?.1);
        claim()
            .map(|claim| claim.amounts.clone())
            .unwrap_or_default()
    }

    fn is_leaving(&self) -> bool {
        self.environment
            .as_ref()
            .is_some_and(|it| it.namespace.deleting)
    }

    fn is_frozen(&self) -> bool {
        self.get_active_environment()
            .is_some_and(|it| it.quota.is_some() && !it.can_borrow())
    }

    fn get_outstanding_amounts(&self) -> ResourceList {
        match self.find_allocation() {
            None if self.is_leaving() => self.get_claimed_amounts(),
            None => ResourceList::default(),
            Some((_, allocation)) if self.loan.open_terms().is_some() || self.is_frozen() => {
                allocation.owed()
            }
            Some((quota, allocation)) => quota.get_usage_after_end(allocation),
        }
    }

    fn compute_progress(&self) -> LoanProgress {
        match (&self.loan.spec, self.loan.open_terms()) {
            (Err(problems), _) => LoanProgress::InvalidSpec(problems.to_string()),
            (Ok(terms), None) => self.progress_after_end(terms),
            (Ok(_), Some(terms)) => self.progress_before_end(terms),
        }
    }

    fn progress_after_end(&self, terms: &LoanTerms) -> LoanProgress {
        let (namespace, held) = (terms.namespace.clone(), self.get_outstanding_amounts());
        if held.is_empty() {
            let is_repaid =
                self.find_allocation().is_none() && self.get_claimed_amounts().is_empty();
            return if is_repaid {
                LoanProgress::Ended
            } else {
                LoanProgress::Ending
            };
        }
        if self.is_leaving() {
            LoanProgress::NamespaceDeleting(namespace)
        } else if self.is_frozen() {
            LoanProgress::HeldByOverride(namespace)
        } else {
            LoanProgress::InUse { namespace, held }
        }
    }

    fn progress_before_end(&self, terms: &LoanTerms) -> LoanProgress {
        let namespace = terms.namespace.clone();
        let Some((lender_id, child)) = self.loan.edge() else {
            return LoanProgress::InvalidSpec("spec.lender: is required".into());
        };
        let Some(environment) = self.get_active_environment() else {
            return LoanProgress::NoEnvironment(namespace);
        };
        let Some(lender) = self.lender.clone() else {
            return LoanProgress::LenderMissing(lender_id.clone());
        };
        let offered = OpenLoan {
            loan: Arc::clone(&self.loan),
            lender,
        };
        if !offered.is_covered() {
            return match offered.lender.check_fit(&child, &terms.amounts) {
                Fit::Fits => LoanProgress::Reserving,
                Fit::Closed if offered.lender.is_catching_up() => LoanProgress::Reserving,
                Fit::Closed | Fit::Full(_) => LoanProgress::LenderClosed(lender_id.clone()),
                Fit::Short(shortage) | Fit::Tolerated(shortage) => {
                    let keys = shortage.shortfalls.into_iter().map(|it| it.name);
                    LoanProgress::LenderShort(shortage.account, keys.collect())
                }
            };
        }
        if let Some(start) = terms.start
            && !self.loan.has_started()
        {
            return LoanProgress::Scheduled(start);
        }
        let (Some(quota), true) = (&environment.quota, environment.namespace.is_running()) else {
            return LoanProgress::EnvironmentPending(namespace);
        };

        let lendable = offered.get_lendable_amounts(environment, quota);
        let lent = quota.get_lent_by(self.loan.name(), lender_id);
        let missing = lendable.saturating_sub(&lent);
        // The rest follows as an elastic environment's extra in use falls below its max.
        let deferred = environment
            .as_elastic_quota()
            .map(|it| it.get_loan_excess(&quota.lent().plus(&missing)));
        let is_lent = lendable.covers(&lent) && deferred.unwrap_or_default().covers(&missing);
        // An elastic quota is often between two sizes, and that is no news of the loan.
        let status = &self.loan.status;
        let was_active = status.state == Some(LoanState::Active)
            && status.observed_generation == Some(self.loan.generation)
            && status.conditions.iter().all(|it| it.status == "True");
        if lendable.is_empty() {
            LoanProgress::NothingToLend(namespace)
        } else if is_lent && (was_active || quota.is_enforced()) {
            LoanProgress::Active {
                namespace,
                lent: lendable,
                end: terms.end,
            }
        } else if self.is_frozen() {
            LoanProgress::Overridden(namespace)
        } else {
            LoanProgress::Starting
        }
    }
}
