//! A cluster to measure, and the instruments: the API server's counters, the replicas' metrics, and
//! /proc.

use std::{
    fs,
    ops::{Deref, Range},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    harness::{
        Cluster, ControlPlane, NAMESPACE, Process, Replica, User, http_get, sum_of, wait_until,
    },
    objects,
};

/// Longer than the controller puts off any work: `status.used` waits 5 s.
pub const QUIET: Duration = Duration::from_secs(7);

/// Requests that are not Allotment's doing, or store nothing: the API server's own lease, tokens,
/// and reviews.
const NOT_WRITES: [&str; 4] = [
    r#"resource="leases""#,
    r#"subresource="token""#,
    r#"resource="selfsubjectreviews""#,
    r#"dry_run="All""#,
];

/// A cluster with Allotment. It dereferences to its [`Cluster`].
pub struct Rig {
    cluster: Cluster,
    /// Someone with every right, through RBAC: an API server takes a short cut for
    /// `system:masters`.
    pub user: User,
}

impl Rig {
    /// Several replicas stand behind the harness's proxy. One is called directly, since a Service
    /// adds no hop.
    pub fn start(replicas: usize) -> Self {
        Self::start_on(ControlPlane::private(&[]), replicas)
    }

    pub fn start_on(plane: ControlPlane, replicas: usize) -> Self {
        Self::of(Cluster::builder().start_on(plane, replicas))
    }

    pub fn of(cluster: Cluster) -> Self {
        if cluster.replicas().len() == 1 {
            let address = cluster.replicas()[0].address;
            cluster.install(&format!("--set webhook.url=https://{address}"));
        }
        cluster.admin().kubectl("create serviceaccount lead").ok();
        let subjects = "--serviceaccount default:lead --group leads";
        cluster
            .admin()
            .kubectl(&format!(
                "create clusterrolebinding leads --clusterrole cluster-admin {subjects}"
            ))
            .ok();
        let user = cluster.service_account("default", "lead");
        wait_until("the user has its rights", || user.get("tenants").try_ok());
        Self { cluster, user }
    }

    /// Creates a tenant, and waits until it is ready.
    pub fn tenant(&self, name: &str, cpus: usize) {
        self.create_tenant(&objects::tenant(name, cpus));
    }

    /// The same, with elastic environments.
    pub fn elastic_tenant(&self, name: &str, cpus: usize) {
        self.create_tenant(&objects::elastic_tenant(name, cpus));
    }

    pub fn create_tenant(&self, tenant: &Value) {
        let name = tenant["metadata"]["name"].as_str().unwrap();
        self.create(tenant);
        let ready = |tenant: Value| tenant["status"]["conditions"][0]["status"] == "True";
        wait_until("the tenant is ready", || {
            ready(self.user.get(&format!("tenants/{name}")).ok())
        });
    }

    /// Creates an object, and like kubectl tries again when it is told to.
    pub fn create(&self, object: &Value) -> Value {
        wait_until("the create is decided", || {
            Some(self.user.create(object)).filter(|reply| reply.code != 429)
        })
        .ok()
    }

    /// Waits until every environment has its quota.
    pub fn wait_for_quotas(&self) {
        let pending = || {
            self.user
                .get("namespaces?labelSelector=allot.dev/pending&limit=1")
                .ok()["items"]
                != json!([])
        };
        wait_until("no environment is pending", || !pending());
    }

    /// Waits until nothing is left to do.
    pub fn settle(&self) {
        self.wait_for_quotas();
        wait_until("the writes end", || {
            self.writes_during("", || thread::sleep(QUIET)) < 1.0
        });
    }

    /// The writes while another replica starts, and for twice [`QUIET`] after.
    pub fn writes_at_rest(&self) -> f64 {
        self.writes_during("", || {
            let _restarted = self.another_replica();
            thread::sleep(2 * QUIET);
        })
    }

