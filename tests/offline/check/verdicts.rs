//! What is an error, what is a warning, and what passes.

use std::collections::BTreeSet;

use super::{
    assert_check, check, deployment, environment, inside, namespace, node, pool, ten_cpus, tenant,
};

const SHORT: &str = "namespace/b: tenant \"t\" has too little left: limits.cpu needs 7 more, 6 left of 10 \
         (largest holders: a 4). At most limits.cpu=6 would fit.";

#[test]
fn the_shortage_policy_says_what_an_environment_that_does_not_fit_gets() {
    let with = |policy| {
        let asks = [("a", 4), ("b", 7), ("c", 6)]
            .map(|(name, cpus)| environment(name, &format!("limits.cpu={cpus}")));
        [&[ten_cpus(&format!("shortagePolicy: {policy}"))], &asks[..]].concat()
    };
    assert_check(&with("Refuse"), 1, &[&format!("3: error: {SHORT}")]);
    assert_check(&with("Wait"), 0, &[&format!("3: warning: {SHORT}")]);
    let overdrawn = "4: warning: namespace/c: tenant \"t\" has too little left: limits.cpu needs 6 \
             more, 0 left of 10, overdrawn by 1";
    assert_check(
        &with("Warn"),
        0,
        &[&format!("3: warning: {SHORT}"), overdrawn],
    );
}

#[test]
fn the_order_of_objects_does_not_matter() {
    let mut objects = [
        pool("default", "capacity: {limits.cpu: 12}"),
        ten_cpus(""),
        tenant("u", "budget: {limits.cpu: 3}"),
        environment("a", "limits.cpu=4"),
        environment("b", "limits.cpu=7"),
        deployment("x", 5),
        deployment("z", 5),
    ];
    let messages = |objects: &[String]| -> BTreeSet<String> {
        check(objects)
            .1
            .iter()
            .map(|line| line.split_once(' ').unwrap().1.to_owned())
            .collect()
    };
    let expected = messages(&objects);
    assert_eq!(expected.len(), 3, "{expected:#?}");
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..8 {
        random.shuffle(&mut objects);
        assert_eq!(messages(&objects), expected);
    }
}

#[test]
fn a_newcomer_to_a_dump_is_the_one_that_does_not_fit() {
    let stored = "creationTimestamp: '2026-01-01T00:00:00Z', labels: {allot.dev/tenant: t}";
    let objects = [
        ten_cpus(""),
        environment("a", "limits.cpu=10"),
        namespace("z", stored),
    ];
    assert_check(
        &objects,
        1,
        &[
            "2: error: namespace/a: tenant \"t\" has too little left: limits.cpu needs 10 more, \
             9 left",
        ],
    );
}

#[test]
fn a_refused_environment_shows_every_problem_and_takes_nothing() {
    let both = "annotations: {allot.dev/quota: limits.cpu=11, allot.dev/limit-range: '[{type: \
             Container, defaultRequest: {cpu: 1}}]'}";
    assert_check(
        &[
            ten_cpus("profiles: [{name: dev, max: {limits.cpu: 2}}]"),
            environment("a", "limit.cpu=1,limits.memory=1GB"),
            namespace("b", &format!("labels: {{allot.dev/tenant: t}}, {both}")),
            namespace(
                "c",
                "labels: {allot.dev/tenant: t, allot.dev/profile: dev}, annotations: \
                 {allot.dev/quota: limits.cpu=3}",
            ),
            environment("kube-system", ""),
            environment("z", "limits.cpu=10"),
        ],
        1,
        &[
            "2: error: namespace/a: allot.dev/quota: \"limit.cpu\" is not a quota key; did you \
             mean limits.cpu?",
            "2: error: namespace/a: allot.dev/quota: limits.memory: \"1GB\" is not a quantity: \
             \"GB\" is not a unit; write 1G or",
            "3: error: namespace/b: allot.dev/limit-range: Container defaultRequest cpu=1 (the \
             ask) is above Container default",
            "3: error: namespace/b: tenant \"t\" has too little left: limits.cpu needs 11 more, \
             10 left of 10",
            "4: error: namespace/c: limits.cpu=3 (the ask) is above the max of 2 (profile dev)",
            "5: error: namespace/kube-system: namespace \"kube-system\" belongs to the control \
             plane",
        ],
    );
}

