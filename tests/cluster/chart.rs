//! What the chart renders, and what the API server makes of it.

use std::{env, fs, process::Command};

use allotment::manifest;
use serde_json::{Value, json};

use crate::harness::{Cluster, ControlPlane, Output, User, repository, run, tool, wait_until};

const HEADER: &str = concat!(
    "# Rendered from manifests/install-header.yaml and manifests/chart by \
     `UPDATE=1 tests/run --test cluster install_yaml`. Do not edit.\n",
    include_str!("../../manifests/install-header.yaml")
);

fn template(flags: &str) -> Output {
    let mut helm = tool("helm");
    helm.args(["template", "allot", "--namespace", "allot-system"])
        .arg(repository("manifests/chart"));
    run(helm.args(flags.split_whitespace()), "")
}

/// The objects in a YAML stream, in an order that does not depend on helm's version.
fn objects(yaml: &str) -> Vec<Value> {
    let parsed = manifest::parse("rendered", yaml);
    assert!(parsed.errors.is_empty(), "{:?}", parsed.errors);
    let mut objects: Vec<_> = parsed
        .objects
        .into_iter()
        .map(|object| object.value)
        .collect();
    objects.sort_by_key(|object| {
        (
            object["kind"].to_string(),
            object["metadata"]["name"].to_string(),
        )
    });
    objects
}

/// The first rendered object of a kind.
pub fn rendered(kind: &str, flags: &str) -> Option<Value> {
    objects(&template(flags).ok())
        .into_iter()
        .find(|object| object["kind"] == kind)
}

#[test]
fn install_yaml_is_what_the_chart_renders() {
    let (path, fresh) = (
        repository("manifests/install.yaml"),
        format!("{HEADER}{}", template("").ok()),
    );
    if env::var_os("UPDATE").is_some() {
        fs::write(&path, &fresh).unwrap();
    }
    let same = objects(&fs::read_to_string(path).unwrap()) == objects(&fresh);
    assert!(
        same,
        "manifests/install.yaml is stale: run `UPDATE=1 tests/run --test cluster install_yaml`"
    );
}