    /// The write requests that the API server gets during `work`, from anyone, for any resource but
    /// `except`.
    pub fn writes_during(&self, except: &str, work: impl FnOnce()) -> f64 {
        let writes = || {
            let page = self.admin().get("/metrics").ok();
            let is_write = |line: &&str| {
                ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
                    .iter()
                    .any(|verb| line.contains(&format!("verb=\"{verb}")))
                    && !NOT_WRITES.iter().any(|label| line.contains(label))
                    && !line.contains(&format!(",resource=\"{except}\""))
            };
            sum_of(
                page.as_str().unwrap().lines().filter(is_write),
                "apiserver_request_total",
                &[],
            )
        };
        let before = writes();
        assert!(before > 0.0, "the install's own writes were not counted");
        work();
        writes() - before
    }

    /// The requests that the API server has had from Allotment.
    pub fn calls(&self) -> f64 {
        let page = self.admin().get("/metrics").ok();
        let name = "apiserver_flowcontrol_dispatched_requests_total";
        sum_of(
            page.as_str().unwrap().lines(),
            name,
            &[r#"flow_schema="allot""#],
        )
    }

    /// A metric summed over the replicas. It leaves the cluster's gauges alone, which cost time and
    /// memory.
    pub fn counted(&self, name: &str, labels: &[&str]) -> f64 {
        let page = |replica: &Replica| {
            http_get(replica.ops_address, "/metrics?scope=replica")
                .unwrap()
                .1
        };
        self.replicas()
            .iter()
            .map(|replica| sum_of(page(replica).lines(), name, labels))
            .sum()
    }

    /// Starts a replica that gets no reviews, and says how long it took to be ready.
    pub fn another_replica(&self) -> (Replica, Duration) {
        let (account, log) = (
            self.service_account(NAMESPACE, "allot"),
            self.log_file("another"),
        );
        fs::write(&log, "").unwrap();
        let started = Instant::now();
        let mut replica = Replica::spawn(None, account.kubeconfig(), &self.admin_token, &[], log);
        // The harness looks too seldom for a stopwatch.
        let ready = || {
            thread::sleep(Duration::from_millis(2).max(started.elapsed() / 100));
            http_get(replica.ops_address, "/readyz").is_some_and(|(code, _)| code == 200)
        };
        replica.process.wait_until(|| (0..1000).any(|_| ready()));
        (replica, started.elapsed())
    }

    /// What the oldest replica has used.
    pub fn usage(&self) -> Usage {
        Usage::of(&self.replicas()[0].process)
    }
}

impl Deref for Rig {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// What a process has used.
#[derive(Clone, Copy)]
pub struct Usage {
    /// Seconds of CPU, in the kernel too.
    pub cpu: f64,
    /// Resident MiB, the program's own pages included.
    pub memory: f64,
    /// The most that `memory` has been.
    pub peak: f64,
}

impl Usage {
    pub fn of(process: &Process) -> Self {
        let read = |file| fs::read_to_string(format!("/proc/{}/{file}", process.id())).unwrap();
        let field = |text: &str, index| {
            text.split_whitespace()
                .nth(index)
                .unwrap()
                .parse::<f64>()
                .unwrap()
        };
        let (stat, status) = (read("stat"), read("status"));
        let mebibytes = |name| field(status.split_once(name).unwrap().1, 0) / 1024.0;
        // The user and system times, in hundredths of a second.
        let cpu = (field(&stat, 13) + field(&stat, 14)) / 100.0;
        Self {
            cpu,
            memory: mebibytes("VmRSS:"),
            peak: mebibytes("VmHWM:"),
        }
    }
}

/// Shares the numbers in `range` out among so many clients.
pub fn in_parallel(clients: usize, range: Range<usize>, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(range.start);
    let take =
        || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| range.contains(number));
    thread::scope(|scope| {
        for _ in 0..clients {
            scope.spawn(|| std::iter::from_fn(take).for_each(&work));
        }
    });
}

/// Lets what the last request set off finish. The length varies, so that samples do not fall in
/// step with a timer.
pub fn pause(number: usize) {
    thread::sleep(Duration::from_millis(
        fastrand::Rng::with_seed(number as u64).u64(15..35),
    ));
}
