//! What it reads, and what it prints.

use serde_json::{Value, json};

use super::{environment, ten_cpus};
use crate::support::TempDirectory;

#[test]
fn the_examples_pass_with_room_to_spare() {
    let folder = TempDirectory::new();
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/examples"),
        folder.path().join("ex"),
    )
    .unwrap();
    let summary = folder.allot("check --strict -f ex").succeeds();
    assert_eq!(
        summary,
        "Passed with 0 errors and 0 warnings: 1 pool, 11 tenants, 10 environments and 0 objects \
         in environments.\n"
    );
    assert!(include_str!("../../../docs/check.md").contains(&summary));

    let result: Value =
        serde_json::from_str(&folder.allot("check -f ex -o json").succeeds()).unwrap();
    let left = &result["tenants"][0]["left"];
    assert_eq!(
        [&left["limits.cpu"], &left["limits.memory"]],
        ["11", "22Gi"]
    );
}

#[test]
fn the_pools_in_the_manual_are_valid() {
    let blocks: Vec<_> = include_str!("../../../docs/pools.md")
        .split("```yaml\n")
        .skip(1)
        .collect();
    assert_eq!(blocks.len(), 3);
    for block in blocks {
        let outcome = TempDirectory::new()
            .allot_with_stdin("check --strict -f -", block.split_once("```").unwrap().0);
        assert_eq!(
            outcome.stderr,
            "note: there are no Nodes in the files, so only the pools' spec.capacity was checked\n"
        );
        outcome.succeeds();
    }
}

#[test]
fn a_broken_file_does_not_hide_the_others() {
    let folder = TempDirectory::new();
    folder.write(
        "repo/a/broken.yaml",
        "apiVersion: v1\nkind: Namespace\nmetadata:\n\tname: x\n",
    );
    folder.write("repo/b/c/tenant.yml", ten_cpus(""));
    folder.write(
        "repo/b/d.yaml",
        format!("# Too big.\n{}", environment("d", "limits.cpu=11")),
    );
    folder.write("repo/values.yaml", "replicas: {{ broken");
    folder.write("repo/README.md", "kind: Namespace");
    let outcome = folder.allot("check -f repo");
    let places: Vec<_> = outcome
        .stdout
        .lines()
        .map(|line| line.split(": ").next().unwrap())
        .collect();
    assert_eq!(
        places,
        [
            "repo/a/broken.yaml:4",
            "repo/b/d.yaml:2",
            "Failed with 2 errors and 0 warnings"
        ]
    );
    assert_eq!(outcome.code, 1);
}

#[test]
fn a_path_with_no_manifests_never_passes() {
    let folder = TempDirectory::new();
    folder.write("good.yaml", ten_cpus(""));
    folder.write("empty/notes.yaml", "a: b");
    for (path, message) in [
        ("empty", "empty: error: no Kubernetes manifests found"),
        ("-", "<stdin>: error: no Kubernetes manifests found"),
        (
            "gone.yaml",
            "gone.yaml: error: cannot be read: No such file",
        ),
    ] {
        let outcome = folder.allot(&format!("check -f good.yaml -f {path}"));
        assert!(
            outcome.code == 1 && outcome.stdout.starts_with(message),
            "{outcome:#?}"
        );
    }
    folder.allot("check").fails(2, "--filename");
}

#[test]
fn a_file_gives_the_same_result_however_it_was_saved() {
    let clean = include_str!("../../../manifests/examples/10-environments.yaml");
    let folder = TempDirectory::new();
    folder.write(
        "tenant.yaml",
        include_str!("../../../manifests/examples/00-tenant.yaml"),
    );
    let result = |text: &str| {
        folder
            .allot_with_stdin("check -f tenant.yaml - -o json", text)
            .succeeds()
    };
    let documents: Vec<Value> = serde_saphyr::from_str_multiple(clean).unwrap();
    let expected = result(clean);
    for text in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace("\n---\n", "\n---\n\u{feff}"),
        format!("---\n# Source: chart/empty.yaml\n---\n{clean}\n---\n"),
        json!({"apiVersion": "v1", "kind": "List", "items": documents}).to_string(),
    ] {
        assert_eq!(result(&text), expected, "{text}");
    }
}

#[test]
fn strict_fails_on_a_warning() {
    let (folder, orphan) = (TempDirectory::new(), environment("a", ""));
    assert!(
        folder
            .allot_with_stdin("check -f -", &orphan)
            .succeeds()
            .contains("Passed with 0 errors and 1 warning:")
    );
    let strict = folder.allot_with_stdin("check -f - --strict", &orphan);
    assert!(
        strict.code == 1
            && strict
                .stdout
                .contains("Failed with 0 errors and 1 warning:"),
        "{strict:#?}"
    );
}

