//! What a Loan is refused for, and who may do what with one.

use serde_json::json;

use super::{after, tenant};
use crate::{
    harness::{Cluster, wait_until},
    team::{Team, decided},
    tree::rights::allow,
};

#[test]
fn a_wrong_loan_is_refused_with_its_field() {
    let team = Team::shared("wrong-loans", &tenant(8, ""));
    let other = Team::shared("wrong-lender", &tenant(8, ""));
    team.grant("a", "1");
    team.plain_namespace("plain");
    let loan = || team.loan("x", "a", 1);
    let lender = json!({"kind": "Pool", "name": "default"});
    for (wrong, field, words) in [
        (
            loan().with("start", after(7200)),
            "spec.end",
            "is not after spec.start",
        ),
        (
            loan().with("end", "2031-01-11 08:00"),
            "spec.end",
            "is not an RFC 3339 time",
        ),
        (loan().with("end", json!(null)), "spec.end", "is required"),
        (
            loan().with("amounts", json!({"limits.cpus": 1})),
            "spec.amounts",
            "did you mean limits.cpu?",
        ),
        (
            loan().with("amounts", json!({"nvidia.com/gpus": 1})),
            "spec.amounts",
            "there is nothing to raise",
        ),
        (
            loan().with("amounts", json!({"nvidia.com/gpu": 0.5})),
            "spec.amounts",
            "not a whole number",
        ),
        (
            loan().with("amounts", json!({"limits.cpu": -1})),
            "spec.amounts",
            "is negative",
        ),
        (
            loan().with("amounts", json!({"limits.cpu": 0})),
            "spec.amounts",
            "lends nothing",
        ),
        (
            loan().with("amounts", json!({"limits.cpu": 1, "cpu": 2})),
            "spec.amounts",
            "is above limits.cpu=1",
        ),
        (
            loan().with("amounts", json!({"pods": 9})).from(&other),
            "spec.amounts",
            "does not budget pods",
        ),
        (
            loan().with("lender", lender),
            "spec.lender.kind",
            "use one of Tenant, CapacityPool",
        ),
        (
            loan().with("reason", "x".repeat(501)),
            "spec.reason",
            "the limit is 500",
        ),
        (
            team.loan("x", "plain", 1),
            "spec.namespace",
            "is no environment",
        ),
        (
            team.loan("x", "absent", 1).from(&other),
            "spec.namespace",
            "is no environment",
        ),
    ] {
        let reply = wrong.create();
        assert_eq!(
            reply.object["details"]["causes"][0]["field"], field,
            "{reply:?}"
        );
        reply.refused(422, words);
    }
    team.wait_for_allocated("1");

    // No refusal of an update has the code that makes a client delete the object.
    let loan = loan().start();
    for (change, words) in [
        (
            json!({"namespace": "wrong-loans-plain"}),
            "spec.namespace: cannot be changed",
        ),
        (
            json!({"lender": {"name": "wrong-lender"}}),
            "spec.lender: cannot be changed",
        ),
        (json!({"end": "soon"}), "is not an RFC 3339 time"),
    ] {
        loan.edit(&change).refused(403, words);
    }
}

