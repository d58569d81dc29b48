//! `check` sums what a cluster would really run, and says what it did not count.

use super::{assert_check, environment, namespace, ten_cpus, tenant};
use crate::support::TempDirectory;

/// Each such pod gets the built-in default of 500m.
const POD: &str = "{containers: [{name: c}]}";

fn object(version: &str, kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "--- {{apiVersion: {version}, kind: {kind}, metadata: {{namespace: a, {metadata}}}, \
         spec: {spec}}}\n"
    )
}

fn replicated(version: &str, kind: &str, name: &str, replicas: u32) -> String {
    object(
        version,
        kind,
        &format!("name: {name}"),
        &format!("{{replicas: {replicas}, template: {{spec: {POD}}}}}"),
    )
}

/// These objects, from line 3 on, in an environment with room for two pods.
fn with_room_for_two(objects: &[String]) -> Vec<String> {
    [
        &[
            ten_cpus("workloadPolicy: Refuse"),
            environment("a", "limits.cpu=1"),
        ],
        objects,
    ]
    .concat()
}

#[test]
fn a_hook_needs_room_only_while_it_runs() {
    let web = replicated("apps/v1", "Deployment", "web", 2);
    let job = |annotation: &str, pods: u32| {
        let spec = format!("{{parallelism: {pods}, template: {{spec: {POD}}}}}");
        object(
            "batch/v1",
            "Job",
            &format!("name: j, annotations: {{{annotation}}}"),
            &spec,
        )
    };
    for (annotation, pods, code, finding) in [
        ("helm.sh/hook: pre-install", 2, 0, None),
        (
            "helm.sh/hook: pre-install",
            3,
            1,
            Some("4: error: job/j: Job \"j\" does not fit"),
        ),
        (
            "helm.sh/hook: 'pre-install, pre-upgrade'",
            1,
            0,
            Some("4: warning: job/j: Job \"j\" does not fit"),
        ),
        (
            "helm.sh/hook: post-install",
            1,
            1,
            Some("4: error: job/j: Job \"j\" does not fit"),
        ),
        (
            "helm.sh/hook: pre-delete",
            1,
            0,
            Some("4: warning: job/j: Job \"j\" does not fit"),
        ),
        (
            "argocd.argoproj.io/hook: PreSync",
            1,
            0,
            Some("4: warning: job/j: Job \"j\" does not fit"),
        ),
        ("argocd.argoproj.io/hook: Skip", 9, 0, None),
        (
            "argocd.argoproj.io/hook: Sync",
            1,
            1,
            Some("3: error: deployment/web: Deployment \"web\" does not fit"),
        ),
    ] {
        assert_check(
            &with_room_for_two(&[web.clone(), job(annotation, pods)]),
            code,
            finding.as_slice(),
        );
    }
    let test = object(
        "v1",
        "Pod",
        "name: smoke, annotations: {helm.sh/hook: test}",
        POD,
    );
    assert_check(
        &with_room_for_two(&[web, test]),
        0,
        &["4: warning: pod/smoke: it does not fit"],
    );
}

#[test]
fn a_custom_kind_is_counted_or_warned_of_or_noted() {
    for (version, kind) in [
        ("argoproj.io/v1alpha1", "Rollout"),
        ("apps.openshift.io/v1", "DeploymentConfig"),
    ] {
        let finding = format!(
            "3: error: {}/web: {kind} \"web\" does not fit",
            kind.to_lowercase()
        );
        assert_check(
            &with_room_for_two(&[replicated(version, kind, "web", 3)]),
            1,
            &[&finding],
        );
        assert_check(
            &with_room_for_two(&[replicated(version, kind, "web", 2)]),
            0,
            &[],
        );
    }
    for spec in [
        &format!("{{jobs: [{{template: {{spec: {POD}}}}}]}}"),
        "{instances: 3}",
        "{db: {resources: {limits: {cpu: 9}}}}",
    ] {
        let unknown = object("example.org/v1", "Thing", "name: x", spec);
        assert_check(
            &with_room_for_two(&[unknown]),
            0,
            &["3: warning: thing/x: it seems to make pods, which were not counted"],
        );
    }

    let folder = TempDirectory::new();
    folder.write(
        "f.yaml",
        with_room_for_two(&[object(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "name: x",
            "{}",
        )])
        .concat(),
    );
    let outcome = folder.allot("check --strict -f f.yaml");
    assert_eq!(
        (outcome.code, outcome.stderr.trim()),
        (
            0,
            "note: any pods that these kinds make were not counted: HelmRelease"
        )
    );
}

#[test]
fn autoscalers_and_daemon_sets_count() {
    let scaler = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "name: web",
        "{minReplicas: 3, scaleTargetRef: {kind: Deployment, name: web}}",
    );
    let web = replicated("apps/v1", "Deployment", "web", 1);
    assert_check(
        &with_room_for_two(&[web.clone(), scaler]),
        1,
        &[
            "3: error: deployment/web: Deployment \"web\" does not fit",
            "4: warning: horizontalpodautoscaler/web: HorizontalPodAutoscaler \"web\" cannot scale \
             Deployment \"web\" to its minReplicas of 3: limits.cpu needs 1500m more, 1 left of 1.",
        ],
    );
    let up_to = |most: u32| {
        let spec =
            format!("{{maxReplicas: {most}, scaleTargetRef: {{kind: Deployment, name: web}}}}");
        let scaler = object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "name: web",
            &spec,
        );
        with_room_for_two(&[web.clone(), scaler])
    };
    assert_check(&up_to(2), 0, &[]);
    assert_check(
        &up_to(5),
        0,
        &[
            "4: warning: horizontalpodautoscaler/web: HorizontalPodAutoscaler \"web\" cannot scale \
             Deployment \"web\" to its maxReplicas of 5: limits.cpu needs 2500m more, 1 left of 1. 2 \
             replicas would fit. To ask for more: allot set namespace a limits.cpu=2500m --overwrite",
        ],
    );

    let agent = |name: &str| {
        object(
            "apps/v1",
            "DaemonSet",
            &format!("name: {name}"),
            &format!("{{template: {{spec: {POD}}}}}"),
        )
    };
    assert_check(
        &with_room_for_two(&[web, agent("logs"), agent("traces")]),
        0,
        &["5: warning: daemonset/traces: DaemonSet"],
    );
}

#[test]
fn a_node_that_only_sets_labels_says_nothing_of_capacity() {
    let node = |rest: &str| {
        format!(
            "--- {{apiVersion: v1, kind: Node, metadata: {{name: n1, labels: {{a: b}}}}, {rest}}}\n"
        )
    };
    let budget = tenant("t", "budget: {limits.cpu: 8}");
    assert_check(&[budget.clone(), node("")], 0, &[]);
    assert_check(
        &[budget, node(""), node("status: {allocatable: {cpu: 8}}")],
        0,
        &[],
    );
}

#[test]
fn a_label_that_no_tenant_could_have_is_an_error() {
    for label in ["Shop", "my_team", "''"] {
        let labelled = namespace("a", &format!("labels: {{allot.dev/tenant: {label}}}"));
        assert_check(
            &[labelled],
            1,
            &["1: error: namespace/a: allot.dev/tenant: \""],
        );
    }
}
