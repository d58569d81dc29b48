//! The API server trusts every replica at every moment, whichever way certificates come and change.
//! And who else may call a replica, with what effect.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use crate::harness::{Cluster, repository, run, tool, wait_until, wait_until_eq};

const SECRET: &str = "namespaces/allot-system/secrets/allot-ca";
const CONFIGURATIONS: [&str; 2] = [
    "mutatingwebhookconfigurations/allot",
    "validatingwebhookconfigurations/allot",
];

fn decode(field: &Value) -> String {
    String::from_utf8(
        BASE64_STANDARD
            .decode(field.as_str().unwrap_or_default())
            .unwrap(),
    )
    .unwrap()
}

pub fn stored_ca(cluster: &Cluster) -> String {
    decode(&cluster.admin().get(SECRET).object["data"]["ca.crt"])
}

/// The `caBundle` of every webhook, without repeats.
fn bundles(cluster: &Cluster) -> Vec<String> {
    let webhooks = CONFIGURATIONS.map(|path| {
        cluster.admin().get(path).ok()["webhooks"]
            .as_array()
            .unwrap()
            .clone()
    });
    let mut bundles: Vec<_> = webhooks
        .concat()
        .iter()
        .map(|hook| decode(&hook["clientConfig"]["caBundle"]))
        .collect();
    bundles.dedup();
    bundles
}

/// The review of a namespace's creation by an admin, which nobody is creating.
pub fn forged(name: &str, tenant: &str, quota: &str) -> Value {
    let (labels, annotations) = (
        json!({"allot.dev/tenant": tenant}),
        json!({"allot.dev/quota": quota}),
    );
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "forged",
        "kind": {"group": "", "version": "v1", "kind": "Namespace"},
        "resource": {"group": "", "version": "v1", "resource": "namespaces"},
        "name": name,
        "operation": "CREATE",
        "userInfo": {"username": "admin", "groups": ["system:masters"]},
        "object": {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
    }})
}

fn all_serve_from(cluster: &Cluster, ca: &str) -> kube::Result<()> {
    let review = forged("nobody", "nobody", "pods=1");
    cluster
        .replicas()
        .iter()
        .try_for_each(|replica| replica.review(ca, "/mutate", &review).map(drop))
}

fn authority(name: &str, days_left: i64) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_after = OffsetDateTime::now_utc() + Duration::days(days_left);
    params.not_before = params.not_after - Duration::days(365);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Updates a folder as the kubelet does a Secret's volume: it swaps one symlink, which the files
/// point through.
fn mount(volume: &Path, version: &str, ca: &CertifiedIssuer<KeyPair>) {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, ca)
        .unwrap();
    fs::create_dir_all(volume.join(version)).unwrap();
    for (file, pem) in [
        ("tls.crt", certificate.pem()),
        ("tls.key", key.serialize_pem()),
    ] {
        fs::write(volume.join(version).join(file), pem).unwrap();
        if !volume.join(file).is_symlink() {
            symlink(Path::new("..data").join(file), volume.join(file)).unwrap();
        }
    }
    symlink(version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
}

#[test]
fn replicas_agree_on_one_ca_and_change_it_under_load() {
    let cluster = Cluster::private(3);
    let (admin, mut ca) = (cluster.admin(), stored_ca(&cluster));
    assert_eq!(bundles(&cluster), [ca.as_str()]);
    all_serve_from(&cluster, &ca).unwrap();

    let aged = authority("aged", 100);
    let data = |certificate: &str| {
        json!({
            "stringData": {"ca.crt": certificate, "ca.key": aged.key().serialize_pem()}
        })
    };
    cluster.under_load(|| {
        // Deleted, due for renewal, and damaged.
        for planted in [None, Some(aged.pem()), Some("damaged".to_owned())] {
            planted
                .as_ref()
                .map_or_else(
                    || admin.delete(SECRET),
                    |pem| admin.patch(SECRET, data(pem)),
                )
                .ok();
            let stale = [String::new(), ca.clone(), planted.unwrap_or_default()];
            let new = wait_until("there is a new CA", || {
                Some(stored_ca(&cluster)).filter(|ca| !stale.contains(ca))
            });
            wait_until("every replica serves from it", || {
                all_serve_from(&cluster, &new)
            });
            assert!(
                bundles(&cluster)
                    .iter()
                    .all(|bundle| bundle.contains(&ca) && bundle.contains(&new))
            );
            ca = new;
        }
    });

    for path in CONFIGURATIONS {
        wait_until("the bundles are wiped", || {
            let mut configuration = admin.get(path).ok();
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                webhook["clientConfig"]["caBundle"] = Value::Null;
            }
            admin.put(path, configuration).try_ok()
        });
    }
    wait_until_eq([ca.as_str()], || bundles(&cluster));
    wait_until("the webhooks answer again", || cluster.probe());
}