#[test]
fn objects_that_name_no_namespace_go_to_the_one_given() {
    let folder = TempDirectory::new();
    folder.write("t.yaml", ten_cpus("") + &environment("a", ""));
    let chart = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: j-}, spec: {template: \
             {spec: {containers: [{name: c}]}}}}";
    let chart = [chart; 3].join("\n---\n");
    let skipped = folder.allot_with_stdin("check -f t.yaml -f - --strict", &chart);
    assert_eq!(
        skipped.stderr,
        "note: 3 of the objects name no namespace: pass --namespace to check them\n"
    );
    skipped.succeeds();
    assert!(
        folder
            .allot_with_stdin("check -f t.yaml -f - -n a", &chart)
            .succeeds()
            .starts_with("<stdin>:5: warning: job/j-: ")
    );
}

#[test]
fn json_and_yaml_hold_the_findings_and_the_figures() {
    let dumped = "--- {apiVersion: v1, kind: ResourceQuota, metadata: {name: allot, namespace: a, \
             uid: u}, status: {used: {limits.cpu: 1500m, pods: '0'}}}\n";
    let text = [
        &ten_cpus(""),
        &environment("a", "limits.cpu=4"),
        &environment("b", "pods=-1"),
        dumped,
    ]
    .concat();
    let outcome = TempDirectory::new().allot_with_stdin("check -f - -o json", &text);
    let result: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        json!([
            outcome.code,
            result["passed"],
            result["errors"],
            result["warnings"]
        ]),
        json!([1, false, 1, 0])
    );
    assert_eq!(
        result["findings"],
        json!([{
            "file": "<stdin>", "line": 3, "severity": "error", "object": "namespace/b",
            "message": "allot.dev/quota: pods: -1 is negative: use 0 or more",
        }])
    );
    let (tenant, environments) = (&result["tenants"][0], &result["environments"]);
    assert_eq!(
        ["budget", "allocated", "left"].map(|field| &tenant[field]["limits.cpu"]),
        ["10", "4", "6"]
    );
    assert_eq!(
        [&environments[0]["state"], &environments[1]["state"]],
        ["Configured", "Failed"]
    );
    assert_eq!(environments[0]["used"], json!({"limits.cpu": "1500m"}));

    let yaml = TempDirectory::new()
        .allot_with_stdin("check -f - -o yaml", &text)
        .stdout;
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), result);
}

#[test]
fn github_gets_one_workflow_command_for_each_finding() {
    let folder = TempDirectory::new();
    folder.write(
        "a,b:100%.yaml",
        ten_cpus("") + &environment(r#""5%\n::error::x""#, ""),
    );
    let outcome = folder.allot_with_stdin(
        "check -f . - -o github",
        &environment("c", "").replace(": t}", ": nobody}"),
    );
    let lines: Vec<_> = outcome.stdout.lines().collect();
    assert_eq!((outcome.code, lines.len()), (1, 3), "{outcome:#?}");
    assert!(
        lines[0].starts_with(
            r"::error file=a%2Cb%3A100%25.yaml,line=2::namespace/5%25\n::error::x: metadata.name"
        ),
        "{lines:#?}"
    );
    assert!(
        lines[1].starts_with("::warning::<stdin>:1: namespace/c: tenant \"nobody\" does not exist"),
        "{lines:#?}"
    );
}

#[test]
fn a_namespace_that_is_no_environment_fails_as_a_flag_and_is_noted_in_a_file() {
    let folder = TempDirectory::new();
    let pod = "--- {apiVersion: v1, kind: Pod, metadata: {name: p, namespace: dve}}";
    folder.write("t.yaml", ten_cpus("") + &environment("dev", "") + pod);
    let outcome = folder.allot("check -f t.yaml -n deb");
    outcome.fails(
        1,
        "\"dve\" were not checked, since the files give it no grant; did you mean \"dev\"?",
    );
    let error = "<flags>: error: --namespace: the files hold no namespace \"deb\" that has a \
             tenant; did you mean \"dev\"?";
    assert_eq!(outcome.stdout.lines().next(), Some(error));
    folder.allot("check -f t.yaml -n dev --strict").succeeds();
}

#[test]
fn an_environment_that_kubectl_would_drop_fails_the_check() {
    let text = ten_cpus("") + "...\n" + environment("a", "").trim_start_matches("---").trim_start();
    let outcome = TempDirectory::new().allot_with_stdin("check -f -", &text);
    assert_eq!(outcome.code, 1);
    assert!(
        outcome
            .stdout
            .contains("error: kubectl does not read past the end of a document"),
        "{outcome:#?}"
    );
    assert!(
        outcome.stdout.contains("1 tenant, 0 environments"),
        "{outcome:#?}"
    );
}
