use crate::{
    grant::{Ask, TenantTerms, fixtures::terms},
    kubernetes::{DevicePairs, ResourceList, ResourceName},
};

const CLASS: &str = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices";
const OTHER_CLASS: &str = "old.nvidia.com.deviceclass.resource.k8s.io/devices";
const RESOURCE: &str = "requests.nvidia.com/gpu";

fn pair_terms(spec: &str, classes: &[&str]) -> TenantTerms {
    let to_pair = |class: &&str| [class, RESOURCE].map(ResourceName::verbatim).into();
    terms(spec).with_device_pairs(&classes.iter().map(to_pair).collect())
}

/// The amounts of the class and of the resource, separated by a space.
fn format_pair(amounts: &ResourceList) -> String {
    let format_amount = |key| {
        amounts
            .get(&ResourceName::verbatim(key))
            .unwrap()
            .to_string()
    };
    [CLASS, RESOURCE].map(format_amount).join(" ")
}

fn resolve_quota(terms: &TenantTerms, quota: &str) -> String {
    let ask = Ask {
        quota: Some(quota.into()),
        ..Ask::default()
    };
    format_pair(&terms.resolve(&ask).unwrap().grant.quota)
}

#[test]
fn either_side_of_a_budget_or_an_ask_gives_the_other() {
    for budget_key in [CLASS, "nvidia.com/gpu"] {
        let spec = format!("{{budget: {{{budget_key}: 8}}, max: {{{budget_key}: 12}}}}");
        let terms = pair_terms(&spec, &[CLASS]);
        assert_eq!(
            [&terms.budget, &terms.max].map(format_pair),
            ["8 8", "12 12"]
        );
        for ask_key in [CLASS, "nvidia.com/gpu", "limits.nvidia.com/gpu"] {
            assert_eq!(resolve_quota(&terms, &format!("{ask_key}=3")), "3 3");
        }
        assert_eq!(resolve_quota(&terms, "pods=1"), "0 0");
    }
}

#[test]
fn an_ask_for_one_side_replaces_both_sides_of_the_defaults() {
    let spec =
        format!("{{budget: {{{CLASS}: 8}}, defaults: {{quota: {{limits.nvidia.com/gpu: 1}}}}}}");
    let terms = pair_terms(&spec, &[CLASS]);
    assert_eq!(resolve_quota(&terms, "pods=1"), "1 1");
    assert_eq!(resolve_quota(&terms, &format!("{CLASS}=4")), "4 4");
}

#[test]
fn amounts_that_are_both_named_stay_as_written() {
    let terms = pair_terms(
        &format!("{{budget: {{{CLASS}: 2, nvidia.com/gpu: 8}}}}"),
        &[CLASS],
    );
    assert_eq!(format_pair(&terms.budget), "2 8");
    assert_eq!(resolve_quota(&terms, "nvidia.com/gpu=6"), "0 6");
    assert_eq!(
        resolve_quota(&terms, &format!("{CLASS}=1,nvidia.com/gpu=6")),
        "1 6"
    );
}

#[test]
fn a_resource_of_several_classes_gets_their_sum_from_their_pool() {
    let spec = format!(
        "{{budget: {{{CLASS}: 2, {OTHER_CLASS}: 3}}, pools: [{{name: gpu, keys: [{CLASS}]}}]}}"
    );
    let paired = pair_terms(&spec, &[CLASS, OTHER_CLASS]);
    assert_eq!(format_pair(&paired.budget), "2 5");
    assert_eq!(
        paired.suppliers.of(&ResourceName::verbatim(RESOURCE)),
        "gpu"
    );
    assert_eq!(
        paired.with_device_pairs(&DevicePairs::default()),
        terms(&spec)
    );
}

#[test]
fn a_budget_for_a_resource_of_several_classes_draws_none_of_the_classes() {
    let paired = pair_terms("{budget: {nvidia.com/gpu: 8}}", &[CLASS, OTHER_CLASS]);
    let amounts = [CLASS, OTHER_CLASS, RESOURCE].map(|key| {
        paired
            .budget
            .amount(&ResourceName::verbatim(key))
            .to_string()
    });
    assert_eq!(amounts, ["0", "0", "8"]);
}
