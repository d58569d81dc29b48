use std::{net::TcpListener, process::Command};

use serde_json::{Value, json};

use super::{admin, ask, ask_for, configured, environment, pod, quota, tenant, use_cpu};
use crate::harness::{Cluster, Process, free_port, wait_until, wait_until_eq};

#[test]
fn quota_moves_in_a_full_tenant_but_not_what_is_in_use() {
    tenant("move-a", "{budget: {limits.cpu: 8, limits.memory: 8Gi}}");
    environment("move-a", "move-a1", "limits.cpu=6,limits.memory=4Gi");
    environment("move-a", "move-a2", "limits.cpu=2,limits.memory=4Gi");
    use_cpu("move-a1", "3");
    let shift = |what: &str| admin().allot(&format!("move {what} --from move-a1 --to move-a2"));

    shift("limits.cpu=4")
        .fails("nothing was moved: move-a1 uses 3 of its 6 limits.cpu, so only 3 is idle");
    shift("limits.cpu=7").fails("move-a1 has only 6 limits.cpu");
    shift("limits.ephemeral-storage=1Gi")
        .fails("move-a1 has no quota for limits.ephemeral-storage");
    assert!(
        shift("limits.cpu=3 --dry-run")
            .ok()
            .ends_with("move-a2 limits.cpu 2 -> 5 (dry run)\n")
    );
    assert_eq!(ask("move-a1"), "limits.cpu=6,limits.memory=4Gi");

    assert_eq!(
        shift("limits.cpu=3 limits.memory=1Gi").ok(),
        "namespace/move-a1 limits.cpu 6 -> 3, limits.memory 4Gi -> 3Gi\n\
         namespace/move-a2 limits.cpu 2 -> 5, limits.memory 4Gi -> 5Gi\n"
    );
    configured("move-a2");
    assert_eq!(
        ["move-a1", "move-a2"].map(|name| quota(name)["hard"]["limits.cpu"].take()),
        ["3", "5"]
    );

    tenant("move-a-other", "{}");
    environment("move-a-other", "move-a3", "");
    admin()
        .allot("move pods=1 --from move-a1 --to move-a3")
        .fails("quota moves only within one tenant");
}

#[test]
fn a_move_whose_second_step_would_be_refused_does_not_begin() {
    tenant(
        "move-b",
        "{budget: {limits.cpu: 8}, defaults: {quota: {limits.cpu: 4}, max: {limits.cpu: 5}}}",
    );
    environment("move-b", "move-b1", "pods=9");
    environment("move-b", "move-b2", "");
    let shift = |flags| {
        admin().allot(&format!(
            "move limits.cpu=2 --from move-b1 --to move-b2 {flags}"
        ))
    };
    for flags in ["", "--dry-run", "--dry-run=server"] {
        shift(flags).fails(
            "nothing was moved: move-b2 cannot be raised: limits.cpu=6 (the ask) is above \
                 the max of 5",
        );
    }
    assert!(
        shift("--dry-run=client")
            .ok()
            .ends_with("4 -> 6 (dry run)\n")
    );
    assert_eq!([ask("move-b1"), ask("move-b2")], ["pods=9", ""]);
}

#[test]
fn what_adopted_pods_need_at_their_restart_is_not_idle() {
    tenant("move-d", "{budget: {limits.cpu: 8, limits.memory: 8Gi}}");
    environment("move-d", "move-d2", "");
    admin()
        .create("{apiVersion: v1, kind: Namespace, metadata: {name: move-d1}}")
        .ok();
    pod("move-d1", "bare", "{}");
    admin()
        .allot("adopt move-d1 --tenant move-d --headroom 100% --force")
        .ok();
    configured("move-d1");
    admin()
        .allot("move limits.cpu=600m --from move-d1 --to move-d2")
        .fails(
            "move-d1 uses 500m of its 1 limits.cpu once its pods restart with the defaults, \
                 so only 500m is idle",
        );
    admin()
        .allot("move limits.cpu=500m --from move-d1 --to move-d2")
        .ok();
}

#[test]
fn nothing_moves_from_or_past_an_environment_that_waits() {
    tenant("move-e", "{budget: {limits.cpu: 8}, shortagePolicy: Wait}");
    environment("move-e", "move-e1", "limits.cpu=4");
    environment("move-e", "move-e2", "limits.cpu=4");
    ask_for("move-e", "move-e3", "limits.cpu=2");
    wait_until_eq("Waiting", || {
        admin().get("tenants/move-e").ok()["status"]["unready"][0]["state"].clone()
    });
    let shift = |from| admin().allot(&format!("move limits.cpu=1 --from {from} --to move-e2"));

    // A replica that lags can take the entry out of the status again for a moment, and a dry run
    // can be repeated.
    let passes_the_queue =
        || admin().allot("move limits.cpu=2 --from move-e1 --to move-e2 --dry-run");
    wait_until("it is refused", || {
        Some(passes_the_queue()).filter(|output| output.code != 0)
    })
    .fails("nothing was moved: move-e3 waits for room, and would get this first");
    shift("move-e3").fails("nothing was moved: move-e3 does not have its grant yet");
    // Too little to be of use to the one that waits.
    shift("move-e1").ok();
    wait_until_eq("5", || quota("move-e2")["hard"]["limits.cpu"].take());
}

fn registration(kind: &str, name: &str, (field, value): (&str, Value)) {
    let api_version = "admissionregistration.k8s.io/v1";
    admin().create(
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, field: value})
    ).ok();
}