#[test]
fn the_chart_is_of_this_version_and_the_manual_has_every_value() {
    let read = |path| fs::read_to_string(repository(path)).unwrap();
    let chart: Value = serde_saphyr::from_str(&read("manifests/chart/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));

    let schema: Value = serde_json::from_str(&read("manifests/chart/values.schema.json")).unwrap();
    let (manual, mut pending) = (read("docs/chart.md"), vec![(String::new(), &schema)]);
    while let Some((path, schema)) = pending.pop() {
        match schema["properties"].as_object() {
            _ if path == ".global"
                || manual.contains(&format!("| `{}` |", path.trim_start_matches('.'))) => {}
            Some(values) => pending.extend(
                values
                    .iter()
                    .map(|(name, schema)| (format!("{path}.{name}"), schema)),
            ),
            None => panic!("docs/chart.md has no row for {path}"),
        }
    }
}

#[test]
fn values_that_cannot_work_are_refused_with_the_fix() {
    for (values, words) in [
        ("replica=3", "replica"),
        ("replicas=0", "replicas"),
        ("requireTenant=Deny", "Refuse"),
        ("webhook.url=http://127.0.0.1", "url"),
        ("requireTenantExempt.names={a*b}", "names"),
        ("ownerPodSecurity=strict", "restricted"),
        ("ownerLabels={a*b}", "ownerLabels"),
        ("hostNetwork=true", "a port other than 10250"),
        ("port=8081", "port and opsPort must differ"),
        ("tls.secretName=mine", "--set-file tls.caBundle=ca.crt"),
        (
            "tls.secretName=mine,tls.caBundle=LS0tLS1CRUdJTg",
            "must be PEM certificates, not base64",
        ),
        (
            "tls.secretName=mine,tls.certManager.enabled=true",
            "leave tls.secretName and tls.caBundle empty",
        ),
        (
            "networkPolicy.enabled=true",
            "needs networkPolicy.apiServerCidrs",
        ),
        (
            "webhook.url=https://127.0.0.1,serviceMonitor.enabled=true",
            "the chart runs no pods",
        ),
    ] {
        template(&format!("--set {values}")).fails(words);
    }
}

#[test]
fn the_binary_takes_every_argument_that_the_deployment_gives_it() {
    let values = "--set \
             listenAddress=::,defaultPool=false,logLevel=debug,tls.certManager.enabled=true,tls.clientCaConfigMap=a";
    let deployment = rendered("Deployment", values).unwrap();
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .as_array()
        .unwrap();
    let mut allot = Command::new(env!("CARGO_BIN_EXE_allot"));
    allot.args(arguments.iter().map(|argument| argument.as_str().unwrap()));
    // It gets as far as looking for a cluster.
    run(
        allot.env_clear().arg("--kubeconfig=/no/such/kubeconfig"),
        "",
    )
    .fails("/no/such/kubeconfig");
}

#[test]
fn mounted_certificates_take_away_the_rights_to_secrets_and_webhooks() {
    let rights = |flags| {
        (
            rendered("Role", flags).is_some(),
            rendered("ClusterRole", flags)
                .unwrap()
                .to_string()
                .contains("webhook"),
        )
    };
    assert_eq!(rights(""), (true, true));
    assert_eq!(rights("--set tls.certManager.enabled=true"), (false, false));

    let certificate = rendered("Certificate", "--set tls.certManager.enabled=true").unwrap();
    assert_eq!(
        certificate["spec"]["dnsNames"],
        json!(["allot.allot-system.svc"])
    );
    let deployment = rendered("Deployment", "--set tls.certManager.enabled=true").unwrap();
    assert_eq!(
        deployment["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"],
        certificate["spec"]["secretName"]
    );
}

#[test]
fn install_yaml_makes_restricted_pods_and_every_option_is_valid() {
    let plane = ControlPlane::private(&[]);
    let admin = plane.admin();
    let applied = admin.kubectl("apply --warnings-as-errors -f manifests/install.yaml");
    assert_eq!(applied.stderr, "");
    let pods = wait_until("the namespace admits both pods", || {
        admin.get("namespaces/allot-system/pods").ok()["items"]
            .as_array()
            .filter(|pods| pods.len() == 2)
            .cloned()
    });
    assert_eq!(pods[0]["spec"]["priority"], 1_000_000_000);
    assert_eq!(admin.kubectl("diff -f manifests/install.yaml").ok(), "");

    for values in [
        "hostNetwork=true,port=8443,priorityClassName=mine,nodeSelector.role=system,tolerations[0].operator=Exists",
        "networkPolicy.enabled=true,networkPolicy.apiServerCidrs={10.0.0.0/28},networkPolicy.metricsFrom[0].podSelector.matchLabels.a=b",
        "tls.clientCaConfigMap=clients,podLabels.a=b,podAnnotations.a=b,imagePullSecrets[0].name=a,dashboard.enabled=true",
    ] {
        admin
            .kubectl_with(
                "apply --dry-run=server -f -",
                &template(&format!("--set {values}")).ok(),
            )
            .ok();
    }

    assert_uninstall_keeps_tenants(admin);
}

/// Runs the commands under "Uninstall" in docs/install.md.
fn assert_uninstall_keeps_tenants(admin: &User) {
    // With no replica, only an absent webhook admits a Tenant.
    admin.delete("validatingwebhookconfigurations/allot").ok();
    let tenant = "{apiVersion: allot.dev/v1, kind: Tenant, metadata: {name: kept}, spec: {}}";
    wait_until("the Tenant is stored", || admin.create(tenant).try_ok());
    admin.kubectl("apply -f manifests/install.yaml").ok();
    let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tenants.allot.dev";
    wait_until("the policy is in force", || {
        admin
            .dry_run()
            .delete(definition)
            .try_refused(403, "this CRD is kept")
    });

    for flags in ["", "--ignore-not-found"] {
        let output = admin.kubectl(&format!("delete -f manifests/install.yaml {flags}"));
        assert_eq!(
            output.stderr.matches("this CRD is kept").count(),
            3,
            "{}",
            output.stderr
        );
        for path in ["tenants/kept", "capacitypools", "loans"] {
            admin.get(path).ok();
        }
        let remaining = "get deployments,validatingwebhookconfigurations,mutatingwebhookconfigurations,\
             validatingadmissionpolicies --all-namespaces --output name";
        assert_eq!(
            admin.kubectl(remaining).ok(),
            "validatingadmissionpolicy.admissionregistration.k8s.io/allot-keep-crds\n"
        );
        // The API server reloads its policies once a second, so the repeated delete must come later.
        let deployment =
            "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: default},
            spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
            spec: {priorityClassName: allot, containers: [{name: a, image: a}]}}}}";
        wait_until("the deleted policies are out of force", || {
            admin.dry_run().create(deployment).try_ok()
        });
    }

    let manual = fs::read_to_string(repository("docs/install.md")).unwrap();
    let find_command = |prefix: &str| {
        let mut commands = manual
            .lines()
            .filter_map(|line| line.strip_prefix("    kubectl "));
        commands
            .find(|command| command.starts_with(prefix))
            .unwrap()
    };
    admin
        .kubectl(find_command("patch validatingadmissionpolicy"))
        .ok();
    wait_until("the CRD can be deleted", || {
        admin.dry_run().delete(definition).try_ok()
    });
    admin.kubectl(find_command("delete crd")).ok();
    admin.get(definition).refused(404, "not found");
}

#[test]
fn allotments_calls_do_not_queue_behind_other_service_accounts() {
    let cluster = Cluster::shared();
    let series = r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="allot",priority_level="workload-high"}"#;
    wait_until("a review has made a call at the higher level", || {
        cluster.probe().is_ok()
            && cluster
                .admin()
                .get("/metrics")
                .ok()
                .as_str()
                .unwrap()
                .contains(series)
    });
}
