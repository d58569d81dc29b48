//! The replicas' lists and watches: after a restore of etcd, and among very large objects.

use std::{fs, net::TcpStream, process::Command};

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Process, User, run, tool, wait_until, wait_until_eq},
    team::Team,
};

/// A copy of the data directory of the test's etcd, and what it takes to start another etcd on
/// that.
struct Backup<'a> {
    cluster: &'a Cluster,
    flags: Vec<String>,
    /// The etcd that has taken the place of the cluster's first.
    restored: Option<Process>,
}

impl<'a> Backup<'a> {
    fn take(cluster: &'a Cluster) -> Self {
        let etcd = cluster.etcd();
        let line = fs::read_to_string(format!("/proc/{}/cmdline", etcd.id())).unwrap();
        let flags = line
            .split_terminator('\0')
            .skip(1)
            .map(str::to_owned)
            .collect();
        etcd.signal("STOP");
        run(
            Command::new("cp")
                .current_dir(cluster.folder())
                .args(["-a", "default.etcd", "backup"]),
            "",
        )
        .ok();
        etcd.signal("CONT");
        Self {
            cluster,
            flags,
            restored: None,
        }
    }

    /// As Kubernetes' manual has it: the API server is down meanwhile.
    fn restore(&mut self) {
        let cluster = self.cluster;
        cluster.restart_api_server(|| {
            self.restored
                .as_ref()
                .unwrap_or(cluster.etcd())
                .signal("KILL");
            for address in self
                .flags
                .iter()
                .filter_map(|flag| flag.strip_prefix("http://"))
            {
                wait_until("etcd is gone", || TcpStream::connect(address).is_err());
            }
            fs::remove_dir_all(cluster.folder().join("default.etcd")).unwrap();
            run(
                Command::new("cp").current_dir(cluster.folder()).args([
                    "-a",
                    "backup",
                    "default.etcd",
                ]),
                "",
            )
            .ok();
            let mut etcd = tool("etcd");
            etcd.current_dir(cluster.folder()).args(&self.flags);
            self.restored = Some(Process::spawn(&mut etcd, cluster.log_file("etcd")));
        });
    }
}

/// Writes until etcd's version is past this one.
fn pass_version(admin: &User, version: u64) {
    for count in 0.. {
        let metadata = json!({
            "name": "filler", "namespace": "default", "labels": {"count": count.to_string()}
        });
        let stored = admin
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
            .ok();
        if version_of(&stored) > version {
            return;
        }
    }
}

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn a_replica_sees_what_a_restore_of_etcd_undid_and_all_that_follows() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let version = || version_of(&admin.get("namespaces/default/configmaps").ok());
    let spec = |cpus| {
        format!("{{budget: {{limits.cpu: 20}}, defaults: {{quota: {{limits.cpu: {cpus}}}}}}}")
    };
    let team = Team::create(&cluster, "restored", &spec(1));
    team.ask("a", "").ok();
    team.wait_for_quota("a", "1");
    let mut backup = Backup::take(&cluster);
    // Kubernetes' own controllers stay blind, so only what Allotment writes is looked at.
    let granted = || team.quota("a").object["spec"]["hard"]["limits.cpu"].take();
    let tenants_seen = || {
        ["restored", "lost"].map(|name| {
            cluster.metric("allot_tenant_budget", &[&format!("tenant=\"{name}\"")]) > 0.0
        })
    };

    // A replica that hears of it late, when etcd's version has passed its own again.
    Team::create(&cluster, "lost", "{budget: {limits.cpu: 1}}");
    assert_eq!(
        wait_until("both are seen", || Some(tenants_seen())
            .filter(|seen| seen[1])),
        [true, true]
    );
    cluster.replicas()[0].process.signal("STOP");
    let lost = version();
    backup.restore();
    pass_version(admin, lost + 20);
    cluster.replicas()[0].process.signal("CONT");
    wait_until_eq([true, false], tenants_seen);

    // One whose versions are far ahead of etcd's.
    pass_version(admin, version() + 500);
    wait_until("the tenant is changed", || team.apply(&spec(2)).try_ok());
    wait_until_eq("2", granted);
    backup.restore();
    assert_eq!(granted(), "1");
    wait_until("the tenant is changed", || team.apply(&spec(3)).try_ok());
    wait_until_eq("3", granted);
    team.wait_for_allocated("3");
}

/// A LimitRange with this many amounts, of about 300 bytes each.
fn limit_range(namespace: &str, name: &str, amounts: usize) -> Value {
    let domain = ["x".repeat(60).as_str(); 4].join(".");
    let max: Value = (0..amounts)
        .map(|at| (format!("{domain}/{at:050}"), "1"))
        .collect();
    // With these, the API server adds no second copy of each name.
    let metadata = json!({"name": name, "namespace": namespace, "managedFields": [{}]});
    let spec = json!({"limits": [{"type": "Pod", "max": max}]});
    json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec})
}

/// The most memory that the newest replica has had, in MiB.
fn peak_memory(cluster: &Cluster) -> u64 {
    let status = fs::read_to_string(format!(
        "/proc/{}/status",
        cluster.replicas().last().unwrap().process.id()
    ))
    .unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

#[test]
fn large_limit_ranges_cost_a_starting_replica_little_memory() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    let empty = peak_memory(&cluster);
    cluster.kill_replica();
    // Small ones first; then some that are read and not kept; then the largest, which are not read.
    for (prefix, count, amounts) in [("a", 260, 1), ("b", 20, 1500), ("c", 130, 3400)] {
        let mut range = limit_range("default", "", amounts);
        for at in 0..count {
            range["metadata"]["name"] = json!(format!("{prefix}{at}"));
            admin.create(&range).ok();
        }
    }
    cluster.start_replicas(1);
    let peak = peak_memory(&cluster);
    println!("peak memory: {empty} MiB in an empty cluster, and {peak} MiB with the LimitRanges");
    assert!(
        peak < empty + 32,
        "{peak} MiB, against {empty} MiB in an empty cluster"
    );
}

#[test]
fn a_quota_that_the_cache_leaves_out_still_counts_for_a_workload() {
    let team = Team::shared(
        "left-out",
        "{workloadPolicy: Refuse, budget: {limits.cpu: 9, limits.memory: 9Gi}}",
    );
    team.ask("a", "limits.cpu=9,limits.memory=9Gi").ok();
    team.wait_for_quota("a", "9");
    let mut hard: Value = (0..1000)
        .map(|at| (format!("count/kind{at}.example.com"), "1"))
        .collect();
    hard["limits.cpu"] = json!("1");
    let metadata = json!({"name": "own", "namespace": "left-out-a"});
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}
    });
    team.user.create(quota).ok();

    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: left-out-a},
        spec: {parallelism: 3, template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}";
    wait_until("the job is refused", || {
        team.user
            .dry_run()
            .create(job)
            .try_refused(403, "1 left of 1 in quota \"own\"")
    });
}
