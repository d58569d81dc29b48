//! Restarts, upgrades and a reinstall fail no request that they need not, and lose nothing.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, User, repository, run, wait_until, wait_until_eq};

const QUOTA: &str = "namespaces/payments-prod/resourcequotas/allot";

/// Applies the examples, and waits until the largest is in force.
fn populate(admin: &User) {
    admin.kubectl("apply -f manifests/examples").ok();
    wait_until_eq("16", || enforced_cpu(admin, "payments-prod"));
}

fn enforced_cpu(admin: &User, namespace: &str) -> Value {
    admin
        .get(&format!("namespaces/{namespace}/resourcequotas/allot"))
        .object["status"]["hard"]["limits.cpu"]
        .clone()
}

/// The examples leave 11 CPUs: shows that 12 are refused, and that 11 are funded.
fn assert_the_ledger_holds(admin: &User) {
    let namespace = |cpu: u32| {
        let (labels, ask) = (
            json!({"allot.dev/tenant": "payments"}),
            format!("limits.cpu={cpu}"),
        );
        let metadata =
            json!({"name": "rest", "labels": labels, "annotations": {"allot.dev/quota": ask}});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    };
    wait_until("it refuses", || {
        admin
            .dry_run()
            .create(namespace(12))
            .try_refused(403, "11 left of 32")
    });
    admin.create(namespace(11)).ok();
    wait_until_eq("11", || enforced_cpu(admin, "rest"));
}

#[test]
fn a_rolling_restart_under_load_fails_no_request() {
    let cluster = Cluster::private(2);
    cluster.under_load(|| {
        for _ in 0..2 {
            cluster.start_replicas(1);
            cluster.stop_replica();
        }
    });
    assert!(cluster.metric("allot_reviews_total", &[]) > 0.0);
}

#[test]
fn replicas_recover_from_an_api_server_restart_by_themselves() {
    let cluster = Cluster::private(2);
    let admin = cluster.admin();
    populate(admin);
    cluster.restart_api_server(|| {
        assert!(
            cluster.metric("allot_ready", &[]) > 1.0,
            "both stay in the Service"
        );
    });
    assert_the_ledger_holds(admin);

    let secret = "namespaces/allot-system/secrets/allot-ca";
    admin.delete(secret).ok();
    wait_until("the certificates are kept too", || {
        admin.get(secret).try_ok()
    });
}

#[test]
fn upgrade_uninstall_and_reinstall_lose_nothing() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    populate(admin);
    let uids = || {
        ["tenants/payments", "capacitypools/default", QUOTA]
            .map(|path| admin.get(path).ok()["metadata"]["uid"].take())
    };
    let before = uids();

    // Another release of the chart, in which a CRD differs and a webhook has another name.
    let chart = cluster.folder().join("chart");
    run(
        std::process::Command::new("cp")
            .arg("-R")
            .arg(repository("manifests/chart"))
            .arg(&chart),
        "",
    )
    .ok();
    for (file, old, new) in [
        (
            "crd-tenants.yaml",
            "    plural: tenants",
            "    plural: tenants\n    shortNames: [upgraded]",
        ),
        (
            "validating-webhooks.yaml",
            "name: capacitypools.allot.dev",
            "name: pools.allot.dev",
        ),
    ] {
        let path = chart.join("templates").join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
    }
    let bundle = |name: &str| {
        let mut webhooks =
            admin.get("validatingwebhookconfigurations/allot").ok()["webhooks"].take();
        let webhook = webhooks
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .find(|webhook| webhook["name"] == name);
        webhook.map(|webhook| webhook["clientConfig"]["caBundle"].is_string())
    };
    cluster.under_load(|| {
        admin
            .helm(&format!(
                "upgrade allot {} --namespace allot-system --reuse-values",
                chart.display()
            ))
            .ok();
        let crd = admin
            .get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tenants.allot.dev")
            .ok();
        assert_eq!(crd["spec"]["names"]["shortNames"], json!(["upgraded"]));
        wait_until_eq([Some(true), None], || {
            ["pools.allot.dev", "capacitypools.allot.dev"].map(bundle)
        });
        admin.helm("rollback allot --namespace allot-system").ok();
        wait_until_eq([None, Some(true)], || {
            ["pools.allot.dev", "capacitypools.allot.dev"].map(bundle)
        });
    });

    cluster.kill_replica();
    admin.helm("uninstall allot --namespace allot-system").ok();
    assert_eq!(uids(), before);
    assert_eq!(enforced_cpu(admin, "payments-prod"), "16");
    let ask = json!({"metadata": {"annotations": {"allot.dev/quota": "pods=1"}}});
    wait_until("no webhook is left", || {
        admin
            .dry_run()
            .patch("namespaces/payments-prod", &ask)
            .try_ok()
    });
    wait_until("no guard is left", || {
        admin.dry_run().delete(QUOTA).try_ok()
    });

    cluster.install("");
    cluster.start_replicas(1);
    assert_eq!(uids(), before);
    assert_the_ledger_holds(admin);
}

#[test]
fn the_example_role_confines_a_team_lead_to_their_tenant() {
    let cluster = Cluster::private(1);
    populate(cluster.admin());
    cluster
        .admin()
        .kubectl("apply -f manifests/rbac/team-lead.yaml")
        .ok();
    cluster
        .admin()
        .apply("{apiVersion: allot.dev/v1, kind: Tenant, metadata: {name: search}, spec: {}}")
        .ok();
    let lead = cluster.admin().impersonate("lead", &["payments-leads"]);
    let namespace = |name: &str, tenant: &str| {
        json!({
            "apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": name, "labels": {"allot.dev/tenant": tenant}}
        })
    };

    wait_until("the role is in force", || {
        lead.get("tenants/payments").try_ok()
    });
    lead.kubectl_with(
        "apply -f -",
        &namespace("payments-staging", "payments").to_string(),
    )
    .ok();
    lead.kubectl("annotate namespace payments-staging allot.dev/quota=limits.cpu=3")
        .ok();
    lead.create(namespace("search-dev", "search"))
        .refused(403, "for a tenant that they own");
    lead.kubectl("label namespace payments-staging allot.dev/tenant-")
        .fails("release");
    lead.get("tenants/search").refused(403, "cannot get");
    lead.patch(
        "tenants/payments",
        json!({"spec": {"budget": {"limits.cpu": 99}}}),
    )
    .refused(403, "cannot patch");
    lead.delete("namespaces/allot-system")
        .refused(403, "cannot delete");
}
