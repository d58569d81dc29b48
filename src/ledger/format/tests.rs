use serde_json::json;

use super::*;
use crate::ledger::{
    Funds, Source,
    tests::{at, env, list, payments, stamp},
};

fn tenant() -> AccountId {
    AccountId::Tenant("payments".into())
}

/// Clusters hold this text, so it must go on reading as it does here.
#[test]
fn version_2_is_sparse_and_tells_kinds_extra_holds_and_sources() {
    let (mut ledger, _) = payments();
    ledger.hold(&env("new"), &list("limits.memory=1Gi"), stamp(3), at(0));
    ledger.raise(&env("empty"), &list(""), stamp(3));
    let child = Claim {
        extra: list("limits.cpu=500m"),
        ..Claim::new(list("limits.cpu=2"), stamp(4))
    };
    ledger.set(&ChildId::Tenant("cards".into()), Some(child));
    let sources = vec![
        Source {
            account: AccountId::Pool("default".into()),
            amounts: list("limits.cpu=32"),
        },
        Source {
            account: AccountId::Tenant("retail".into()),
            amounts: list("limits.memory=64Gi"),
        },
    ];
    let supply = Supply::Funded(Funds {
        device_pairs: <_>::default(),
        root: None,
        cut_off: false,
        sources,
        restricted: Vec::new(),
        stamp: stamp(1),
    });
    let stored = Stored {
        stamp: stamp(4),
        supply,
        ledger: Some(ledger),
    };

    let sources = json!([
        {"pool": "default", "amounts": {"limits.cpu": "32"}},
        {"tenant": "retail", "amounts": {"limits.memory": "64Gi"}}
    ]);
    let text = json!({
        "version": 2, "stamp": "000000ab00000004", "keys": ["limits.cpu", "limits.memory"],
        "supply": {"funded": {"sources": sources, "restricted": [], "stamp": "000000ab00000001"}},
        "entries": "t/cards 000000ab00000004 2 extra:500m\n\
                    e/empty 000000ab00000003 -\n\
                    e/new 000000ab00000003 1=1Gi hold:1800000000:1=1Gi\n\
                    e/payments-prod 000000ab00000002 16,32Gi\n\
                    e/payments-qa 000000ab00000001 10,30Gi\n",
    });
    assert_eq!(stored.encode().unwrap(), text);
    assert_eq!(
        Stored::decode(&tenant(), &text),
        (stored, LedgerDecodeStatus::Current)
    );
}

#[test]
fn the_format_2_fixture_opens_whole() {
    let objects: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/format-2.json")).unwrap();
    let mut claims = Vec::new();
    for object in &objects {
        let name = object["metadata"]["name"].as_str().unwrap();
        let id = match object["kind"].as_str().unwrap() {
            "Tenant" => AccountId::Tenant(name.into()),
            "CapacityPool" => AccountId::Pool(name.into()),
            _ => continue,
        };
        let (stored, readability) = Stored::decode(&id, &object["status"]["claims"]);
        assert_eq!(readability, LedgerDecodeStatus::Current, "{id}");
        assert_eq!(stored.encode().unwrap(), object["status"]["claims"], "{id}");
        for (child, claim) in stored.ledger.as_ref().unwrap().claims() {
            let [cpus, extra] =
                [&claim.amounts, &claim.extra].map(|it| it.amount(&ResourceName::LIMITS_CPU));
            claims.push(format!("{name} {child} {cpus} {extra}"));
        }
    }
    // The account, the child, and the limits.cpu of its claim and of its extra.
    assert_eq!(
        claims,
        [
            "fixed t/ci 3 1",
            "fixed t/paused 4 0",
            "fixed t/retail 20 0",
            "fixed l/shop-db/shop-reindex 1 0",
            "gpu t/retail 0 0",
            "ci e/ci-build 3 3",
            "paused e/paused-app 2 0",
            "retail t/shop 10 0",
            "retail l/shop-web/shop-sale 2 0",
            "shop e/shop-db 3 0",
            "shop e/shop-taken 500m 0",
            "shop e/shop-web 4 0",
        ]
    );
}

