mod limit_range;

use serde_json::json;

use super::*;
use crate::{
    grant::{
        Ask,
        fixtures::{ask, lines, list, resolved, terms},
    },
    kubernetes::{LimitField, LimitType},
};

const PAYMENTS: &str = "
budget: {limits.cpu: 32, limits.memory: 64Gi}
defaults:
  quota: {limits.cpu: 2, limits.memory: 4Gi, pods: 100}
  limitRange: [{type: Container, default: {cpu: 250m, memory: 512Mi}}]
  max: {limits.memory: 32Gi}
profiles:
  - {name: dev, max: {limits.cpu: 4}}
  - {name: prod, quota: {limits.cpu: 16, limits.memory: 32Gi}, limitRange: [{type: Container, default: {cpu: 1}}]}
";

/// The keys of the quota that hold `word`, each with its layer.
fn keys(resolved: &Resolved, word: &str) -> String {
    let entries = resolved
        .grant
        .quota
        .iter()
        .filter(|(key, _)| key.as_str().contains(word));
    lines(
        entries.map(|(key, amount)| format!("{key}={amount} ({})", resolved.origin(key).unwrap())),
    )
    .join(", ")
}

fn container(resolved: &Resolved) -> &crate::kubernetes::LimitItem {
    resolved
        .grant
        .limit_range
        .item(&LimitType::Container)
        .unwrap()
}

fn refusal(spec: &str, ask: &Ask) -> Vec<String> {
    lines(terms(spec).resolve(ask).unwrap_err().problems)
}

#[test]
fn the_built_in_grant_is_as_documented() {
    let grant = resolved("{}", &Ask::default()).grant;
    let annotation = json!({
        "quota": {
            "limits.cpu": "0", "limits.memory": "0", "limits.nvidia.com/gpu": "0",
            "requests.cpu": "0",
            "requests.memory": "0", "requests.nvidia.com/gpu": "0", "requests.storage": "0",
            "pods": "5120",
            "count/configmaps": "512", "count/cronjobs.batch": "512",
            "count/daemonsets.apps": "512",
            "count/deployments.apps": "512", "count/ingresses.networking.k8s.io": "512",
            "count/jobs.batch": "512",
            "count/persistentvolumeclaims": "512", "count/secrets": "512", "count/services": "512",
            "count/statefulsets.apps": "512",
        },
        "limitRange": [
            {
                "type": "Container", "min": {"cpu": "0", "memory": "0"},
                "max": {"cpu": "24", "memory": "48Gi"},
                "defaultRequest": {"cpu": "10m", "memory": "10Mi"},
                "default": {"cpu": "500m", "memory": "1Gi"},
            },
            {
                "type": "Pod", "min": {"cpu": "0", "memory": "0"},
                "max": {"cpu": "48", "memory": "64Gi"}
            },
            {"type": "PersistentVolumeClaim", "min": {"storage": "0"}, "max": {"storage": "1Ti"}},
        ],
    });
    assert_eq!(serde_json::to_value(&grant).unwrap(), annotation);
    assert_eq!(serde_json::from_value::<Grant>(annotation).unwrap(), grant);
    assert_eq!(grant.limit_range.defaulted(), grant.limit_range);
    assert_eq!(grant.limit_range.violations(), []);
}

#[test]
fn the_later_layer_wins_key_by_key() {
    let resolved = resolved(
        PAYMENTS,
        &ask("prod", "limits.cpu=8", "[{type: Container, max: {cpu: 2}}]"),
    );
    assert_eq!(
        keys(&resolved, "cpu"),
        "limits.cpu=8 (the ask), requests.cpu=8 (the ask)"
    );
    assert_eq!(
        keys(&resolved, "memory"),
        "limits.memory=32Gi (profile prod), requests.memory=32Gi (profile prod)"
    );
    assert_eq!(keys(&resolved, "pods"), "pods=100 (the tenant's defaults)");
    assert_eq!(keys(&resolved, "secrets"), "count/secrets=512 (built-in)");
    assert_eq!(resolved.origin(&ResourceName::NAMESPACES), None);

    let values = [LimitField::Default, LimitField::Max]
        .into_iter()
        .flat_map(|it| container(&resolved).values(it));
    assert_eq!(
        lines(values.map(|value| format!("{value} ({})", resolved.limit_origin(&value)))),
        [
            "Container default cpu=1 (profile prod)",
            "Container default memory=512Mi (the tenant's defaults)",
            "Container max cpu=2 (the ask)",
            "Container max memory=48Gi (built-in)",
        ]
    );
}

