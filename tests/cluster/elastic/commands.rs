//! What the commands and the metrics make of extra.

use serde_json::{Value, json};

use super::{cpus, elastic};
use crate::{
    harness::{Cluster, wait_until},
    team::Team,
};

#[test]
fn status_the_columns_and_the_metrics_show_extra_and_what_is_borrowed() {
    let team = Team::shared("shown", &elastic(2, "max: {limits.cpu: 5}"));
    team.ask("a", "limits.cpu=1").ok();
    team.wait_until_open("a");
    team.start("a", "p", "5").ok();
    team.wait_for_figure("borrowed", &json!("3"));

    let status: Value =
        serde_json::from_str(&team.user.allot("status shown -o json").ok()).unwrap();
    let figures = json!({"budget": "2", "borrowed": "3", "granted": "5", "extra": "4", "used": "5", "idle": "0"});
    assert_eq!(status["tenants"][0]["resources"]["limits.cpu"], figures);
    let environment = &status["environments"][0];
    assert_eq!(
        (&environment["elastic"], &environment["state"]),
        (&json!(true), &json!("Configured"))
    );
    assert_eq!(environment["resources"]["limits.cpu"]["extra"], "4");
    let words = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let table = words(team.user.allot("status shown").ok());
    assert!(
        table.contains("BUDGET BORROWED GRANTED EXTRA USED IDLE"),
        "{table}"
    );
    assert!(
        table.contains("shown none Ready limits.cpu 2 3 5 4 5 0"),
        "{table}"
    );
    assert!(
        team.user
            .allot("status -n shown-a")
            .ok()
            .contains("what the tenant can give")
    );
    let columns = words(team.user.kubectl("get tenant shown -o wide").ok());
    assert!(
        columns.contains("CPU-EXTRA CPU-BORROWED") && columns.contains("True 4 3"),
        "{columns}"
    );

    let replicas = Cluster::shared().replicas();
    let gauge = |name| replicas[0].metric(name, &[r#"tenant="shown""#, r#"resource="limits.cpu""#]);
    wait_until("the metrics have it", || {
        [
            "allot_tenant_extra",
            "allot_tenant_borrowed",
            "allot_environment_extra",
        ]
        .map(|name| gauge(name).to_string())
            == ["4", "3", "4"]
    });
}

#[test]
fn adopt_elastic_asks_for_nothing_that_grows() {
    let spec = "{budget: {limits.cpu: 8, limits.memory: 9Gi}, poolName: none, profiles: [{name: preview, elastic: true}]}";
    let team = Team::shared("reclaimed", spec);
    let fixed = Team::shared(
        "reclaimed-fixed",
        "{budget: {limits.cpu: 8}, poolName: none}",
    );
    team.plain_namespace("a");
    team.run_pod("a", "p", "3");

    let refused = team.user.allot(&format!(
        "adopt reclaimed-a --tenant {} --elastic",
        fixed.name
    ));
    assert!(
        refused.code == 1 && refused.stderr.contains("has nothing elastic"),
        "{refused:?}"
    );
    team.user
        .allot("adopt reclaimed-a --tenant reclaimed --elastic")
        .ok();
    let metadata = team.metadata("a");
    assert_eq!(metadata["labels"]["allot.dev/profile"], "preview");
    assert_eq!(metadata["annotations"]["allot.dev/quota"], Value::Null);
    team.user
        .allot("wait namespace reclaimed-a --timeout 2m")
        .ok();
    team.wait_until_open("a");
    team.start("a", "q", "5").ok();
}

#[test]
fn move_shifts_a_grant_out_of_an_elastic_environment_in_a_full_tenant() {
    let team = Team::shared("shifted", &elastic(6, ""));
    team.settle_at("a", "4");
    team.settle_at("b", "2");
    team.user
        .allot("move limits.cpu=3 --from shifted-a --to shifted-b")
        .ok();
    team.wait_for_quota("b", "5");
    assert_eq!(cpus(&team.hard("a")), 1);
}
