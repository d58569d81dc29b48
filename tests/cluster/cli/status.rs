//! `status`, `wait` and `report`, which share their picture of the cluster.

use std::thread;

use serde_json::{Value, json};

use super::{admin, ask_for, configured, environment, quota, tenant, use_cpu, user_with};
use crate::harness::{User, wait_until, wait_until_eq};

fn status(user: &User, args: &str) -> Value {
    serde_json::from_str(&user.allot(&format!("status {args} -o json")).ok()).unwrap()
}

/// The lines of a table, with single spaces between their cells.
fn rows(user: &User, args: &str) -> Vec<String> {
    user.allot(args)
        .ok()
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[track_caller]
fn has(rows: &[String], start: &str) {
    assert!(
        rows.iter().any(|row| row.starts_with(start)),
        "no row starts with {start:?}: {rows:#?}"
    );
}

/// A tenant of 10 CPUs whose environment 1 uses 3 of 4, whose 2 uses none of 5, and whose 3 waits
/// for 7.
fn team(name: &str, pool: &str) {
    let defaults = "{quota: {limits.memory: 2Gi}}";
    tenant(
        name,
        &format!(
            "{{budget: {{limits.cpu: 10, limits.memory: 8Gi}}, defaults: {defaults}, \
             shortagePolicy: Wait, poolName: {pool}}}"
        ),
    );
    environment(name, &format!("{name}1"), "limits.cpu=4");
    environment(name, &format!("{name}2"), "limits.cpu=5");
    ask_for(name, &format!("{name}3"), "limits.cpu=7");
    use_cpu(&format!("{name}1"), "3");
}

#[test]
fn an_admin_sees_who_holds_what_and_what_is_idle() {
    let capacity = "{limits.cpu: 20, requests.cpu: 12, limits.memory: 16Gi, requests.memory: 16Gi}";
    let spec = format!("{{nodeSelector: {{matchLabels: {{pool: see-a}}}}, capacity: {capacity}}}");
    admin()
        .create(format!(
            "{{apiVersion: allot.dev/v1, kind: CapacityPool, metadata: {{name: see-a}}, \
                 spec: {spec}}}"
        ))
        .ok();
    team("see-a", "see-a");
    admin()
        .patch("tenants/see-a", "{metadata: {labels: {centre: see-a}}}")
        .ok();
    admin()
        .patch("namespaces/see-a2", "{metadata: {labels: {stage: dev}}}")
        .ok();

    let all = rows(admin(), "status --pool see-a");
    has(&all, "see-a Ready limits.cpu 20 10 9 3 6 ██▒▒▒····· 15%");
    has(&all, "see-a see-a Ready limits.cpu 10 9 3 6 ███▒▒▒▒▒▒· 30%");
    has(
        &all,
        "see-a1 see-a Configured limits.memory 2Gi 1Gi 1Gi █████▒▒▒▒▒ 50%",
    );
    has(
        &all,
        "environment see-a3 is Waiting: tenant \"see-a\" has too little left: limits.cpu needs \
         7 more, 1 left",
    );
    has(&all, "see-a Ready requests.cpu 12 10 9 3 6");
    let unbudgeted = rows(admin(), "status --pool see-a --resource requests.cpu");
    has(&unbudgeted, "see-a Ready requests.cpu 12 10 9 3 6");
    has(&unbudgeted, "see-a see-a Ready requests.cpu - 9 3 6");
    let figures = json!({"budget": "10", "granted": "9", "used": "3", "idle": "6"});
    assert_eq!(
        status(admin(), "see-a")["tenants"][0]["resources"]["limits.cpu"],
        figures
    );

    let names = |args: &str| {
        rows(admin(), &format!("status {args} -o name"))
            .join(" ")
            .replace("namespace/", "")
    };
    assert_eq!(names("see-a --sort-by idle"), "see-a2 see-a1 see-a3");
    assert_eq!(names("-l centre=see-a --state waiting,Failed"), "see-a3");
    assert_eq!(names("-l centre=see-a,stage=dev"), "see-a2");
    admin()
        .allot("status see-aa")
        .fails("tenant \"see-aa\" does not exist; did you mean \"see-a\"?");
    admin()
        .allot("status --pool sea-a")
        .fails("pool \"sea-a\" does not exist; did you mean \"see-a\"?");

    let layers = rows(admin(), "status -n see-a1");
    has(&layers, "limits.cpu 4 the ask 4 3");
    has(&layers, "limits.memory 2Gi the tenant's defaults 2Gi 1Gi");
    has(&layers, "Container default cpu 500m built-in");
    has(
        &rows(admin(), "status -n see-a3"),
        "limits.cpu 7 the ask - -",
    );

    let page = admin().allot("report --output -").ok();
    assert!(
        page.contains("Pool see-a") && page.contains("<b>3</b> used</span> <span><b>9</b> granted"),
        "{page}"
    );
}

#[test]
fn a_team_lead_needs_only_to_get_their_tenant() {
    team("see-b", "default");
    let rule =
        "{apiGroups: [allot.dev], resources: [tenants], resourceNames: [see-b], verbs: [get]}";
    let lead = user_with("see-b", rule, "tenants/see-b");
    let states = || {
        status(&lead, "see-b")["environments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["state"].clone())
            .collect::<Vec<_>>()
    };
    wait_until_eq(["Configured", "Configured", "Waiting"], states);
    let seen = rows(&lead, "status see-b");
    has(&seen, "see-b default Ready limits.cpu 10 9 ");
    has(&seen, "see-b1 see-b Configured limits.cpu 4 - -");
    has(&seen, "environment see-b3 is Waiting: ");
    has(&rows(&lead, "status see-b -n see-b2"), "limits.cpu - - 5 -");
    assert!(
        lead.allot("report see-b --output -")
            .ok()
            .contains("<b>9</b> granted")
    );
    let selected = lead.allot("status see-b -l allot.dev/tenant=see-b -o name");
    assert!(
        selected
            .stderr
            .contains("you may not read 3 of the namespaces"),
        "{selected:?}"
    );
    assert_eq!(selected.ok().lines().count(), 3);
    assert_eq!(lead.allot("status -o name").ok().lines().count(), 3);
    lead.allot("status other")
        .fails("User \"see-b\" cannot get resource \"tenants\"");

    assert_eq!(
        lead.allot("wait tenant see-b").ok(),
        "tenant.allot.dev/see-b is Ready\n"
    );
    lead.allot("wait namespace see-b3").fails("name its tenant");
    lead.allot("wait namespace see-b33 --tenant see-b")
        .fails("did you mean \"see-b3\"?");
    lead.allot("wait namespace see-b3 --tenant see-b --timeout 0")
        .fails("is still Waiting: ");
    thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            lead.allot("wait namespace see-b3 --tenant see-b --timeout 2m")
                .ok()
        });
        admin()
            .allot("set tenant see-b limits.cpu=16 --overwrite")
            .ok();
        assert_eq!(waiting.join().unwrap(), "namespace/see-b3 is Configured\n");
    });
    assert_eq!(quota("see-b3")["hard"]["limits.cpu"], "7");

    // The Tenant's status does not list a new environment at once, which must not pass for its
    // being Configured.
    ask_for("see-b", "see-b4", "");
    lead.allot("wait namespace see-b4 --tenant see-b --timeout 2m")
        .ok();
    assert_eq!(quota("see-b4")["hard"]["limits.memory"], "2Gi");
}

