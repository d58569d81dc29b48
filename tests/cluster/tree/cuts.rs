//! Budget cuts under `shortagePolicy: Wait`, as one commit makes them.

use serde_json::{Value, json};

use super::{child, root};
use crate::{
    harness::{Cluster, wait_until_eq},
    team::{Team, create_pool, decided},
};

const WAIT: &str = "shortagePolicy: Wait";

/// The tenant's conditions that are True, once its status is for its present spec.
fn get_true_conditions(team: &Team<'_>) -> Vec<Value> {
    let tenant = team.user.get(&team.path()).ok();
    let conditions = tenant["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .filter(|it| {
            it["status"] == "True" && it["observedGeneration"] == tenant["metadata"]["generation"]
        })
        .map(|it| it["type"].clone())
        .collect()
}

#[test]
fn one_commit_lowers_a_pool_three_tenants_and_an_ask_in_any_order() {
    let admin = Cluster::shared().admin();
    create_pool("commit-cut", 20);
    let teams = ["commit-cut", "commit-cut-unit", "commit-cut-unit-team"]
        .map(|name| Team::named(Cluster::shared(), name));
    let render_commit = |cpus: u32| {
        let in_pool = root(cpus, WAIT).replace("poolName: none", "poolName: commit-cut");
        let pool = json!({
            "apiVersion": "allot.dev/v1", "kind": "CapacityPool", "metadata": {"name": "commit-cut"},
            "spec": {"capacity": {"limits.cpu": cpus, "requests.cpu": cpus}}
        });
        [
            pool.to_string(),
            teams[0].manifest(&in_pool),
            teams[1].manifest(&child(&teams[0].name, cpus, WAIT)),
            teams[2].manifest(&child(&teams[1].name, cpus, WAIT)),
            teams[2]
                .environment("a", &format!("limits.cpu={cpus}"))
                .to_string(),
        ]
    };
    let in_order = [0, 1, 2, 3, 4];
    for (cpus, order) in [
        (20, in_order),
        (16, in_order),
        (12, [4, 3, 2, 1, 0]),
        (8, [2, 0, 4, 1, 3]),
    ] {
        let commit = render_commit(cpus);
        for user in [&admin.dry_run(), admin] {
            for index in order {
                decided(|| user.apply(&commit[index])).ok();
            }
        }
        let expected = cpus.to_string();
        teams[2].wait_for_quota("a", &expected);
        for team in &teams {
            team.wait_for_allocated(&expected);
            wait_until_eq(["Ready"], || get_true_conditions(team));
            assert_eq!(team.status()["budget"]["limits.cpu"], expected);
        }
        wait_until_eq(&*expected, || {
            admin.get("capacitypools/commit-cut").ok()["status"]["allocated"]["limits.cpu"].take()
        });
    }
}

#[test]
fn a_cut_that_waits_frees_nothing_and_admits_no_growth_until_the_claims_fall() {
    let parent = Team::shared("slow-cut", &root(10, ""));
    let team = Team::shared("slow-cut-team", &child("slow-cut", 10, WAIT));
    let sibling = Team::shared("slow-cut-sibling", &child("slow-cut", 0, ""));
    team.settle_at("a", "10");
    parent
        .apply(&root(8, ""))
        .refused(403, "limits.cpu would be 8, and 10 is allocated");
    team.user
        .allot("move limits.cpu=2 --from tenant/slow-cut-team --to tenant/slow-cut-sibling")
        .fails("has allocated limits.cpu=2 of that");

    team.apply(&child("slow-cut", 6, WAIT))
        .warns("limits.cpu would be 6, and 10 is allocated (largest holders: slow-cut-team-a 10). The cut waits");
    wait_until_eq(["Ready", "Shrinking"], || get_true_conditions(&team));
    assert_eq!(team.status()["budget"]["limits.cpu"], "10");
    let status = team.user.allot("status slow-cut-team").ok();
    assert!(
        status.contains("a budget cut waits: limits.cpu=4 more is allocated"),
        "{status}"
    );
    for (cpus, policy) in [(6, "Refuse"), (6, "Warn"), (8, "Refuse")] {
        team.apply(&child(
            "slow-cut",
            cpus,
            &format!("shortagePolicy: {policy}"),
        ))
        .refused(
            403,
            &format!("limits.cpu would be {cpus}, and 10 is allocated"),
        );
    }
    sibling
        .apply(&child("slow-cut", 1, "").replace("1Gi", "2Gi"))
        .refused(403, "limits.cpu needs 1 more, 0 left of 10");

    // What an environment gives up goes to the parent, and not to another environment.
    team.settle_at("a", "8");
    wait_until_eq("8", || team.status()["budget"]["limits.cpu"].take());
    parent.wait_for_allocated("8");
    team.ask("b", "limits.cpu=1").warns("The grant waits");
    team.wait_for_unready("b", "BudgetShort");

    team.ask("a", "limits.cpu=5").ok();
    team.wait_for_quota("b", "1");
    wait_until_eq(["Ready"], || get_true_conditions(&team));
    assert_eq!(team.status()["budget"]["limits.cpu"], "6");
    parent.wait_for_allocated("6");
    team.apply(&child("slow-cut", 6, "shortagePolicy: Refuse"))
        .ok();
}

#[test]
fn a_cut_into_extra_that_is_in_use_does_not_wait() {
    let build_spec = |cpus| root(cpus, &format!("{WAIT}, defaults: {{elastic: true}}"));
    let team = Team::shared("extra-cut", &build_spec(8));
    team.open(&["a"]);
    for name in ["p0", "p1", "p2", "p3"] {
        team.start("a", name, "2").ok();
    }
    team.apply(&build_spec(4))
        .refused(403, "limits.cpu would be 4, and 8 is allocated");
    team.stop("a", "p3", "6");
    team.start("a", "p3", "2").ok();

    // Idle extra is taken back, so this cut completes.
    team.stop("a", "p3", "6");
    team.apply(&build_spec(6)).ok();
    wait_until_eq("6", || team.status()["budget"]["limits.cpu"].take());
}
