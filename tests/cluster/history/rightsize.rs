//! `allot rightsize`, on real environments with a month of history.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    GIB, HOUR,
    backfill::{Prometheus, Samples},
    find, json_of,
};
use crate::{
    harness::{Cluster, wait_until_eq},
    manual::shell,
    team::Team,
};

const MONTH: i64 = 30 * 24;

/// A Prometheus whose samples end now.
struct History(Prometheus);

impl History {
    /// Adds a series from two replicas, for the last `hours`. `value` gets a sample's age in
    /// seconds.
    fn add(&mut self, metric: &str, labels: [&str; 3], hours: i64, value: impl Fn(i64) -> f64) {
        let now = Timestamp::now().as_second();
        let ages = (0..hours * 12).rev().map(|step| step * 300);
        let samples: Samples = ages.map(|age| (now - age, value(age))).collect();
        let [tenant, namespace, resource] = labels;
        for pod in ["allot-a", "allot-b"] {
            let labels = [
                ("tenant", tenant),
                ("namespace", namespace),
                ("resource", resource),
                ("pod", pod),
            ];
            self.0.add(metric, &labels, &samples);
        }
        self.0.flush();
    }

    /// An environment with these CPUs and 4Gi, of which it has always used 3Gi.
    fn environment(
        &mut self,
        team: &Team,
        name: &str,
        cpus: u32,
        hours: i64,
        used: impl Fn(i64) -> f64,
    ) {
        team.ask(name, &format!("limits.cpu={cpus},limits.memory=4Gi"))
            .ok();
        let namespace = team.namespace(name);
        let of = |key| [team.name.as_str(), &namespace, key];
        self.add("allot_environment_used", of("limits.cpu"), hours, used);
        self.add("allot_environment_used", of("limits.memory"), hours, |_| {
            3.0 * GIB
        });
        self.add("allot_environment_granted", of("limits.cpu"), hours, |_| {
            cpus.into()
        });
    }

    /// A tenant with these CPUs, which has at some time given out all of its memory.
    fn tenant(
        &mut self,
        name: &str,
        cpus: u32,
        more: &str,
        allocated: impl Fn(i64) -> f64,
    ) -> Team<'static> {
        // A scrape of the pods adds their namespace to a series that has none.
        let of = |key| [name, "allot-system", key];
        self.add("allot_tenant_budget", of("limits.cpu"), MONTH, |_| {
            cpus.into()
        });
        self.add("allot_tenant_allocated", of("limits.cpu"), MONTH, allocated);
        self.add("allot_tenant_allocated", of("limits.memory"), MONTH, |_| {
            32.0 * GIB
        });
        Team::shared(
            name,
            &format!("{{budget: {{limits.cpu: {cpus}, limits.memory: 32Gi}}, {more}}}"),
        )
    }

    fn command(&self, tenant: &str) -> String {
        format!(
            "rightsize {tenant} --prometheus {} --window 30d",
            self.0.url
        )
    }
}

/// Waits until the team's environments are in force, and its status says so.
fn settle(team: &Team, environments: &[(&str, &str)], allocated: &str) {
    for (name, cpus) in environments {
        team.wait_for_quota(name, cpus);
    }
    team.wait_for_allocated(allocated);
}

fn commands(proposal: &Value) -> Vec<&str> {
    let cuts = proposal["cuts"].as_array().unwrap();
    cuts.iter()
        .map(|cut| cut["command"].as_str().unwrap())
        .collect()
}

/// `peak` in one sample of the month, ten days ago, and otherwise `usual`.
fn once(peak: f64, usual: f64) -> impl Fn(i64) -> f64 {
    move |age| if age == 240 * HOUR { peak } else { usual }
}