#[test]
fn a_mounted_certificate_is_swapped_under_load() {
    let (folder, old, new) = (
        tempfile::tempdir().unwrap(),
        authority("old", 300),
        authority("new", 300),
    );
    let volume = folder.path().display();
    mount(folder.path(), "..1", &old);
    fs::write(folder.path().join("bundle.crt"), old.pem() + &new.pem()).unwrap();
    let cluster = Cluster::builder()
        .helm_flags(&format!("--set-file tls.caBundle={volume}/bundle.crt"))
        .serve_flag(format!("--tls-cert={volume}/tls.crt"))
        .serve_flag(format!("--tls-key={volume}/tls.key"))
        .start(2);
    assert!(all_serve_from(&cluster, &new.pem()).is_err());

    cluster.under_load(|| {
        mount(folder.path(), "..2", &new);
        wait_until("every replica serves the new certificate", || {
            all_serve_from(&cluster, &new.pem())
        });
    });
    assert_eq!(bundles(&cluster), [old.pem() + &new.pem()]);
    cluster.admin().get(SECRET).refused(404, "not found");
}

/// The blocks of commands under a heading of `certs/README.md`.
fn recipe(heading: &str) -> Vec<String> {
    let page = fs::read_to_string(repository("certs/README.md")).unwrap();
    let section = page
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap();
    section
        .split("\n\n")
        .filter(|block| block.starts_with("    "))
        .map(str::to_owned)
        .collect()
}

#[test]
fn the_recipe_for_ones_own_certificate_fails_no_request() {
    let cluster = Cluster::private(2);
    let folder = cluster.folder().join("recipe");
    let mine = authority("mine", 300);
    mount(&folder, "..1", &mine);
    fs::write(folder.join("ca.crt"), mine.pem()).unwrap();
    symlink(repository("manifests"), folder.join("manifests")).unwrap();
    let kubectl = tool("kubectl");
    let path = format!(
        "{}:/usr/bin:/bin",
        Path::new(kubectl.get_program()).parent().unwrap().display()
    );
    let follow = |commands: &str| {
        // These replicas are no pods, so the test mounts the certificate and replaces them itself.
        let commands = commands.replace("--set tls.secretName=allot-tls", "");
        let mut shell = Command::new("sh");
        shell
            .arg("-ec")
            .arg(commands)
            .current_dir(&folder)
            .env("PATH", &path);
        run(
            shell
                .env("HOME", cluster.folder())
                .env("KUBECONFIG", cluster.admin().kubeconfig()),
            "",
        )
        .ok();
    };
    let [change_over, drop_old_ca] =
        <[String; 2]>::try_from(recipe("Your own certificate")).unwrap();
    let flags = [
        format!("--tls-cert={}/tls.crt", folder.display()),
        format!("--tls-key={}/tls.key", folder.display()),
    ];

    cluster.under_load(|| {
        follow(&change_over);
        // The load may be on old connections, which would hide a bundle that no longer has the old
        // CA.
        all_serve_from(&cluster, &stored_ca(&cluster)).unwrap();
        assert_eq!(bundles(&cluster), [stored_ca(&cluster) + &mine.pem()]);
        for _ in 0..2 {
            cluster.start_replicas_with(1, &flags);
            cluster.stop_replica();
        }
        follow(&drop_old_ca);
    });
    assert_eq!(bundles(&cluster), [mine.pem()]);
    all_serve_from(&cluster, &mine.pem()).unwrap();
    cluster.admin().get(SECRET).refused(404, "not found");
}

