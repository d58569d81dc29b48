use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::{
    input::UnknownFields,
    kubernetes::{ResourceList, ResourceName},
};

pub(super) fn env(name: &str) -> ChildId {
    ChildId::Environment(name.into())
}

pub(super) fn list(text: &str) -> ResourceList {
    let pair = |pair: &str| {
        pair.split_once('=')
            .map(|(k, v)| (ResourceName::verbatim(k), v.parse().unwrap()))
    };
    text.split(',').filter_map(pair).collect()
}

pub(super) fn stamp(serial: u32) -> Stamp {
    Stamp {
        author: 0xab,
        serial,
    }
}

pub(super) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub(super) fn payments() -> (Ledger, Limit) {
    let budget = list("limits.cpu=32,limits.memory=64Gi");
    let mut ledger = Ledger::for_budget(&budget);
    ledger.raise(
        &env("payments-qa"),
        &list("limits.cpu=10,limits.memory=30Gi,pods=5"),
        stamp(1),
    );
    ledger.raise(
        &env("payments-prod"),
        &list("limits.cpu=16,limits.memory=32Gi"),
        stamp(2),
    );
    (ledger, Limit::Budget(budget))
}

fn refusal(ledger: &Ledger, limit: &Limit, child: &str, amounts: &str) -> Option<String> {
    ledger
        .shortage(
            &AccountId::Tenant("payments".into()),
            &env(child),
            ledger.shortfalls(limit, &env(child), &list(amounts)),
        )
        .map(|shortage| shortage.to_string())
}

fn enforced(consumable: &str) -> Enforced {
    let consumable = list(consumable);
    Enforced {
        promised: consumable.clone(),
        consumable,
        proven: true,
        ..Enforced::default()
    }
}

#[test]
fn a_shortage_names_every_resource_and_what_would_fit() {
    let (ledger, limit) = payments();
    assert_eq!(
        refusal(
            &ledger,
            &limit,
            "payments-ml",
            "limits.cpu=8,limits.memory=8Gi,pods=9"
        )
        .unwrap(),
        "tenant \"payments\" has too little left: limits.cpu needs 8 more, 6 left of 32 \
         (largest holders: payments-prod 16, payments-qa 10); limits.memory needs 8Gi more, 2Gi \
         left of 64Gi. At most limits.cpu=6,limits.memory=2Gi would fit."
    );
    assert_eq!(
        refusal(
            &ledger,
            &limit,
            "payments-ml",
            "limits.cpu=6,limits.memory=2Gi"
        ),
        None
    );
}

#[test]
fn only_growth_over_the_claim_is_checked_even_when_overdrawn() {
    let (ledger, _) = payments();
    let limit = Limit::Budget(list("limits.cpu=20,limits.memory=64Gi"));
    assert_eq!(
        refusal(
            &ledger,
            &limit,
            "payments-qa",
            "limits.cpu=10,limits.memory=32Gi"
        ),
        None
    );
    assert_eq!(
        refusal(&ledger, &limit, "payments-qa", "limits.cpu=11").unwrap(),
        "tenant \"payments\" has too little left: limits.cpu needs 1 more, 0 left of 20, \
         overdrawn by 6 (largest holders: payments-prod 16). At most limits.cpu=10 would fit."
    );
}

#[test]
fn a_pool_has_none_of_what_no_node_reports_and_any_amount_of_the_rest() {
    let limit = Limit::Capacity(list("limits.cpu=8"));
    let desired = list("limits.cpu=8,requests.nvidia.com/gpu=1,requests.storage=1Ti");
    let short = Ledger::default().shortfalls(&limit, &env("ml"), &desired);
    assert_eq!(
        short.iter().map(|s| s.name.as_str()).collect::<Vec<_>>(),
        ["requests.nvidia.com/gpu"]
    );
}

