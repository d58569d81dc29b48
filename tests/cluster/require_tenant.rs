//! `requireTenant=Refuse` lets a provider make its own namespaces, and nobody else by choosing
//! their names.

use serde_json::{Value, json};

use crate::harness::{Cluster, wait_until};

const ADVICE: &str = "create it with the label allot.dev/tenant=TENANT";

const PROVIDERS_NAMES: [&str; 8] = [
    "kube-flannel",
    "openshift",
    "openshift-monitoring",
    "gke-managed-system",
    "gmp-system",
    "amazon-cloudwatch",
    "aks-command",
    "calico-system",
];

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

#[test]
fn a_providers_name_needs_no_tenant_only_from_the_provider() {
    let cluster = Cluster::builder()
        .helm_flags("--set requireTenant=Refuse")
        .start(0);
    let admin = cluster.admin();
    for line in [
        "create clusterrole self-service --verb create --resource namespaces",
        "create clusterrolebinding self-service --clusterrole self-service --group \
         system:authenticated",
        "create clusterrole installer --verb create --resource serviceaccounts",
        "create clusterrolebinding installer --clusterrole installer --serviceaccount \
         tigera-operator:operator",
    ] {
        admin.kubectl(line).ok();
    }
    let user = |name| cluster.user(name).dry_run();
    wait_until("the policy refuses", || {
        user("alice")
            .create(namespace("stray"))
            .try_refused(403, ADVICE)
    });

    for provider in [
        admin.dry_run(),
        user("system:addon-manager"),
        user("eks:addon-manager"),
        user("system:serviceaccount:kube-system:installer"),
        user("system:serviceaccount:tigera-operator:operator"),
    ] {
        for name in PROVIDERS_NAMES {
            wait_until("the provider is admitted", || {
                provider.create(namespace(name)).try_ok()
            });
        }
        for name in ["stray", "openshifty", "my-gke-app"] {
            provider.create(namespace(name)).refused(403, ADVICE);
        }
    }

    // A tenant can give an environment a provider's name, and so have a ServiceAccount there.
    for ordinary in [
        user("alice"),
        user("system:serviceaccount:gke-mine:default"),
    ] {
        for name in PROVIDERS_NAMES {
            ordinary.create(namespace(name)).refused(403, ADVICE);
        }
    }
    let mut project = namespace("gke-mine");
    project["metadata"]["annotations"] = json!({"openshift.io/requester": "alice"});
    admin.dry_run().create(project).refused(403, ADVICE);
}
