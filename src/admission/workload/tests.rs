//! The arithmetic of growth, and its wording. Agreement with Kubernetes is tested against a real
//! API server.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::{api::WorkloadPolicy::Refuse, grant::Grant};

fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}

fn room(hard: &str, used: &str) -> NamespaceConstraints {
    let limit_range = yaml(
        "[{type: Container, default: {cpu: 500m}}, {type: PersistentVolumeClaim, max: {storage: \
         1Ti}}]",
    );
    NamespaceConstraints::new(
        "shop",
        &Grant {
            quota: yaml(hard),
            limit_range,
            ..Grant::default()
        },
        &yaml(used),
    )
}

fn pod(resources: &str) -> Value {
    yaml(&format!(
        "containers: [{{name: app, resources: {resources}}}]"
    ))
}

/// `rest` is the object without its name and pod template.
fn read(kind: Kind, resources: &str, rest: &str) -> Workload {
    let mut object: Value = yaml(rest);
    object["metadata"]["name"] = "web".into();
    let spec = if kind == Kind::CronJob {
        &mut object["spec"]["jobTemplate"]["spec"]
    } else {
        &mut object["spec"]
    };
    spec["template"]["spec"] = pod(resources);
    Workload::parse(kind, &object).unwrap().unwrap()
}

fn cpus(amount: &str) -> String {
    format!("{{limits: {{cpu: {amount}}}}}")
}

/// One whose pods all run.
fn deployment(replicas: u32, cpu: &str) -> Workload {
    let rest = format!(
        "{{spec: {{replicas: {replicas}}}, status: {{replicas: {replicas}, updatedReplicas: \
         {replicas}}}}}"
    );
    read(Kind::Deployment, &cpus(cpu), &rest)
}

fn running(pods: &[(&str, Value)]) -> RunningUsage {
    let mut running = RunningUsage::default();
    for (cpu, object) in pods {
        let mut object = object.clone();
        object["spec"] = pod(&cpus(cpu));
        running.add_pod(&serde_json::from_value(object).unwrap());
    }
    running
}

fn live(count: usize, cpu: &str) -> RunningUsage {
    running(&vec![(cpu, json!({"metadata": {}})); count])
}

#[test]
fn a_shortage_has_the_numbers_the_replicas_that_fit_and_the_command() {
    let mut room = room("{limits.cpu: 4, pods: 100}", "{limits.cpu: 1500m}");
    room.add_quota("team", &yaml("{cpu: 3}"), &yaml("{}"));
    let message = "Deployment \"web\" does not fit in environment \"shop\": limits.cpu needs 6 more, \
             2500m left of 4; requests.cpu needs 6 more, 3 left of 3 in quota \"team\". 2 of 6 \
             replicas would fit. To ask for more: allot set namespace shop limits.cpu=7500m \
             --overwrite && kubectl edit quota team --namespace shop";
    let judge = |policy| deployment(6, "1").evaluate(None, &room, None, policy);
    assert_eq!(
        judge(Refuse),
        Findings {
            short: Some(message.into()),
            ..Findings::default()
        }
    );
    assert_eq!(
        judge(WorkloadPolicy::Warn),
        Findings::from_warning(message.into())
    );
    assert!(judge(WorkloadPolicy::Ignore).is_empty());
}

#[test]
fn the_command_keeps_requests_within_limits_and_names_as_text() {
    let grant = Grant {
        quota: yaml("{limits.a.io/gpu: 1, requests.a.io/gpu: 1}"),
        ..Grant::default()
    };
    let room = NamespaceConstraints::new("it's; x", &grant, &yaml("{}"));
    let short = read(Kind::Job, "{limits: {a.io/gpu: 2}}", "{}")
        .evaluate(None, &room, None, Refuse)
        .short
        .unwrap();
    assert!(
        short
            .ends_with(r"namespace 'it'\''s; x' limits.a.io/gpu=2 requests.a.io/gpu=2 --overwrite"),
        "{short}"
    );
}

#[test]
fn only_growth_over_its_own_pods_counts() {
    let (room, old) = (
        room("{limits.cpu: 6}", "{limits.cpu: 4}"),
        deployment(4, "1"),
    );
    for running in [None, Some(&live(4, "1"))] {
        let short = |new: Workload| new.evaluate(Some(&old), &room, running, Refuse).short;
        assert_eq!(
            (short(deployment(6, "1")), short(deployment(4, "1.5"))),
            (None, None)
        );
        assert!(
            short(deployment(7, "1"))
                .unwrap()
                .contains("needs 3 more, 2 left of 6. 6 of 7 replicas")
        );
        assert!(
            short(deployment(4, "2"))
                .unwrap()
                .contains("needs 4 more, 2 left of 6. 3 of 4 replicas")
        );
        assert!(
            short(deployment(2_147_483_647, "1"))
                .unwrap()
                .contains(". 6 of 2147483647 replicas")
        );
    }
}

