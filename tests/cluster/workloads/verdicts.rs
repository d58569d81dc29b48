//! Each refusal and warning for a workload. Where one predicts what Kubernetes will do, the test
//! lets it happen.

use serde_json::json;

use super::{Environment, cpus, namespace, silent, tenant};
use crate::harness::{Cluster, wait_until, wait_until_eq};

const SCALABLE: [&str; 4] = [
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
];

#[test]
fn every_kind_whose_pods_could_never_be_admitted_is_refused() {
    let shop = Environment::refusing("never", "limits.cpu=4");
    for kind in SCALABLE.into_iter().chain(["DaemonSet", "Job", "CronJob"]) {
        shop.admin
            .create(shop.workload(kind, &json!({"requests": {"cpu": "700m"}}), json!({})))
            .refused(
                422,
                &format!(
                    "{kind} \"web\" cannot start its pods: container \"app\" has a cpu request of \
                 700m, above its cpu limit of 500m (a LimitRange's default): set \
                 resources.limits.cpu to at least 700m"
                ),
            );
        silent(
            shop.admin
                .dry_run()
                .create(shop.workload(kind, &cpus("700m"), json!({}))),
        );
    }
    let both = shop
        .admin
        .create(shop.deployment(1, "30"))
        .refused(422, "above the LimitRange's Container max cpu=24");
    assert!(
        both.contains("limits.cpu needs 30 more, 4 left of 4"),
        "every problem comes at once: {both}"
    );
    shop.admin
        .create(shop.deployment(1, "0"))
        .refused(422, "has a cpu limit of 0, which means no limit");
}

#[test]
fn a_value_that_the_quota_requires_and_nothing_supplies_is_refused() {
    let shop = Environment::refusing("required", "limits.cpu=4");
    let none = json!({"metadata": {"annotations": {"allot.dev/limit-range": "none"}}});
    shop.admin.patch("namespaces/required", none).ok();
    wait_until("the LimitRange is gone", || {
        shop.admin.get(&shop.path("limitranges/allot")).code == 404
    });
    let words = "container \"app\" has no memory limit, which the quota requires: set \
             resources.limits.memory";
    wait_until("the replicas know", || {
        shop.admin
            .dry_run()
            .create(shop.deployment(1, "1"))
            .try_refused(422, words)
    });
}

#[test]
fn the_default_policy_warns_and_ignore_says_nothing() {
    let broken = json!({"requests": {"cpu": "700m"}});
    let shop = Environment::new(Cluster::shared(), "advised", "limits.cpu=4", json!({}));
    shop.admin
        .dry_run()
        .create(shop.deployment(6, "1"))
        .warns("limits.cpu needs 6 more, 4 left of 4");
    shop.admin
        .create(shop.workload("Deployment", &broken, json!({})))
        .warns("Deployment \"web\" cannot start its pods");
    shop.fails_to_create("must be less than or equal to cpu limit of 500m");

    let shop = Environment::new(
        Cluster::shared(),
        "ignored",
        "limits.cpu=4",
        json!({"workloadPolicy": "Ignore"}),
    );
    silent(
        shop.admin
            .create(shop.workload("Deployment", &broken, json!({"replicas": 99}))),
    );
}

#[test]
fn growth_is_refused_with_a_command_after_which_it_passes_at_once() {
    let shop = Environment::refusing("growth", "limits.cpu=4");
    silent(shop.admin.apply(shop.deployment(3, "1")));
    shop.uses("limits.cpu", "3");
    silent(shop.admin.dry_run().apply(shop.deployment(4, "1")));

    let refusal = shop.admin.apply(shop.deployment(6, "1")).refused(
        403,
        "Deployment \"web\" does not fit in environment \"growth\": limits.cpu needs 3 more, 1 \
         left of 4; requests.cpu needs 3 more, 1 left of 4. 4 of 6 replicas would fit. To ask \
         for more: allot set namespace growth limits.cpu=6 requests.cpu=6 --overwrite",
    );
    shop.admin
        .allot(refusal.split_once("more: allot ").unwrap().1)
        .ok();
    silent(shop.admin.apply(shop.deployment(6, "1")));
    shop.uses("limits.cpu", "6");
}

#[test]
fn scaling_up_is_checked_for_every_kind_that_scales() {
    for kind in SCALABLE {
        let name = format!("scale-{}", kind.to_lowercase());
        let shop = Environment::refusing(&name, "limits.cpu=3");
        silent(
            shop.admin
                .create(shop.workload(kind, &cpus("1"), json!({"replicas": 1}))),
        );
        shop.uses("limits.cpu", "1");

        let path = shop.path(&format!("{}s/web/scale", kind.to_lowercase()));
        let scale = |replicas: u32| {
            shop.admin
                .patch(&path, json!({"spec": {"replicas": replicas}}))
        };
        let refusal = scale(5).refused(403, "limits.cpu needs 4 more, 2 left of 3");
        assert!(
            refusal.contains(&format!("{kind} \"web\"")) && refusal.contains("3 of 5 replicas"),
            "{refusal}"
        );
        [3, 0].map(scale).into_iter().for_each(silent);
    }
}