/// What tells when someone else's rule has come into force.
const PROBE: &str = "{metadata: {annotations: {allot.dev/quota: limits.cpu=1}}}";

/// CEL: the request is a real one, or the probe.
const NO_DRY_RUN: &str =
    "!request.dryRun || object.metadata.annotations['allot.dev/quota'] == 'limits.cpu=1'";

#[test]
fn an_interrupted_move_goes_on_and_is_undone_when_its_second_step_fails() {
    tenant(
        "move-f",
        "{budget: {limits.cpu: 8}, defaults: {quota: {limits.cpu: 4}}}",
    );
    environment("move-f", "move-f1", "pods=9");
    environment("move-f", "move-f2", "pods=9");
    // Someone else's webhook, which holds the second step for as long as this test likes.
    let address = format!("127.0.0.1:{}", free_port());
    let webhook = json!({
        "name": "slow.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{address}")},
        "rules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"],
            "resources": ["namespaces"]
        }],
        "objectSelector": {"matchLabels": {"kubernetes.io/metadata.name": "move-f2"}},
        "matchConditions": [{"name": "real", "expression": NO_DRY_RUN}],
    });
    registration(
        "ValidatingWebhookConfiguration",
        "move-f",
        ("webhooks", json!([webhook])),
    );
    wait_until("it is called", || {
        admin()
            .dry_run()
            .patch("namespaces/move-f2", PROBE)
            .try_refused(500, "slow.example")
    });
    let slow = TcpListener::bind(address).unwrap();
    slow.set_nonblocking(true).unwrap();

    let mut command = Command::new(env!("CARGO_BIN_EXE_allot"));
    command
        .args("move limits.cpu=2 --from move-f1 --to move-f2 --kubeconfig".split(' '))
        .arg(admin().kubeconfig());
    let mut process = Process::spawn(&mut command, Cluster::shared().log_file("move-f"));
    let call = wait_until("the second step is under way", || slow.accept().ok());
    process.signal("INT");
    wait_until("the interrupt is heard", || {
        process
            .log()
            .contains("Finishing, so as not to leave it half done")
    });
    drop((slow, call));

    let (code, log) = (process.wait().code(), process.log());
    assert!(
        log.contains("move-f2 could not be raised: ") && log.contains("slow.example.com"),
        "{log}"
    );
    assert!(
        code == Some(1) && log.contains("move-f1 was put back as it was, and move-f2 is unchanged"),
        "{log}"
    );
    assert_eq!([ask("move-f1"), ask("move-f2")], ["pods=9", "pods=9"]);
}

#[test]
fn what_cannot_be_undone_is_spelled_out() {
    tenant("move-c", "{budget: {limits.cpu: 8}}");
    environment("move-c", "move-c1", "limits.cpu=4");
    environment("move-c", "move-c2", "limits.cpu=4");
    // Someone else's policy, under which these two asks may change only to this.
    let rule = "object.metadata.annotations['allot.dev/quota'] in \
                ['limits.cpu=3', string(oldObject.metadata.annotations['allot.dev/quota'])]";
    let matched = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["namespaces"],
                         "resourceNames": ["move-c1", "move-c2"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [matched]},
        "matchConditions": [{"name": "real", "expression": NO_DRY_RUN}],
        "validations": [{"expression": rule, "message": "frozen"}],
    });
    registration("ValidatingAdmissionPolicy", "move-c", ("spec", policy));
    let binding = json!({"policyName": "move-c", "validationActions": ["Deny"]});
    registration(
        "ValidatingAdmissionPolicyBinding",
        "move-c",
        ("spec", binding),
    );
    wait_until("the policy applies", || {
        admin()
            .dry_run()
            .patch("namespaces/move-c2", PROBE)
            .try_refused(422, "frozen")
    });

    admin()
        .allot("move limits.cpu=1 --from move-c1 --to move-c2")
        .fails(
            "move-c1 is still lowered (limits.cpu 4 -> 3), and move-c2 is unchanged. \
         To restore it: allot set namespace move-c1 limits.cpu=4 --overwrite",
        );
    assert_eq!(
        [ask("move-c1"), ask("move-c2")],
        ["limits.cpu=3", "limits.cpu=4"]
    );
}

#[test]
fn nothing_moves_that_would_free_no_room() {
    tenant("move-h", "{budget: {limits.cpu: 10}, shortagePolicy: Warn}");
    environment("move-h", "move-h1", "limits.cpu=6");
    environment("move-h", "move-h2", "limits.cpu=6");
    admin()
        .patch(
            "tenants/move-h",
            json!({"spec": {"shortagePolicy": "Wait"}}),
        )
        .ok();
    let shift =
        || admin().allot("move limits.cpu=1 --from namespace/move-h1 --to move-h2 --dry-run");
    shift().fails("nothing was moved: tenant \"move-h\" is overdrawn by limits.cpu=2");

    admin()
        .patch(
            "tenants/move-h",
            json!({"spec": {"budget": {"limits.cpu": 12}}}),
        )
        .ok();
    let glass = json!({"metadata": {"annotations": {"allot.dev/override": "outage"}}});
    admin()
        .patch("namespaces/move-h1/resourcequotas/allot", glass)
        .ok();
    shift().fails("nothing was moved: the quota of move-h1 is overridden");
    admin()
        .allot("move limits.cpu=1 --from move-h2 --to move-h1")
        .fails("the quota of move-h1 is overridden");
}
