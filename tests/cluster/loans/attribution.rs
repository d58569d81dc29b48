//! A loan pays last, and another tenant's loan takes nothing from an environment.

use serde_json::Value;

use super::tenant;
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::Team,
    tree::rights::allow,
};

const ELASTIC: &str = "defaults: {elastic: true}";

#[test]
fn a_loan_takes_over_no_pod_and_a_sibling_cannot_take_the_room_under_it() {
    let team = Team::shared("unasked", &tenant(4, ELASTIC));
    let lender = Team::shared("unasked-lender", &tenant(4, ""));
    team.open(&["a", "b"]);
    team.start("a", "p", "4").ok();
    let loan = team.loan("gift", "a", 4).from(&lender).start();

    team.start("b", "p", "4").refused(403, "exceeded quota");
    team.ask("c", "limits.cpu=4")
        .refused(403, "limits.cpu needs 4 more, 0 left of 4");

    loan.end();
    loan.wait_for("Ended", "Ended");
    team.wait_for_quota("a", "4");
    lender.wait_for_allocated("0");
}

#[test]
fn pods_that_start_on_a_loan_move_to_the_budget_as_far_as_it_has_room() {
    let team = Team::shared("absorbing", &tenant(3, ELASTIC));
    let lender = Team::shared("absorbing-lender", &tenant(8, ""));
    team.open(&["a"]);
    let loan = team.loan("more", "a", 8).from(&lender).start();
    team.run_pod("a", "p", "5");
    team.wait_for_quota("a", "11");

    loan.end();
    assert_eq!(
        loan.wait_for("Overdue", "InUse")["outstanding"]["limits.cpu"],
        "2"
    );
    lender.wait_for_allocated("2");

    team.apply(&tenant(6, ELASTIC)).ok();
    loan.wait_for("Ended", "Ended");
    team.wait_for_quota("a", "5");
    lender.wait_for_allocated("0");
}

#[test]
fn a_tenant_pays_once_for_pods_on_its_own_loan_and_takes_them_over_at_the_end() {
    let team = Team::shared("self-lent", &tenant(8, ELASTIC));
    team.open(&["a", "b"]);
    let loan = team.loan("more", "a", 4).start();
    team.run_pod("a", "p", "4");
    team.start("b", "p", "4").ok();

    team.stop("b", "p", "0");
    loan.end();
    loan.wait_for("Ended", "Ended");
    team.wait_for_quota("a", "4");
}

#[test]
fn a_loan_displaces_no_extra_in_use_and_keeps_the_quota_within_its_max() {
    let spec = tenant(8, "defaults: {elastic: true, max: {limits.cpu: 6}}");
    let team = Team::shared("deferred", &spec);
    let lender = Team::shared("deferred-lender", &tenant(4, ""));
    team.open(&["a"]);
    team.start("a", "p", "2").ok();
    team.start("a", "q", "3").ok();
    let get_lent = || {
        let annotation = team.quota("a").ok()["metadata"]["annotations"]["allot.dev/loans"].take();
        let loans: Value = serde_json::from_str(annotation.as_str().unwrap()).unwrap();
        loans[0]["lent"]["limits.cpu"].clone()
    };
    team.loan("gift", "a", 4).from(&lender).start();
    wait_until("the loan is on the quota", || {
        team.quota("a").ok()["metadata"]["annotations"]["allot.dev/loans"].is_string()
    });
    assert_eq!(
        [get_lent(), team.hard("a")["limits.cpu"].take()],
        ["1", "6"]
    );

    team.stop("a", "q", "2");
    wait_until_eq("4", get_lent);
    team.wait_for_quota("a", "6");
}

#[test]
fn another_tenants_loan_stops_no_ask_and_no_loan_of_the_environments_own_tenant() {
    let team = Team::shared("crowded", &tenant(16, "defaults: {max: {limits.cpu: 6}}"));
    let lender = Team::shared("crowded-lender", &tenant(8, ""));
    let lead = Cluster::shared().user("crowded-lead");
    allow(&lead, "crowded-lead", "use", "crowded");
    for command in [
        "create clusterrole crowded-loans --verb create --resource loans.allot.dev",
        "create clusterrolebinding crowded-loans --clusterrole crowded-loans --user crowded-lead",
    ] {
        team.user.kubectl(command).ok();
    }
    team.grant("a", "1");
    team.loan("gift", "a", 5).from(&lender).start();

    team.ask("a", "limits.cpu=4,limits.memory=1Gi").ok();
    let own = team.as_user(&lead).loan("own", "a", 2);
    wait_until("the role applies", || own.create().try_ok());
    team.wait_for_quota("a", "11");

    let expected = "limits.cpu=7";
    team.as_user(&lead)
        .loan("over", "a", 1)
        .create()
        .refused(403, expected);
    team.ask("a", "limits.cpu=5,limits.memory=1Gi")
        .refused(403, expected);
}

#[test]
fn a_loan_from_a_descendant_of_the_borrower_counts_towards_max() {
    let team = Team::shared("subtree", &tenant(16, "defaults: {max: {limits.cpu: 5}}"));
    let child = Team::shared("subtree-c", &crate::tree::child("subtree", 8, ""));
    let grandchild = Team::shared("subtree-c-g", &crate::tree::child("subtree-c", 4, ""));
    let lead = Cluster::shared().user("subtree-lead");
    allow(&lead, "subtree-lead", "use", "subtree");
    for command in [
        "create clusterrole subtree-loans --verb create --resource loans.allot.dev",
        "create clusterrolebinding subtree-loans --clusterrole subtree-loans --user subtree-lead",
    ] {
        team.user.kubectl(command).ok();
    }
    team.grant("a", "1");
    team.loan("child", "a", 2).from(&child).start();
    team.loan("grandchild", "a", 2).from(&grandchild).start();
    team.wait_for_quota("a", "5");

    let own = team.as_user(&lead).loan("own", "a", 1);
    wait_until("the loan is refused", || {
        own.create().try_refused(403, "limits.cpu=6")
    });
    team.ask("a", "limits.cpu=2,limits.memory=1Gi")
        .refused(403, "limits.cpu=6");
}
