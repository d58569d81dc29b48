//! What holds for every tenant and ask, tried on generated ones.

use std::collections::BTreeMap;

use proptest::collection::btree_map;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Grant;
use crate::input::UnknownFields;
use crate::{
    grant::{Ask, Layer, TenantTerms},
    kubernetes::{LimitField, LimitType, ResourceName},
    quantity::Quantity,
};

/// Few keys and few amounts, so that layers often meet.
const KEYS: [&str; 11] = [
    "limits.cpu",
    "requests.cpu",
    "limits.memory",
    "requests.memory",
    "limits.ephemeral-storage",
    "requests.ephemeral-storage",
    "limits.example.com/fpga",
    "requests.example.com/fpga",
    "requests.storage",
    "pods",
    "services.nodeports",
];

type Amounts = BTreeMap<&'static str, i64>;

fn amounts(most: usize) -> impl Strategy<Value = Amounts> {
    btree_map(select(&KEYS[..]), 0..8_i64, 0..=most)
}

/// Container cpu values, by field.
fn limits() -> impl Strategy<Value = Value> {
    let fields = select(vec!["min", "max", "default", "defaultRequest"]);
    btree_map(fields, select(vec!["5m", "100m", "700m", "2"]), 0..=2).prop_map(|values| {
        let mut item = json!({"type": "Container"});
        for (field, amount) in values {
            item[field] = json!({"cpu": amount});
        }
        json!([item])
    })
}

fn ask(quota: &impl serde::Serialize, limits: &impl serde::Serialize) -> Ask {
    let [quota, limit_range] =
        [json!(quota), json!(limits)].map(|value| Some(value.to_string().into()));
    Ask {
        profile: Some("p".into()),
        quota,
        limit_range,
    }
}

fn grant(spec: &Value, ask: &Ask) -> Option<Grant> {
    Some(
        TenantTerms::read("t", spec, UnknownFields::Refuse)
            .ok()?
            .resolve(ask)
            .ok()?
            .grant,
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        cases: 400,
        max_global_rejects: 10_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_quota_says_what_people_said_and_leaves_nothing_bounded_unlimited(
        budget in amounts(5), max in amounts(2), layers in [amounts(3), amounts(3), amounts(3)],
    ) {
        let spec = json!({
            "budget": budget, "defaults": {"quota": layers[0]},
            "profiles": [{"name": "p", "quota": layers[1], "max": max}],
        });
        let ask = ask(&layers[2], &json!([]));
        let Ok(terms) = TenantTerms::read("t", &spec, UnknownFields::Refuse) else {
            return Err(TestCaseError::reject("invalid terms"))
        };
        let Ok(resolved) = terms.resolve(&ask) else {
            return Err(TestCaseError::reject("invalid ask"))
        };
        let quota = &resolved.grant.quota;

        let authors = [Layer::Defaults, Layer::Profile("p".into()), Layer::Ask];
        for key in KEYS {
            let name = ResourceName::verbatim(key);
            if let Some((author, amount)) = authors.iter().zip(&layers).rev().find_map(
                |(by, it)| Some((by, it.get(key)?))
            ) {
                prop_assert_eq!(
                    (quota.get(&name), resolved.origin(&name)),
                    (Some((*amount).into()), Some(author.clone()))
                );
            }
            prop_assert!(
                quota.contains(&name) || !(
                    terms.budget.contains(&name) || max.contains_key(key)
                ), "{}", key
            );
            if resolved.origin(&name) == Some(Layer::Budget) {
                prop_assert_eq!(quota.get(&name), Some(Quantity::ZERO));
            }
            if let (true, Some(limit)) = (key.starts_with("limits."), quota.get(&name)) {
                let request = quota.get(&name.requests_key());
                prop_assert!(request.is_some_and(|request| request <= limit), "{}", quota);
            }
        }
        let within = max.iter().all(
            |(key, max)| quota.amount(&ResourceName::verbatim(key)) <= (*max).into()
        );
        prop_assert_eq!(terms.over_max(&ask, &resolved).is_empty(), within);
    }

    #[test]
    fn what_a_layer_says_gives_the_same_grant_in_any_layer(
        budget in amounts(4), quota in amounts(4), limits in limits()
    ) {
        let nothing = ask(&json!({}), &json!([]));
        let in_ask = grant(
            &json!({"budget": budget, "profiles": [{"name": "p"}]}), &ask(&quota, &limits)
        );
        let in_profile = json!({
            "budget": budget, "profiles": [{"name": "p", "quota": quota, "limitRange": limits}]
        });
        let in_defaults =
            json!({
                "budget": budget, "defaults": {"quota": quota, "limitRange": limits},
                "profiles": [{"name": "p"}]
            });
        prop_assert_eq!(&grant(&in_profile, &nothing), &in_ask);
        prop_assert_eq!(&grant(&in_defaults, &nothing), &in_ask);
    }

    #[test]
    fn a_grant_is_valid_and_asking_for_it_gives_it_again(
        budget in amounts(4), quota in amounts(4), defaults in limits(), limits in limits(),
    ) {
        let spec = json!({
            "budget": budget, "defaults": {"limitRange": defaults}, "profiles": [{"name": "p"}]
        });
        let Some(first) = grant(&spec, &ask(&quota, &limits)) else {
            return Err(TestCaseError::reject("invalid"))
        };
        prop_assert_eq!(first.limit_range.violations(), []);
        prop_assert_eq!(&first.limit_range.defaulted(), &first.limit_range);
        prop_assert_eq!(grant(&spec, &ask(&first.quota, &first.limit_range)), Some(first));
    }

    #[test]
    fn bounds_that_leave_room_are_never_refused_for_a_built_in_default(
        kind in select(vec![LimitType::Container, LimitType::Pod]),
        min in 0..2_000_i64, span in 1..2_000_i64, ratio in prop::option::of(1_000..9_000_i64),
    ) {
        let max = min + span;
        let mut item = json!({
            "type": kind, "min": {"cpu": format!("{min}m")}, "max": {"cpu": format!("{max}m")}
        });
        if let Some(ratio) = ratio.filter(|ratio| ratio * min < max * 1000) {
            item[LimitField::MaxLimitRequestRatio.as_str()] = json!({"cpu": format!("{ratio}m")});
        }
        let terms = TenantTerms::read(
            "t", &json!({"profiles": [{"name": "p"}]}), UnknownFields::Refuse
        ).unwrap();
        prop_assert_eq!(terms.resolve(&ask(&json!({}), &[item])).err(), None);
    }

    #[test]
    fn any_text_gives_a_grant_or_one_line_of_problems(
        text in r#"(limits\.cpu|type|Pod|max|[-=:,{}\[\]#&*!"'\n 0-9é.]){0,24}"#
    ) {
        let ask = Ask {
            profile: None, quota: Some(text.as_str().into()), limit_range: Some(text.into())
        };
        if let Err(rejected) = TenantTerms::read(
            "t", &Value::Null, UnknownFields::Refuse
        ).unwrap().resolve(&ask) {
            let message = rejected.problems.to_string();
            prop_assert!(
                message.starts_with("allot.dev/") && !message.contains('\n'), "{}", message
            );
        }
    }
}
