use super::*;

#[test]
fn with_no_bound_on_limits_the_limit_range_forces_none() {
    let resolved = resolved("budget: {cpu: 9}", &ask("", "cpu=2,limits.memory=1Gi", ""));
    assert_eq!(container(&resolved).default, list("memory=1Gi"));
    assert_eq!(container(&resolved).max, list("memory=48Gi"));
    assert_eq!(
        container(&resolved).default_request,
        list("cpu=10m,memory=10Mi")
    );
    assert_eq!(
        resolved
            .grant
            .limit_range
            .item(&LimitType::Pod)
            .unwrap()
            .max,
        list("memory=64Gi")
    );
}

#[test]
fn none_asks_for_no_limit_range() {
    for text in ["none", " None\r\n", "\"none\""] {
        assert!(
            resolved(PAYMENTS, &ask("prod", "", text))
                .grant
                .limit_range
                .is_empty(),
            "{text:?}"
        );
    }
    assert_eq!(
        resolved(PAYMENTS, &ask("", " ", "[]")).grant,
        resolved(PAYMENTS, &Ask::default()).grant
    );
}

#[test]
fn built_in_defaults_yield_to_peoples_bounds() {
    for (item, request, default) in [
        (
            "type: Container, max: {cpu: 200m}",
            "cpu=10m,memory=10Mi",
            "cpu=200m,memory=1Gi",
        ),
        (
            "type: Container, max: {cpu: 5m}",
            "cpu=5m,memory=10Mi",
            "cpu=5m,memory=1Gi",
        ),
        (
            "type: Container, min: {cpu: 100m, memory: 2Gi}",
            "cpu=100m,memory=2Gi",
            "cpu=500m,memory=2Gi",
        ),
        (
            "type: Container, default: {memory: 8Mi}",
            "cpu=10m,memory=8Mi",
            "cpu=500m,memory=8Mi",
        ),
        (
            "type: Container, maxLimitRequestRatio: {cpu: 3, memory: 4}",
            "cpu=167m,memory=256Mi",
            "cpu=500m,memory=1Gi",
        ),
        (
            "type: Container, maxLimitRequestRatio: {memory: 3}",
            "cpu=10m,memory=357913942",
            "cpu=500m,memory=1Gi",
        ),
        (
            "type: Container, defaultRequest: {cpu: 100m}, maxLimitRequestRatio: {cpu: 2}",
            "cpu=100m,memory=10Mi",
            "cpu=200m,memory=1Gi",
        ),
        (
            "type: Pod, max: {memory: 512Mi}, min: {cpu: 50m}",
            "cpu=50m,memory=10Mi",
            "cpu=500m,memory=512Mi",
        ),
        (
            "type: Pod, maxLimitRequestRatio: {cpu: 1}",
            "cpu=500m,memory=10Mi",
            "cpu=500m,memory=1Gi",
        ),
    ] {
        let resolved = resolved("{}", &ask("", "", &format!("[{{{item}}}]")));
        let container = container(&resolved);
        assert_eq!(
            lines([&container.default_request, &container.default]),
            [request, default],
            "{item}"
        );
    }
}

#[test]
fn nothing_else_yields_and_a_refusal_names_each_layer() {
    for (spec, item, expected) in [
        (
            "{}",
            "type: Container, defaultRequest: {cpu: 600m}",
            "Container defaultRequest cpu=600m (the ask) is above Container default cpu=500m \
             (built-in): lower the first or raise the second",
        ),
        (
            PAYMENTS,
            "type: Container, max: {cpu: 200m}",
            "Container default cpu=250m (the tenant's defaults) is above Container max cpu=200m \
             (the ask)",
        ),
        (
            "{}",
            "type: Container, default: {cpu: 30}",
            "Container default cpu=30 (the ask) is above Container max cpu=24 (built-in)",
        ),
        (
            "{}",
            "type: Container, min: {cpu: 2}, max: {cpu: 1}",
            "Container min cpu=2 (the ask) is above Container max cpu=1 (the ask)",
        ),
        (
            "{}",
            "type: Container, max: {cpu: 200m}, defaultRequest: {cpu: 300m}",
            "Container defaultRequest cpu=300m (the ask) is above Container max cpu=200m (the ask)",
        ),
        (
            "{}",
            "type: Container, max: {nvidia.com/gpu: 2}, defaultRequest: {nvidia.com/gpu: 1}",
            "Container defaultRequest nvidia.com/gpu=1 (the ask) differs from Container default \
             nvidia.com/gpu=2 (copied from the max in the ask)",
        ),
        (
            "{}",
            "type: Container, default: {cpu: 0}",
            "Container default cpu=0 (the ask) would leave containers with no",
        ),
        (
            "{}",
            "type: Pod, default: {cpu: 1}",
            "Pod default cpu=1 (the ask) is not allowed",
        ),
    ] {
        let found = refusal(spec, &ask("", "", &format!("[{{{item}}}]")));
        let expected = format!("allot.dev/limit-range: {expected}");
        assert!(
            found.len() == 1 && found[0].starts_with(&expected),
            "{item}: {found:#?}"
        );
    }
}