#[test]
fn a_hold_covers_every_write_that_may_land_until_one_reaches_it() {
    let mut ledger = Ledger::default();
    ledger.hold(&env("a"), &list("limits.cpu=6"), stamp(1), at(0));
    ledger.hold(&env("a"), &list("limits.cpu=4"), stamp(2), at(1));
    ledger.land(&env("a"), &list("limits.cpu=4"), stamp(3));
    assert_eq!(
        ledger.claim(&env("a")).unwrap().hold,
        Some(Hold {
            amounts: list("limits.cpu=6"),
            since: at(0)
        })
    );
    ledger.land(&env("a"), &list("limits.cpu=6"), stamp(4));
    assert_eq!(
        ledger.claim(&env("a")),
        Some(&Claim::new(list("limits.cpu=6"), stamp(4)))
    );
}

#[test]
fn settling_keeps_the_largest_floor_and_never_raises() {
    let mut ledger = Ledger::default();
    ledger.hold(&env("a"), &list("limits.cpu=8,pods=3"), stamp(1), at(0));
    let claim = ledger.claim(&env("a")).unwrap();
    let child = Child {
        desired: Some(list("limits.cpu=2,pods=9")),
        enforced: Some(enforced("limits.cpu=5")),
        leaving: false,
        elastic: false,
        until: None,
    };

    assert_eq!(claim.settled(&child, at(44)).as_ref(), Some(claim));
    let expired = claim.settled(&child, at(45)).unwrap();
    assert_eq!(
        (&expired.amounts, expired.live_hold(at(45))),
        (&list("limits.cpu=5,pods=3"), None)
    );
    assert_eq!(expired.settled(&child, at(90)).unwrap().hold, None);
    assert_eq!(
        claim.settled(&Child::default(), at(45)).unwrap().amounts,
        list("")
    );
    assert_eq!(claim.settled(&Child::default(), at(90)), None);
    assert_eq!(
        claim.settled(&Child::default(), at(0) - SignedDuration::from_hours(1)),
        None
    );
}

#[test]
fn a_request_that_is_retried_for_ever_holds_its_room_for_half_of_the_time() {
    let mut ledger = Ledger::default();
    let mut held = Vec::new();
    for second in (0..180).step_by(15) {
        ledger.hold(&env("a"), &list("limits.cpu=4"), stamp(1), at(second));
        ledger.set(
            &env("a"),
            ledger
                .claim(&env("a"))
                .unwrap()
                .settled(&Child::default(), at(second + 1)),
        );
        held.push(u8::from(!ledger.allocated().is_empty()));
    }
    assert_eq!(held, [1, 1, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0]);
}

#[test]
fn an_update_that_is_retried_for_ever_holds_its_growth_for_half_of_the_time() {
    let (mut ledger, stored) = (Ledger::default(), list("limits.cpu=1"));
    let child = Child {
        desired: Some(stored.clone()),
        ..Child::default()
    };
    let mut held = Vec::new();
    for second in (0..180).step_by(15) {
        ledger.hold_above(
            &env("a"),
            &stored,
            &list("limits.cpu=4"),
            stamp(1),
            at(second),
        );
        ledger.set(
            &env("a"),
            ledger
                .claim(&env("a"))
                .unwrap()
                .settled(&child, at(second + 1)),
        );
        held.push(u8::from(*ledger.allocated() != stored));
    }
    assert_eq!(held, [1, 1, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0]);
}

#[test]
fn a_child_that_is_leaving_keeps_its_claim_but_not_an_unused_hold() {
    let mut ledger = Ledger::default();
    ledger.raise(&env("a"), &list("limits.cpu=3"), stamp(1));
    let child = Child {
        desired: Some(list("limits.cpu=2")),
        enforced: None,
        leaving: true,
        elastic: false,
        until: None,
    };
    assert_eq!(
        ledger
            .claim(&env("a"))
            .unwrap()
            .settled(&child, at(0))
            .unwrap()
            .amounts,
        list("limits.cpu=3")
    );
    ledger.hold(&env("a"), &list("limits.cpu=9"), stamp(2), at(0));
    assert_eq!(
        ledger
            .claim(&env("a"))
            .unwrap()
            .settled(&child, at(45))
            .unwrap()
            .amounts,
        list("limits.cpu=2")
    );
}

