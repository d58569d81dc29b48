//! A tenant with `spec.max` pays for extra from what its pool has not allocated.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, wait_until_eq},
    team::{Team, create_pool},
};

fn borrower(pool: &str, budget: u32, max: u32) -> String {
    format!(
        "{{poolName: {pool}, budget: {{limits.cpu: {budget}, limits.memory: 10Gi}}, \
         max: {{limits.cpu: {max}}}, defaults: {{elastic: true}}}}"
    )
}

#[test]
fn a_tenant_borrows_up_to_its_max_and_never_another_tenants_budget() {
    create_pool("lender", 12);
    let red = Team::shared("lender-red", &borrower("lender", 2, 7));
    let blue = Team::shared("lender-blue", &borrower("lender", 4, 12));
    red.open(&["a"]);
    blue.open(&["a"]);

    red.start("a", "p", "8").refused(403, "exceeded quota");
    red.start("a", "p", "7").ok();
    red.wait_for_figure("borrowed", &json!("5"));
    assert_eq!(red.status()["left"]["limits.cpu"], "0");
    red.wait_for_condition("Overdrawn", "False");
    let pool = || red.user.get("capacitypools/lender").ok()["status"].take();
    wait_until_eq("5", || pool()["extra"]["limits.cpu"].take());

    blue.start("a", "p", "6").refused(403, "exceeded quota");
    blue.start("a", "p", "5").ok();
    wait_until_eq("0", || pool()["left"]["limits.cpu"].take());

    // What red has borrowed and no longer uses goes to blue.
    red.stop("a", "p", "0");
    blue.start("a", "q", "5").ok();
    red.wait_for_figure("borrowed", &Value::Null);
    red.start("a", "p", "2").ok();
}

#[test]
fn borrowing_pays_for_no_grant_and_gives_way_to_a_new_budget_once_it_is_idle() {
    create_pool("bank", 8);
    let team = Team::shared("bank-red", &borrower("bank", 2, 8));
    team.open(&["a"]);
    team.start("a", "p", "6").ok();
    team.ask("a", "limits.cpu=3")
        .refused(403, "limits.cpu needs 3 more, 2 left of 2");
    // The budget was paying for extra, which is now borrowed in its place.
    team.ask("b", "limits.cpu=2").ok();
    team.wait_for_figure("borrowed", &json!("6"));

    let other = Team::named(Cluster::shared(), "bank-blue");
    other
        .apply(&borrower("bank", 5, 5))
        .refused(403, "bank-red 8 including 6 extra");
    team.apply(&borrower("bank", 2, 7))
        .refused(403, "limits.cpu would be 7, and 8 is allocated");
    team.stop("a", "p", "0");
    other.apply(&borrower("bank", 5, 5)).ok();
    other.wait_for_condition("Ready", "True");
}