#[test]
fn asks_are_still_read_when_their_tenant_is_missing_or_invalid() {
    assert_check(
        &[
            tenant("t", "budget: {pods: x}"),
            tenant("payments", "poolName: gone"),
            environment("a", "pods=-1"),
            namespace("b", "labels: {allot.dev/tenant: paymnets}"),
        ],
        1,
        &[
            "1: error: tenant/t: spec.budget: pods: \"x\" is not a quantity",
            "2: warning: tenant/payments: pool \"gone\" does not exist",
            "3: error: namespace/a: allot.dev/quota: pods: -1 is negative",
            "4: warning: namespace/b: tenant \"paymnets\" does not exist (did you mean \
             \"payments\"?)",
        ],
    );
}

#[test]
fn tenants_draw_on_the_nodes_of_their_pool() {
    let cluster = |pool: String| {
        vec![
            tenant("t", "budget: {limits.cpu: 10, requests.cpu: 4}"),
            tenant("u", "budget: {limits.cpu: 7, requests.cpu: 4}"),
            node("n1", "4"),
            node("n2", "4"),
            pool,
        ]
    };
    let short = "tenant/u: pool \"default\" has too little left: limits.cpu needs 7 more, 6 left of \
             16 (largest holders: t 10)";
    assert_check(
        &cluster(pool("default", "overcommit: {limits.cpu: 2}")),
        1,
        &[&format!("2: error: {short}")],
    );
    assert_check(
        &cluster(pool("default", "overcommit: {limits.cpu: 3}")),
        0,
        &[],
    );
    assert_check(
        &cluster(pool("default", "overcommit: {limits.cpu: 0}")),
        1,
        &["5: error: capacitypool/default: spec.overcommit: "],
    );
    // The pool that an install provides only warns.
    assert_check(
        &cluster(String::new()),
        0,
        &[
            "1: warning: tenant/t: pool \"default\" has too",
            "2: warning: tenant/u: pool",
        ],
    );
    // A tenant that budgets only limits can request as much.
    assert_check(
        &[
            tenant("t", "budget: {limits.cpu: 10}"),
            node("n1", "8"),
            pool("default", "overcommit: {limits.cpu: 2}"),
        ],
        1,
        &[
            "1: error: tenant/t: pool \"default\" has too little left: requests.cpu needs 10 \
             more, 8 left of 8",
        ],
    );
    assert_check(
        &[node("n1", "4x")],
        1,
        &["1: error: node/n1: status.allocatable.cpu: \"4x\" is not a quantity"],
    );
}

#[test]
fn with_no_nodes_only_a_pools_fixed_figures_and_restrictions_apply() {
    assert_check(&[ten_cpus(""), pool("default", "")], 0, &[]);
    assert_check(
        &[
            ten_cpus(""),
            environment("a", "services.nodeports=1"),
            pool(
                "default",
                "capacity: {requests.storage: 1Gi}, restricted: [services.nodeports]",
            ),
        ],
        1,
        &[
            "1: error: tenant/t: pool \"default\" has too little left: requests.storage needs \
             99Gi more, 1Gi left of 1Gi.",
            "2: error: namespace/a: tenant \"t\" has too little left: services.nodeports needs \
             1 more, 0 left of 0",
        ],
    );
}

#[test]
fn workloads_are_summed_in_their_environment() {
    let with = |policy, second| {
        [
            ten_cpus(&format!("workloadPolicy: {policy}")),
            environment("a", "limits.cpu=2"),
            deployment("x", 3),
            deployment("z", second),
        ]
    };
    let short = "deployment/z: Deployment \"z\" does not fit in environment \"a\": limits.cpu needs \
             1 more, 500m left of 2";
    assert_check(&with("Refuse", 1), 0, &[]);
    assert_check(&with("Refuse", 2), 1, &[&format!("4: error: {short}")]);
    assert_check(&with("Warn", 2), 0, &[&format!("4: warning: {short}")]);
    assert_check(&with("Ignore", 2), 0, &[]);
    assert_check(&[namespace("a", ""), deployment("x", 999)], 0, &[]);
}

