use serde_json::json;

use super::*;
use crate::grant::fixtures::{ask, lines, list, terms, yaml};
use crate::input::UnknownFields;

const GPUS: &str = "limits.nvidia.com/gpu=0,requests.nvidia.com/gpu=0";

fn problems(spec: &str) -> Vec<String> {
    lines(TenantTerms::read("payments", &yaml(spec), UnknownFields::Refuse).unwrap_err())
}

fn in_pool(name: &str) -> Suppliers {
    Suppliers::Pools {
        main: name.into(),
        others: [].into(),
    }
}

#[test]
fn an_empty_spec_has_the_built_in_terms() {
    let empty = TenantTerms::read("payments", &Value::Null, UnknownFields::Refuse).unwrap();
    assert_eq!(
        empty.budget,
        list(&format!(
            "limits.cpu=0,limits.memory=0,requests.storage=0,{GPUS}"
        ))
    );
    assert_eq!(
        (empty.shortage_policy, empty.workload_policy),
        (ShortagePolicy::Refuse, WorkloadPolicy::Warn)
    );
    assert_eq!(empty.suppliers, in_pool("default"));
    assert_eq!(
        empty,
        terms("{budget: null, poolName: '', defaults: {}, profiles: []}")
    );

    let chosen = terms("{shortagePolicy: Wait, workloadPolicy: Ignore, poolName: gpu}");
    assert_eq!(
        (chosen.shortage_policy, chosen.workload_policy),
        (ShortagePolicy::Wait, WorkloadPolicy::Ignore)
    );
    assert_eq!(chosen.suppliers, in_pool("gpu"));
}

#[test]
fn a_budget_has_no_built_in_zero_for_a_pair_that_it_names() {
    assert_eq!(
        terms("budget: {cpu: 0.5, limits.memory: 1Gi, nvidia.com/gpu: 2, count/namespaces: 3}")
            .budget
            .to_string(),
        "count/namespaces=3,limits.memory=1Gi,requests.cpu=500m,requests.nvidia.com/gpu=2,requests.storage=0"
    );
}

#[test]
fn each_fault_of_a_spec_names_its_field() {
    for (spec, expected) in [
        (
            "budgets: {}",
            r#"spec: unknown field "budgets": did you mean "budget"?"#,
        ),
        (
            "budget: [1]",
            "spec.budget: expected a map, but found a list",
        ),
        (
            "budget: {storage: 1}",
            r#"spec.budget: "storage" is not a quota key; did you mean requests.storage?"#,
        ),
        (
            "budget: {pods: true}",
            "spec.budget: pods: expected an amount such as 2 or 4Gi, but found true",
        ),
        (
            "shortagePolicy: wait",
            r#"spec.shortagePolicy: unknown value "wait": did you mean "Wait"?"#,
        ),
        (
            "workloadPolicy: Deny",
            r#"spec.workloadPolicy: unknown value "Deny": use one of Warn, Refuse, Ignore"#,
        ),
        (
            "poolName: 7",
            r#"spec.poolName: 7 is not a string: write "7""#,
        ),
        (
            "poolName: GPU",
            r#"spec.poolName: "GPU" cannot be the name of an object: use lowercase"#,
        ),
        (
            "defaults: {limitRange: none}",
            r#"spec.defaults.limitRange: expected a list, but found "none""#,
        ),
        (
            "defaults: {max: {count/namespaces: 1}}",
            "spec.defaults.max: count/namespaces belongs only in a budget",
        ),
        ("profiles: [{}]", "spec.profiles[0].name: is required"),
        (
            "profiles: [{name: a b}]",
            r#"spec.profiles[0].name: "a b" cannot be the value of a label"#,
        ),
        (
            "profiles: [{name: a}, {name: a}]",
            r#"spec.profiles[1].name: there are two profiles named "a": merge them"#,
        ),
        (
            "profiles: [{name: a, quota: {limits.cpu: 8}, max: {limits.cpu: 4}}]",
            "spec.profiles[0].quota: limits.cpu=8 (profile a) is above the max of 4 (profile \
             a): set limits.cpu to 4",
        ),
        (
            "{defaults: {quota: {cpu: 4}}, profiles: [{name: a, quota: {limits.cpu: 2}}]}",
            "spec.profiles[0].quota: requests.cpu=4 (the tenant's defaults) is above \
             limits.cpu=2 (profile a)",
        ),
        // The profiles inherit this one, and do not repeat it.
        (
            "{defaults: {limitRange: [{type: Container, defaultRequest: {cpu: 600m}}]}, \
             profiles: [{name: a}]}",
            "spec.defaults.limitRange: Container defaultRequest cpu=600m (the tenant's \
             defaults) is above Container default cpu=500m (built-in)",
        ),
    ] {
        let found = problems(spec);
        assert!(
            found.len() == 1 && found[0].starts_with(expected),
            "{spec}: {found:#?}"
        );
    }
}

#[test]
fn all_faults_come_at_once_in_the_order_of_the_fields() {
    let found = problems(
        "{profiles: [{name: a, max: {x: 1}}], shortagePolicy: x, budget: {pods: x, cpu: x}}",
    );
    let starts = [
        "spec.budget: cpu: ",
        "spec.budget: pods: ",
        "spec.shortagePolicy: ",
        "spec.profiles[0].max: ",
    ];
    assert!(
        found.len() == 4
            && found
                .iter()
                .zip(starts)
                .all(|(it, start)| it.starts_with(start)),
        "{found:#?}"
    );
}

