//! Borrowing goes up the tree, as far as each level has a `max`.

use serde_json::{Value, json};

use super::{child, root};
use crate::team::Team;

#[test]
fn a_team_borrows_through_its_unit_and_gives_back_what_is_idle() {
    let elastic = |max: u32| format!("max: {{limits.cpu: {max}}}, defaults: {{elastic: true}}");
    let company = Team::shared("up", &root(12, ""));
    let unit = Team::shared("up-unit", &child("up", 4, &elastic(20)));
    Team::shared("up-other", &child("up", 3, ""));
    let team = Team::shared("up-team", &child("up-unit", 2, &elastic(20)));
    team.open(&["a"]);

    let refused = team.start("a", "p", "10");
    assert!(
        refused
            .warnings
            .concat()
            .contains("tenant \"up\" has too little to lend"),
        "{refused:?}"
    );
    refused.refused(403, "exceeded quota");
    team.start("a", "p", "9").ok();
    team.wait_for_figure("borrowed", &json!("7"));
    unit.wait_for_figure("borrowed", &json!("5"));
    company.wait_for_figure("left", &json!("0"));
    company
        .ask("own", "limits.cpu=5")
        .refused(403, "up-unit 9 including 5 extra");

    team.stop("a", "p", "0");
    company.ask("own", "limits.cpu=5").ok();
    unit.wait_for_figure("borrowed", &Value::Null);
    team.start("a", "p", "4").ok();
}