#[test]
fn the_format_1_fixture_opens_whole() {
    let objects: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/format-1.json")).unwrap();
    let open = |id: AccountId| {
        let object = objects
            .iter()
            .find(|it| it["metadata"]["name"] == id.name().as_str())
            .unwrap();
        let (stored, readability) = Stored::decode(&id, &object["status"]["claims"]);
        assert_eq!(readability, LedgerDecodeStatus::Older);
        assert_eq!(
            Stored::decode(&id, &stored.encode().unwrap()),
            (stored.clone(), LedgerDecodeStatus::Current)
        );
        let claims = stored.ledger.as_ref().unwrap().claims();
        let lines: Vec<_> = claims
            .map(|(child, it)| {
                format!(
                    "{child} {} {:?}",
                    it.amounts,
                    it.hold.as_ref().map(|it| &it.amounts)
                )
            })
            .collect();
        (stored.supply, lines)
    };

    let (Supply::Funded(funds), claims) = open(AccountId::Tenant("shop".into())) else {
        panic!("a tenant has funds")
    };
    assert_eq!(
        claims,
        [
            "e/shop-db limits.cpu=3,limits.memory=1536Mi None",
            "e/shop-taken limits.cpu=500m Some({limits.cpu=500m})",
            "e/shop-web limits.cpu=4 None"
        ]
    );
    assert_eq!(funds.sources[0].account, AccountId::Pool("fixed".into()));
    assert_eq!(
        funds.sources[0].amounts.without_zeros(),
        list("limits.cpu=10,limits.memory=20Gi")
    );
    assert_eq!(
        funds.restricted,
        [ResourceName::verbatim("services.loadbalancers")]
    );

    let (Supply::Nodes(capacity), claims) = open(AccountId::Pool("fixed".into())) else {
        panic!("a pool has nodes")
    };
    assert_eq!(claims, ["t/shop limits.cpu=10,limits.memory=20Gi None"]);
    assert_eq!(
        (
            capacity.generation,
            capacity.amounts.amount(&ResourceName::LIMITS_CPU)
        ),
        (1, 40.into())
    );
    assert_eq!(open(AccountId::Pool("default".into())).1, ["t/idle  None"]);
    assert_eq!(open(AccountId::Tenant("idle".into())).1, [""; 0]);
}

#[test]
fn empty_and_uncounted_ledgers_stay_apart() {
    let mut keyless = Ledger::default();
    keyless.raise(&env("a"), &list(""), stamp(1));
    for ledger in [
        None,
        Some(Ledger::default()),
        Some(keyless),
        Some(Ledger::for_budget(&list("pods=1"))),
    ] {
        let stored = Stored {
            stamp: stamp(1),
            supply: Supply::none(&tenant()),
            ledger,
        };
        assert_eq!(
            Stored::decode(&tenant(), &stored.encode().unwrap()),
            (stored, LedgerDecodeStatus::Current)
        );
    }
}

#[test]
fn damage_is_never_read_as_less_and_a_later_version_is_no_damage() {
    let old_supply = json!({"pool": null, "budget": {}, "restricted": [], "stamp": "1"});
    let old = [
        "a 1",
        "a 1 x",
        "a 1 -1",
        "a 1 1,2",
        "a z 1",
        "a 1 1 5",
        "a 1 1 5 2",
        "a 1 1\na 2 1",
        " 1 1",
    ];
    let new = [
        "a 1 1",
        "x/a 1 1",
        "e/a 1",
        "e/a 1 0",
        "e/a 1 1=1",
        "e/a 1 1,0=1",
        "e/a 1 1 extra:2",
        "e/a 1 1 hold:5:2",
        "e/a 1 1 later:1",
    ];
    for (version, supply, cases) in [
        (1, old_supply, old),
        (2, json!(Supply::none(&tenant())), new),
    ] {
        for entries in cases {
            let claims = json!({
                "version": version, "stamp": "1", "supply": supply, "keys": ["pods"],
                "entries": entries
            });
            let (stored, LedgerDecodeStatus::Damaged(damage)) = Stored::decode(&tenant(), &claims)
            else {
                panic!("{entries} was read")
            };
            assert!(
                stored.ledger.is_none() && damage.ends_with("is not a claim"),
                "{entries}: {damage}"
            );
        }
    }
    assert_eq!(
        Stored::decode(&tenant(), &json!({"version": 3, "entries": 7})).1,
        LedgerDecodeStatus::Newer(3)
    );
    assert!(matches!(
        Stored::decode(&tenant(), &json!("junk")).1,
        LedgerDecodeStatus::Damaged(_)
    ));
}
