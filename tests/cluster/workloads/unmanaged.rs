//! Users' own ResourceQuotas and LimitRanges in an environment.

use serde_json::{Value, json};

use super::{Environment, silent};
use crate::harness::{Cluster, wait_until};

impl Environment<'_> {
    fn own(&self, kind: &str, spec: &str) -> Value {
        let spec: Value = serde_saphyr::from_str(spec).unwrap();
        json!({
            "apiVersion": "v1", "kind": kind, "metadata": {"name": "team", "namespace": self.name},
            "spec": spec
        })
    }
}

#[test]
fn a_quota_past_what_the_tenant_could_give_is_refused_until_the_budget_is_raised() {
    let shop = Environment::refusing("own-quota", "limits.cpu=4");
    let apply = |spec| shop.admin.apply(shop.own("ResourceQuota", spec));
    silent(apply("hard: {limits.cpu: 3}"));
    apply("hard: {limits.cpu: 10}")
        .warns("is above the environment's grant: limits.cpu is 10, and 4 is granted");
    apply("hard: {limits.cpu: 12}").refused(
        403,
        "ResourceQuota \"team\" is more than tenant \"own-quota\" could give: limits.cpu is 12, \
         and at most 10 could be had (4 granted, 6 left)",
    );
    shop.admin
        .patch(
            "tenants/own-quota",
            json!({"spec": {"budget": {"limits.cpu": 12}}}),
        )
        .ok();
    apply("hard: {limits.cpu: 12}").warns("is above the environment's grant");

    shop.admin
        .patch(
            "tenants/own-quota",
            json!({"spec": {"budget": {"limits.cpu": 4}}}),
        )
        .ok();
    silent(apply("hard: {limits.cpu: 11}"));
    apply("hard: {count/job: 1}")
        .warns("count/job enforces nothing (did you mean count/jobs.batch?)");
}

#[test]
fn a_quota_with_scopes_or_under_another_shortage_policy_is_admitted() {
    let shop = Environment::new(
        Cluster::shared(),
        "own-wait",
        "limits.cpu=4",
        json!({"shortagePolicy": "Wait"}),
    );
    let create = |spec| shop.admin.dry_run().create(shop.own("ResourceQuota", spec));
    create("hard: {limits.cpu: 12}").warns("is more than tenant \"own-wait\" could give");
    silent(create("{hard: {limits.cpu: 12}, scopes: [Terminating]}"));
}

#[test]
fn workloads_are_held_to_a_users_own_quota_and_limit_range() {
    let shop = Environment::refusing("own-bounds", "limits.cpu=8");
    silent(
        shop.admin
            .create(shop.own("ResourceQuota", "hard: {cpu: 3}")),
    );
    shop.admin
        .create(shop.own("LimitRange", "limits: [{type: Pod, max: {cpu: 2}}]"))
        .warns("is a second LimitRange");

    let refused = |replicas, cpu, code, words| {
        wait_until(words, || {
            shop.admin
                .dry_run()
                .create(shop.deployment(replicas, cpu))
                .try_refused(code, words)
        })
    };
    let refusal = refused(
        4,
        "1",
        403,
        "requests.cpu needs 4 more, 3 left of 3 in quota \"team\"",
    );
    assert!(
        refusal.ends_with("kubectl edit quota team --namespace own-bounds"),
        "{refusal}"
    );
    refused(
        1,
        "3",
        422,
        "the pod has a cpu limit of 3, above the LimitRange's Pod max cpu=2",
    );

    shop.admin.delete(&shop.path("resourcequotas/team")).ok();
    silent(shop.admin.create(shop.deployment(4, "1")));
}

#[test]
fn a_limit_range_under_which_pods_would_fail_is_refused() {
    let shop = Environment::refusing("own-range", "limits.cpu=4");
    let create = |item| {
        shop.admin
            .dry_run()
            .create(shop.own("LimitRange", &format!("limits: [{item}]")))
    };
    create("{type: Container, defaultRequest: {cpu: 600m}}").refused(
        422,
        "LimitRange \"team\", together with the grant's, would strand pods: a pod that relies \
         on the defaults would be rejected: a container has a cpu request of 600m (a \
         LimitRange's default), above its cpu limit of 500m",
    );
    create("{type: Container, default: {cpu: 2}}, {type: Pod, max: {cpu: 1}}").refused(
        422,
        "LimitRange \"team\" is invalid: Container default cpu=2 is above Pod max cpu=1",
    );
    create("{type: Pod, max: {cpu: 200m}}").refused(
        422,
        "the pod has a cpu limit of 500m, above the LimitRange's Pod max",
    );

    create("{type: Container, default: {cpu: 100m}, max: {cpu: 200m}}")
        .refused(422, "above the LimitRange's Container max cpu=200m");
    create("{type: Container, max: {nvidia.com/gpu: 2}}")
        .warns("makes its max nvidia.com/gpu=2 the default of every container");
}