#[test]
#[expect(clippy::too_many_lines, reason = "it is one table of cases")]
fn one_side_of_a_pair_gives_the_other_and_nothing_bounded_is_left_unlimited() {
    let unnamed = "budgeted, and named by no layer";
    for (spec, quota, word, expected) in [
        (
            "{}",
            "limits.cpu=2",
            "cpu",
            "limits.cpu=2 (the ask), requests.cpu=2 (the ask)",
        ),
        (
            "{}",
            "limits.cpu=2,cpu=1",
            "cpu",
            "limits.cpu=2 (the ask), requests.cpu=1 (the ask)",
        ),
        (
            "{}",
            "cpu=2",
            "cpu",
            "limits.cpu=2 (the ask), requests.cpu=2 (the ask)",
        ),
        (
            "budget: {cpu: 9}",
            "cpu=2",
            "cpu",
            "requests.cpu=2 (the ask)",
        ),
        ("budget: {cpu: 9}", "", "cpu", "requests.cpu=0 (built-in)"),
        (
            "budget: {cpu: 9}",
            "",
            "memory",
            "limits.memory=0 (built-in), requests.memory=0 (built-in)",
        ),
        (
            "budget: {cpu: 9, limits.cpu: 9}",
            "",
            "cpu",
            "limits.cpu=0 (built-in), requests.cpu=0 (built-in)",
        ),
        (
            "{budget: {cpu: 9}, defaults: {max: {limits.cpu: 4}}}",
            "",
            "cpu",
            "limits.cpu=4 (the max), requests.cpu=0 (built-in)",
        ),
        (
            "{}",
            "ephemeral-storage=1Gi",
            "ephemeral",
            "requests.ephemeral-storage=1Gi (the ask)",
        ),
        (
            "{}",
            "a.io/x=1",
            "a.io",
            "limits.a.io/x=1 (the ask), requests.a.io/x=1 (the ask)",
        ),
        (
            "{}",
            "hugepages-2Mi=2Mi",
            "huge",
            "requests.hugepages-2Mi=2Mi (the ask)",
        ),
        (
            "budget: {services.nodeports: 9}",
            "",
            "ports",
            &format!("services.nodeports=0 ({unnamed})"),
        ),
        ("budget: {count/namespaces: 9}", "", "namespaces", ""),
        // Kubernetes enforces only the requests of an extended resource.
        (
            "budget: {limits.a.io/x: 9}",
            "",
            "a.io",
            &format!("limits.a.io/x=0 ({unnamed}), requests.a.io/x=0 ({unnamed})"),
        ),
        (
            "defaults: {max: {limits.a.io/x: 2}}",
            "",
            "a.io",
            "limits.a.io/x=2 (the max), requests.a.io/x=2 (the max)",
        ),
        (
            "defaults: {max: {services.nodeports: 2}}",
            "",
            "ports",
            "services.nodeports=2 (the max)",
        ),
        (
            "{budget: {cpu: 9}, defaults: {max: {limits.cpu: 4}}}",
            "cpu=2",
            "cpu",
            "limits.cpu=4 (the max), requests.cpu=2 (the ask)",
        ),
        (
            "{budget: {cpu: 9}, defaults: {max: {limits.cpu: 4}}}",
            "cpu=5",
            "cpu",
            "limits.cpu=5 (the ask), requests.cpu=5 (the ask)",
        ),
    ] {
        assert_eq!(
            keys(&resolved(spec, &ask("", quota, "")), word),
            expected,
            "{spec} and {quota}"
        );
    }
}