#[test]
fn with_a_client_ca_only_the_api_server_is_answered() {
    let (folder, clients) = (tempfile::tempdir().unwrap(), authority("clients", 300));
    let volume = folder.path().display();
    mount(folder.path(), "..1", &clients);
    let user = json!({
        "client-certificate": format!("{volume}/tls.crt"), "client-key": format!("{volume}/tls.key")
    });
    let kubeconfig =
        json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let (version, file) = ("apiserver.config.k8s.io/v1", format!("{volume}/kubeconfig"));
    let credentials = json!({
        "apiVersion": version, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": file
    });
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": credentials}));
    let admission =
        json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins});
    fs::write(&file, kubeconfig.to_string()).unwrap();
    fs::write(folder.path().join("admission.json"), admission.to_string()).unwrap();
    fs::write(folder.path().join("clients.crt"), clients.pem()).unwrap();

    let cluster = Cluster::builder()
        .api_server_flag(format!(
            "--admission-control-config-file={volume}/admission.json"
        ))
        .serve_flag(format!("--client-ca={volume}/clients.crt"))
        .start(1);
    cluster.probe().unwrap();
    // In TLS 1.3 the alert follows the handshake, and a client that has sent nothing yet sees only
    // a closed connection.
    wait_until("the client is told why", || {
        let refusal = format!(
            "{:?}",
            all_serve_from(&cluster, &stored_ca(&cluster)).unwrap_err()
        );
        if refusal.contains("CertificateRequired") {
            Ok(())
        } else {
            Err(refusal)
        }
    });
}

#[test]
fn a_forged_review_holds_budget_but_never_produces_a_quota() {
    let cluster = Cluster::shared();
    let (admin, ca) = (cluster.admin(), stored_ca(cluster));
    admin
        .apply(
            "{apiVersion: allot.dev/v1, kind: Tenant, metadata: {name: forged}, spec: \
                 {budget: {limits.cpu: 10}}}",
        )
        .ok();
    let real = &forged("forged-real", "forged", "limits.cpu=1")["request"]["object"];
    wait_until("the tenant funds", || admin.create(real).try_ok());

    // One for a namespace that does not exist, and one that claims more for a namespace that does.
    for name in ["forged-ghost", "forged-real"] {
        let mut review = forged(name, "forged", "limits.cpu=4");
        if let Ok(stored) = admin.get(&format!("namespaces/{name}")).try_ok() {
            review["request"]["operation"] = "UPDATE".into();
            review["request"]["oldObject"] = stored;
        }
        let mutated = cluster.replicas()[0]
            .review(&ca, "/mutate", &review)
            .unwrap();
        let patch: json_patch::Patch =
            serde_json::from_str(&decode(&mutated["response"]["patch"])).unwrap();
        json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
        let verdict = cluster.replicas()[0]
            .review(&ca, "/validate", &review)
            .unwrap();
        assert_eq!(verdict["response"]["allowed"], true, "{verdict}");
    }
    assert_eq!(
        admin.get("tenants/forged").ok()["status"]["allocated"]["limits.cpu"],
        "8"
    );

    // Once a later environment is funded, the controller has seen those holds.
    admin
        .create(&forged("forged-later", "forged", "limits.cpu=2")["request"]["object"])
        .ok();
    let cpu = |name| {
        admin
            .get(&format!("namespaces/{name}/resourcequotas/allot"))
            .object["spec"]["hard"]["limits.cpu"]
            .clone()
    };
    wait_until_eq([json!("2"), json!("1"), Value::Null], || {
        ["forged-later", "forged-real", "forged-ghost"].map(cpu)
    });
    admin
        .get("namespaces/forged-ghost")
        .refused(404, "not found");
}
