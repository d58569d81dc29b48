use super::*;

#[test]
fn directories_are_searched_and_what_is_no_manifest_is_skipped() {
    let utf16: Vec<u8> = format!("\u{feff}{HEAD}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let directory = create_directory(&[
        ("a/b/bom.YML", format!("\u{feff}{HEAD}").as_bytes()),
        ("a/broken.yaml", b"apiVersion: v1\nkind: a: b"),
        ("powershell.yaml", &utf16),
        ("tsconfig.json", b"{ /* not: JSON: at all ]"),
        ("README.md", HEAD.as_bytes()),
        (".git/x.yaml", HEAD.as_bytes()),
        ("chart/Chart.yaml", b"apiVersion: v2"),
        ("chart/templates/a.yaml", b"apiVersion: {{ .v }}"),
    ]);
    let broken = "a/broken.yaml:2: syntax error: mapping values are not allowed in this context";
    assert_eq!(
        read_in(directory.path(), &["", "a"]),
        ["Namespace/a@1", "Namespace/a@1", broken]
    );
    assert_eq!(read_in(directory.path(), &["README.md"]), ["Namespace/a@1"]);
    assert!(read_in(directory.path(), &["chart"])[0].starts_with("chart: this is a Helm chart"));
}

#[cfg(unix)]
#[test]
fn links_lead_to_each_file_once() {
    let directory = create_directory(&[("real/a.yaml", HEAD.as_bytes())]);
    for (target, link) in [("real", "again"), ("..", "real/loop"), ("gone", "result")] {
        std::os::unix::fs::symlink(target, directory.path().join(link)).unwrap();
    }
    assert_eq!(read_in(directory.path(), &[""]), ["Namespace/a@1"]);
}

#[test]
fn a_path_without_manifests_is_an_error() {
    let directory = create_directory(&[
        ("docs/a.yaml", b"title: x"),
        ("empty.yaml", b""),
        ("huge.yaml", b""),
    ]);
    fs::File::options()
        .write(true)
        .open(directory.path().join("huge.yaml"))
        .unwrap()
        .set_len(257 << 20)
        .unwrap();
    let found = read_in(
        directory.path(),
        &["docs", "empty.yaml", "absent", "huge.yaml"],
    );
    assert!(
        found[0].starts_with("docs: no Kubernetes manifests found"),
        "{found:?}"
    );
    assert!(
        found[1].starts_with("empty.yaml: no Kubernetes manifests found"),
        "{found:?}"
    );
    assert!(
        found[2].starts_with("absent: cannot be read: "),
        "{found:?}"
    );
    assert_eq!(
        found[3],
        "huge.yaml: cannot be read: it is larger than the limit of 256 MiB"
    );
}

#[test]
fn a_found_file_may_be_unreadable_unless_it_looks_like_a_manifest() {
    let directory = create_directory(&[
        ("half.json", br#"{"kind": "Tenant", "metadata": {}}"#),
        ("half.yaml", b"kind: Pod\nname: {{ foo }}\n"),
        (
            "play.yaml",
            b"- k8s_info:\n    kind: Pod\n    name: {{ foo }}\n",
        ),
        (
            "tasks.json",
            b"{\n// see: this\n\"tasks\": [{\"group\":{\"kind\":\"build\"}}]}",
        ),
    ]);
    let template = "a key must be text; if `{{ … }}` is a template, render the file first";
    assert_eq!(
        read_in(directory.path(), &[""]),
        [
            "half.json:1: this object has no apiVersion",
            &format!("half.yaml:2: {template}")
        ]
    );
    assert_eq!(
        read_in(directory.path(), &["play.yaml"]),
        [format!("play.yaml:3: {template}")]
    );
}

#[test]
fn an_error_before_the_type_does_not_hide_a_found_manifest() {
    let directory = create_directory(&[
        ("cut.json", br#"{"a": [1}, "apiVersion":"v1","kind":"Pod""#),
        ("fence.yaml", format!("```yaml\n{HEAD}```\n").as_bytes()),
        (
            "prose.yaml",
            b"# apiVersion: v1\nabout: the apiVersion field: a: b\n",
        ),
    ]);
    let found = read_in(directory.path(), &[""]);
    let locations: Vec<_> = found
        .iter()
        .map(|error| error.split_once(": syntax error").unwrap().0)
        .collect();
    assert_eq!(locations, ["cut.json:1", "fence.yaml:1"]);
}

#[cfg(unix)]
#[test]
fn paired_links_lead_to_each_directory_once() {
    let directory = create_directory(&[("60/a.yaml", HEAD.as_bytes())]);
    for level in 0..60 {
        let here = directory.path().join(level.to_string());
        fs::create_dir(&here).unwrap();
        for link in ["a", "b"] {
            std::os::unix::fs::symlink(format!("../{}", level + 1), here.join(link)).unwrap();
        }
    }
    assert_eq!(read_in(directory.path(), &["0"]), ["Namespace/a@1"]);
}

#[cfg(unix)]
#[test]
fn a_pipe_in_a_directory_is_reported_and_never_opened() {
    let directory = create_directory(&[("a.yaml", HEAD.as_bytes())]);
    assert!(
        std::process::Command::new("mkfifo")
            .arg(directory.path().join("b.yaml"))
            .status()
            .unwrap()
            .success()
    );
    let error = "b.yaml: cannot be read: it is a pipe, socket or device, and a folder is searched \
             only for files";
    assert_eq!(read_in(directory.path(), &[""]), ["Namespace/a@1", error]);
}

#[test]
fn invalid_utf8_is_an_error_with_its_line_unless_the_file_is_no_manifest() {
    let latin1 = [HEAD.as_bytes(), b"note: caf\xe9\n"].concat();
    let directory = create_directory(&[("a.yaml", &latin1), ("other.yaml", b"title: caf\xe9\n")]);
    assert_eq!(
        read_in(directory.path(), &[""]),
        ["a.yaml:4: the file is not valid UTF-8: save it as UTF-8"]
    );
    let error = read_document(&directory.path().join("other.yaml")).unwrap_err();
    assert_eq!(
        error.message,
        "cannot be read: line 1: the file is not valid UTF-8: save it as UTF-8"
    );
}
