//! Loans are charged to their lenders, and raise a quota while they run.

use super::{assert_check, deployment, environment, ten_cpus, tenant};

const LATER: &str = "end: 2099-01-01T00:00:00Z";

fn loan(name: &str, cpus: u32, more: &str) -> String {
    format!(
        "--- {{apiVersion: allot.dev/v1, kind: Loan, metadata: {{name: {name}}}, spec: \
         {{namespace: a, amounts: {{limits.cpu: {cpus}}}, {more}}}}}\n"
    )
}

/// The tenant `t`, which has 9 CPUs left, its environment `a`, and a tenant `v` with 4. The rest
/// start on line 4.
fn with(rest: &[String]) -> Vec<String> {
    let first = [
        ten_cpus("workloadPolicy: Refuse"),
        environment("a", "limits.cpu=1"),
        tenant("v", "budget: {limits.cpu: 4}"),
    ];
    [&first, rest].concat()
}

#[test]
fn loans_share_what_their_lender_has_left_bookings_too() {
    let from_v = format!("{LATER}, lender: {{kind: Tenant, name: v}}");
    let booked = format!("{from_v}, start: 2098-01-01T00:00:00Z");
    assert_check(&with(&[loan("x", 9, LATER), loan("z", 4, &from_v)]), 0, &[]);
    assert_check(
        &with(&[loan("x", 3, &booked), loan("z", 2, &from_v)]),
        1,
        &[
            "5: error: loan/z: tenant \"v\" has too little left: limits.cpu needs 2 more, 1 left of 4 (largest holders: loan x 3",
        ],
    );
}

#[test]
fn only_a_loan_that_runs_makes_room_for_workloads() {
    let web = |replicas| deployment("web", replicas);
    assert_check(&with(&[web(6), loan("x", 2, LATER)]), 0, &[]);
    let (code, short) = (1, "4: error: deployment/web");
    assert_check(&with(&[web(7), loan("x", 2, LATER)]), code, &[short]);
    let booked = format!("{LATER}, start: 2098-01-01T00:00:00Z");
    assert_check(&with(&[web(3), loan("x", 2, &booked)]), code, &[short]);
}

#[test]
fn a_wrong_loan_is_an_error() {
    for (more, code, start) in [
        (
            "end: 2098-01-01T00:00:00Z, start: 2099-01-01T00:00:00Z",
            1,
            "error: loan/x: spec.end: 2098-01-01T00:00:00Z is not after",
        ),
        (
            "end: 2099-01-01",
            1,
            "error: loan/x: spec.end: \"2099-01-01\" is not an RFC 3339 time",
        ),
        (
            "end: 2099-01-01T00:00:00Z, resaon: x",
            1,
            "error: loan/x: spec: unknown field \"resaon\": did you mean \"reason\"?",
        ),
    ] {
        assert_check(
            &with(&[loan("x", 1, more)]),
            code,
            &[&format!("4: {start}")],
        );
    }
    let elsewhere = loan("x", 1, LATER).replace("namespace: a", "namespace: b");
    assert_check(
        &with(&[elsewhere]),
        1,
        &["4: error: loan/x: spec.namespace: \"b\" is no environment"],
    );
}

#[test]
fn a_loan_that_has_ended_gets_no_finding_even_without_its_namespace() {
    let ended = loan("x", 99, "end: 2020-01-01T00:00:00Z");
    let orphaned = ended.replace("namespace: a", "namespace: gone");
    assert_check(&with(&[ended]), 0, &[]);
    assert_check(&with(&[orphaned]), 0, &[]);
}

#[test]
fn to_suspend_a_tenant_that_lends_is_no_error() {
    let mut objects = with(&[loan(
        "x",
        1,
        &format!("{LATER}, lender: {{kind: Tenant, name: v}}"),
    )]);
    objects[2] = tenant("v", "budget: {limits.cpu: 4}, suspend: true");
    assert_check(
        &objects,
        0,
        &["4: warning: loan/x: unless the cluster has this loan already: tenant \"v\" lends to no"],
    );
}
