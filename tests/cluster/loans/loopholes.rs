//! No loan gives an environment what nobody pays for, or changes without its lender.

use serde_json::json;

use super::{after, tenant};
use crate::{
    harness::Cluster,
    team::Team,
    tree::{child, rights::allow},
};

#[test]
fn a_child_lends_outside_its_parent_only_what_the_parent_budgets() {
    Team::shared("backing", &tenant(8, ""));
    let balancing = "{budget: {limits.cpu: 2, limits.memory: 1Gi, services.loadbalancers: 100}, parentName: backing}";
    let lender = Team::shared("backing-rich", balancing);
    let sibling = Team::shared("backing-sibling", &balancing.replace("100", "1"));
    let outsider = Team::shared(
        "backing-outsider",
        "{budget: {limits.cpu: 2, limits.memory: 1Gi, services.loadbalancers: 1}}",
    );
    let balancers = |team: &Team<'_>| {
        team.grant("a", "1");
        team.loan("more", "a", 0)
            .from(&lender)
            .with("amounts", json!({"services.loadbalancers": 50}))
            .create()
    };
    balancers(&outsider).refused(
        422,
        "tenant \"backing\" does not budget services.loadbalancers, so it has none to lend",
    );
    balancers(&sibling).ok();
    outsider.loan("cpu", "a", 1).from(&lender).create().ok();
}

#[test]
fn the_borrower_cannot_raise_a_loan_while_ending_it_and_can_cancel_a_booking() {
    let lender = Team::shared("recorded-lender", &tenant(8, ""));
    Team::shared("recorded-unit", &tenant(8, ""));
    let team = Team::shared("recorded", &child("recorded-unit", 2, ""));
    team.grant("a", "1");
    let lead = Cluster::shared().user("recorded-lead");
    allow(&lead, "recorded-lead", "use", "recorded");
    team.user
        .kubectl("create clusterrole recorded-loans --verb patch --resource loans.allot.dev")
        .ok();
    team.user.kubectl("create clusterrolebinding recorded-loans --clusterrole recorded-loans --user recorded-lead").ok();
    let booking = team
        .loan("sale", "a", 1)
        .from(&lender)
        .with("start", after(1800));
    booking.create().ok();

    let raise = json!({"end": after(-5), "amounts": {"limits.cpu": 8}});
    crate::harness::wait_until("the role applies", || {
        booking
            .edit_as(&lead, &raise)
            .try_refused(403, "may not use tenant \"recorded-lender\"")
    });
    // As from a clock that is ahead.
    booking.edit_as(&lead, &json!({"end": after(3)})).ok();
    booking.wait_for("Ended", "Ended");
}

#[test]
fn a_loan_makes_up_for_a_lower_grant_with_a_warning_and_for_no_move_that_would_drop_it() {
    let team = Team::shared("unbudgeted", &tenant(8, ""));
    Team::shared("unbudgeted-next", &tenant(8, ""));
    let ask = |pods: u32| team.ask("a", &format!("limits.cpu=4,limits.memory=1Gi,pods={pods}"));
    ask(2).ok();
    team.loan("more", "a", 0)
        .with("amounts", json!({"pods": 4}))
        .start();
    for name in ["one", "two", "three"] {
        team.run_pod("a", name, "1");
    }
    let moved = json!({"labels": {"allot.dev/tenant": "unbudgeted-next"}});
    team.edit("a", &moved).refused(403, "already uses pods=3");
    ask(1).warns("only loans make up for that");
}