#[test]
fn a_developer_needs_only_their_namespace() {
    tenant("see-c", "{}");
    environment("see-c", "see-c1", "pods=3");
    let rule = "{apiGroups: [''], resources: [namespaces, resourcequotas], verbs: [get]}";
    let developer = user_with("see-c", rule, "namespaces/see-c1");
    developer.allot("wait ns see-c1").ok();
    has(&rows(&developer, "status -n see-c1"), "pods 3 - 3 0");
}

#[test]
fn wait_fails_early_with_the_error() {
    tenant("see-d", "{budget: {limits.cpu: 8}}");
    environment("see-d", "see-d1", "limits.cpu=4");
    admin()
        .patch(
            "tenants/see-d",
            "{spec: {defaults: {max: {limits.cpu: 2}, quota: {pods: 5}}}}",
        )
        .ok();
    admin()
        .allot("wait namespace see-d1 --timeout 1h")
        .fails("namespace/see-d1 is Failed: limits.cpu=4 (the ask) is above");

    ask_for("see-d-absent", "see-d2", "");
    admin()
        .allot("wait ns/see-d2 --timeout 100ms")
        .fails("timed out: namespace/see-d2 is still Waiting: tenant");
    tenant("see-d-absent", "{}");
    configured("see-d2");
}

#[test]
fn many_environments_are_read_by_list() {
    tenant("see-e", "{}");
    (0..40).for_each(|index| {
        ask_for(
            "see-e",
            &format!("see-e{index:02}"),
            &format!("pods={}", index + 1),
        );
    });
    let environments = wait_until("all are configured", || {
        let found = status(admin(), "see-e --state Configured")["environments"].take();
        (found.as_array()?.len() == 40).then_some(found)
    });
    assert_eq!(
        environments[39]["resources"]["pods"],
        json!({"granted": "40", "used": "0", "idle": "40"})
    );
}

