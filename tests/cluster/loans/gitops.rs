//! Loans whose manifests are applied repeatedly, as a GitOps tool does.

use serde_json::json;

use super::{after, tenant};
use crate::{
    harness::wait_until,
    team::{Team, decided},
};

#[test]
fn applying_its_manifest_again_does_not_restart_a_loan_that_was_ended() {
    let team = Team::shared("resync", &tenant(2, ""));
    let lender = Team::shared("resync-lender", &tenant(8, ""));
    team.grant("a", "1");
    let admin = team.user;
    let loan = team.loan("x", "a", 4).from(&lender);
    let (manifest, original_end) = (loan.manifest(), loan.spec["end"].clone());
    decided(|| admin.apply(&manifest)).ok();
    team.wait_for_quota("a", "5");

    // The lender lowers, shortens and then ends it, so the manifest differs in several fields.
    loan.edit(&json!({"amounts": {"limits.cpu": 2}, "end": after(600)}))
        .ok();
    admin.allot("loan end resync-x").ok();
    loan.wait_for("Ended", "Ended");
    let stored_end = admin.get(&loan.path()).ok()["spec"]["end"].take();
    let replace = || {
        let mut replacement = manifest.clone();
        replacement["metadata"]["resourceVersion"] =
            admin.get(&loan.path()).ok()["metadata"]["resourceVersion"].take();
        admin.put(&loan.path(), replacement)
    };
    let dry_run = decided(|| admin.dry_run().apply(&manifest));
    let applied = decided(|| admin.apply(&manifest));
    loan.wait_for("Ended", "Ended");
    let replaced = wait_until("the Loan is replaced", || {
        Some(replace()).filter(|reply| reply.code != 409)
    });
    for reply in [
        dry_run,
        applied,
        replaced,
        decided(|| admin.apply(&manifest)),
    ] {
        assert_eq!(
            reply.warns("does not restart it")["spec"]["end"],
            stored_end
        );
    }
    loan.wait_for("Ended", "Ended");
    team.wait_for_quota("a", "1");
    lender.wait_for_allocated("0");

    // A commit with a new end lends again, and so does an explicit return to a previous end.
    let loan = loan.with("end", after(7200));
    decided(|| admin.apply(loan.manifest())).ok();
    team.wait_for_quota("a", "5");
    loan.end();
    team.wait_for_quota("a", "1");
    let until = original_end.as_str().unwrap();
    admin
        .allot(&format!("loan extend resync-x --until {until}"))
        .ok();
    team.wait_for_quota("a", "5");
}

#[test]
fn a_loan_whose_end_is_in_the_past_is_admitted_as_a_record_and_lends_nothing() {
    let team = Team::shared("expired", &tenant(2, ""));
    team.grant("a", "1");
    let missing = json!({"kind": "Tenant", "name": "expired-missing"});
    for loan in [
        team.loan("too-large", "a", 99),
        team.loan("no-namespace", "missing", 1),
        team.loan("no-lender", "missing", 1).with("lender", missing),
    ] {
        let loan = loan.with("end", after(-600));
        decided(|| team.user.apply(loan.manifest())).warns("is only a record, and lends nothing");
        loan.wait_for("Ended", "Ended");
        let loan = loan.with("end", after(-60)).with("reason", "edited");
        decided(|| team.user.apply(loan.manifest())).warns("does not restart it");
        loan.wait_for("Ended", "Ended");
    }
    team.wait_for_quota("a", "1");
    team.wait_for_allocated("1");
    team.loan("too-large", "a", 99)
        .edit(&json!({"end": after(600)}))
        .refused(403, "limits.cpu needs 99 more, 1 left of 2");
}

#[test]
fn applying_its_manifest_again_does_not_restart_a_loan_that_was_extended_and_ended() {
    let team = Team::shared("prolonged", &tenant(8, ""));
    team.grant("a", "1");
    let (admin, loan) = (team.user, team.loan("x", "a", 4));
    let manifest = loan.manifest().to_string();
    let apply = "apply --server-side -f -";
    admin.kubectl_with(apply, &manifest).ok();
    team.wait_for_quota("a", "5");
    admin.allot("loan extend prolonged-x --for 5h").ok();
    admin.allot("loan end prolonged-x").ok();
    loan.wait_for("Ended", "Ended");
    let stored_end = admin.get(&loan.path()).ok()["spec"]["end"].take();

    admin.kubectl_with(apply, &manifest).fails("conflict");
    let applied = decided(|| admin.apply(&manifest)).warns("does not restart it");
    assert_eq!(applied["spec"]["end"], stored_end);
    loan.wait_for("Ended", "Ended");
    team.wait_for_quota("a", "1");
}
