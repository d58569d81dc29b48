//! What is stored: ledgers of other releases, their size, and what a status publishes.

use std::fs;

use allotment::api::EnvironmentGroup;
use serde_json::{Map, Value, json};

use crate::{
    harness::{Cluster, ControlPlane, User, repository, wait_until, wait_until_eq},
    team::{Team, wait_for_event},
};

/// The spec of every quota and LimitRange, and the grant of every environment, by namespace.
fn get_enforced_state(admin: &User) -> Value {
    let mut state = json!({});
    for (resource, namespace_field, pointer) in [
        ("resourcequotas", "namespace", "/spec/hard"),
        ("limitranges", "namespace", "/spec/limits"),
        (
            "namespaces",
            "name",
            "/metadata/annotations/allot.dev~1grant",
        ),
    ] {
        let list = admin
            .get(&format!("{resource}?labelSelector=allot.dev/tenant"))
            .ok();
        for object in list["items"].as_array().unwrap() {
            let namespace = object["metadata"][namespace_field].as_str().unwrap();
            state[namespace][resource] = json!(object.pointer(pointer));
        }
    }
    state
}

/// Stores the objects of the fixture at `path` with their statuses, and then installs Allotment.
/// Also returns [`get_enforced_state`] from before the install.
fn start_from_fixture(path: &str) -> (Cluster, Value) {
    let plane = ControlPlane::private(&[]);
    let admin = plane.admin();
    for plural in ["tenants", "capacitypools", "loans"] {
        admin
            .kubectl(&format!(
                "apply -f manifests/chart/templates/crd-{plural}.yaml"
            ))
            .ok();
    }
    admin
        .kubectl("wait --for condition=Established crd --all")
        .ok();
    let text = fs::read_to_string(repository(path)).unwrap();
    let mut new_uids = Map::new();
    for mut object in serde_json::from_str::<Vec<Value>>(&text).unwrap() {
        // With its namespace's old UID, a quota would count as restored from a backup.
        if let Some(uid) = object.pointer_mut("/metadata/annotations/allot.dev~1namespace-uid") {
            *uid = new_uids[uid.as_str().unwrap()].clone();
        }
        let old_uid = object["metadata"].as_object_mut().unwrap().remove("uid");
        let created = wait_until("the object is created", || admin.create(&object).try_ok());
        if let Some(Value::String(old_uid)) = old_uid {
            new_uids.insert(old_uid, created["metadata"]["uid"].clone());
        }
        if object["apiVersion"] == "allot.dev/v1" {
            let kind = object["kind"].as_str().unwrap().to_lowercase();
            let name = object["metadata"]["name"].as_str().unwrap();
            let status = json!({"status": object["status"]});
            admin.patch(&format!("{kind}s/{name}/status"), status).ok();
        }
    }
    let state = get_enforced_state(admin);
    let cluster = Cluster::builder()
        .helm_flags("--take-ownership")
        .start_on(plane, 2);
    (cluster, state)
}

#[track_caller]
fn assert_no_rebuild(cluster: &Cluster) {
    let rebuild_count = cluster.metric("allot_ledger_writes_total", &["step=\"rebuild\""]);
    assert!(rebuild_count < 1.0, "{rebuild_count} ledgers were rebuilt");
}

#[test]
fn format_1_is_migrated_and_no_quota_changes() {
    let (cluster, expected_state) = start_from_fixture("tests/format-1.json");
    let admin = cluster.admin();
    let versions = "get tenants,capacitypools -o jsonpath={.items[*].status.claims.version}";
    wait_until_eq("2 2 2 2", || admin.kubectl(versions).ok());
    let shop = Team::named(&cluster, "shop");
    // Less the hold, which has long run out.
    shop.wait_for_allocated("7");
    shop.wait_for_unready("late", "BudgetShort");
    shop.ask("web", "limits.cpu=5").ok();
    shop.wait_for_quota("web", "5");
    shop.ask("web", "limits.cpu=4").ok();
    wait_until_eq(expected_state, || get_enforced_state(admin));
    assert_no_rebuild(&cluster);
}

