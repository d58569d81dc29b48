//! The three instances of the model, each with the true protocol and with flaws.

use std::collections::BTreeSet;

use stateright::{Checker, HasDiscoveries, Model};

use super::{
    Config, Event, Flaw, Protocol, WITHIN_CLAIM, WITHIN_LIMIT,
    state::{AccountIndex, Child, LEFT, POOL, RIGHT, SHOP, State},
};

/// A grant of 2, which is all of the budget, shrinks to 1 and grows again. A loan of 4 starts and
/// ends. Pods start and stop, and the quota's status lags and loses them.
const TWO_PAYERS: Config = Config {
    budgets: [6, 6, 0, 2],
    max: None,
    environment_count: 1,
    initial_grant: 2,
    has_pods: true,
    scripts: [
        &[Event::StoreGrant(0, 1), Event::StoreGrant(0, 2)],
        &[Event::CreateLoan(4), Event::EndLoan],
        &[],
    ],
    settled_claims: &[(SHOP, Child::Environment(0)), (LEFT, Child::Loan)],
    goals: &[
        (
            "five pods run on a grant of 1 and an ended loan",
            |_, state| {
                let spec = state.cluster.environments[0].spec;
                (state.cluster.pod_count, spec.own, spec.overdue) == (5, 1, 4)
            },
        ),
        ("the loan is repaid in part", |_, state| {
            get_claim(state, LEFT, Child::Loan) == 1
        }),
    ],
    flaw: None,
};

/// An elastic environment grows and shrinks. Its tenant borrows from a parent that borrows from the
/// pool, and moves to another parent.
const BORROWING: Config = Config {
    budgets: [4, 1, 2, 1],
    max: Some(3),
    environment_count: 1,
    initial_grant: 1,
    has_pods: false,
    scripts: [&[Event::Move(RIGHT)], &[], &[]],
    settled_claims: &[
        (SHOP, Child::Environment(0)),
        (LEFT, Child::Tenant(SHOP)),
        (RIGHT, Child::Tenant(SHOP)),
        (POOL, Child::Tenant(LEFT)),
        (POOL, Child::Tenant(RIGHT)),
    ],
    goals: &[
        ("what the first parent has borrowed moves", |_, state| {
            state.cluster.accounts[SHOP].funder == RIGHT
                && state.cluster.environments[0].spec.own == 2
                && get_claim(state, POOL, Child::Tenant(LEFT)) == 2
        }),
        ("the second parent borrows", |_, state| {
            state.cluster.environments[0].spec.own == 3
        }),
    ],
    flaw: None,
};

/// Two environments compete for the last of a budget of 3. Their holds may expire before their
/// grants are stored, and the ledger is lost at any moment.
const HOLDS: Config = Config {
    budgets: [3, 3, 0, 3],
    max: None,
    environment_count: 2,
    initial_grant: 1,
    has_pods: false,
    scripts: [
        &[
            Event::Reserve(0, 2),
            Event::StoreGrant(0, 2),
            Event::StoreGrant(0, 1),
        ],
        &[Event::Reserve(1, 2), Event::StoreGrant(1, 2)],
        &[Event::LoseLedger],
    ],
    settled_claims: &[(SHOP, Child::Environment(0)), (SHOP, Child::Environment(1))],
    goals: &[
        ("both grants are stored, and only one fits", |_, state| {
            state.script_positions[2] == 0
                && state.cluster.environments.iter().all(|it| it.grant == 2)
        }),
        (
            "a funding lands across the rebuild, and is charged",
            |_, state| state.cluster.accounts[SHOP].sum_claims(|claim| claim.amount) == 4,
        ),
    ],
    flaw: None,
};

fn get_claim(state: &State, account: AccountIndex, child: Child) -> u8 {
    let claim = state.cluster.accounts[account].get_claim(child);
    claim.map_or(0, |claim| claim.amount)
}

/// Visits every state. All properties must hold in each, and each goal in some.
#[track_caller]
fn assert_safe(config: Config) {
    let checker = Protocol::new(config).checker().spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

/// Returns the nearest state in which the flawed protocol violates `property`.
#[track_caller]
fn find_violation(config: Config, flaw: Flaw, property: &'static str) -> State {
    let checker = Protocol::new(Config {
        flaw: Some(flaw),
        ..config
    })
    .checker()
    .finish_when(HasDiscoveries::AnyOf(BTreeSet::from([property])))
    .spawn_bfs()
    .join();
    let path = checker.assert_any_discovery(property);
    println!("{path}");
    path.last_state().clone()
}

#[test]
fn a_quota_with_two_payers_overdraws_neither() {
    assert_safe(TWO_PAYERS);
}

#[test]
fn borrowing_through_two_levels_and_a_move_overdraws_no_level() {
    assert_safe(BORROWING);
}

#[test]
fn holds_and_a_rebuild_overdraw_only_by_a_funding_in_flight() {
    assert_safe(HOLDS);
}

#[test]
fn the_model_catches_a_charge_for_pods_that_a_later_loan_let_in() {
    let state = find_violation(TWO_PAYERS, Flaw::SkipsRecheck, WITHIN_LIMIT);
    assert_eq!(get_claim(&state, SHOP, Child::Environment(0)), 5);
    assert_eq!(state.cluster.environments[0].spec.lent, 4);
}

#[test]
fn the_model_catches_a_charge_to_the_tenant_for_what_is_overdue() {
    let state = find_violation(TWO_PAYERS, Flaw::IgnoresOverdue, WITHIN_LIMIT);
    assert_eq!(get_claim(&state, SHOP, Child::Environment(0)), 5);
    assert_eq!(get_claim(&state, LEFT, Child::Loan), 4);
    assert_eq!(state.cluster.environments[0].spec.overdue, 4);
}

#[test]
fn each_model_catches_a_settle_that_does_not_fence() {
    for config in [TWO_PAYERS, BORROWING, HOLDS] {
        find_violation(config, Flaw::SkipsFence, WITHIN_CLAIM);
    }
}
