use super::*;
use crate::grant::fixtures::{ask, lines, list};

#[test]
fn every_way_to_write_a_quota_gives_the_same_list() {
    for text in [
        "limits.cpu=1500m,limits.memory=6Gi",
        " limits.memory = 6Gi , limits.cpu = 1.5 , ",
        "limits.cpu=1.5\r\nlimits.memory=6Gi\r\n",
        "\u{feff}limits.cpu=1.5,\n# why: builds\nlimits.memory=6144Mi # was=4Gi\n",
        "limits.cpu=1.5,limits.cpu=1500m,limits.memory=6Gi",
        "limits.cpu: 1.5\nlimits.memory: 6Gi",
        "\u{feff}# was=1\r\n---\r\nlimits.cpu: '1.5'\r\nlimits.memory: \"6Gi\"\r\n",
        "{limits.cpu: 1500m, limits.memory: 6442450944}",
        "{\n\t\"limits.cpu\":1.5,\n\t\"limits.memory\":\"6Gi\"\n}",
    ] {
        assert_eq!(
            parse_quota(text),
            Ok(list("limits.cpu=1500m,limits.memory=6Gi")),
            "{text:?}"
        );
    }
    for text in ["", " \n", "# nothing yet", "{}"] {
        assert_eq!(parse_quota(text), Ok(ResourceList::default()), "{text:?}");
    }
}

#[test]
fn keys_get_one_spelling_and_amounts_are_rounded_as_kubernetes_would() {
    for (text, expected) in [
        ("cpu=1,memory=1Gi", "requests.cpu=1,requests.memory=1Gi"),
        ("cpu=1,requests.cpu=1000m", "requests.cpu=1"),
        (
            "nvidia.com/gpu=1,hugepages-2Mi=4Mi",
            "requests.hugepages-2Mi=4Mi,requests.nvidia.com/gpu=1",
        ),
        (
            "services=3,pods=4,count/pods=5",
            "count/pods=5,count/services=3,pods=4",
        ),
        (
            "count/ingresses.extensions=2",
            "count/ingresses.networking.k8s.io=2",
        ),
        ("limits.cpu=0.0001", "limits.cpu=1m"),
        ("{limits.cpu: 010}", "limits.cpu=10"),
    ] {
        assert_eq!(parse_quota(text).unwrap().to_string(), expected);
    }
}

