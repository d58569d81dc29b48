//! `allot check`: its verdicts, and then its input and output.

mod devices;
mod elastic;
mod files;
mod loans;
mod sums;
mod tree;
mod typos;
mod verdicts;

use crate::support::TempDirectory;

// Each of these is one line, so the line of a finding is the place of its object in a file.

fn tenant(name: &str, spec: &str) -> String {
    format!(
        "--- {{apiVersion: allot.dev/v1, kind: Tenant, metadata: {{name: {name}}}, spec: \
         {{{spec}}}}}\n"
    )
}

/// A tenant `t` with 10 CPUs, whose environments have 1 unless they ask.
fn ten_cpus(more: &str) -> String {
    let budget = "budget: {limits.cpu: 10, limits.memory: 99Gi, requests.storage: 99Gi}";
    tenant(
        "t",
        &format!("{budget}, defaults: {{quota: {{limits.cpu: 1, limits.memory: 8Gi}}}}, {more}"),
    )
}

fn namespace(name: &str, metadata: &str) -> String {
    format!("--- {{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, {metadata}}}}}\n")
}

/// An environment of the tenant `t`.
fn environment(name: &str, quota: &str) -> String {
    namespace(
        name,
        &format!("labels: {{allot.dev/tenant: t}}, annotations: {{allot.dev/quota: '{quota}'}}"),
    )
}

fn pool(name: &str, spec: &str) -> String {
    format!(
        "--- {{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {{name: {name}}}, spec: \
         {{{spec}}}}}\n"
    )
}

fn node(name: &str, cpu: &str) -> String {
    format!(
        "--- {{apiVersion: v1, kind: Node, metadata: {{name: {name}}}, status: {{allocatable: \
         {{cpu: {cpu}}}}}}}\n"
    )
}

/// An object in the namespace `a`.
fn inside(kind: &str, name: &str, spec: &str) -> String {
    let version = if matches!(kind, "Deployment" | "StatefulSet") {
        "apps/v1"
    } else {
        "v1"
    };
    format!(
        "--- {{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}, namespace: a}}, \
         spec: {{{spec}}}}}\n"
    )
}

/// Each of its pods gets the built-in default of 500m.
fn deployment(name: &str, replicas: u32) -> String {
    inside(
        "Deployment",
        name,
        &format!("replicas: {replicas}, template: {{spec: {{containers: [{{name: c}}]}}}}"),
    )
}

/// Checks the objects as the file `f.yaml`, and returns the exit code and the findings.
fn check(objects: &[String]) -> (i32, Vec<String>) {
    let folder = TempDirectory::new();
    folder.write("f.yaml", objects.concat());
    let outcome = folder.allot("check -f f.yaml");
    let mut lines: Vec<_> = outcome.stdout.lines().map(str::to_owned).collect();
    let summary = lines.pop().unwrap();
    assert!(
        summary.starts_with(if outcome.code == 0 {
            "Passed"
        } else {
            "Failed"
        }),
        "{outcome:#?}"
    );
    (outcome.code, lines)
}

/// Asserts the exit code, and how each finding starts after the file's name.
#[track_caller]
fn assert_check(objects: &[String], code: i32, starts: &[&str]) {
    let (found_code, found) = check(objects);
    let alike = found.len() == starts.len()
        && found
            .iter()
            .zip(starts)
            .all(|(it, start)| it.starts_with(&format!("f.yaml:{start}")));
    assert!(
        alike && found_code == code,
        "wanted {code} and {starts:#?}, got {found_code} and {found:#?}"
    );
}