#[test]
fn every_problem_of_an_ask_comes_at_once() {
    let ask = ask(
        "prd",
        "cpu=2,limits.cpu=1,pods=-1",
        "[{type: Pod, min: {cpu: 2}, max: {cpu: 1}}]",
    );
    assert_eq!(
        refusal(PAYMENTS, &ask),
        [
            r#"allot.dev/profile: the tenant has no profile "prd": did you mean "prod"?"#,
            "allot.dev/quota: pods: -1 is negative: use 0 or more",
            "allot.dev/quota: requests.cpu=2 (the ask) is above limits.cpu=1 (the ask): lower \
             the first or raise the second",
            "allot.dev/limit-range: Pod min cpu=2 (the ask) is above Pod max cpu=1 (the ask): \
             lower the first or raise the second",
        ]
    );
}

#[test]
fn a_value_that_cannot_be_read_causes_no_second_problem() {
    let items = "[{type: Container, default: {cpu: 2x}, defaultRequest: {cpu: 1}}]";
    assert_eq!(
        refusal(PAYMENTS, &ask("", "cpu=3,limits.cpu=4x", items)).len(),
        2
    );
}

#[test]
fn a_rejection_keeps_the_quota_only_if_that_is_valid() {
    let quota = |text| {
        terms(PAYMENTS)
            .resolve(&ask("", text, "[{}]"))
            .unwrap_err()
            .quota
    };
    assert_eq!(
        quota("limits.cpu=9"),
        Some(resolved(PAYMENTS, &ask("", "limits.cpu=9", "")).grant.quota)
    );
    assert_eq!(quota("limits.cpu=x"), None);
}

#[test]
fn the_max_of_the_profile_and_of_the_defaults_both_hold() {
    let terms = terms(PAYMENTS);
    let over = |ask: Ask| lines(terms.over_max(&ask, &terms.resolve(&ask).unwrap()));
    assert_eq!(
        over(ask("dev", "limits.cpu=4,limits.memory=32Gi", "")),
        [""; 0]
    );
    assert_eq!(over(ask("prod", "limits.cpu=99", "")), [""; 0]);
    assert_eq!(
        over(ask("dev", "limits.cpu=4001m,limits.memory=33Gi", "")),
        [
            "limits.cpu=4001m (the ask) is above the max of 4 (profile dev): set limits.cpu to \
             4 or less",
            "limits.memory=33Gi (the ask) is above the max of 32Gi (the tenant's defaults): set \
             limits.memory to 32Gi or less",
        ]
    );
}

#[test]
fn an_ask_is_warned_of_what_is_valid_but_useless() {
    let warnings = |spec, quota, limits| resolved(spec, &ask("", quota, limits)).warnings();
    assert_eq!(
        warnings(
            PAYMENTS,
            "limits.nvidia.com/gpu=1",
            "[{type: Container, max: {cpu: 2}}]"
        ),
        [""; 0]
    );
    assert_eq!(
        warnings("{}", "limits.cpu=200m", ""),
        [
            "no default container fits the quota: limits.cpu is 200m and it needs 500m; \
             limits.memory is 0 and it needs 1Gi"
        ]
    );
    assert_eq!(
        warnings(PAYMENTS, "count/job.batch=1", ""),
        ["count/job.batch enforces nothing: did you mean count/jobs.batch?"]
    );
    assert_eq!(
        warnings(
            PAYMENTS,
            "nvidia.com/gpu=2",
            "[{type: Container, max: {nvidia.com/gpu: 2}}]"
        ),
        [
            "Container max nvidia.com/gpu=2 (the ask) has no default beside it, so every \
             container that states no nvidia.com/gpu gets 2: add a default"
        ]
    );
}

#[test]
fn a_grant_shares_what_its_ask_does_not_change() {
    let terms = terms(PAYMENTS);
    let items = |ask| {
        terms
            .resolve(&ask)
            .unwrap()
            .grant
            .limit_range
            .items()
            .as_ptr()
    };
    assert_eq!(items(ask("dev", "limits.cpu=3", "")), items(Ask::default()));
    assert!(
        terms
            .resolve(&ask("prod", "", ""))
            .map(|resolved| resolved.grant)
            .unwrap()
            .quota
            .is_shared()
    );
}
