mod directories;

use std::{fmt::Write, fs, path::Path};

use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n";

/// Each object as `KIND/NAME@LINE`, then each error.
fn summary(manifests: &Manifests) -> Vec<String> {
    let objects = manifests.objects.iter().map(|object| {
        format!(
            "{}/{}@{}",
            object.kind(),
            object.name().unwrap_or_default(),
            object.source.line.unwrap()
        )
    });
    objects
        .chain(manifests.errors.iter().map(ToString::to_string))
        .collect()
}

fn parsed(text: &str) -> Vec<String> {
    summary(&parse("f", text))
}

fn value(yaml: &str) -> Value {
    let manifests = parse("f", &format!("{HEAD}{yaml}"));
    assert_eq!(manifests.errors, []);
    manifests.objects[0].value["v"].clone()
}

fn create_directory(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    directory
}

fn read_in(directory: &Path, names: &[&str]) -> Vec<String> {
    let paths: Vec<_> = names.iter().map(|name| directory.join(name)).collect();
    let prefix = format!("{}/", directory.display());
    summary(&read(&paths))
        .iter()
        .map(|line| line.replace(&prefix, ""))
        .collect()
}

#[test]
fn documents_keep_their_lines_and_empty_ones_are_nothing() {
    let text = format!("# about\n---\n{HEAD}---\n---\n# nothing\n---\n\n{HEAD}...\n");
    assert_eq!(parsed(&text), ["Namespace/a@3", "Namespace/a@11"]);
    assert_eq!(parsed(&text.replace('\n', "\r\n")), parsed(&text));
}

#[test]
fn lists_become_their_items() {
    let list = "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n  metadata: {name: a}\n\
                - {apiVersion: v1, kind: Pod, metadata: {name: b}, items: [1]}\nkind: List\n";
    assert_eq!(parsed(list), ["Node/a@3", "Pod/b@6"]);
    let typed = "{\"apiVersion\": \"v1\", \"kind\": \"NodeList\", \"items\": [\n\t{\"metadata\": \
             {\"name\": \"a\"}}]}";
    assert_eq!(parsed(typed), ["Node/a@2"]);
    assert_eq!(
        parsed("{apiVersion: x/v1, kind: AllowList, metadata: {name: a}}"),
        ["AllowList/a@1"]
    );
    assert_eq!(
        parsed("{apiVersion: v1, kind: List, items: 1}"),
        ["f:1: the items of this list are not an array"]
    );
}

#[test]
fn json_objects_may_follow_one_another() {
    let object =
        "{\"apiVersion\":\"v1\",\n\"kind\":\"Node\",\"metadata\":{\"name\":\"\\ud83d\\ude00\\/\"}}";
    assert_eq!(
        parsed(&format!("\n{object}\n\n{object}{object}\n")),
        ["Node/😀/@2", "Node/😀/@5", "Node/😀/@6"]
    );
    assert_eq!(
        parsed(&format!("\t{object}\t\r\n\t{object}\n\t")),
        ["Node/😀/@1", "Node/😀/@3"]
    );
}

/// The right sides are what `kubectl annotate --local -o json` 1.34 printed.
#[test]
fn values_are_kubectls() {
    assert_eq!(
        value("v: [0644, 0o17, 0X1f, -0b11, 1_000, +1, 089]"),
        json!([420, 15, 31, -3, 1000, 1, 89])
    );
    assert_eq!(
        value("v: [1.0, 1E3, 1., .5, 0.10, 1e21]"),
        json!([1, 1000, 1, 0.5, 0.1, 1e21])
    );
    assert_eq!(
        value("v: [1:30, 2020-01-01, 1e, 1e400, _1, 1Gi]"),
        json!(["1:30", "2020-01-01", "1e", "1e400", "_1", "1Gi"])
    );
    assert_eq!(
        value("v: [yes, No, oN, y, ~, 'no']"),
        json!([true, false, "oN", true, null, "no"])
    );
    assert_eq!(
        value("v: [!!str 5, !!int '3', !other 5]"),
        json!(["5", 3, "5"])
    );
    assert_eq!(
        value("v: {on: 1, 1.0: 2, 'n': 3}"),
        json!({"true": 1, "1": 2, "n": 3})
    );
    assert_eq!(
        value("b: &b {x: 1, z: 1}\nv: {x: 2, <<: *b, z: 3}"),
        json!({"x": 1, "z": 3})
    );
    assert_eq!(value("v: {<<: [{a: 1}, {a: 2}]}"), json!({"a": 1}));
    assert_eq!(value("v: {a: 1, a: 1}"), json!({"a": 1}));
}