#[test]
fn pods_and_volume_claims_count_once() {
    let storage = "resources: {requests: {storage: 4Gi}}";
    let claim = |name| inside("PersistentVolumeClaim", name, storage);
    let pod = |name, cpu| {
        inside(
            "Pod",
            name,
            &format!("containers: [{{name: c, resources: {{limits: {{cpu: {cpu}}}}}}}]"),
        )
    };
    let database = format!(
        "template: {{spec: {{containers: [{{name: c}}]}}}}, volumeClaimTemplates: [{{metadata: \
         {{name: data}}, spec: {{{storage}}}}}]"
    );
    let owned = pod("db-0", 2).replace(
        "namespace: a",
        "namespace: a, ownerReferences: [{controller: true}]",
    );
    let base = [
        ten_cpus(""),
        environment("a", "limits.cpu=2,requests.storage=8Gi"),
    ];
    let dump = [
        inside("StatefulSet", "db", &database),
        owned,
        claim("data-db-0"),
        claim("c1"),
        pod("p", 1),
    ];
    assert_check(&[&base[..], &dump].concat(), 0, &[]);
    assert_check(
        &[
            &base[..],
            &[
                claim("c1"),
                claim("c2"),
                claim("c3"),
                pod("p", 1),
                pod("q", 2),
            ],
        ]
        .concat(),
        1,
        &[
            "5: error: persistentvolumeclaim/c3: it does not fit: requests.storage needs 4Gi \
             more, 0 left of 8Gi",
            "7: error: pod/q: it does not fit: limits.cpu needs 2 more, 1 left of 2",
        ],
    );
}

#[test]
fn users_own_quotas_and_limit_ranges_are_judged_and_then_apply() {
    assert_check(
        &[
            ten_cpus(""),
            environment("a", "limits.cpu=2"),
            inside("ResourceQuota", "big", "hard: {limits.cpu: 11}"),
            inside("ResourceQuota", "few", "hard: {pods: 1}"),
            inside("ResourceQuota", "allot", "hard: {pods: 1}"),
            inside(
                "LimitRange",
                "bad",
                "limits: [{type: Container, default: {cpu: 1}, defaultRequest: {cpu: 2}}]",
            ),
            deployment("x", 2),
            deployment("z", 1).replace("replicas: 1", "replicas: many"),
        ],
        1,
        &[
            "3: error: resourcequota/big: ResourceQuota \"big\" is more than tenant \"t\" could \
             give: limits.cpu is 11, and at most 10",
            "5: error: resourcequota/allot: Allotment keeps this object: rename it",
            "6: error: limitrange/bad: LimitRange \"bad\" is invalid: Container defaultRequest \
             cpu=2 is above",
            "7: warning: deployment/x: Deployment \"x\" does not fit in environment \"a\": pods \
             needs 2 more, 1 left of 1 in quota \"few\"",
            "8: error: deployment/z: spec.replicas: invalid type: string \"many\"",
        ],
    );
}

#[test]
fn an_object_may_repeat_only_if_it_says_the_same() {
    let whole = environment("a", "limits.cpu=10");
    assert_check(
        &[
            ten_cpus(""),
            ten_cpus(""),
            whole.clone(),
            whole.clone(),
            deployment("x", 8),
            deployment("x", 8),
        ],
        0,
        &[],
    );
    assert_check(
        &[ten_cpus(""), tenant("t", ""), whole, namespace("a", "")],
        1,
        &[
            "2: error: tenant/t: it differs from its other definition at f.yaml:1: keep one of \
             them",
            "4: error: namespace/a: it differs from its other definition at f.yaml:3: keep one \
             of them",
        ],
    );
}

#[test]
fn the_command_that_asks_for_more_is_not_offered_bare_above_a_max() {
    let capped = ten_cpus("profiles: [{name: dev, max: {limits.cpu: 2}}]");
    let dev = namespace("a", "labels: {allot.dev/tenant: t, allot.dev/profile: dev}");
    let advice = |replicas| {
        check(&[capped.clone(), dev.clone(), deployment("x", replicas)])
            .1
            .concat()
    };
    assert!(
        advice(4).ends_with("To ask for more: allot set namespace a limits.cpu=2 --overwrite"),
        "{}",
        advice(4)
    );
    assert!(
        advice(5)
            .contains("more: have the Tenant's max for limits.cpu raised, and then run allot set")
    );
}

#[test]
fn what_is_too_large_to_check_gets_a_warning() {
    let containers = format!("containers: [{}]", "{name: c},".repeat(1001));
    let large = inside(
        "Deployment",
        "x",
        &format!("template: {{spec: {{{containers}}}}}"),
    );
    assert_check(
        &[
            ten_cpus(""),
            environment("a", ""),
            large,
            inside("Pod", "p", &containers),
        ],
        0,
        &[
            "3: warning: deployment/x: it was not checked: spec.template.spec: it has more than \
             1000 containers",
            "4: warning: pod/p: it was not checked: it has more than 1000 containers",
        ],
    );
}