#[test]
fn a_name_the_profiles_and_a_budget_are_bounded() {
    let profiles = |count: usize| {
        json!({
            "profiles": (0..count).map(|at| json!({"name": format!("p{at}")})).collect::<Value>()
        })
    };
    assert!(TenantTerms::read(&"a".repeat(63), &profiles(64), UnknownFields::Refuse).is_ok());
    assert_eq!(
        lines(
            TenantTerms::read(&"a".repeat(64), &profiles(65), UnknownFields::Refuse).unwrap_err()
        ),
        [
            "metadata.name: has 64 characters, and the limit is 63: it is a label's value",
            "spec.profiles: has 65 items, and the limit is 64"
        ]
    );
    let keys = lines((0..257).map(|at| format!("count/k{at}.example.com: 1"))).join(",");
    assert_eq!(
        problems(&format!("budget: {{{keys}}}")),
        ["spec.budget: has 257 keys, and the limit is 256"]
    );
}

#[test]
fn a_tenant_is_warned_of_what_is_valid_but_useless() {
    let no_fit = "an environment with no ask would not fit";
    for (spec, expected) in [
        (
            "{budget: {limits.cpu: 2}, defaults: {quota: {limits.cpu: 2}}}",
            vec![],
        ),
        (
            "budget: {count/deployments: 5}",
            vec![
                "spec.budget: count/deployments enforces nothing: did you mean \
                     count/deployments.apps?"
                    .to_owned(),
            ],
        ),
        (
            "{budget: {pods: 100}, profiles: [{name: a}]}",
            vec![format!(
                "spec.defaults: {no_fit}: pods=5120 (built-in) is above the whole budget of \
                     100"
            )],
        ),
        (
            "{budget: {limits.cpu: 2}, profiles: [{name: a, quota: {limits.cpu: 3}}]}",
            vec![format!(
                "spec.profiles[0]: {no_fit}: limits.cpu=3 (profile a) is above the whole \
                     budget of 2"
            )],
        ),
        (
            "profiles: [{name: a, max: {pods: 9}}]",
            vec![format!(
                "spec.profiles[0]: {no_fit}: pods=5120 (built-in) is above the max of 9 \
                 (profile a): set pods to 9 or less"
            )],
        ),
    ] {
        assert_eq!(terms(spec).warnings(), expected, "{spec}");
    }
}

#[test]
fn a_restricted_key_is_zero_in_the_budget_and_in_every_grant_unless_it_is_budgeted() {
    let keys = list("services.loadbalancers=0,services.nodeports=0,requests.amd.com/gpu=0");
    let keys: Vec<_> = keys.names().cloned().collect();
    let plain =
        terms("{budget: {services.nodeports: 5, limits.amd.com/gpu: 1}, profiles: [{name: a}]}");
    let restricted = plain.with_restricted(&keys);
    assert_eq!(
        restricted.budget,
        plain
            .budget
            .with_defaults(&list("services.loadbalancers=0"))
    );

    let resolved = restricted.resolve(&ask("a", "", "")).unwrap();
    let key = ResourceName::verbatim("services.loadbalancers");
    assert_eq!(
        (resolved.grant.quota.get(&key), resolved.origin(&key)),
        (Some(Quantity::ZERO), Some(Layer::Budget))
    );
    assert_eq!(restricted.with_restricted(&keys), restricted);
}

#[test]
fn wrong_pools_parents_and_owners_are_refused_with_the_field_and_the_fix() {
    for (spec, problem) in [
        (
            "{parentName: Retail}",
            r#"spec.parentName: "Retail" cannot be the name of a Tenant: use"#,
        ),
        (
            "{parentName: a, poolName: b}",
            "spec.poolName: a tenant with spec.parentName draws all",
        ),
        (
            "{pools: [{name: a, keys: [limits.cpu]}, {name: b, keys: [cpu]}]}",
            r#"spec.pools[1].keys: requests.cpu comes from pool "a" too: a resource has one pool"#,
        ),
        (
            "{pools: [{name: a, keys: [pods]}]}",
            "spec.pools[0].keys: pods is not in spec.budget: add",
        ),
        (
            "{pools: [{name: a, keys: [limit.cpu]}]}",
            r#"spec.pools[0].keys: "limit.cpu""#,
        ),
        (
            "{pools: [{name: a}]}",
            "spec.pools[0].keys: is required: list the keys",
        ),
        (
            "{pools: [{name: default, keys: [cpu]}]}",
            r#"spec.pools[0].name: "default" is spec.poolName"#,
        ),
        (
            "{pools: [{name: a, keys: [cpu]}, {name: a, keys: [memory]}]}",
            r#""a" is named twice"#,
        ),
        (
            "{owners: [leads]}",
            "spec.owners[0]: expected a map with the fields kind, name",
        ),
        (
            "{owners: [{kind: group, name: a}]}",
            r#"spec.owners[0].kind: unknown value "group": did you mean "Group"?"#,
        ),
        (
            "{owners: [{kind: User}]}",
            "spec.owners[0].name: is required",
        ),
        (
            "{owners: [{kind: User, name: 'a '}]}",
            "has a space at one end",
        ),
        (
            "{owners: [{kind: User, name: a, namespace: b}]}",
            "spec.owners[0].namespace: only a ServiceAccount",
        ),
        (
            "{owners: [{kind: User, name: a, apiGroup: b}]}",
            "spec.owners[0].apiGroup: a User has",
        ),
        (
            "{owners: [{kind: ServiceAccount, name: a}]}",
            "spec.owners[0].namespace: is required",
        ),
        (
            "{owners: [{kind: ServiceAccount, name: 'ci:a', namespace: ci}]}",
            "give its plain name here",
        ),
    ] {
        let spec: Value = serde_saphyr::from_str(spec).unwrap();
        let problems = TenantTerms::read("shop", &spec, UnknownFields::Refuse)
            .unwrap_err()
            .to_string();
        assert!(problems.contains(problem), "{spec}: {problems}");
    }
}
