//! A whole tree is judged from the top down, whatever the order of the files.

use super::{assert_check, deployment, environment, pool, tenant};

fn cpus(name: &str, count: u32, more: &str) -> String {
    tenant(
        name,
        &format!("budget: {{limits.cpu: {count}, limits.memory: 9Gi}}, {more}"),
    )
}

fn unit(count: u32) -> String {
    tenant(
        "unit",
        &format!("budget: {{limits.cpu: {count}, limits.memory: 99Gi}}"),
    )
}

#[test]
fn children_must_fit_their_parent() {
    let files = |count| {
        [
            cpus("s", 4, "parentName: unit"),
            cpus("t", 4, "parentName: unit"),
            unit(count),
        ]
    };
    assert_check(&files(8), 0, &[]);
    assert_check(
        &files(7),
        1,
        &[
            r#"2: error: tenant/t: tenant "unit" has too little left: limits.cpu needs 4 more, 3 left of 7"#,
        ],
    );
}

#[test]
fn a_missing_parent_is_a_warning_and_a_cycle_an_error() {
    assert_check(
        &[cpus("t", 1, "parentName: unti"), unit(1)],
        0,
        &[r#"1: warning: tenant/t: tenant "unti" does not exist (did you mean "unit"?)"#],
    );
    assert_check(
        &[cpus("s", 1, "parentName: t"), cpus("t", 1, "parentName: s")],
        1,
        &[
            "1: error: tenant/s: spec.parentName: the parents make a cycle (s in t in s)",
            "2: error: tenant/t: spec.parentName: the parents make a cycle (t in s in t)",
        ],
    );
}

#[test]
fn a_child_borrows_what_its_parent_has_not_handed_out() {
    let borrower =
        "parentName: unit, max: {limits.cpu: 9}, defaults: {elastic: true}, workloadPolicy: Refuse";
    let files = |pods| {
        [
            unit(4),
            cpus("s", 1, "parentName: unit"),
            cpus("t", 1, borrower),
            environment("a", "limits.cpu=0"),
            deployment("web", pods),
        ]
    };
    assert_check(&files(6), 0, &[]);
    assert_check(&files(7), 1, &["5: error: deployment/web"]);
}

#[test]
fn a_tenant_that_one_pool_refuses_takes_nothing_from_the_other() {
    let pools = [
        pool("cpu", "capacity: {limits.cpu: 10, requests.cpu: 10}"),
        pool(
            "gpu",
            "capacity: {limits.nvidia.com/gpu: 1, requests.nvidia.com/gpu: 1}",
        ),
    ];
    let both = "poolName: cpu, pools: [{name: gpu, keys: [nvidia.com/gpu]}], budget: {limits.cpu: 8, nvidia.com/gpu: 2}";
    let files = [
        &pools[..],
        &[tenant("s", both), cpus("t", 8, "poolName: cpu")],
    ]
    .concat();
    assert_check(
        &files,
        1,
        &[r#"3: error: tenant/s: pool "gpu" has too little left"#],
    );
}

#[test]
fn a_child_that_waits_is_not_charged_to_its_parent() {
    let root = tenant(
        "unit",
        "budget: {limits.cpu: 4, limits.memory: 99Gi}, shortagePolicy: Wait",
    );
    let files = [
        root,
        cpus("big", 9, "parentName: unit"),
        cpus("leaf", 1, "parentName: big"),
        cpus("t", 4, "parentName: unit"),
    ];
    assert_check(&files, 0, &["2: warning: tenant/big"]);
}