#[test]
fn a_malformed_quota_names_the_value_and_the_fix() {
    for (text, expected) in [
        (
            "limits.memory=1GB",
            r#"limits.memory: "1GB" is not a quantity: "GB" is not a unit; write 1G or 1Gi"#,
        ),
        (
            "limit.cpu=1",
            r#""limit.cpu" is not a quota key; did you mean limits.cpu?"#,
        ),
        ("limits.cpu=-1", "limits.cpu: -1 is negative: use 0 or more"),
        ("pods=1.5", "pods: 1500m is not a whole number: use 2"),
        (
            "nvidia.com/gpu=0.5",
            "nvidia.com/gpu: 500m is not a whole number: use 1",
        ),
        (
            "cpu=1,requests.cpu=2",
            "cpu=1 and requests.cpu=2 both set requests.cpu: keep one",
        ),
        (
            "limits.cpu=1,5",
            r#""5" is not KEY=AMOUNT: write pairs with commas between"#,
        ),
        (
            "limits.cpu=1 pods=2",
            r#""limits.cpu=1 pods=2" is not KEY=AMOUNT"#,
        ),
        ("limits.cpu:2", r#""limits.cpu:2" is not KEY=AMOUNT"#),
        ("limits.cpu=", r#"limits.cpu: "" is not a quantity"#),
        (
            "limits.cpu:",
            "limits.cpu: expected an amount such as 2 or 4Gi, but found nothing",
        ),
        ("{pods: 1_000}", r#"pods: "1_000" is not a quantity"#),
        (
            "limits: {cpu: 2}",
            "limits: expected an amount such as 2 or 4Gi, but found a map",
        ),
        ("[limits.cpu=2]", "expected a map, but found a list"),
        ("{limits.cpu: 2", "is not valid YAML or JSON: "),
        (
            "limits.cpu: 2, limits.memory: 4Gi",
            "; write it like limits.cpu=2,limits.memory=4Gi",
        ),
        (r#"{"pods": 1, "pods": 2}"#, "duplicate"),
    ] {
        let problems = parse_quota(text).unwrap_err().to_string();
        assert!(
            problems.starts_with("allot.dev/quota: ") && problems.contains(expected),
            "{text}: {problems}"
        );
    }
}

#[test]
fn a_malformed_limit_range_names_the_field_and_the_fix() {
    for (text, expected) in [
        (
            "off",
            ": \"off\" is neither none nor a list such as [{type: Container, max: {cpu: 2}}]",
        ),
        (
            "{type: Pod}",
            ": \"{type: Pod}\" is neither none nor a list such as [{type: Container, max: {cpu: \
             2}}]",
        ),
        ("[{max: {cpu: 1}}]", "[0].type: is required"),
        (
            "[{type: container}]",
            "[0].type: unknown value \"container\": did you mean \"Container\"?",
        ),
        (
            "[{type: Pod, maxx: {}}]",
            "[0]: unknown field \"maxx\": did you mean \"max\"?",
        ),
        (
            "[{type: Pod}, {type: Pod}]",
            "[1]: there are two items of type Pod: merge them",
        ),
        (
            "[{type: Pod, max: 2}]",
            "[0].max: expected a map, but found 2",
        ),
        (
            "[{type: Pod, min: {cpu: -1}}]",
            "[0].min: cpu: -1 is negative: use 0 or more",
        ),
    ] {
        assert_eq!(
            lines(ask("", "", text).problems()),
            [format!("allot.dev/limit-range{expected}")]
        );
    }
}

#[test]
fn the_number_of_namespaces_cannot_be_asked_for() {
    assert_eq!(
        ask("", "count/namespaces=1", "").problems().to_string(),
        "allot.dev/quota: count/namespaces belongs only in a budget, where each environment \
         counts as 1: remove it"
    );
}

#[test]
fn an_ask_is_bounded_in_size_keys_and_nesting() {
    let keys = |count: usize, sign: &str| {
        lines((0..count).map(|at| format!("count/k{at}.example.com{sign}1"))).join("\n")
    };
    for sign in ["=", ": "] {
        assert_eq!(parse_quota(&keys(256, sign)).unwrap().len(), 256);
        assert_eq!(
            lines(parse_quota(&keys(257, sign)).unwrap_err()),
            ["allot.dev/quota: has 257 keys, and the limit is 256"]
        );
    }
    assert!(parse_quota(&" ".repeat(MAX_BYTES)).is_ok());
    let long = " ".repeat(MAX_BYTES + 1);
    assert_eq!(
        lines(ask("", &long, &long).problems()),
        [QUOTA, LIMIT_RANGE]
            .map(|field| format!("{field}: has 32769 bytes, and the limit is 32768"))
    );
    for depth in [9, 10_000] {
        let problems = ask("", "", &("[".repeat(depth) + &"]".repeat(depth))).problems();
        assert_eq!(
            problems.to_string(),
            "allot.dev/limit-range: is nested deeper than the limit of 8 levels"
        );
    }
}

#[test]
fn aliases_cannot_multiply_an_ask() {
    let levels = (1..7).map(|at| {
        format!(
            "- &a{at} [{}]\n",
            vec![format!("*a{}", at - 1); 40].join(",")
        )
    });
    let text = format!("- &a0 [1]\n{}", levels.collect::<String>());
    let problems = ask("", "", &text).problems().to_string();
    assert_eq!(
        problems,
        "allot.dev/limit-range: has a YAML alias: write its value out"
    );
}
