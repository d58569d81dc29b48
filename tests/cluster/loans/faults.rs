//! Loans while what they join is deleted, moved, down or restored.

use serde_json::{Value, json};

use super::{after, tenant};
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, decided},
};

#[test]
fn a_deleted_loan_stays_charged_until_its_pods_go_and_keeps_its_lender() {
    let (team, lender) = (
        Team::shared("deleted-loan", &tenant(1, "")),
        Team::shared("deleted-lender", &tenant(4, "")),
    );
    team.grant("a", "1");
    let loan = team.loan("x", "a", 4).from(&lender).start();
    team.run_pod("a", "p", "3");
    let delete_lender = || decided(|| lender.user.delete(&lender.path()));
    delete_lender().refused(403, "still has loans (deleted-loan-x)");

    loan.delete();
    team.wait_for_quota("a", "1");
    lender.wait_for_allocated("2");
    delete_lender().refused(403, "still has loans (deleted-loan-x)");
    let status = lender.user.allot("status deleted-lender").ok();
    assert!(
        status.contains("loan deleted-loan-x is Overdue: there is no such Loan any more")
            && status.contains("In use by pod/p"),
        "{status}"
    );
    team.wait_for_condition("Overdrawn", "False");

    // A new loan of the same name takes the old one's place.
    let loan = loan.start();
    lender.wait_for_allocated("4");
    team.stop("a", "p", "0");
    loan.delete();
    delete_lender().ok();
}

#[test]
fn a_loan_follows_its_environment_to_another_tenant_and_out_of_the_cluster() {
    let (first, second) = (
        Team::shared("wandering", &tenant(6, "")),
        Team::shared("wandering-next", &tenant(1, "")),
    );
    first.grant("a", "1");
    let loan = first.loan("x", "a", 4).start();
    first.run_pod("a", "p", "5");
    first
        .edit("a", &json!({"labels": {"allot.dev/tenant": second.name}}))
        .ok();
    first.wait_for_allocated("4");
    second.wait_for_figure("received", &json!("4"));
    second.wait_for_figure("left", &json!("0"));
    first.wait_for_quota("a", "5");

    // The quota goes before a pod that has a finalizer, and the lender's claim does not.
    let pod = first.at("a", "/pods/p");
    first
        .user
        .patch(&pod, "{metadata: {finalizers: [example.com/slow]}}")
        .ok();
    first.user.delete(&first.at("a", "")).ok();
    loan.wait_for("Active", "NoEnvironment");
    loan.end();
    loan.wait_for("Overdue", "NamespaceDeleting");
    first
        .ask("b", "limits.cpu=3")
        .refused(403, "loan wandering-x 4 until its namespace is gone");
    first
        .user
        .patch(&pod, "{metadata: {finalizers: null}}")
        .ok();
    first.wait_for_allocated("0");
    loan.wait_for("Ended", "Ended");
}

#[test]
fn a_released_environment_frees_its_loan_and_gets_it_back_if_it_returns() {
    let team = Team::shared("released-loan", &tenant(6, ""));
    team.grant("a", "1");
    let loan = team.loan("x", "a", 4).start();
    team.edit("a", &json!({"labels": {"allot.dev/tenant": null}}))
        .ok();
    loan.wait_for("Waiting", "NoEnvironment");
    team.wait_for_allocated("0");
    team.edit("a", &json!({"labels": {"allot.dev/tenant": team.name}}))
        .ok();
    loan.wait_for("Active", "Active");
    team.wait_for_quota("a", "5");
}

#[test]
fn a_loan_outlasts_an_outage_a_lost_ledger_and_a_restore() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let (team, lender) = (
        Team::create(&cluster, "nlp", &tenant(1, "")),
        Team::create(&cluster, "vision", &tenant(8, "")),
    );
    team.grant("a", "1");
    let kept = team.loan("kept", "a", 2).from(&lender).start();
    let brief = team.loan("brief", "a", 4).from(&lender).start();
    team.run_pod("a", "p", "6");
    let end = after(3);
    brief.edit(&json!({"end": end})).ok();
    cluster.kill_replica();
    wait_until("its end has passed", || after(0) > end);
    admin
        .patch(
            &format!("{}/status", lender.path()),
            "{status: {claims: {entries: junk}}}",
        )
        .ok();
    cluster.start_replicas(2);
    team.wait_for_quota("a", "3");
    brief.wait_for("Overdue", "InUse");
    lender.wait_for_allocated("5");
    for (metric, labels, value) in [
        (
            "allot_loan_overdue",
            &[
                "loan=\"nlp-brief\"",
                "resource=\"limits.cpu\"",
                "lender=\"vision\"",
            ][..],
            3.0,
        ),
        ("allot_loan_outstanding", &["resource=\"limits.cpu\""], 5.0),
        ("allot_tenant_lent", &["resource=\"limits.cpu\""], 5.0),
        ("allot_environment_extra", &["resource=\"limits.cpu\""], 2.0),
        ("allot_loans", &["state=\"Overdue\""], 1.0),
    ] {
        wait_until_eq(value, || cluster.replicas()[0].metric(metric, labels));
    }

    // As Velero would: namespaces and their quotas, then Loans, then Tenants.
    wait_until_eq("true", || {
        admin.get(&brief.path()).ok()["metadata"]["labels"]["allot.dev/ended"].take()
    });
    let paths = [
        team.at("a", ""),
        team.at("a", "/resourcequotas/allot"),
        kept.path(),
        brief.path(),
        team.path(),
        lender.path(),
    ];
    let backup = paths.map(|path| as_restored(admin.get(&path).ok()));
    let restored = Cluster::private(1);
    for object in backup {
        decided(|| restored.admin().create(&object)).ok();
    }
    let (team, lender) = (
        Team::named(&restored, "nlp"),
        Team::named(&restored, "vision"),
    );
    team.loan("kept", "a", 2).wait_for("Active", "Active");
    team.loan("brief", "a", 4).wait_for("Ended", "Ended");
    team.wait_for_quota("a", "3");
    lender.wait_for_allocated("2");
}

fn as_restored(mut object: Value) -> Value {
    let old = object["metadata"].take();
    object["metadata"] = json!({});
    for field in ["name", "namespace", "labels", "annotations"] {
        object["metadata"][field] = old[field].clone();
    }
    object.as_object_mut().unwrap().remove("status");
    object
}
