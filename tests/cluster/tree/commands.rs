//! The command line and the metrics, for a tree.

use serde_json::{Value, json};

use super::{child, root};
use crate::{
    harness::{Cluster, wait_until},
    team::Team,
};

#[test]
fn status_shows_the_tree_with_subtotals_and_what_has_no_tenant() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    wait_until("the pool is there", || {
        admin
            .patch(
                "capacitypools/default",
                "{spec: {capacity: {limits.cpu: 50, requests.cpu: 50, limits.memory: 1Ti, requests.memory: 1Ti}}}",
            )
            .try_ok()
    });
    let unit = Team::create(
        &cluster,
        "unit",
        "{budget: {limits.cpu: 20, limits.memory: 9Gi}}",
    );
    let shop = Team::create(&cluster, "shop", &child("unit", 8, ""));
    let cart = Team::create(&cluster, "cart", &child("shop", 4, ""));
    shop.settle_at("a", "3");
    unit.ask("a", "limits.cpu=2,limits.memory=1Gi").ok();
    unit.run_pod("a", "p", "1");
    cart.ask("a", "limits.cpu=3,limits.memory=1Gi").ok();
    cart.run_pod("a", "p", "3");
    unit.plain_namespace("plain");
    unit.run_pod("plain", "p", "5");

    let table = admin.allot("status --resource limits.cpu").ok();
    let rows: Vec<_> = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "default Ready limits.cpu 50 20 10 4 6",
        "unit default Ready limits.cpu 20 10 4 6",
        "shop unit Ready limits.cpu 8 7 3 4",
        "cart shop Ready limits.cpu 4 3 3 0",
        "unit-plain 5 (10%) 16Mi (0%)",
        "(all) 5 (10%) 16Mi",
    ] {
        assert!(
            rows.iter().any(|it| it.starts_with(row)),
            "no row {row:?} in\n{table}"
        );
    }
    let place = |text| table.find(text).unwrap();
    assert!(
        place("\nunit ") < place("\n  shop ") && place("\n  shop ") < place("\n    cart "),
        "{table}"
    );

    let json = |line| serde_json::from_str::<Value>(&admin.allot(line).ok()).unwrap();
    assert_eq!(
        json("status -o json")["pools"][0]["resources"]["limits.cpu"]["budget"],
        "20"
    );
    let below = json("status shop -o json");
    let names: Vec<_> = below["tenants"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["parent"]]))
        .collect();
    assert_eq!(names, [json!(["shop", "unit"]), json!(["cart", "shop"])]);
    let page = admin.allot("report -o -").ok();
    assert!(
        page.contains("padding-left:28px\">cart") && page.contains("unit-plain"),
        "{page}"
    );

    let metrics = cluster.replicas()[0].scrape_metrics();
    for series in [
        r#"{tenant="cart",resource="limits.cpu",parent="shop"} 4"#,
        r#"{tenant="unit",resource="limits.cpu"} 20"#,
    ] {
        assert!(
            metrics.contains(&format!("allot_tenant_budget{series}")),
            "{metrics}"
        );
    }
}

#[test]
fn move_shifts_budget_between_siblings_of_a_full_parent() {
    let unit = Team::shared("shift", &root(10, ""));
    let red = Team::shared("shift-red", &child("shift", 6, ""));
    let blue = Team::shared("shift-blue", &child("shift", 4, ""));
    red.settle_at("a", "3");
    let budgets = || {
        [&red, &blue].map(|it| {
            it.user.get(&it.path()).ok()["spec"]["budget"]["limits.cpu"]
                .to_string()
                .replace('"', "")
        })
    };

    let admin = unit.user;
    admin
        .allot("move limits.cpu=4 --from tenant/shift-red --to tenant/shift-blue")
        .fails("limits.cpu would be 2, and 3 is allocated");
    admin
        .allot("move limits.cpu=1 --from shift-red --to shift")
        .fails("budget moves only between tenants that draw on the same");
    assert_eq!(budgets(), ["6", "4"]);
    assert_eq!(
        admin
            .allot("move limits.cpu=3 --from shift-red --to shift-blue")
            .ok(),
        "tenant.allot.dev/shift-red limits.cpu 6 -> 3\ntenant.allot.dev/shift-blue limits.cpu 4 -> 7\n"
    );
    assert_eq!(budgets(), ["3", "7"]);
    blue.settle_at("a", "6");

    unit.apply(&root(10, "shortagePolicy: Wait")).ok();
    unit.ask("own", "limits.cpu=1").warns("The grant waits");
    admin
        .allot("move limits.cpu=1 --from shift-blue --to shift-red")
        .fails("shift-own waits for room");
    assert_eq!(budgets(), ["3", "7"]);
}