#[test]
fn asks_and_budgets_come_down_to_the_peak_and_a_rollout_still_fits() {
    let mut history = History(Prometheus::start(&[]));
    let unit = history.tenant("sized", 100, "", |_| 60.0);
    // Previews once took 8 CPUs beside the 42 of these four.
    let shop = history.tenant("sized-shop", 60, "parentName: sized", once(50.0, 42.0));
    history.environment(&shop, "web", 20, MONTH, once(6.0, 3.0));
    history.environment(&shop, "api", 10, MONTH, once(3.0, 2.0));
    history.environment(&shop, "idle", 4, MONTH, |_| 0.0);
    let nightly = |age| if age / HOUR % 24 == 5 { 7.0 } else { 0.0 };
    history.environment(&shop, "batch", 8, MONTH, nightly);
    shop.ask("api", "limits.cpu=10,requests.cpu=8,limits.memory=4Gi")
        .ok();
    settle(
        &shop,
        &[("web", "20"), ("api", "10"), ("idle", "4"), ("batch", "8")],
        "42",
    );
    unit.wait_for_allocated("60");
    let pod = "{metadata: {labels: {app: api}}, spec: {containers: [{name: app, image: app, \
               resources: {limits: {cpu: 2, memory: 256Mi}}}]}}";
    let spec = format!("{{selector: {{matchLabels: {{app: api}}}}, template: {pod}}}");
    shop.put(
        "api",
        "api",
        &format!("apiVersion: apps/v1, kind: Deployment, spec: {spec}"),
    );
    let used = || shop.quota("api").ok()["status"]["used"]["limits.cpu"].take();
    wait_until_eq("2", used);

    let (admin, command) = (shop.user, history.command("sized"));
    let proposal = json_of(admin.allot(&format!("{command} -o json")));
    assert_eq!(
        commands(&proposal),
        [
            // The peak of 3, and a second pod of 2. The requests may not stay above that.
            "allot set namespace sized-shop-api limits.cpu=5 requests.cpu=5 --overwrite",
            // One container with the default limit.
            "allot set namespace sized-shop-idle limits.cpu=500m --overwrite",
            // 6, and a quarter more.
            "allot set namespace sized-shop-web limits.cpu=7500m --overwrite",
            // 50 less the 21 that those free, and a quarter more, rounded up to 100m.
            "allot set tenant sized-shop limits.cpu=36300m --overwrite",
            "allot set tenant sized limits.cpu=45400m --overwrite",
        ]
    );
    let note = |reason| &find(&proposal["notes"], &[("reason", reason)])["message"];
    assert_eq!(note("Tight"), "limits.cpu peaked at 7 of 8");
    assert_eq!(
        note("BetterElastic"),
        "limits.cpu averages 0.292 and peaks at 7"
    );
    assert_eq!(shop.quota("web").ok()["spec"]["hard"]["limits.cpu"], "20");

    let text = admin.allot(&format!("{command} --apply")).ok();
    let freed = "The asks free 21 limits.cpu.\nThe pools get back 54.6 limits.cpu.\n";
    assert!(text.contains(freed), "{text}");
    settle(
        &shop,
        &[("web", "7500m"), ("api", "5"), ("idle", "500m")],
        "21",
    );
    unit.wait_for_allocated("36300m");
    assert_eq!(
        admin.get(&unit.path()).ok()["spec"]["budget"]["limits.cpu"],
        "45400m"
    );
    admin
        .kubectl("rollout restart deployment api --namespace sized-shop-api")
        .ok();
    wait_until_eq("4", used);

    let again = json_of(admin.allot(&format!("{command} -o json")));
    assert_eq!(again["cuts"], json!([]));
}

#[test]
fn what_was_blocked_or_is_too_new_is_not_cut() {
    let mut history = History(Prometheus::start(&[]));
    let (admin, command) = (Cluster::shared().admin(), history.command("unsized"));
    let team = history.tenant("unsized", 100, "", |_| 24.0);
    admin
        .allot(&command)
        .fails("has no allot_environment_used in the window");

    history.environment(&team, "dead", 8, MONTH, |_| 0.0);
    history.environment(&team, "new", 8, 48, |_| 1.0);
    history.environment(&team, "quiet", 8, MONTH, |_| 1.0);
    let labels = [("tenant", "unsized"), ("namespace", "unsized-dead")];
    let one_scrape = [(Timestamp::now().as_second() - 500 * HOUR, 1.0)];
    history.0.add(
        "allot_environment_blocked",
        &labels,
        &one_scrape.into_iter().collect(),
    );
    history.0.flush();
    settle(&team, &[("dead", "8"), ("new", "8"), ("quiet", "8")], "24");

    let proposal = json_of(admin.allot(&format!("{command} -o json")));
    let only = "allot set namespace unsized-quiet limits.cpu=1300m --overwrite";
    assert_eq!(commands(&proposal), [only]);
    for (name, reason, words) in [
        (
            "unsized-dead",
            "Blocked",
            "pods were refused there in the window",
        ),
        ("unsized", "Blocked", "pods in it were refused"),
        (
            "unsized-new",
            "ShortHistory",
            "hours of history, and this window takes 648.0",
        ),
    ] {
        let note = find(&proposal["notes"], &[("name", name), ("reason", reason)]);
        assert!(note["message"].as_str().unwrap().ends_with(words), "{note}");
    }
    shell(Cluster::shared(), only, Cluster::shared().folder()).ok();
    team.wait_for_quota("quiet", "1300m");
}

