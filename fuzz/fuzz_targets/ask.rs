//! Any ask gives a one-line refusal, or a valid grant that reads back from its annotation.
#![no_main]

use std::sync::LazyLock;

use allotment::{
    grant::{Ask, Grant, TenantTerms},
    input::UnknownFields,
};

static TERMS: LazyLock<TenantTerms> = LazyLock::new(|| {
    TenantTerms::read(
        "fuzz",
        &serde_json::json!({"budget": {"limits.cpu": 10}}),
        UnknownFields::Refuse,
    )
    .unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    for ask in [
        Ask {
            quota: Some(text.into()),
            ..Ask::default()
        },
        Ask {
            limit_range: Some(text.into()),
            ..Ask::default()
        },
    ] {
        match TERMS.resolve(&ask) {
            Ok(resolved) => {
                assert!(resolved.grant.limit_range.violations().is_empty());
                assert!(!resolved.warnings().concat().contains('\n'));
                let annotation = serde_json::to_string(&resolved.grant).unwrap();
                assert_eq!(
                    serde_json::from_str::<Grant>(&annotation).unwrap(),
                    resolved.grant
                );
            }
            Err(rejected) => assert!(!rejected.problems.to_string().contains('\n')),
        }
    }
});