#[test]
fn format_2_keeps_its_tree_loans_extra_and_suspension() {
    let (cluster, mut expected_state) = start_from_fixture("tests/format-2.json");
    // A suspension also stops Jobs, unlike in the release that wrote the fixture.
    expected_state["paused-app"]["resourcequotas"]["count/jobs.batch"] = "0".into();
    let admin = cluster.admin();
    let [retail, shop, ci, paused] =
        ["retail", "shop", "ci", "paused"].map(|name| Team::named(&cluster, name));
    let get_pool_cpus =
        || admin.get("capacitypools/fixed").ok()["status"]["allocated"]["limits.cpu"].take();
    // Grants of 7 and loans of 3. The hold has expired.
    shop.wait_for_allocated("10");
    shop.wait_for_unready("late", "BudgetShort");
    shop.ask("web", "limits.cpu=5,limits.memory=1Gi").ok();
    shop.wait_for_quota("web", "7");
    shop.ask("web", "limits.cpu=4,limits.memory=1Gi").ok();
    wait_until_eq(expected_state, || get_enforced_state(admin));
    retail.wait_for_figure("lent", &json!("2"));
    ci.wait_for_figure("borrowed", &json!("1"));
    wait_until_eq("28", get_pool_cpus);
    paused
        .start("app", "new", "100m")
        .refused(403, "limited: pods=0");

    // Each of these needs the amounts and the payers that the fixture records.
    admin.allot("resume paused").ok();
    let resumed_quota = paused.hard("app");
    assert_eq!(resumed_quota["pods"], "5120");
    assert_eq!(resumed_quota["count/jobs.batch"], "512");
    admin.allot("loan end shop-reindex").ok();
    shop.wait_for_quota("db", "3");
    wait_until_eq("27", get_pool_cpus);
    admin.allot("loan end shop-sale").ok();
    shop.wait_for_quota("web", "4");
    // The pod of 5 CPUs exceeds the grant by 1.
    retail.wait_for_allocated("11");
    assert_no_rebuild(&cluster);
}

#[test]
fn a_later_releases_ledger_is_reported_and_never_written_over() {
    let team = Team::shared("newer", "{budget: {limits.cpu: 4}}");
    team.settle_at("a", "1");
    let status = format!("{}/status", team.path());
    let claims = team
        .user
        .patch(
            &status,
            json!({"status": {"claims": {"version": 3, "entries": "?"}}}),
        )
        .ok()["status"]["claims"]
        .take();

    assert!(
        wait_for_event(team.user, "default", "newer", "LedgerNewer")
            .contains("in format 3, and this one reads up to 2")
    );
    team.user
        .create(team.environment("b", "limits.cpu=1"))
        .refused(429, "a later release keeps the ledger of tenant \"newer\"");
    assert_eq!(team.status()["claims"], claims);
    team.wait_for_quota("a", "1");

    // The way back that the manual gives.
    team.user
        .patch(&status, json!({"status": {"claims": null}}))
        .ok();
    team.settle_at("b", "3");
    team.wait_for_allocated("4");
}

#[test]
fn a_ledger_is_refused_growth_past_its_size_and_others_go_on() {
    let cluster = Cluster::private(1);
    let wide = |name: &str, amount: u32| {
        let key = |index| {
            format!(
                "{name}{index}.{}.storageclass.storage.k8s.io/requests.storage",
                "x".repeat(210)
            )
        };
        let budget: Map<_, _> = (0..250).map(|index| (key(index), amount.into())).collect();
        Team::named(&cluster, name).apply(&json!({"budget": budget}).to_string())
    };
    wide("first", 2).ok();
    wide("second", 2).ok();
    wide("third", 2).refused(
        403,
        "the ledger of pool \"default\" would pass its limit of 672 KiB",
    );

    wide("second", 1).ok();
    Team::named(&cluster, "second").wait_for_condition("Ready", "True");
    Team::create(&cluster, "ordinary", "{budget: {limits.cpu: 4}}").settle_at("a", "4");
}

#[test]
fn a_status_has_its_generation_and_every_environment() {
    let team = Team::named(Cluster::shared(), "listed");
    let spec = "{budget: {limits.cpu: 4}, shortagePolicy: Wait}";
    assert_eq!(team.apply(spec).ok()["metadata"]["generation"], 1);
    wait_until_eq(1, || team.status()["observedGeneration"].take());
    team.settle_at("a", "2");
    team.settle_at("b", "2");
    // More than `status.unready` lists.
    for index in 10..35 {
        team.ask(&format!("w{index}"), "limits.cpu=1")
            .warns("The grant waits");
    }
    wait_until("all are listed", || {
        let listing = team.status()["environments"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let sizes: Vec<_> = EnvironmentGroup::parse_all(&listing)
            .map(|group| group.names.len())
            .collect();
        let is_whole = listing.starts_with("Waiting - listed-w10 ")
            && listing.ends_with("\nConfigured limits.cpu=2 listed-a listed-b");
        if is_whole && sizes == [25, 2] {
            Ok(())
        } else {
            Err(listing)
        }
    });
    assert_eq!(team.status()["unready"].as_array().unwrap().len(), 20);

    let unseen = Team::named(Cluster::shared(), "unseen");
    assert_eq!(
        unseen.as_user(&team.user.dry_run()).apply(spec).ok()["status"]["observedGeneration"],
        -1
    );
}