#[test]
fn every_override_shows_in_every_view_as_text() {
    tenant("see-f", "{}");
    environment("see-f", "see-f1", "");
    let annotated =
        |reason: &str| json!({"metadata": {"annotations": {"allot.dev/override": reason}}});
    admin()
        .patch("tenants/see-f", annotated("cut\u{202e}back"))
        .ok();
    admin()
        .patch(
            "namespaces/see-f1/resourcequotas/allot",
            annotated("more\u{202e}room"),
        )
        .ok();
    admin()
        .patch(
            "namespaces/see-f1/limitranges/allot",
            annotated("big\u{202e}pod"),
        )
        .ok();

    let views = ["status see-f", "status -n see-f1"];
    let formats = views
        .into_iter()
        .flat_map(|view| ["", "-o json", "-o yaml", "-o name"].map(|it| format!("{view} {it}")));
    for command in formats.chain(["report see-f --output -".to_owned()]) {
        let output = admin().allot(&command);
        let text = output.stderr.clone() + &output.ok();
        let spelled = text
            .replace("\\u{202e}", "|")
            .replace("\\u202e", "|")
            .replace("\\u202E", "|");
        assert!(
            ["cut|back", "more|room", "big|pod"]
                .iter()
                .all(|it| spelled.contains(it)),
            "{command}: {text}"
        );
        assert!(!text.contains('\u{202e}'), "{command}: {text}");
    }
    wait_until("the Tenant's has its end", || {
        admin()
            .allot("status see-f")
            .ok()
            .contains("which is armed until 2")
    });
    let overrides = status(admin(), "see-f")["environments"][0]["overrides"].take();
    assert_eq!(
        overrides[1],
        json!({"kind": "LimitRange", "reason": "big\u{202e}pod", "expired": false})
    );
}

#[test]
fn a_change_that_is_held_back_shows_even_to_those_who_cannot_read_the_tenant() {
    tenant("see-g", "{budget: {limits.cpu: 8, limits.memory: 8Gi}}");
    environment("see-g", "see-g1", "limits.cpu=4,limits.memory=4Gi");
    use_cpu("see-g1", "3");
    admin()
        .patch(
            "tenants/see-g",
            "{spec: {defaults: {limitRange: [{type: Container, max: {cpu: 2}}]}}}",
        )
        .ok();
    let developer = user_with(
        "see-g",
        "{apiGroups: [''], resources: [namespaces], verbs: [get]}",
        "namespaces/see-g1",
    );
    for user in [admin(), &developer] {
        wait_until_eq("WouldBreak", || status(user, "-n see-g1")["reason"].take());
    }
    admin()
        .allot("set limit-range see-g1 Container.max.cpu=3 --overwrite")
        .ok();
    configured("see-g1");
}