#[test]
fn an_error_has_its_line_and_spares_the_other_documents() {
    for (bad, message) in [
        (
            "v: a: b",
            "syntax error: mapping values are not allowed in this context",
        ),
        (
            "v: {a: 1, a: 2}",
            "the key \"a\" appears twice, with different values: remove one",
        ),
        (
            "kind: Node",
            "the key \"kind\" appears twice, with different values: remove one, or put `---` \
             between two objects",
        ),
        (
            "v: -.inf",
            "-.inf is not a number that Kubernetes can store",
        ),
        (
            "v: {{ .Values.v }}",
            "a key must be text; if `{{ … }}` is a template, render the file first",
        ),
        ("v: &v [*v]", "this alias is inside its own anchor"),
        ("<<: 1", "`<<` takes a map or a list of maps"),
    ] {
        let found = parsed(&format!("{HEAD}---\n{HEAD}{bad}\n---\n{HEAD}"));
        assert_eq!(
            found,
            [
                "Namespace/a@1",
                "Namespace/a@10",
                &format!("f:8: {message}")
            ]
        );
    }
}

#[test]
fn half_a_manifest_is_an_error_and_other_yaml_is_nothing() {
    assert_eq!(
        parsed("kind: Tenant\nmetadata: {name: a}"),
        ["f:1: this object has no apiVersion"]
    );
    assert_eq!(
        parsed("apiVersion: v1\nKind: Node\nmetadata: {name: a}"),
        ["f:1: this object has no kind"]
    );
    for kind in ["Ｎode", "Node\u{a0}"] {
        assert!(parsed(&format!("apiVersion: v1\nkind: {kind}"))[0].contains("not ASCII"));
    }
    assert!(parsed("- {apiVersion: v1, kind: Node}")[0].contains("bare array"));
    assert_eq!(
        parsed("apiVersion: v2\nname: chart\n---\n- {op: add}\n---\njust text"),
        [""; 0]
    );
}

#[test]
fn depth_and_aliases_are_limited() {
    let nested =
        |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let too_deep = ["f:5: nested deeper than the limit of 100 levels"];
    assert_eq!(
        parsed(&format!("{HEAD}v: {}", nested(100, ""))),
        ["Namespace/a@1"]
    );
    assert_eq!(parsed(&format!("{HEAD}\nv: {}", nested(101, ""))), too_deep);
    assert_eq!(
        parsed(&format!(
            "{HEAD}a: &a {}\nv: {}",
            nested(60, ""),
            nested(60, "*a")
        )),
        too_deep
    );
    assert_eq!(parse("f", &"[".repeat(1_000_000)).errors.len(), 1);

    let mut bomb = format!("{HEAD}a0: &a0 {}\n", "x".repeat(6400));
    for level in 1..20 {
        writeln!(
            bomb,
            "a{level}: &a{level} [{}]",
            format!("*a{},", level - 1).repeat(10)
        )
        .unwrap();
    }
    assert_eq!(
        parsed(&bomb),
        ["f:8: aliases expand past the limit of 1000000 values in all files together"]
    );
}

#[test]
fn the_limit_on_aliases_is_for_all_files_together() {
    let heavy = format!(
        "{HEAD}a: &a {}\nb: [{}]\n",
        "x".repeat(64_000),
        "*a,".repeat(600)
    );
    let directory = create_directory(&[
        ("1.yaml", heavy.as_bytes()),
        ("2.yaml", heavy.as_bytes()),
        ("3.yaml", HEAD.as_bytes()),
    ]);
    let error = "2.yaml:5: aliases expand past the limit of 1000000 values in all files together";
    assert_eq!(
        read_in(directory.path(), &[""]),
        ["Namespace/a@1", "Namespace/a@1", error]
    );
}