#[test]
fn holds_and_claims_are_capped() {
    let mut ledger = Ledger::default();
    for index in 0..MAX_CLAIMS {
        assert_eq!(ledger.is_full_for(&env("new"), &list("pods=1")), None);
        assert_eq!(
            ledger.claims().len() == MAX_HOLDS && ledger.has_most_holds(at(0)),
            index == MAX_HOLDS
        );
        ledger.hold(&env(&index.to_string()), &list("pods=1"), stamp(1), at(0));
    }
    assert_eq!(
        ["new", "7"].map(|name| ledger.is_full_for(&env(name), &list("pods=1"))),
        [Some(Full::Claims), None]
    );
    assert!(!ledger.has_most_holds(at(45)));
}

#[test]
fn dropping_a_key_drops_it_from_claims_holds_and_the_total() {
    let (mut ledger, _) = payments();
    ledger.hold(
        &env("a"),
        &list("limits.cpu=1,limits.memory=1Gi"),
        stamp(3),
        at(0),
    );
    ledger.record_only(vec![ResourceName::LIMITS_CPU]);
    assert_eq!(ledger.allocated(), &list("limits.cpu=27"));
    assert_eq!(
        ledger
            .claim(&env("a"))
            .unwrap()
            .hold
            .as_ref()
            .unwrap()
            .amounts,
        list("limits.cpu=1")
    );
}

#[test]
fn wide_claims_leave_room_for_ordinary_ones_and_no_ledger_outgrows_its_bound() {
    let wide: ResourceList = (0..240)
        .map(|key| {
            (
                ResourceName::verbatim(&format!("count/k{key}")),
                12_345.into(),
            )
        })
        .collect();
    let mut ledger = Ledger::default();
    for (amounts, bound) in [
        (wide, MAX_BYTES / 4 * 3),
        (list("limits.cpu=1,limits.memory=1Gi,pods=10"), MAX_BYTES),
    ] {
        let before = ledger.claims().len();
        let full = loop {
            let child = env(&format!("{:063}", ledger.claims().len()));
            match ledger.is_full_for(&child, &amounts) {
                Some(full) => break full,
                None => ledger.hold(&child, &amounts, stamp(1), at(0)),
            }
        };
        let stored = Stored {
            stamp: stamp(1),
            supply: Supply::Funded(Funds::default()),
            ledger: Some(ledger.clone()),
        };
        assert_eq!(full, Full::Bytes(bound));
        assert!(
            stored.encode().unwrap().to_string().len() < bound
                && ledger.claims().len() > before + 100
        );
    }
}

#[test]
fn an_unknown_field_is_refused_in_a_request_and_passed_over_in_a_stored_spec() {
    let tenant = json!({
        "budget": {"pods": 1}, "later": 1,
        "defaults": {"later": 1, "limitRange": [{"type": "Pod", "later": 1}]}
    });
    let pool = json!({"capacity": {"pods": 1}, "later": 1, "nodeSelector": {"later": 1}});
    for (id, spec) in [
        (AccountId::Tenant("a".into()), tenant),
        (AccountId::Pool("a".into()), pool),
    ] {
        let problems = ValidatedSpec::check(&id, &spec, UnknownFields::Refuse).unwrap_err();
        assert!(
            problems
                .iter()
                .all(|problem| problem.message.starts_with("unknown field \"later\"")),
            "{problems}"
        );
        assert_eq!(
            Account::decode(id, Identity::default(), 1, &spec, &Value::Null)
                .spec
                .err(),
            None
        );
    }
}

#[test]
fn the_listing_of_the_most_environments_has_every_name() {
    let mut ledger = Ledger::default();
    for index in 0..MAX_CLAIMS {
        ledger.raise(
            &env(&format!("{index:063}")),
            &list(&format!("limits.cpu={}", index + 1)),
            stamp(1),
        );
    }
    let text = listing::format_states(&ledger, &EnvironmentStates::new());
    let groups: Vec<_> = crate::api::EnvironmentGroup::parse_all(&text).collect();
    assert_eq!(
        groups.iter().map(|group| group.names.len()).sum::<usize>(),
        MAX_CLAIMS
    );
    assert!(groups[0].amounts.is_some() && groups.last().unwrap().amounts.is_none());
}
