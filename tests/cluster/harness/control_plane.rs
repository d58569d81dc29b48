//! etcd, kube-apiserver and kube-controller-manager on loopback. With no kubelet, pods are counted
//! but stay Pending.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    thread,
};

use parking_lot::Mutex;
use serde_json::json;

use super::{Process, User, free_port, process::TempDirectory, tool};

/// The controllers that act on what the tests make. The node controllers would mark made-up Nodes
/// as lost.
const CONTROLLERS: &str = "namespace,resourcequota,serviceaccount,garbagecollector,clusterrole-aggregation,deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,pvc-protection";

/// By default each of its controllers makes 20 requests a second.
const FAST: [&str; 2] = ["--kube-api-qps=500", "--kube-api-burst=1000"];

/// A running control plane, stopped when dropped.
pub struct ControlPlane {
    controller_manager: Option<Process>,
    api_server: Mutex<(Process, Command)>,
    etcd: Process,
    admin: User,
    pub admin_token: String,
    url: String,
    logs: PathBuf,
    folder: TempDirectory,
}

impl ControlPlane {
    /// The control plane without Allotment that tests share.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<ControlPlane> =
            LazyLock::new(|| ControlPlane::named("shared-bare", &[]));
        &SHARED
    }

    /// Starts one for this test alone, with more flags for its API server.
    pub fn private(api_server_flags: &[String]) -> Self {
        Self::named(
            &thread::current()
                .name()
                .unwrap_or("unnamed")
                .replace("::", "."),
            api_server_flags,
        )
    }

    pub fn named(name: &str, api_server_flags: &[String]) -> Self {
        let logs = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("logs")
            .join(name);
        let _ = fs::remove_dir_all(&logs);
        fs::create_dir_all(&logs).unwrap();
        let folder = TempDirectory::new();
        let token = write_credentials(folder.path());
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let port = free_port();

        let mut etcd = tool("etcd");
        etcd.current_dir(folder.path())
            .args([
                "--listen-client-urls",
                &etcd_url,
                "--advertise-client-urls",
                &etcd_url,
            ])
            .args([
                "--listen-peer-urls",
                &peer_url,
                "--initial-advertise-peer-urls",
                &peer_url,
            ])
            .arg(format!("--initial-cluster=default={peer_url}"));
        let etcd = Process::spawn(&mut etcd, logs.join("etcd.log"));

        let mut command = tool("kube-apiserver");
        command
            .current_dir(folder.path())
            .args([
                "--etcd-servers",
                &etcd_url,
                "--secure-port",
                &port.to_string(),
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ])
            .args([
                "--tls-cert-file=serving.crt",
                "--tls-private-key-file=serving.key",
                "--cert-dir=.",
            ])
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            .args([
                "--service-cluster-ip-range=10.96.0.0/16",
                "--service-account-issuer=https://issuer.invalid",
            ])
            .args([
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
            ])
            .args(api_server_flags);
        let api_server = Process::spawn(&mut command, logs.join("kube-apiserver.log"));

        let url = format!("https://127.0.0.1:{port}");
        let admin = User::new(write_kubeconfig(folder.path(), &url, "admin", &token));
        let api_server = Mutex::new((api_server, command));
        let mut plane = Self {
            controller_manager: None,
            api_server,
            etcd,
            admin,
            admin_token: token,
            url,
            logs,
            folder,
        };
        plane
            .api_server
            .lock()
            .0
            .wait_until(|| plane.admin.get("/readyz").is_ok());
        plane.controller_manager = Some(plane.start_controller_manager(&FAST));
        plane
    }

    /// The same, with a controller manager that makes no more requests than it does by default.
    pub fn at_default_rate(mut self) -> Self {
        self.controller_manager = None;
        self.controller_manager = Some(self.start_controller_manager(&[]));
        self
    }

    fn start_controller_manager(&self, flags: &[&str]) -> Process {
        let mut command = tool("kube-controller-manager");
        command
            .arg("--kubeconfig")
            .arg(self.admin.kubeconfig())
            .args(["--secure-port=0", "--leader-elect=false"])
            .args(flags)
            // Webhooks and policies see these identities when a namespace is deleted.
            .args([
                "--use-service-account-credentials",
                "--controllers",
                CONTROLLERS,
            ]);
        let mut process = Process::spawn(&mut command, self.log_file("kube-controller-manager"));
        process.wait_until(|| {
            self.admin
                .get("namespaces/default/serviceaccounts/default")
                .is_ok()
        });
        process
    }

    /// A member of `system:masters`.
    pub fn admin(&self) -> &User {
        &self.admin
    }

    /// Someone who may do only what the test grants them through RBAC.
    pub fn user(&self, name: &str) -> User {
        self.admin.impersonate(name, &[])
    }

    /// A ServiceAccount, with a real token.
    pub fn service_account(&self, namespace: &str, name: &str) -> User {
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let reply = self
            .admin
            .post(
                &format!("namespaces/{namespace}/serviceaccounts/{name}/token"),
                request,
            )
            .ok();
        let token = reply["status"]["token"].as_str().unwrap();
        User::new(write_kubeconfig(
            self.folder(),
            &self.url,
            &format!("{namespace}.{name}"),
            token,
        ))
    }

    /// 34 for Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        self.admin.get("/version").ok()["gitVersion"]
            .as_str()
            .unwrap()
            .split('.')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    }

    /// For `signal("STOP")` and `signal("CONT")`.
    pub fn etcd(&self) -> &Process {
        &self.etcd
    }

    /// Kills the API server, runs `meanwhile`, and waits until a new one is ready.
    pub fn restart_api_server(&self, meanwhile: impl FnOnce()) {
        let (process, command) = &mut *self.api_server.lock();
        process.kill();
        meanwhile();
        *process = Process::spawn(command, self.log_file("kube-apiserver"));
        process.wait_until(|| self.admin.get("/readyz").is_ok());
    }

    /// A folder for the test's files, removed with the control plane.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where the process of this name logs.
    pub fn log_file(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }
}

/// Writes the API server's keys, and returns the admin's token.
fn write_credentials(folder: &Path) -> String {
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let accounts = rcgen::KeyPair::generate().unwrap();
    let token = format!("{:032x}", fastrand::u128(..));
    for (file, content) in [
        ("serving.crt", serving.cert.pem()),
        ("serving.key", serving.signing_key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        (
            "tokens.csv",
            format!("{token},admin,admin,system:masters\n"),
        ),
    ] {
        fs::write(folder.join(file), content).unwrap();
    }
    token
}

fn write_kubeconfig(folder: &Path, url: &str, user: &str, token: &str) -> PathBuf {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{
            "name": "test",
            "cluster": {"server": url, "certificate-authority": folder.join("serving.crt")}
        }],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        "current-context": "test",
    });
    let path = folder.join(format!("{user}.kubeconfig"));
    fs::write(&path, config.to_string()).unwrap();
    path
}