#[test]
fn lending_is_the_lenders_and_ending_is_either_sides() {
    let cluster = Cluster::shared();
    let (team, lender) = (
        Team::shared("sides", &tenant(2, "defaults: {max: {limits.cpu: 5}}")),
        Team::shared("sides-lender", &tenant(9, "")),
    );
    team.grant("a", "1");
    let admin = cluster.admin();
    admin
        .kubectl("create clusterrole sides --verb '*' --resource loans.allot.dev")
        .ok();
    admin.kubectl("create clusterrolebinding sides --clusterrole sides --user sides-giver --user sides-taker --user sides-stranger").ok();
    let [giver, taker, stranger] =
        ["sides-giver", "sides-taker", "sides-stranger"].map(|name| cluster.user(name));
    allow(&giver, "sides-giver", "use", &lender.name);
    allow(&taker, "sides-taker", "use", &team.name);

    let message = team
        .as_user(&taker)
        .loan("x", "a", 99)
        .from(&lender)
        .create()
        .refused(403, "may not use tenant \"sides-lender\"");
    assert!(!message.contains("left"), "{message}");
    team.as_user(&giver)
        .loan("x", "a", 1)
        .with("lender", json!({"kind": "CapacityPool", "name": "default"}))
        .create()
        .refused(
            403,
            "the verb `use` on capacitypools.allot.dev named \"default\"",
        );
    let loan = team.as_user(&giver).loan("x", "a", 3).from(&lender).start();
    for more in [
        json!({"end": after(7200)}),
        json!({"amounts": {"limits.cpu": 4}}),
    ] {
        loan.edit_as(&taker, &more)
            .refused(403, "may not use tenant \"sides-lender\"");
        loan.edit_as(&giver, &more).ok();
    }

    // The max bounds loans that overlap. Another tenant's loan stops no ask.
    let second = || team.as_user(&giver).loan("y", "a", 1).from(&lender);
    second().create().refused(
        403,
        "would have limits.cpu=6 with loans of limits.cpu=5, and its max is limits.cpu=5",
    );
    team.as_user(&team.user.dry_run())
        .ask("a", "limits.cpu=2")
        .ok();
    second()
        .with("start", after(8000))
        .with("end", after(9000))
        .create()
        .ok();
    team.loan("z", "a", 1)
        .from(&lender)
        .create()
        .warns("admitted by override");
    team.wait_for_quota("a", "6");

    let neither = "needs the verb `use` on tenant \"sides-lender\" or tenant \"sides\"";
    loan.edit_as(&stranger, &json!({"end": after(0)}))
        .refused(403, neither);
    stranger.delete(&loan.path()).refused(403, neither);
    loan.edit_as(&taker, &json!({"end": after(0)})).ok();
    loan.wait_for("Ended", "Ended");
    loan.edit_as(&taker, &json!({"end": after(60)}))
        .refused(403, "may not use tenant \"sides-lender\"");
    decided(|| taker.delete(&loan.path())).ok();
}

#[test]
fn an_environment_has_a_hundred_loans_at_most() {
    let team = Team::shared("many-loans", &tenant(200, ""));
    team.grant("a", "0");
    let booking = |index: usize| {
        team.loan(&index.to_string(), "a", 1)
            .with("start", after(1800))
    };
    for index in 0..100 {
        booking(index).create().ok();
    }
    booking(100)
        .create()
        .refused(403, "has 100 loans that have not ended");
    booking(0).end();
    booking(100).create().ok();
}

#[test]
fn owners_lend_from_their_own_tenants_and_end_what_they_have_borrowed() {
    let cluster = crate::owners::cluster();
    let owned = |user| tenant(8, &format!("owners: [{{kind: User, name: {user}}}]"));
    let (vision, nlp) = (
        Team::create(&cluster, "vision", &owned("ada")),
        Team::create(&cluster, "nlp", &owned("bo")),
    );
    nlp.grant("train", "1");
    let [ada, bo, stranger] = ["ada", "bo", "stranger"].map(|name| cluster.user(name));
    let lend = "lend limits.cpu=4 --to nlp-train --from vision --for 2h --name boost";
    wait_until("the owner has her rights", || {
        ada.get(&vision.path()).try_ok()
    });
    wait_until("the other has his", || {
        bo.allot(lend)
            .stderr
            .contains("may not use tenant \"vision\"")
    });
    stranger.allot(lend).fails("cannot create");
    wait_until("she may create", || {
        ada.allot(&format!("{lend} --dry-run=server"))
            .stdout
            .contains("created")
    });
    ada.allot(lend).ok();
    nlp.wait_for_quota("train", "5");

    wait_until("the borrower sees it", || {
        bo.allot("loan list").stdout.contains("Active")
    });
    stranger.get("loans/boost").refused(403, "cannot get");
    bo.allot("loan extend boost --for 1h")
        .fails("may not use tenant \"vision\"");
    wait_until("the lender sees it", || ada.get("loans/boost").try_ok());
    ada.allot("loan extend boost --for 1h").ok();
    assert!(bo.allot("loan end boost").ok().contains("It is Ended"));
    vision.wait_for_allocated("0");

    let allotment = cluster.service_account(crate::harness::NAMESPACE, "allot");
    allotment
        .patch("loans/boost", json!({"spec": {"end": after(60)}}))
        .refused(403, "no Loan's spec");
}
