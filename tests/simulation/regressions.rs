//! Staged races. The true ledger violates no rule in any, and each mutant does in its own.

use crate::{
    checker::{Rule, Violation},
    mutants::Mutant,
    scenarios::Scenario,
    schedule::{Outcome, Schedule},
};

/// A mutant must be caught within this many seeds.
const MAX_SEEDS: u64 = 20;

fn run_traced(scenario: Scenario, seed: u64, mutant: Option<Mutant>) -> Outcome {
    Schedule {
        seed,
        scenario,
        mutant,
    }
    .run(true)
}

/// Runs a schedule that must violate no rule, and returns its trace.
#[track_caller]
fn assert_safe(scenario: Scenario, seed: u64) -> String {
    let outcome = run_traced(scenario, seed, None);
    assert_eq!(outcome.violation, None, "seed {seed}:\n{}", outcome.trace);
    outcome.trace
}

/// Asserts that the mutant violates `rule`, with `message` in the violation's text, and that the true
/// ledger violates no rule with any seed that it took.
#[track_caller]
fn assert_caught(mutant: Mutant, scenario: Scenario, rule: Rule, message: &str) {
    for seed in 0..MAX_SEEDS {
        assert_safe(scenario, seed);
        if let Some(Violation(violated, text)) = run_traced(scenario, seed, Some(mutant)).violation
            && violated == rule
            && text.contains(message)
        {
            return;
        }
    }
    let Outcome {
        violation, trace, ..
    } = run_traced(scenario, 0, Some(mutant));
    panic!("{mutant:?} did not violate {rule:?}; seed 0 gave {violation:?}:\n{trace}");
}

#[track_caller]
fn assert_overdraws(mutant: Mutant, scenario: Scenario) {
    let message = "tenant red has quotas of 6 limits.cpu, and a budget of 4";
    assert_caught(mutant, scenario, Rule::WithinBudget, message);
}

#[test]
fn a_slow_funding_does_not_bring_a_tenant_into_a_pool_that_it_has_left() {
    for seed in 0..4 {
        assert_safe(Scenario::SlowTenantFunding, seed);
    }
}

#[test]
fn a_slow_count_charges_nobody_for_pods_that_another_pays_for() {
    for seed in 0..8 {
        let shrinks_loan = seed % 2 == 0;
        assert_safe(Scenario::SlowCount { shrinks_loan }, seed);
    }
}

#[test]
fn pods_on_an_ended_loan_are_charged_to_its_lender_alone() {
    for seed in 0..8 {
        let trace = assert_safe(Scenario::PodsOnEndedLoan, seed);
        assert!(
            trace.contains("hard [1 - -], enforced [5 - -], used [5 - -]"),
            "five pods did not start while status.hard lagged:\n{trace}"
        );
    }
}

#[test]
fn a_slow_borrower_does_not_get_what_its_pool_has_lent_to_another() {
    for seed in 0..8 {
        assert_safe(Scenario::SlowBorrowing, seed);
    }
}

#[test]
fn a_label_that_goes_after_a_rebuild_leaves_no_environment_unlimited() {
    for seed in 0..4 {
        let trace = assert_safe(Scenario::SlowUngate, seed);
        assert!(
            trace.contains("hard [0 - -]"),
            "the quota was never lowered:\n{trace}"
        );
    }
}

#[test]
fn a_request_does_not_wait_for_a_quota_that_no_tenant_will_take_over() {
    let trace = assert_safe(Scenario::PendingMove, 0);
    let refusal = r#"code: 403, message: "tenant \"red\" has too little left"#;
    assert!(
        trace.contains(refusal) && !trace.contains("code: 429"),
        "{trace}"
    );
}

#[test]
fn the_checker_catches_a_settle_that_does_not_stamp_the_quota() {
    assert_overdraws(Mutant::SettleDropsStamp, Scenario::SlowFund);
}

#[test]
fn the_checker_catches_a_fund_that_does_not_stamp_the_claim() {
    assert_overdraws(Mutant::FundDropsStamp, Scenario::SlowSettle);
}

#[test]
fn the_checker_catches_a_settle_that_lowers_the_claim_first() {
    assert_overdraws(Mutant::SettleSwapped, Scenario::SlowFund);
}

#[test]
fn the_checker_catches_a_fund_that_sets_the_quota_first() {
    assert_overdraws(Mutant::FundSwapped, Scenario::SlowSettle);
}

#[test]
fn the_checker_catches_a_settle_that_believes_a_recount_which_lost_pods() {
    assert_overdraws(Mutant::SettleBelievesQuota, Scenario::LostPods);
}

#[test]
fn the_checker_catches_a_settle_that_counts_before_charged_pods_are_stored() {
    assert_overdraws(Mutant::SettleSkipsWait, Scenario::SlowPodStore);
}

#[test]
fn the_checker_catches_a_settle_that_charges_pods_which_a_later_loan_let_in() {
    assert_caught(
        Mutant::SettleSkipsRecheck,
        Scenario::SlowCount {
            shrinks_loan: false,
        },
        Rule::ChargedFairly,
        r#"tenant "teal" raises its claims to 5 limits.cpu with a limit of 2"#,
    );
}

#[test]
fn the_checker_catches_a_settle_that_charges_the_tenant_for_what_is_overdue() {
    assert_caught(
        Mutant::SettleIgnoresOverdue,
        Scenario::PodsOnEndedLoan,
        Rule::ChargedFairly,
        r#"tenant "teal" raises its claims to 5 limits.cpu with a limit of 2"#,
    );
}

#[test]
fn the_checker_catches_a_loan_that_is_repaid_on_a_recount_which_lost_pods() {
    assert_caught(
        Mutant::SettleBelievesQuota,
        Scenario::LostPodsOnLoan,
        Rule::WithinClaim,
        "e/a has 3 limits.cpu, and claims 1",
    );
}

#[test]
fn the_checker_catches_a_raise_that_claims_nothing() {
    for scenario in [Scenario::PodBursts, Scenario::Tree, Scenario::Mixed] {
        assert_caught(
            Mutant::RaiseSkipsClaim,
            scenario,
            Rule::WithinClaim,
            "in tenant",
        );
    }
}

#[test]
fn the_checker_catches_a_tenant_that_borrows_with_no_claim_in_its_pool() {
    assert_caught(
        Mutant::BorrowSkipsPool,
        Scenario::PodBursts,
        Rule::WithinClaim,
        "in pool",
    );
}

#[test]
fn the_checker_catches_idle_extra_that_stands_in_the_way_of_a_pod() {
    assert_caught(
        Mutant::NeverReclaims,
        Scenario::AlternatingPods,
        Rule::RightVerdict,
        "should be Admitted",
    );
}
