//! `allot report -f`. How the page looks in a browser is for `tests/report/run`.

use crate::support::TempDirectory;

const TEAM: &str = "\
{apiVersion: allot.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {budget: {limits.cpu: 10}, shortagePolicy: Wait}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop-a, labels: {allot.dev/tenant: shop}, annotations: {allot.dev/quota: limits.cpu=4}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop-b, labels: {allot.dev/tenant: shop}, annotations: {allot.dev/quota: limits.cpu=70}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: allot, namespace: shop-a}, status: {used: {limits.cpu: 1500m}}}
";

#[test]
fn the_page_has_the_figures_and_what_waits() {
    let folder = TempDirectory::new();
    assert_eq!(
        folder
            .allot_with_stdin("report -f - --output page.html", TEAM)
            .succeeds(),
        ""
    );
    let page = std::fs::read_to_string(folder.path().join("page.html")).unwrap();
    for part in [
        "<b>1.5</b> used",
        "<b>4</b> granted",
        "<b>10</b> budget",
        "<b>2.5</b>",
        "Waiting",
        "needs 70 more",
    ] {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
    assert!(
        !["://", "src=", "href=", "url(", "<script"]
            .iter()
            .any(|link| page.contains(link)),
        "{page}"
    );
}

#[test]
fn names_and_reasons_stay_text() {
    let marked = TEAM
        .replace("limits.cpu=70", "'<u>=1'")
        .replace("shop-a", "'<u>a'")
        .replace("tenant: shop}", "tenant: '<u>t'}");
    let folder = TempDirectory::new();
    folder.write(
        "<u>.yaml",
        format!(
            "{TEAM}---\n{}",
            marked
                .replace("name: shop}", "name: '<u>t'}")
                .replace("shop-b", "b")
        ),
    );
    let page = folder.allot("report -f <u>.yaml --output -").succeeds();
    assert!(
        page.contains("&#60;u&#62;=1") || page.contains("&#60;u&#62;t"),
        "{page}"
    );
    assert!(!page.contains("<u>"), "{page}");
}

#[test]
fn files_that_cannot_be_read_give_no_page() {
    let folder = TempDirectory::new();
    folder.write("repo/team.yaml", TEAM);
    folder.write("repo/broken.yaml", "apiVersion: v1\nkind: a: b\n");
    folder.write("docs/README.md", "");
    folder
        .allot("report -f repo --output page.html")
        .fails(1, "repo/broken.yaml:2: syntax error");
    folder
        .allot("report -f docs --output page.html")
        .fails(1, "docs: no Kubernetes manifests found");
    assert!(!folder.path().join("page.html").exists());
    folder
        .allot("report -f repo/team.yaml --output absent/page.html")
        .fails(1, "cannot write absent/page.html");
}

#[test]
fn the_page_has_every_override_and_hold() {
    let more = r#"---
apiVersion: allot.dev/v1
kind: Tenant
metadata: {name: armed, annotations: {allot.dev/override: "cut\u202eback"}}
status:
  override: {reason: "cut\u202eback", expirationTime: "2999-01-01T00:00:00Z"}
  holds: [{name: late, amounts: {limits.cpu: 3}, expirationTime: "2999-01-02T00:00:00Z"}]
---
apiVersion: allot.dev/v1
kind: Tenant
metadata: {name: "forgot\u202eten", annotations: {allot.dev/override: old}}
status: {override: {reason: old, expirationTime: "2001-01-01T00:00:00Z"}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: allot, namespace: shop-a, annotations: {allot.dev/override: outage}}}
"#;
    let page = TempDirectory::new()
        .allot_with_stdin("report -f - --output -", &format!("{TEAM}{more}"))
        .succeeds();
    for part in [
        r"cut\u{202e}back",
        "armed until 2999-01-01T00:00:00Z",
        "expired at 2001-01-01T00:00:00Z",
        "a request for namespace late holds limits.cpu=3 until 2999-01-02T00:00:00Z",
        "the LimitRange has an override (&#34;outage&#34;)",
    ] {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
    assert!(!page.contains('\u{202e}'), "{page}");
}

#[test]
fn a_childs_gpus_are_shown_once_under_its_parent() {
    let research = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/manifests/examples/company/research.yaml"
    );
    let page = TempDirectory::new()
        .allot(&format!("report -f {research} -o -"))
        .succeeds();
    assert!(page.contains(r#"padding-left:14px">vision"#), "{page}");
    assert!(
        page.contains("requests.nvidia.com/gpu") && !page.contains("limits.nvidia.com/gpu"),
        "{page}"
    );
}
