use serde_json::json;

use super::*;
use crate::{
    grant::fixtures::{lines, list, yaml},
    input::UnknownFields,
};

fn pool(spec: &str) -> PoolTerms {
    PoolTerms::read(&yaml(spec), UnknownFields::Refuse).unwrap()
}

/// A Ready node with 4 CPUs.
fn stored(labels: &str, spec: &str) -> Value {
    json!({
        "metadata": {"name": "n", "labels": yaml(labels), "resourceVersion": "1"},
        "spec": yaml(spec),
        "status": {
            "allocatable": {"cpu": "4", "hugepages-1Gi": "0"},
            "conditions": [{
                "type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"
            }],
        },
    })
}

fn node(stored: Value) -> Node {
    serde_json::from_value(stored).unwrap()
}

#[test]
fn capacity_is_allocatable_times_overcommit_less_reserved_or_a_fixed_figure() {
    let nodes = list(
        "cpu=7910m,memory=10Gi,pods=111,nvidia.com/gpu=3,hugepages-2Mi=1Gi,attachable-volumes-aws-ebs=25",
    );
    assert_eq!(
        pool("{}").capacity(&nodes).to_string(),
        "limits.cpu=7910m,limits.ephemeral-storage=0,limits.memory=10Gi,limits.nvidia.com/gpu=3,pods=111,requests.cpu=7910m,requests.ephemeral-storage=0,requests.hugepages-2Mi=1Gi,requests.memory=10Gi,requests.nvidia.com/gpu=3"
    );
    for (spec, expected) in [
        (
            "{overcommit: {limits.cpu: 4}, reserved: {limits.cpu: 1, cpu: 2}}",
            "limits.cpu=30640m,requests.cpu=5910m",
        ),
        (
            "overcommit: {cpu: 0.333, pods: 1.5, memory: 1.001}",
            "requests.cpu=2634m,pods=166,requests.memory=10748155658",
        ),
        (
            "reserved: {memory: 1Ti}",
            "requests.memory=0,limits.memory=10Gi",
        ),
        (
            "{capacity: {limits.cpu: 400}, overcommit: {limits.cpu: 4}, reserved: {limits.cpu: 1}}",
            "limits.cpu=399",
        ),
        (
            "{capacity: {requests.storage: 2Ti}, reserved: {requests.storage: 1Ti}}",
            "requests.storage=1Ti",
        ),
        (
            "capacity: {amd.com/gpu: 8}",
            "limits.amd.com/gpu=8,requests.amd.com/gpu=8",
        ),
        (
            "overcommit: {limits.nvidia.com/gpu: 1.5}",
            "limits.nvidia.com/gpu=4,requests.nvidia.com/gpu=4",
        ),
    ] {
        let expected = list(expected);
        assert_eq!(
            pool(spec)
                .capacity(&nodes)
                .filter(|key, _| expected.contains(key)),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn a_factor_too_large_to_apply_still_leaves_more_than_the_nodes_have() {
    let capacity = pool("overcommit: {memory: 900E}").capacity(&list("memory=1Ti"));
    assert_eq!(
        capacity.amount(&ResourceName::REQUESTS_MEMORY),
        Quantity::from(i64::MAX)
    );
}

#[test]
fn each_fault_of_a_spec_names_its_field() {
    let expression = |text| format!("nodeSelector: {{matchExpressions: [{{{text}}}]}}");
    for (spec, expected) in [
        (
            "overcommit: {cpu: 0}",
            "spec.overcommit: cpu: a factor must be above 0",
        ),
        (
            "overcommit: {cpu: -2}",
            "spec.overcommit: cpu: a factor must be above 0",
        ),
        (
            "overcommit: {cpu: 2x}",
            r#"spec.overcommit: cpu: "2x" is not a quantity"#,
        ),
        (
            "overcommit: {cpu: 150%}",
            r#"spec.overcommit: cpu: "150%" is not a quantity"#,
        ),
        (
            "overcommit: {requests.storage: 2}",
            "spec.overcommit: requests.storage: nodes do not report it",
        ),
        (
            "reserved: {cpus: 1}",
            r#"spec.reserved: "cpus" is not a quota key; did you mean cpu?"#,
        ),
        (
            "capacity: {pods: -1}",
            "spec.capacity: pods: -1 is negative",
        ),
        (
            "restricted: [services.loadbalancer]",
            r#"spec.restricted: "services.loadbalancer" is not a quota key; did"#,
        ),
        (
            "shortagePolicy: Wait",
            r#"spec.shortagePolicy: unknown value "Wait": use one of Refuse, Warn"#,
        ),
        (
            "selector: {}",
            r#"spec: unknown field "selector": use one of nodeSelector, "#,
        ),
        (
            "nodeSelector: {zone: a}",
            r#"spec.nodeSelector: unknown field "zone": use one of matchLabels, "#,
        ),
        (
            "nodeSelector: {matchLabels: {gpu: true}}",
            "spec.nodeSelector.matchLabels[gpu]: true is not a string",
        ),
        (
            "nodeSelector: {matchLabels: {a/b/c: d}}",
            r#"spec.nodeSelector.matchLabels: "a/b/c" cannot be the key"#,
        ),
        (
            "nodeSelector: {matchLabels: {a: b/c}}",
            r#"spec.nodeSelector.matchLabels[a]: "b/c" cannot be the value"#,
        ),
        (
            &expression("operator: Exists"),
            "spec.nodeSelector.matchExpressions[0].key: is required",
        ),
        (
            &expression("key: a, operator: Gt"),
            r#"spec.nodeSelector.matchExpressions[0].operator: unknown value "Gt""#,
        ),
        (
            &expression("key: a, operator: In"),
            "spec.nodeSelector.matchExpressions[0].values: the operator In needs",
        ),
        (
            &expression("key: a, operator: Exists, values: [b]"),
            "spec.nodeSelector.matchExpressions[0].values: the operator Exists takes no values",
        ),
    ] {
        let found = lines(PoolTerms::read(&yaml(spec), UnknownFields::Refuse).unwrap_err());
        assert!(
            found.len() == 1 && found[0].starts_with(expected),
            "{spec}: {found:#?}"
        );
    }
}

#[test]
fn a_figure_with_no_effect_is_warned_of() {
    assert_eq!(
        pool(
            "{reserved: {cpu: 1, requests.storage: 1Ti}, overcommit: {pods: 2}, capacity: \
                 {pods: 9}}"
        )
        .warnings(),
        [
            "spec.reserved: requests.storage has no effect: nodes do not report it, so give it \
             a spec.capacity",
            "spec.overcommit: pods has no effect: spec.capacity fixes it",
        ]
    );
}

#[test]
fn selectors_match_as_in_kubernetes() {
    let node = node(stored("{zone: a, spot: ''}", "{}"));
    for (selector, selected) in [
        ("", true),
        ("matchLabels: {zone: a, spot: ''}", true),
        ("matchLabels: {zone: a, arch: ''}", false),
        (
            "matchExpressions: [{key: zone, operator: In, values: [c, b, a]}]",
            true,
        ),
        (
            "matchExpressions: [{key: arch, operator: In, values: [a]}]",
            false,
        ),
        (
            "matchExpressions: [{key: zone, operator: NotIn, values: [a]}]",
            false,
        ),
        (
            "matchExpressions: [{key: arch, operator: NotIn, values: [a]}]",
            true,
        ),
        (
            "matchExpressions: [{key: spot, operator: Exists}, {key: arch, operator: \
             DoesNotExist}]",
            true,
        ),
        (
            "matchLabels: {zone: a}, matchExpressions: [{key: spot, operator: DoesNotExist}]",
            false,
        ),
    ] {
        assert_eq!(
            pool(&format!("nodeSelector: {{{selector}}}"))
                .selector
                .selects(&node),
            selected,
            "{selector}"
        );
    }
}

#[test]
fn a_node_belongs_to_the_first_pool_by_name_with_default_last() {
    let [all, gpu, spot] = ["{}", "{gpu: a}", "{spot: a}"]
        .map(|it| pool(&format!("nodeSelector: {{matchLabels: {it}}}")));
    let pools = [("spot", &spot), ("default", &all), ("gpu", &gpu)];
    let labels = [
        "{}",
        "{gpu: a, spot: a}",
        "{gpu: a}",
        "{gpu: a}",
        "{spot: a}",
        "{spot: a}",
    ];
    let nodes = labels.map(|labels| node(stored(labels, "{}")));
    let cpus = |name| {
        survey(name, &pools, nodes.iter(), &Devices::default())
            .allocatable
            .to_string()
    };
    assert_eq!(
        ["default", "gpu", "spot", "missing"].map(cpus),
        ["cpu=4", "cpu=12", "cpu=8", ""]
    );
}

#[test]
fn cordoned_and_not_ready_nodes_count_and_tainted_control_plane_nodes_do_not() {
    let tainted =
        |key, effect| stored("{}", &format!("taints: [{{key: {key}, effect: {effect}}}]"));
    let mut silent = stored("{}", "{}");
    silent["status"]["conditions"][0]["status"] = "Unknown".into();
    let nodes = [
        stored("{}", "{unschedulable: true}"),
        silent,
        json!({"metadata": {"name": "just-registered"}}),
        stored("{node-role.kubernetes.io/control-plane: ''}", "{}"),
        tainted("nvidia.com/gpu", "NoSchedule"),
        tainted("node-role.kubernetes.io/control-plane", "PreferNoSchedule"),
        tainted("node-role.kubernetes.io/control-plane", "NoSchedule"),
        tainted("node-role.kubernetes.io/master", "NoExecute"),
    ];
    assert_eq!(
        survey(
            "default",
            &[("default", &pool("{}"))],
            nodes.map(node).iter(),
            &Devices::default()
        ),
        Survey {
            allocatable: list("cpu=20"),
            nodes: NodeCounts {
                counted: 6,
                cordoned: 1,
                not_ready: 2
            }
        }
    );
}

#[test]
fn a_heartbeat_is_no_change_and_a_new_label_is_one() {
    let before = stored("{zone: a}", "{}");
    let mut after = before.clone();
    after["metadata"]["resourceVersion"] = "2".into();
    after["status"]["conditions"][0]["lastHeartbeatTime"] = "2026-01-01T00:05:00Z".into();
    after["status"]["images"] = json!([{"names": ["nginx"]}]);
    assert_eq!(node(after), node(before.clone()));
    assert_ne!(node(stored("{zone: b}", "{}")), node(before));
}

/// What the pool of the node `n` has of one class among these slices, by the class's key and as
/// `example.com/gpu`.
fn devices_in(pool_name: &str, expression: &str, slices: &[&str]) -> (Option<String>, String) {
    let spec = json!({
        "extendedResourceName": "example.com/gpu",
        "selectors": [{"cel": {"expression": expression}}]
    });
    let class = serde_json::from_value(json!({"metadata": {"name": "c"}, "spec": spec})).unwrap();
    let slice = |spec: &&str| {
        serde_json::from_value(json!({"metadata": {"name": "s"}, "spec": yaml(spec)})).unwrap()
    };
    let devices = Devices {
        classes: vec![class],
        slices: slices.iter().map(slice).collect(),
    };
    let (terms, nodes) = (pool("{}"), [node(stored("{}", "{}"))]);
    let capacity = terms
        .capacity(&survey(pool_name, &[(pool_name, &terms)], nodes.iter(), &devices).allocatable);
    let of_class = capacity.get(&ResourceName::of_device_class("c").unwrap());
    let extended = capacity.amount(&ResourceName::verbatim("requests.example.com/gpu"));
    (
        of_class.map(|amount| amount.to_string()),
        extended.to_string(),
    )
}

#[test]
fn a_class_is_counted_by_its_equalities_and_any_other_selector_is_never_taken_for_zero() {
    let slices = [
        "{driver: d.io, nodeName: 'n', devices: [{attributes: {type: {string: gpu}, o.io/cores: \
         {int: 8}}}, {attributes: {type: {string: 'a && b'}, fast: {bool: true}}}, {basic: \
         {attributes: {type: {string: gpu}}}}]}",
        "{driver: e.io, nodeName: 'n', devices: [{attributes: {type: {string: gpu}}}]}",
    ];
    for (expression, count) in [
        ("device.driver == 'd.io'", "3"),
        (
            "(\"d.io\"==device.driver)&&\n (device.attributes[\"d.io\"]['type'] == 'gpu')\n",
            "2",
        ),
        (
            "device.attributes['d.io'].type == 'a && b' && device.attributes['d.io'].fast",
            "1",
        ),
        ("device.attributes['o.io'].cores == 8", "1"),
        ("device.attributes['o.io'].cores == '8'", "0"),
    ] {
        assert_eq!(
            devices_in("p", expression, &slices),
            (Some(count.into()), count.into()),
            "{expression}"
        );
    }
    for expression in [
        "device.driver == 'x' && device.driver == 'y' || true",
        "device.driver != 'x'",
        "!(device.driver == 'x')",
        "(device.driver == 'x') == false",
        "device.driver == 'd' + '.io'",
        "device.driver == 'd\\x2eio'",
        "device.driver == '''d.io'''",
        "device.attributes['o.io'].cores == 8.0",
        "device.attributes['o.io'].cores >= 8",
        "device.attributes['d.io'].type.size() == 3",
        "",
    ] {
        assert_eq!(
            devices_in("p", expression, &slices),
            (None, "4".into()),
            "{expression}"
        );
    }
}

#[test]
fn each_device_in_force_is_counted_in_one_pool() {
    let count = |pool, slices: &[&str]| devices_in(pool, "device.driver == 'd'", slices).0;
    let slices = [
        "{driver: d, nodeName: 'n', pool: {name: a, generation: 1}, devices: [{}, {}, {}, {}]}",
        "{driver: d, nodeName: 'n', pool: {name: a, generation: 2}, devices: [{}]}",
        "{driver: d, pool: {name: b}, devices: [{nodeName: 'n'}, {nodeName: elsewhere}, \
         {allNodes: true}]}",
    ];
    assert_eq!(
        (count("p", &slices), count("default", &slices)),
        (Some("2".into()), Some("3".into()))
    );
    assert_eq!(
        count(
            "p",
            &["{driver: d, nodeName: 'n', devices: [{allowMultipleAllocations: true}]}"]
        ),
        None
    );
}

#[test]
fn a_resource_of_several_classes_has_their_union_and_each_class_keeps_its_count() {
    let build_class = |(name, driver): (&str, &str)| {
        let selector = json!({"cel": {"expression": format!("device.driver == '{driver}'")}});
        let spec = json!({"extendedResourceName": "nvidia.com/gpu", "selectors": [selector]});
        serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
    };
    let build_slice = |(driver, count): (&str, usize)| {
        let spec = json!({"driver": driver, "nodeName": "n", "devices": vec![json!({}); count]});
        serde_json::from_value(json!({"metadata": {"name": driver}, "spec": spec})).unwrap()
    };
    let [big, small] = ["big", "small"].map(|name| ResourceName::of_device_class(name).unwrap());
    let resource = ResourceName::verbatim("requests.nvidia.com/gpu");
    let keys = [&big, &small, &resource, &resource.limits_key()];
    // The driver that `big` selects, the node's allocatable of the resource, and the pool's spec.
    for (big_driver, reported, spec, expected) in [
        ("a", "0", "{}", "2 8 10 10"),
        ("b", "0", "{}", "8 8 8 8"),
        ("a", "4", "{}", "6 12 14 14"),
        ("a", "0", "capacity: {BIG: 4}", "4 8 12 12"),
        ("a", "0", "reserved: {BIG: 1}", "1 8 9 9"),
        ("a", "0", "overcommit: {BIG: 2, SMALL: 2}", "4 16 20 20"),
        ("a", "0", "reserved: {nvidia.com/gpu: 3}", "2 8 7 7"),
        ("b", "0", "capacity: {BIG: 3, SMALL: 5}", "3 5 8 8"),
    ] {
        let devices = Devices {
            classes: [("big", big_driver), ("small", "b")]
                .map(build_class)
                .into(),
            slices: [("a", 2), ("b", 8)].map(build_slice).into(),
        };
        let pairs = devices.classes.iter().filter_map(|class| class.get_pair());
        let spec = spec.replace("BIG", big.as_str());
        let terms = pool(&spec.replace("SMALL", small.as_str()));
        let mut object = stored("{}", "{}");
        object["status"]["allocatable"]["nvidia.com/gpu"] = reported.into();
        let found = survey("p", &[("p", &terms)], [node(object)].iter(), &devices);
        let capacity = terms.get_paired_capacity(&found.allocatable, &pairs.collect());
        let amounts = keys.map(|key| capacity.amount(key).to_string());
        assert_eq!(
            amounts.join(" "),
            expected,
            "{big_driver} {reported} {spec}"
        );
    }
}