#[test]
fn a_usage_that_lags_behind_the_status_hides_no_shortage() {
    let findings = deployment(6, "1").evaluate(
        Some(&deployment(3, "1")),
        &room("limits.cpu: 4", "{}"),
        None,
        Refuse,
    );
    assert!(
        findings
            .short
            .unwrap()
            .contains("limits.cpu needs 3 more, 1 left of 4")
    );
}

#[test]
fn scaling_leaves_running_pods_at_the_cost_that_they_have() {
    // They started under a lower default than today's.
    let (room, old) = (
        room("{limits.cpu: 2}", "{limits.cpu: 1}"),
        deployment(10, "1"),
    );
    assert!(
        old.with_replicas(11)
            .evaluate(Some(&old), &room, Some(&live(10, "100m")), Refuse)
            .is_empty()
    );
}

#[test]
fn pods_that_are_being_deleted_make_room_and_finished_ones_do_not() {
    let room = room("{limits.cpu: 2}", "{limits.cpu: 2}");
    let judge =
        |pod| deployment(1, "2").evaluate(None, &room, Some(&running(&[("2", pod)])), Refuse);
    assert!(judge(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})).is_empty());
    assert!(
        judge(json!({"metadata": {}, "status": {"phase": "Failed"}}))
            .short
            .is_some()
    );
}

#[test]
fn shrinking_and_free_edits_pass_in_an_overfull_environment() {
    let (room, old) = (
        room("{limits.cpu: 2}", "{limits.cpu: 9}"),
        deployment(20, "1"),
    );
    for new in [
        deployment(20, "1"),
        deployment(19, "1"),
        deployment(20, "900m"),
        deployment(10, "2"),
    ] {
        assert_eq!(
            new.evaluate(Some(&old), &room, Some(&live(3, "1")), Refuse),
            Findings::default()
        );
    }
}

#[test]
fn a_fault_is_refused_only_where_the_edit_brings_it_in_or_multiplies_it() {
    let room = room("{}", "{}");
    let broken = |replicas| {
        read(
            Kind::Deployment,
            "{requests: {cpu: 700m}}",
            &format!("spec: {{replicas: {replicas}}}"),
        )
    };
    let message = "Deployment \"web\" cannot start its pods: container \"app\" has a cpu request of \
             700m, above its cpu limit of 500m (a LimitRange's default): set \
             resources.limits.cpu to at least 700m";
    for old in [None, Some(broken(1)), Some(deployment(2, "1"))] {
        assert_eq!(
            broken(2)
                .evaluate(old.as_ref(), &room, None, Refuse)
                .invalid
                .as_deref(),
            Some(message)
        );
    }
    for (old, replicas) in [(Some(broken(2)), 2), (Some(broken(2)), 1), (None, 0)] {
        assert_eq!(
            broken(replicas).evaluate(old.as_ref(), &room, None, Refuse),
            Findings::from_warning(message.into())
        );
    }
}

#[test]
fn of_two_limit_ranges_the_better_default_counts() {
    let mut room = room("{limits.cpu: 1}", "{}");
    room.add_limit_range(&yaml("[{type: Container, default: {cpu: 1}}]"));
    let judge = |resources, replicas| {
        read(Kind::Deployment, resources, replicas).evaluate(None, &room, None, Refuse)
    };
    assert!(
        judge("{requests: {cpu: 700m}}", "{}").is_empty()
            && judge("{}", "spec: {replicas: 2}").is_empty()
    );

    (0..4).for_each(|_| room.add_limit_range(&yaml("[{type: Container, default: {cpu: 1}}]")));
    let unchecked =
        "Deployment \"web\" was not checked: more than 5 LimitRanges have container defaults";
    assert_eq!(
        deployment(9, "1").evaluate(None, &room, None, Refuse),
        Findings::from_warning(unchecked.into())
    );
}

#[test]
fn a_rollout_that_cannot_surge_gets_a_warning() {
    let judge = |hard: &str, replicas, cpu, strategy: &str| {
        let new = read(
            Kind::Deployment,
            &cpus(cpu),
            &format!("spec: {{replicas: {replicas}, strategy: {strategy}}}"),
        );
        let room = room(&format!("limits.cpu: {hard}"), "limits.cpu: 3");
        new.evaluate(
            Some(&deployment(3, "1")),
            &room,
            Some(&live(3, "1")),
            Refuse,
        )
    };
    let message = "the rolling update of Deployment \"web\" will stall: no old pod may stop before a \
             new one has started, and limits.cpu needs 900m more, 0 left of 3. Set \
             maxUnavailable to 1, or ask for more: allot set namespace shop limits.cpu=3900m \
             --overwrite";
    // A quarter of three replicas rounds down to none.
    assert_eq!(
        judge("3", 3, "900m", "{}"),
        Findings::from_warning(message.into())
    );
    assert!(
        judge("6", 3, "2", "{}")
            .warnings
            .concat()
            .contains("needs 4 more, 3 left"),
        "the last step is the tightest"
    );
    for (hard, replicas, strategy) in [
        ("3900m", 3, "{}"),
        ("3", 2, "{}"),
        ("3", 3, "{type: Recreate}"),
        ("3", 3, "{rollingUpdate: {maxUnavailable: 1}}"),
        ("3", 3, "{rollingUpdate: {maxUnavailable: 34%}}"),
        ("3", 3, "{rollingUpdate: {maxSurge: 0}}"),
    ] {
        assert_eq!(
            judge(hard, replicas, "900m", strategy),
            Findings::default(),
            "{hard} {replicas} {strategy}"
        );
    }
}

