//! A cluster of varied running namespaces is adopted, loses all its pods, rolls out, and comes back
//! whole.

use serde_json::json;

use super::running::{Running, spec, storage};
use crate::harness::{Cluster, User, wait_until};

const SMALL: &str = "{limits: {cpu: 500m, memory: 256Mi}}";

/// An operator's pods, which the test creates again as the operator would.
const OPERATED: [(&str, &str); 2] = [
    ("db-1", "{requests: {cpu: 2, memory: 4Gi}}"),
    ("db-2", "{limits: {cpu: 4, memory: 60Gi}}"),
];

/// Each namespace, with the number of pods that it runs.
fn populate(admin: &User) -> Vec<(Running<'_>, usize)> {
    let mut all = Vec::new();
    let mut add = |name: &str, pods: usize, build: &dyn Fn(&Running<'_>)| {
        let namespace = Running::new(admin, name);
        admin
            .patch(
                &format!("namespaces/{name}"),
                "{metadata: {labels: {team: all}}}",
            )
            .ok();
        build(&namespace);
        all.push((namespace, pods));
    };
    add_workloads(&mut add);
    add_own_limits(&mut add);
    all
}

/// Takes a namespace's name, its number of pods and what fills it.
type Add<'a> = &'a mut dyn FnMut(&str, usize, &dyn Fn(&Running<'_>));

fn add_workloads(add: Add<'_>) {
    add("operator", 2, &|it| {
        for (name, resources) in OPERATED {
            it.pod(name, resources);
        }
    });
    add("web", 2, &|it| {
        _ = it.deployment("web", "replicas: 2", "{limits: {cpu: 1, memory: 1Gi}}");
    });
    add("surge", 3, &|it| {
        it.deployment(
            "web",
            "replicas: 3, strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}",
            SMALL,
        );
    });
    add("recreate", 1, &|it| {
        _ = it.deployment(
            "web",
            "strategy: {type: Recreate}",
            "{limits: {cpu: 32, memory: 70Gi}}",
        );
    });
    add("requests", 2, &|it| {
        _ = it.deployment("api", "replicas: 2", "{requests: {cpu: 700m, memory: 3Gi}}");
    });
    add("bare", 2, &|it| {
        _ = it
            .deployment("one", "", "{}")
            .deployment("two", "", "{requests: {memory: 64Mi}}");
    });
    add("scaled", 1, &|it| {
        _ = it
            .deployment("web", "", SMALL)
            .autoscaler("Deployment", "web", 3);
    });
    add("nightly", 0, &|it| {
        _ = it.cron_job("sum", "Forbid", 2, "{requests: {cpu: 3, memory: 6Gi}}");
    });
    add("database", 2, &|it| {
        let claims = format!(
            "volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {}}}]",
            storage("2Ti")
        );
        let fields = format!("replicas: 2, podManagementPolicy: Parallel, {claims}");
        it.workload(
            "statefulsets",
            "db",
            &fields,
            &spec("{limits: {cpu: 2, memory: 8Gi}}"),
        );
    });
    add("agents", 2, &|it| {
        _ = it.workload("daemonsets", "logs", "", &spec("{requests: {cpu: 100m}}"));
    });
    add("sidecars", 2, &|it| {
        let first = "initContainers: [{name: mesh, image: mesh, restartPolicy: Always}, \
                     {name: setup, image: setup, resources: {requests: {cpu: 1500m}}}], ";
        it.workload(
            "deployments",
            "web",
            "replicas: 2",
            &spec(SMALL).replacen('{', &format!("{{{first}"), 1),
        );
    });
    add("training", 1, &|it| {
        _ = it.deployment(
            "train",
            "",
            "{limits: {cpu: 2, memory: 8Gi, amd.com/gpu: 1}}",
        );
    });
}

fn add_own_limits(add: Add<'_>) {
    add("bounded", 2, &|it| {
        it.add(
            "limitranges",
            "own",
            "{limits: [{type: Container, min: {memory: 500Mi}, max: {memory: 1Gi}}]}",
        );
        it.deployment("web", "replicas: 2", "{}");
    });
    add("two-ranges", 1, &|it| {
        it.add(
            "limitranges",
            "cpu",
            "{limits: [{type: Container, min: {cpu: 600m}}]}",
        );
        it.add(
            "limitranges",
            "memory",
            "{limits: [{type: Container, default: {memory: 4Gi}}]}",
        );
        it.deployment("web", "", "{}");
    });
    add("quoted", 1, &|it| {
        it.add(
            "resourcequotas",
            "own",
            "{hard: {limits.cpu: 2, limits.memory: 2Gi}}",
        );
        it.add(
            "resourcequotas",
            "gke-resource-quotas",
            "{hard: {pods: 1500}}",
        );
        it.deployment("web", "", SMALL).add(
            "services",
            "web",
            "{type: LoadBalancer, ports: [{port: 80}]}",
        );
    });
}

/// Does a kubelet's part, without which no rollout goes on.
fn mark_ready(namespace: &Running<'_>) {
    for pod in namespace
        .list("pods")
        .iter()
        .filter(|pod| pod["status"]["phase"] == "Pending")
    {
        let path = namespace.path(&format!(
            "pods/{}/status",
            pod["metadata"]["name"].as_str().unwrap()
        ));
        let status = json!({
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        });
        let reply = namespace.admin.patch(&path, status);
        assert!(reply.is_ok() || reply.code == 404, "{reply:?}");
    }
}

/// Makes Kubernetes recount the quota's usage. A recount that races the replacement of a deleted pod
/// can leave both pods charged until its next resync, five minutes later.
fn trigger_recount(namespace: &Running<'_>) {
    let path = namespace.path("configmaps");
    let config_map = json!({"metadata": {"name": "recount"}});
    namespace.admin.post(&path, config_map).ok();
    namespace.admin.delete(&format!("{path}/recount")).ok();
}

fn wait_until_whole(all: &[(Running<'_>, usize)]) {
    wait_until(
        "every namespace has all its pods, of its newest templates",
        || {
            let mut unfinished = Vec::new();
            for (namespace, pods) in all {
                mark_ready(namespace);
                let rolled_out = namespace.list("deployments").iter().all(|it| {
                    let counts = ["replicas", "updatedReplicas", "availableReplicas"];
                    it["status"]["observedGeneration"] == it["metadata"]["generation"]
                        && counts
                            .iter()
                            .all(|count| it["status"][count] == it["spec"]["replicas"])
                });
                if !rolled_out || namespace.list("pods").len() != *pods {
                    unfinished.push(namespace.name.clone());
                    trigger_recount(namespace);
                }
            }
            if unfinished.is_empty() {
                Ok(())
            } else {
                Err(unfinished)
            }
        },
    );
}

#[test]
fn fifteen_adopted_namespaces_come_back_whole() {
    let cluster = Cluster::private(1);
    let admin = cluster.admin();
    for name in ["one", "two"] {
        let allocatable = json!({"cpu": 128, "memory": "512Gi", "pods": 110, "amd.com/gpu": 4});
        admin
            .post(
                "nodes",
                json!({"metadata": {"name": name}, "status": {"allocatable": allocatable}}),
            )
            .ok();
    }
    let mut all = populate(admin);
    assert_eq!(all.len(), 15);
    wait_until_whole(&all);

    // The budget is exactly what the plan asks for.
    let defaults = "{limitRange: [{type: Container, default: {memory: 512Mi}}]}";
    let spec = format!("{{budget: {{requests.amd.com/gpu: 0}}, defaults: {defaults}}}");
    admin
        .create(format!(
            "{{apiVersion: allot.dev/v1, kind: Tenant, metadata: {{name: all}}, spec: {spec}}}"
        ))
        .ok();
    admin.allot("wait tenant all --timeout 2m").ok();
    let planned = admin.allot("adopt -l team=all --tenant all --dry-run");
    let (_, raise) = planned
        .stderr
        .split_once("the budget is too small for this: allot ")
        .unwrap();
    admin.allot(raise.trim_end()).ok();
    admin.allot("wait tenant all --timeout 2m").ok();
    assert_eq!(
        admin
            .allot("adopt -l team=all --tenant all")
            .ok()
            .lines()
            .count(),
        15
    );

    for (namespace, _) in &all {
        namespace.hard();
        admin.delete(&namespace.path("pods")).ok();
    }
    for (name, resources) in OPERATED {
        all[0].0.pod(name, resources);
    }
    wait_until_whole(&all);

    for (namespace, pods) in &mut all {
        match namespace.name.as_str() {
            "scaled" => {
                admin
                    .patch(&namespace.path("deployments/web"), "{spec: {replicas: 3}}")
                    .ok();
                *pods = 3;
            }
            "nightly" => {
                admin
                    .kubectl("create job now --from cronjob/sum --namespace nightly")
                    .ok();
                *pods = 2;
            }
            _ => {}
        }
        if !namespace.list("deployments").is_empty() {
            admin
                .kubectl(&format!(
                    "rollout restart deployments --namespace {}",
                    namespace.name
                ))
                .ok();
        }
    }
    wait_until_whole(&all);
}
