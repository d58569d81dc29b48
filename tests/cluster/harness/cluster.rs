//! A control plane with the chart installed, and real replicas that run as the chart's
//! ServiceAccount.

use std::{
    ops::Deref,
    path::PathBuf,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::{ControlPlane, Replica, proxy::Proxy, wait_until};

/// Where the chart is installed.
pub const NAMESPACE: &str = "allot-system";

/// A cluster with Allotment. It dereferences to its [`ControlPlane`].
pub struct Cluster {
    replicas: Mutex<Vec<Replica>>,
    started: AtomicUsize,
    proxy: Proxy,
    setup: Builder,
    plane: ControlPlane,
}

/// How a private cluster differs from the usual one.
#[derive(Default)]
pub struct Builder {
    helm: String,
    serve: Vec<String>,
    api_server: Vec<String>,
    /// A checkout of another release, with its debug build.
    release: Mutex<Option<PathBuf>>,
}

impl Builder {
    /// More flags for `helm install`, such as `--set requireTenant=Refuse`.
    pub fn helm_flags(self, flags: &str) -> Self {
        Self {
            helm: flags.to_owned(),
            ..self
        }
    }

    /// One more flag for `allot serve`.
    pub fn serve_flag(mut self, flag: impl Into<String>) -> Self {
        self.serve.push(flag.into());
        self
    }

    /// One more flag for kube-apiserver.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.api_server.push(flag.into());
        self
    }

    /// Installs and runs another release.
    pub fn release(self, checkout: PathBuf) -> Self {
        Self {
            release: Mutex::new(Some(checkout)),
            ..self
        }
    }

    pub fn start(self, replicas: usize) -> Cluster {
        let plane = ControlPlane::private(&self.api_server);
        self.start_on(plane, replicas)
    }

    /// Installs into a control plane that the test has prepared.
    pub fn start_on(self, plane: ControlPlane, replicas: usize) -> Cluster {
        let (proxy, started) = (Proxy::start(), AtomicUsize::new(0));
        let cluster = Cluster {
            replicas: Mutex::default(),
            started,
            proxy,
            setup: self,
            plane,
        };
        cluster.install("");
        cluster.start_replicas(replicas);
        cluster
    }
}

impl Cluster {
    /// The cluster that tests share, with two replicas. Leave its install, its Nodes and the pool
    /// `default` alone.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> =
            LazyLock::new(|| Cluster::builder().start_on(ControlPlane::named("shared", &[]), 2));
        &SHARED
    }

    /// Starts one for this test alone, which takes some seconds.
    pub fn private(replicas: usize) -> Self {
        Self::builder().start(replicas)
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Installs or upgrades the chart, with more flags for helm.
    pub fn install(&self, flags: &str) {
        let chart = self
            .setup
            .release
            .lock()
            .clone()
            .unwrap_or_default()
            .join("manifests/chart");
        let release = format!(
            "allot {} --namespace {NAMESPACE} --create-namespace",
            chart.display()
        );
        // On a busy machine, a webhook that fails open would turn a slow answer into a wrong one.
        let patient = "--set webhook.workloadTimeoutSeconds=30";
        let values = format!(
            "--set webhook.url=https://{} {patient} {}",
            self.proxy.address, self.setup.helm
        );
        self.admin()
            .helm(&format!("upgrade --install {release} {values} {flags}"))
            .ok();
    }

    /// Upgrades to this release's chart. Replicas that start from now on are of this release.
    pub fn install_current_release(&self) {
        *self.setup.release.lock() = None;
        self.install("");
    }

    /// Starts more replicas at once, and waits until the API server calls the webhooks.
    pub fn start_replicas(&self, count: usize) {
        self.start_replicas_with(count, &self.setup.serve);
    }

    /// [`Self::start_replicas`], with other flags than the builder's.
    pub fn start_replicas_with(&self, count: usize, flags: &[String]) {
        let account = self.service_account(NAMESPACE, "allot");
        let spawn = |_| {
            let log = self.log_file(&format!(
                "allot-{}",
                self.started.fetch_add(1, Ordering::Relaxed)
            ));
            let checkout = self.setup.release.lock().clone();
            let program = checkout.map(|it| it.join("target/debug/allot"));
            Replica::spawn(
                program.as_deref(),
                account.kubeconfig(),
                &self.admin_token,
                flags,
                log,
            )
        };
        for mut replica in (0..count).map(spawn).collect::<Vec<_>>() {
            replica.wait_until_ready();
            self.proxy.backends.lock().push(replica.address);
            self.replicas().push(replica);
        }
        if self.replicas().is_empty() {
            wait_until("the webhooks are in force", || {
                self.probe()
                    .err()
                    .filter(|why| why.contains("failed calling"))
            });
        } else {
            wait_until("the webhooks answer", || self.probe());
        }
    }

    /// Makes the API server's calls arrive from this loopback address, on new connections.
    pub fn call_webhooks_from(&self, address: &str) {
        self.proxy.call_from(address.parse().unwrap());
    }

    /// Removes the replicas from the stand-in for the Service, and closes its connections.
    pub fn disconnect_replicas(&self) {
        self.proxy.backends.lock().clear();
        self.call_webhooks_from("127.0.0.1");
    }

    /// Sends one dry run through both webhooks, and says why if they did not answer it.
    pub fn probe(&self) -> Result<(), String> {
        let metadata = json!({"name": "probe", "labels": {"allot.dev/tenant": "probe"}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let admitted = self.admin().dry_run().create(namespace).try_ok()?;
        let mutated = admitted["metadata"]["labels"]["allot.dev/pending"] == "new";
        mutated
            .then_some(())
            .ok_or_else(|| format!("not mutated: {admitted}"))
    }

    /// The running replicas, oldest first.
    pub fn replicas(&self) -> MutexGuard<'_, Vec<Replica>> {
        self.replicas.lock()
    }

    /// Kills the oldest replica with SIGKILL.
    pub fn kill_replica(&self) {
        let replica = self.replicas().remove(0);
        self.proxy
            .backends
            .lock()
            .retain(|address| *address != replica.address);
    }

    /// Stops the oldest replica as Kubernetes would: it gets SIGTERM, and leaves the Service a
    /// moment later.
    pub fn stop_replica(&self) {
        let mut replica = self.replicas().remove(0);
        replica.process.signal("TERM");
        self.proxy
            .backends
            .lock()
            .retain(|address| *address != replica.address);
        let status = replica.process.wait();
        assert!(
            status.success(),
            "the replica ended with {status}:\n{}",
            replica.process.log()
        );
    }

    /// A metric summed over the running replicas: see [`Replica::metric`].
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        self.replicas()
            .iter()
            .map(|replica| replica.metric(name, labels))
            .sum()
    }
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}