#[test]
fn a_suspension_is_not_taken_for_low_demand() {
    let mut history = History(Prometheus::start(&[]));
    let team = history.tenant("thawed", 100, "", |_| 8.0);
    history.environment(&team, "batch", 8, MONTH, |_| 0.0);
    let one_scrape = [(Timestamp::now().as_second() - 500 * HOUR, 1.0)];
    history.0.add(
        "allot_tenant_suspended",
        &[("tenant", "thawed")],
        &one_scrape.into_iter().collect(),
    );
    history.0.flush();
    settle(&team, &[("batch", "8")], "8");

    let proposal = json_of(
        team.user
            .allot(&format!("{} -o json", history.command("thawed"))),
    );
    assert_eq!(proposal["cuts"], json!([]));
    for name in ["thawed", "thawed-batch"] {
        let note = find(
            &proposal["notes"],
            &[("name", name), ("reason", "NotSettled")],
        );
        assert!(
            note["message"]
                .as_str()
                .unwrap()
                .ends_with("was suspended in the window"),
            "{note}"
        );
    }
}

#[test]
fn a_budget_keeps_room_for_its_peak_and_stays_if_a_cut_below_it_is_refused() {
    let mut history = History(Prometheus::start(&[]));
    // The ask was raised from 2 to 30 a day ago, after previews had taken 22.
    let allocated = |age| {
        if age < 24 * HOUR {
            30.0
        } else {
            once(24.0, 2.0)(age)
        }
    };
    let team = history.tenant("regrown", 100, "", allocated);
    history.environment(&team, "app", 30, MONTH, |_| 1.0);
    let labels = [
        ("tenant", "regrown"),
        ("namespace", "regrown-app"),
        ("resource", "limits.cpu"),
    ];
    let earlier = [(Timestamp::now().as_second() - 240 * HOUR, 2.0)];
    history.0.add(
        "allot_environment_granted",
        &labels,
        &earlier.into_iter().collect(),
    );
    history.0.flush();
    settle(&team, &[("app", "30")], "30");

    let cluster = Cluster::shared();
    let admin = cluster.admin();
    let verbs = "--verb get,list --resource '*.*'";
    admin
        .kubectl(&format!("create clusterrole regrown-reader {verbs}"))
        .ok();
    admin.kubectl("create clusterrolebinding regrown-reader --clusterrole regrown-reader --user regrown-reader").ok();
    let reader = cluster.user("regrown-reader");
    wait_until_eq(200, || reader.get(&team.path()).code);

    let output = reader.allot(&format!("{} --apply", history.command("regrown")));
    // Only 0.7 of what the ask frees was held all along: 29.3, and a quarter more.
    assert!(
        output
            .stdout
            .contains("allot set tenant regrown limits.cpu=36700m"),
        "{output:?}"
    );
    assert!(
        output
            .stderr
            .contains("cannot patch resource \"namespaces\""),
        "{output:?}"
    );
    output.fails("tenant.allot.dev/regrown: it stays, since a cut below it was not made");
}

#[test]
fn requests_bytes_and_devices_are_cut_without_moving_a_limit_by_accident() {
    let mut history = History(Prometheus::start(&[]));
    let gpus = "requests.nvidia.com/gpu";
    let budget =
        format!("{{requests.cpu: 20, limits.memory: 64Gi, requests.memory: 64Gi, {gpus}: 8}}");
    let team = Team::shared("paired", &format!("{{budget: {budget}}}"));
    // The limit of memory follows its request, and is nearly used up.
    let ask = format!("requests.cpu=10,requests.memory=16Gi,{gpus}=8,limits.nvidia.com/gpu=8");
    team.ask("train", &ask).ok();
    for (key, used) in [
        ("requests.cpu", 2.0),
        ("requests.memory", 3.0 * GIB),
        ("limits.memory", 12.0 * GIB),
        (gpus, 3.0),
    ] {
        history.add(
            "allot_environment_used",
            ["paired", "paired-train", key],
            48,
            |_| used,
        );
    }
    let admin = team.user;
    admin.allot("wait namespace paired-train --timeout 2m").ok();

    let flags = "--window 2d --headroom 30% --keep-budgets --apply";
    let text = admin
        .allot(&format!(
            "rightsize paired --prometheus {} {flags}",
            history.0.url
        ))
        .ok();
    let freed =
        "The asks free 7.4 requests.cpu, 12.1Gi requests.memory, 5 requests.nvidia.com/gpu.";
    assert!(
        text.contains(freed) && !text.contains("tenant paired"),
        "{text}"
    );
    let keys = [
        "requests.cpu",
        "limits.cpu",
        "requests.memory",
        "limits.memory",
        gpus,
        "limits.nvidia.com/gpu",
    ];
    wait_until_eq(json!(["2600m", null, "3994Mi", "16Gi", "3", "3"]), || {
        let quota = team.quota("train").ok();
        keys.iter()
            .map(|key| quota["spec"]["hard"][key].clone())
            .collect::<Value>()
    });
}