#[test]
fn room_that_was_freed_one_line_earlier_counts() {
    let shop = Environment::refusing("freed", "limits.cpu=2");
    let pod = json!({
        "metadata": {"name": "old"},
        "spec": {"containers": [{"name": "a", "image": "a", "resources": cpus("2")}]}
    });
    // The quota's usage takes some milliseconds to fall, so one round might miss it.
    for _ in 0..10 {
        wait_until("the pod is admitted", || {
            shop.admin.post(&shop.path("pods"), &pod).try_ok()
        });
        shop.admin.delete(&shop.path("pods/old")).ok();
        silent(shop.admin.dry_run().create(shop.deployment(2, "1")));
    }
}

#[test]
fn shrinking_and_free_edits_pass_in_an_overfull_environment() {
    let shop = Environment::refusing("overfull", "limits.cpu=5");
    let deployment = |replicas, cpu, image: &str| {
        let mut deployment = shop.deployment(replicas, cpu);
        deployment["spec"]["strategy"] = json!({"type": "Recreate"});
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        deployment
    };
    silent(shop.admin.apply(deployment(5, "1", "app:1")));
    shop.uses("limits.cpu", "5");
    shop.admin
        .kubectl("annotate namespace overfull --overwrite allot.dev/quota=limits.cpu=2")
        .ok();
    let dry_run = shop.admin.dry_run();
    wait_until("the cut is in force", || {
        dry_run
            .apply(deployment(6, "1", "app:1"))
            .try_refused(403, "0 left of 2")
    });

    for edit in [
        deployment(4, "1", "app:1"),
        deployment(5, "900m", "app:1"),
        deployment(5, "1", "app:2"),
    ] {
        silent(dry_run.apply(edit));
    }
    silent(shop.admin.patch(
        &shop.path("deployments/web/scale"),
        json!({"spec": {"replicas": 4}}),
    ));
}

#[test]
fn a_rolling_update_that_will_stall_gets_a_warning() {
    let shop = Environment::refusing("surge", "limits.cpu=2");
    silent(shop.admin.apply(shop.deployment(2, "1")));
    wait_until_eq(2, || {
        shop.admin.get(&shop.path("deployments/web")).ok()["status"]["updatedReplicas"].take()
    });

    let mut update = shop.deployment(2, "1");
    update["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2".into();
    let words = "the rolling update of Deployment \"web\" will stall: no old pod may stop before a \
             new one has started, and limits.cpu needs 1 more, 0 left of 2";
    let mut advised = update.clone();
    advised["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    silent(shop.admin.dry_run().apply(advised));
    shop.admin.apply(update).warns(words);
    shop.fails_to_create("exceeded quota: allot");
}

#[test]
fn a_job_is_refused_where_a_daemon_set_or_cron_job_gets_a_warning() {
    let shop = Environment::refusing("later", "limits.cpu=2");
    let create = |kind, spec| {
        shop.admin
            .dry_run()
            .create(shop.workload(kind, &cpus("3"), spec))
    };
    create("Job", json!({"parallelism": 4, "completions": 2}))
        .refused(403, "0 of 2 pods would fit");
    silent(create("Job", json!({"suspend": true})));
    for kind in ["DaemonSet", "CronJob"] {
        create(kind, json!({})).warns(&format!(
            "{kind} \"web\" does not fit in environment \"later\" at present"
        ));
    }
}

#[test]
fn a_runtime_class_adds_its_overhead() {
    let shop = Environment::refusing("overhead", "limits.cpu=2");
    let class = json!({
        "metadata": {"name": "kata"}, "handler": "kata", "overhead": {"podFixed": {"cpu": "250m"}}
    });
    shop.admin
        .post("/apis/node.k8s.io/v1/runtimeclasses", class)
        .ok();
    let mut deployment = shop.deployment(2, "1");
    deployment["spec"]["template"]["spec"]["runtimeClassName"] = "kata".into();
    shop.admin
        .create(&deployment)
        .refused(403, "limits.cpu needs 2500m more, 2 left of 2");

    deployment["spec"]["replicas"] = 1.into();
    silent(shop.admin.create(&deployment));
    shop.uses("limits.cpu", "1250m");
}

#[test]
fn a_workload_in_the_same_file_as_its_namespace_is_held_to_the_grant() {
    let admin = Cluster::shared().admin();
    let shop = Environment {
        admin,
        name: "one-file",
    };
    admin
        .create(tenant(shop.name, json!({"workloadPolicy": "Refuse"})))
        .ok();
    wait_until("the tenant is set up", || {
        admin.create(namespace(shop.name, "limits.cpu=2")).try_ok()
    });
    admin
        .create(shop.deployment(3, "1"))
        .refused(403, "2 left of 2");
    silent(admin.create(shop.deployment(2, "1")));
    shop.uses("limits.cpu", "2");
}

#[test]
fn a_workload_that_cannot_be_read_is_admitted_with_a_warning() {
    let shop = Environment::refusing("unreadable", "limits.cpu=2");
    shop.admin.create(shop.deployment(1, "1e30")).warns(
        "Deployment \"web\" was not checked: \
         spec.template.spec.containers[0].resources.limits.cpu: \"1e30\" is out of range: write \
         less than 1000E",
    );
}
