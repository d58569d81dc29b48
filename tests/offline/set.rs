//! `allot set --local`, and the wrong usage that `set` and `move` refuse before they look for a
//! cluster.

use serde_json::{Value, json};

use crate::support::TempDirectory;

const TEAM: &str = "\
apiVersion: allot.dev/v1
kind: Tenant
metadata: {name: payments}
spec:
  budget: {cpu: 8000m, limits.memory: 64Gi, pods: 50}
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments-dev
  labels: {allot.dev/tenant: payments, stage: dev, public: 'no'}
  annotations:
    allot.dev/quota: '{\"limits.cpu\": \"1000m\", \"pods\": 5}'
---
apiVersion: v1
kind: ConfigMap
metadata: {name: other}
data: {mode: '0644', 'on': 'y', size: '1_000', ratio: '1e3'}
";

fn team() -> TempDirectory {
    let folder = TempDirectory::new();
    folder.write("team.yaml", TEAM);
    folder
}

fn objects(json: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(json)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_namespace_with_no_tenant_is_edited_only_if_it_is_named() {
    let folder = team();
    folder.write(
        "plain.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: plain}}",
    );
    let edited = |names| {
        folder
            .allot(&format!(
                "set --local -f . namespace {names} secrets=1 -o name"
            ))
            .succeeds()
    };
    assert_eq!(
        [edited(""), edited("plain")],
        ["namespace/payments-dev\n", "namespace/plain\n"]
    );
}

#[test]
fn a_local_edit_changes_only_what_it_names() {
    let folder = team();
    let edit =
        "set --local -f team.yaml tenant requests.cpu=0.5 pods- requests.storage=1Ti --overwrite";
    let edited = objects(&folder.allot(&format!("{edit} -o json")).succeeds());
    assert_eq!(
        edited[0]["spec"]["budget"],
        json!({"cpu": "0.5", "limits.memory": "64Gi", "requests.storage": "1Ti"})
    );
    assert_eq!(
        edited[2]["data"],
        json!({"mode": "0644", "on": "y", "size": "1_000", "ratio": "1e3"})
    );
    assert_eq!(
        std::fs::read_to_string(folder.path().join("team.yaml")).unwrap(),
        TEAM
    );

    let yaml = folder.allot(&format!("{edit} -o yaml")).succeeds();
    assert_eq!(
        objects(
            &folder
                .allot_with_stdin("set --local -f - secrets- -o json", &yaml)
                .succeeds()
        ),
        edited
    );
}

#[test]
fn an_ask_keeps_its_spelling() {
    let listed = team()
        .allot("set --local -f team.yaml -l stage=dev limits.memory=2Gi,pods- --list")
        .succeeds();
    assert_eq!(listed, "limits.cpu=1000m\nlimits.memory=2Gi\n");
}

#[test]
fn replacing_an_amount_needs_overwrite_and_one_error_stops_no_other_object() {
    let outcome = team().allot("set --local -f team.yaml requests.cpu=500m");
    outcome.fails(
        1,
        "error: tenant.allot.dev/payments: cpu is already 8000m: pass --overwrite to change that",
    );
    assert_eq!(
        outcome.stdout,
        "namespace/payments-dev updated (dry run): requests.cpu 1 -> 500m\n"
    );
    let same = team()
        .allot("set --local -f team.yaml tenant/payments cpu=8")
        .succeeds();
    assert_eq!(same, "tenant.allot.dev/payments unchanged (dry run)\n");
}

#[test]
fn a_syntax_error_has_its_line_and_the_other_files_are_still_edited() {
    let folder = team();
    folder.write("broken.yaml", "apiVersion: v1\nkind: a: b\n");
    let outcome = folder.allot("set --local -f . ns secrets=3 -o name");
    outcome.fails(1, "broken.yaml:2: syntax error");
    assert_eq!(outcome.stdout, "namespace/payments-dev\n");
}

#[test]
fn what_the_files_lack_or_admission_would_refuse_is_an_error() {
    let folder = team();
    folder
        .allot("set --local -f team.yaml tenant paymnets pods=1")
        .fails(1, "did you mean \"payments\"?");
    folder
        .allot("set --local -f team.yaml pool pods=1")
        .fails(1, "no pool in these files is selected");
    folder
        .allot("set --local -f team.yaml ns count/namespaces=1")
        .fails(1, "belongs only in a budget");
}

#[test]
fn wrong_usage_exits_with_2() {
    for (args, message) in [
        ("set tenant a limits.cpus=1", "limits.cpu"),
        ("set tenant a limits.memory=1GB", "1Gi"),
        ("set tennant a pods=1", "did you mean \"tenant\"?"),
        ("set tenant a pods=-1", "cannot be negative: write pods-=1"),
        (
            "set ns a limits.cpu=+2",
            "write limits.cpu+=2 to add to the amount, or limits.cpu=2 to replace it",
        ),
        (
            "set ns a limits.cpu+=1 limits.cpu+=1",
            "limits.cpu is given two amounts",
        ),
        (
            "set ns a Container.max.cpu=1",
            "use `allot set limit-range`",
        ),
        (
            "set limit-range a limits.cpu=1",
            "is not TYPE.FIELD.RESOURCE",
        ),
        (
            "set limit-range a container.max.cpu=1",
            "did you mean \"Container\"?",
        ),
        (
            "move cpu+=1 --from a --to b",
            "--from and --to give the sign",
        ),
        (
            "adopt a --tenant t --limit-range Container.max.cpu-",
            "takes Container.max.cpu=AMOUNT",
        ),
        ("set tenant a pods=1.5", "whole numbers only"),
        (
            "set tenant a cpu=1 requests.cpu-",
            "requests.cpu cannot be both set and removed",
        ),
        (
            "set tenant a cpu=1 cpu=2",
            "requests.cpu is given two amounts",
        ),
        ("set tenant a", "nothing to do"),
        ("set tenant pods=1", "Give a name, -l or --all"),
        ("set pods=1", "say what to edit first"),
        ("set tenant pods=1 a", "names go before the changes"),
        ("set tenant a --all pods=1", "names or a selector, not both"),
        ("set tenant --selector= pods=1", "the selector is empty"),
        (
            "set tenant --all -l a=b pods=1",
            "'--all' cannot be used with '--selector",
        ),
        (
            "set tenant --all --field-selector a=b pods=1",
            "'--all' cannot be used with '--field-selector",
        ),
        (
            "set tenant a b --resource-version 1 pods=1",
            "for a single object only",
        ),
        (
            "set tenant --all --resource-version 1 pods=1",
            "cannot be used with '--resource-version",
        ),
        ("set tenant a --local pods=1", "--filename"),
        (
            "set --local -f team.yaml --dry-run=server pods=1",
            "cannot go with --dry-run=server",
        ),
        ("set tenant a --list -o json", "cannot be used with"),
        ("move cpu=1 --from a --to a", "the same environment"),
        ("move cpu=0 --from a --to b", "above 0"),
        ("move cpu --from a --to b", "is not KEY=AMOUNT"),
        ("wait pod a", "is not one of namespace, tenant"),
        ("wait tenant a --timeout soon", "such as 30s"),
        ("adopt a --tenant t --headroom lots", "such as 25%"),
        ("status --state Wating", "'Waiting'"),
        ("status --resource limit.cpu", "limits.cpu"),
    ] {
        team().allot(args).fails(2, message);
    }
}

#[test]
fn no_object_is_printed_unless_all_can_be() {
    let folder = team();
    folder.write("broken.yaml", "apiVersion: v1\nkind: a: b\n");
    for format in ["yaml", "json"] {
        for (args, message) in [
            ("team.yaml limits.cpu=2", "pass --overwrite"),
            (". secrets=3", "syntax error"),
        ] {
            let outcome = folder.allot(&format!("set --local -o {format} -f {args}"));
            outcome.fails(1, message);
            assert_eq!(outcome.stdout, "");
        }
    }
}

#[test]
fn the_text_of_other_objects_comes_out_as_it_went_in() {
    let folder = team();
    let data = r#"{tab: "\ta\n", del: "a\x7fb\x9bc", lines: "a\nb\n", odd: ["\n a\n", "a\u2028b\n", "\e[1m"]}"#;
    folder.write(
        "text.yaml",
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: text}}, data: {data}}}"),
    );
    let edit = "set --local -f text.yaml -f team.yaml secrets=1 -o";
    let json = folder.allot(&format!("{edit} json")).succeeds();
    assert!(json.contains(r#""a\u007fb\u009bc""#), "{json}");
    let yaml = folder.allot(&format!("{edit} yaml")).succeeds();
    assert!(
        yaml.contains(r#"tab: "\ta\n""#) && yaml.contains("lines: |\n"),
        "{yaml}"
    );
    assert_eq!(
        folder
            .allot_with_stdin("set --local -f - secrets=1 -o json", &yaml)
            .succeeds(),
        json
    );
}

#[test]
fn a_mistyped_key_or_amount_can_be_repaired() {
    let set = |from: &str, to: &str, words: &str| {
        TempDirectory::new().allot_with_stdin(
            &format!("set --local -f - {words} --list"),
            &TEAM.replace(from, to),
        )
    };
    assert_eq!(
        set("limits.cpu", "limit.cpu", "ns limit.cpu- limits.cpu=2").succeeds(),
        "pods=5\nlimits.cpu=2\n"
    );
    assert_eq!(
        set("1000m", "1core", "ns limits.cpu=1 --overwrite").succeeds(),
        "limits.cpu=1\npods=5\n"
    );
    assert_eq!(
        set("limits.memory", "memroy", "tenant memroy-").succeeds(),
        "cpu=8000m\npods=50\n"
    );
    set("limits.cpu", "limit.cpu", "ns pods-").fails(1, "\"limit.cpu\" is not a quota key");
    set("1000m", "1 0", "ns limits.cpu-").fails(1, "is not a quantity");
    team()
        .allot("set --local -f team.yaml ns limit.cpu-")
        .fails(1, "did you mean limits.cpu?");
}

#[test]
fn a_local_relative_change_starts_from_the_defaults_in_the_files() {
    let edited = team()
        .allot("set --local -f team.yaml ns limits.cpu+=500m count/secrets-=12")
        .succeeds();
    assert_eq!(
        edited,
        "namespace/payments-dev updated (dry run): limits.cpu 1 -> 1500m, count/secrets 512 -> \
         500\n"
    );
}

#[test]
fn a_limit_range_of_none_is_replaced_only_with_overwrite() {
    let none = TEAM.replace(
        "  annotations:\n",
        "  annotations:\n    allot.dev/limit-range: None\n",
    );
    let set = |flags| {
        let words =
            format!("set --local -f - limit-range Container.max.nvidia.com/gpu=1 --list {flags}");
        TempDirectory::new().allot_with_stdin(&words, &none)
    };
    set("").fails(1, "it asks for no LimitRange: pass --overwrite");
    assert_eq!(
        set("--overwrite").succeeds(),
        "Container.max.nvidia.com/gpu=1\n"
    );
}

#[test]
fn no_invisible_character_is_printed() {
    let folder = team();
    folder.write(
        "text.yaml",
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {"k\u202e": "v\u2066"}}"#,
    );
    let edit = "set --local -f text.yaml -f team.yaml secrets=1 -o";
    let json = folder.allot(&format!("{edit} json")).succeeds();
    let yaml = folder.allot(&format!("{edit} yaml")).succeeds();
    let usage = folder.allot("status --state a\u{202e}b").stderr;
    assert!(
        ![&json, &yaml, &usage]
            .iter()
            .any(|text| text.contains(['\u{202e}', '\u{2066}'])),
        "{json}{yaml}{usage}"
    );
    assert_eq!(objects(&json)[0]["data"], json!({"k\u{202e}": "v\u{2066}"}));
    assert_eq!(
        folder
            .allot_with_stdin("set --local -f - secrets=1 -o json", &yaml)
            .succeeds(),
        json
    );
}