#[test]
fn what_kubectl_refuses_or_drops_is_an_error() {
    let directive =
        "f:1: kubectl does not read directives such as `%YAML` and `%TAG`: remove this line";
    for line in ["%YAML 1.1", "%YAML 1.2", "%TAG ! tag:example.com,2000:"] {
        assert_eq!(
            parsed(&format!("{line}\n---\n{HEAD}")),
            ["Namespace/a@3", directive]
        );
    }
    let dropped = |line: usize| format!("f:{line}: {}", yaml::ParseErrorKind::AfterEnd);
    assert_eq!(
        parsed(&format!("{HEAD}...\n{HEAD}---\n{HEAD}")),
        ["Namespace/a@1", "Namespace/a@9", &dropped(5)]
    );
    assert_eq!(parsed(&format!("---\n...\n{HEAD}")), [dropped(3)]);
    assert_eq!(
        parsed(&format!("{HEAD}---\n{HEAD}").replace('\n', "\r")),
        ["Namespace/a@1", &dropped(4)]
    );
    assert_eq!(
        parsed(&format!("{HEAD}...\n# end\n--- # next\n{HEAD}")),
        ["Namespace/a@1", "Namespace/a@7"]
    );
    assert_eq!(
        parsed("apiVersion: v1\nkind: List\nitems:\n- metadata: {name: a}"),
        ["f:4: this item of a list needs an apiVersion and a kind"]
    );
}

#[test]
fn a_unicode_space_is_named_only_where_it_is_the_cause() {
    let no_break = |line: usize| {
        [format!(
            "f:{line}: {}",
            yaml::ParseErrorKind::UnicodeSpace('\u{a0}')
        )]
    };
    assert_eq!(parsed(&HEAD.replace("kind: ", "kind:\u{a0}")), no_break(2));
    assert_eq!(
        parsed(&HEAD.replace("apiVersion: ", "apiVersion:\u{a0}")),
        no_break(1)
    );
    assert_eq!(parsed(&HEAD.replace(' ', "\u{a0}")), no_break(1));
    assert_eq!(
        parsed(&format!("{HEAD}spec:\n\u{a0}\u{a0}a: b")),
        no_break(5)
    );
    assert!(parsed(&HEAD.replace("kind: ", "kind:\u{3000}"))[0].contains("(U+3000)"));
    assert!(
        parsed(&HEAD.replace("kind: ", "kind:\u{200b} "))[0]
            .contains("an invisible character (U+200B)")
    );

    assert_eq!(value("v: a\u{a0}b"), "a\u{a0}b");
    assert_eq!(
        parsed(&format!("{HEAD}---\u{a0}\n{HEAD}")),
        ["Namespace/a@1", "Namespace/a@5"]
    );
    assert_eq!(
        parsed("a: b\u{a0}c\nv: a: b"),
        ["f:2: syntax error: mapping values are not allowed in this context"]
    );
}

#[test]
fn size_is_limited_and_only_what_is_kept_counts() {
    let with_300_values_left = |text: &str| {
        let mut counter = limits::InputCounter::default();
        counter.value_count = limits::MAX_VALUES - 300;
        summary(&objects::collect(
            "f",
            text,
            objects::FileOrigin::Named,
            &mut counter,
        ))
    };
    let long_kind = format!(
        "{{apiVersion: v1, kind: {}List, items: [{}]}}",
        "x".repeat(9000),
        "{},".repeat(9)
    );
    for text in [
        format!("{HEAD}v:\n{}", "- a: 1\n".repeat(100)),
        format!("{HEAD}v: {}", "x".repeat(64 * 300)),
        format!("{HEAD}---\n").repeat(100),
        "]\n---\n".repeat(400),
        long_kind,
    ] {
        let found = with_300_values_left(&text);
        let mentions = found
            .iter()
            .filter(|line| line.contains("more than the limit of 6000000 values"));
        assert_eq!(mentions.count(), 1, "{text}");
    }
    assert_eq!(
        with_300_values_left(&("a: 1\n---\n".repeat(1000) + HEAD)),
        ["Namespace/a@2001"]
    );
}