#[test]
fn a_stateful_set_pays_only_for_the_claims_that_it_lacks() {
    let database = |storage| {
        let claims = format!(
            "[{{metadata: {{name: data}}, spec: {{resources: {{requests: {{storage: \
             {storage}}}}}}}}}]"
        );
        read(
            Kind::StatefulSet,
            "{}",
            &format!(
                "spec: {{replicas: 3, ordinals: {{start: 1}}, volumeClaimTemplates: {claims}}}"
            ),
        )
    };
    let room = room("requests.storage: 30Gi", "requests.storage: 25Gi");
    let judge = |storage, claims: &[&str]| {
        let running = RunningUsage {
            claims: Some(claims.iter().map(SmolStr::new).collect()),
            ..RunningUsage::default()
        };
        database(storage).evaluate(None, &room, Some(&running), Refuse)
    };
    let short = judge(
        "10Gi",
        &["data-web-0", "data-web-1", "data-web-2", "data-web-x-3"],
    )
    .short
    .unwrap();
    assert!(
        short.contains("requests.storage needs 10Gi more, 5Gi left of 30Gi. 2 of 3 replicas"),
        "{short}"
    );
    assert!(
        judge("2Ti", &[])
            .invalid
            .unwrap()
            .contains("above the LimitRange's PersistentVolumeClaim max storage=1Ti")
    );
    assert!(judge("2Ti", &["data-web-1", "data-web-2", "data-web-3"]).is_empty());
}

#[test]
fn a_job_needs_only_the_pods_that_it_has_yet_to_run_at_once() {
    for (rest, pods) in [
        ("{}", 1),
        ("spec: {parallelism: 5}", 5),
        (
            "{spec: {parallelism: 5, completions: 9}, status: {succeeded: 7}}",
            2,
        ),
        ("spec: {parallelism: 5, suspend: true}", 0),
        ("status: {conditions: [{type: Failed, status: 'True'}]}", 0),
    ] {
        assert_eq!(read(Kind::Job, "{}", rest).replicas, pods, "{rest}");
    }
}

#[test]
fn a_daemon_set_or_cron_job_that_does_not_fit_only_gets_a_warning() {
    let node = |zone| {
        yaml::<Node>(&format!(
            "metadata: {{name: node, labels: {{zone: {zone}}}}}"
        ))
    };
    let template =
        json!({"spec": {"containers": [{"name": "agent"}], "nodeSelector": {"zone": "a"}}});
    let object = json!({"metadata": {"name": "web"}, "spec": {"template": template}});
    let mut daemon_set = Workload::parse(Kind::DaemonSet, &object).unwrap().unwrap();
    daemon_set.set_replicas_from_nodes(["a", "a", "b", "a"].map(node).iter());

    let mut room = room("limits.cpu: 1", "{}");
    for (workload, words) in [
        (daemon_set, "2 of 3 pods would fit"),
        (read(Kind::CronJob, &cpus("2"), "{}"), "0 of 1 pods"),
    ] {
        let findings = workload.place(&mut room, Refuse);
        assert!(
            findings.format_refusal().is_none() && findings.warnings[0].contains("at present"),
            "{findings:?}"
        );
        assert!(findings.warnings[0].contains(words), "{findings:?}");
    }
    assert!(deployment(1, "1").place(&mut room, Refuse).is_empty());
    assert!(
        deployment(1, "1")
            .place(&mut room, Refuse)
            .short
            .unwrap()
            .contains("needs 1 more, 0 left of 1")
    );
}

#[test]
fn what_cannot_be_read_is_named_by_its_path() {
    let error = |object: Value| {
        Workload::parse(Kind::Deployment, &object)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        error(json!([])),
        "spec.template.spec: it is missing: add a pod spec"
    );
    assert_eq!(
        error(json!({"spec": {"template": {"spec": pod("{limits: {memory: 1GB}}")}}})),
        r#"spec.template.spec.containers[0].resources.limits.memory: "1GB" is not a quantity: "GB" is not a unit; write 1G or 1Gi"#
    );
    assert_eq!(
        error(json!({"spec": {"template": {"spec": {"containers": vec![json!({}); 1001]}}}})),
        "spec.template.spec: it has more than 1000 containers, amounts and volume claims"
    );
    let owned = json!({"metadata": {"ownerReferences": [{"controller": true}]}});
    assert!(Workload::parse(Kind::ReplicaSet, &owned).unwrap().is_none());
}
