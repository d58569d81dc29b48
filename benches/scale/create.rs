//! A namespace create that takes budget: until it is answered, and until its quota is enforced.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    time::{Duration, Instant},
};

use futures::StreamExt;
use hyper::Request;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    figure::{Figure, Rounds, medians, millis, time},
    harness::{User, block_on, wait_until},
    objects::{self, AMPLE, SMALL},
    report::Report,
    rig::{Rig, pause},
};

/// For each round. Each round has a tenant of its own.
const SAMPLES: usize = 30;

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    rig.tenant("first", AMPLE);
    let model = rig.create(&objects::environment("first", "first", SMALL));
    rig.wait_for_quotas();
    add_empty_webhooks(&rig);
    let stopwatch = Stopwatch::new(&rig.user);

    let [
        bare,
        created,
        enforced,
        by_hand,
        two_hooks,
        access_review,
        ledger_write,
    ] = Rounds::of(|round| {
        let tenant = format!("team-{round}");
        rig.tenant(&tenant, AMPLE);
        medians((round * SAMPLES..(round + 1) * SAMPLES).map(|n| {
            let [bare, created, enforced] = stopwatch.pair(n, &format!("{tenant}-{n}"), &tenant);
            let [_, by_hand] =
                stopwatch.enforce(n, &objects::by_hand(&format!("by-hand-{n}"), &model));
            pause(n);
            let two_hooks = time(|| rig.user.create(hooked(&format!("hooked-{n}"))).ok());
            let [access_review, ledger_write] = calls_of_a_review(&rig.user, n);
            [
                bare,
                created,
                enforced,
                by_hand,
                two_hooks,
                access_review,
                ledger_write,
            ]
        }))
    });
    report.add(
        Figure::ratio(
            "Create that takes budget / a bare create",
            &created,
            &bare,
            " ms",
        )
        .at_most(3.2),
    );
    report.add(Figure::ratio(
        "Of that, a create through two webhooks that do nothing",
        &two_hooks,
        &bare,
        " ms",
    ));
    report.add(Figure::ratio(
        "Of that, an access review, timed alone",
        &access_review,
        &bare,
        " ms",
    ));
    report.add(Figure::ratio(
        "Of that, a write of a Tenant's status, timed alone",
        &ledger_write,
        &bare,
        " ms",
    ));
    let what = "From the create to an enforced quota and LimitRange / creating all three by hand";
    report.add(Figure::ratio(what, &enforced, &by_hand, " ms").at_most(3.0));

    let [bare, created] = Rounds::of(|round| {
        let tenant = format!("hasty-{round}");
        rig.tenant(&tenant, AMPLE);
        let in_a_row = |object: &dyn Fn(&str) -> Value| {
            rig.wait_for_quotas();
            let objects: Vec<_> = (0..SAMPLES)
                .map(|n| object(&format!("{tenant}-{n}")))
                .collect();
            medians(
                objects
                    .iter()
                    .map(|object| [time(|| rig.user.create(object).ok())]),
            )[0]
        };
        [
            in_a_row(&|name| objects::namespace(&format!("bare-{name}"))),
            in_a_row(&|name| objects::environment(name, &tenant, SMALL)),
        ]
    });
    report.add(Figure::ratio(
        "Creates with no pause between them / bare creates likewise",
        &created,
        &bare,
        " ms",
    ));
}

/// Sends [`hooked`] namespaces to both routes. They have no tenant, so the replica admits them at
/// once.
fn add_empty_webhooks(rig: &Rig) {
    for resource in [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
    ] {
        let mut copy = rig.admin().get(&format!("{resource}/allot")).ok();
        let mut webhook = copy["webhooks"][0].take();
        webhook["objectSelector"] = json!({"matchLabels": {"hooked": "true"}});
        (copy["metadata"], copy["webhooks"]) = (json!({"name": "empty"}), json!([webhook]));
        rig.admin().create(&copy).ok();
    }
    let reviews = || rig.counted("allot_reviews_total", &[]);
    wait_until("both webhooks are called", || {
        let before = reviews();
        rig.user.dry_run().create(hooked("probe")).ok();
        reviews() >= before + 2.0
    });
}

fn hooked(name: &str) -> Value {
    let mut namespace = objects::namespace(name);
    namespace["metadata"]["labels"] = json!({"hooked": "true"});
    namespace
}

/// Milliseconds for each of the two calls that a validation waits for, when a client makes the like
/// directly.
fn calls_of_a_review(user: &User, sample: usize) -> [f64; 2] {
    let attributes =
        json!({"group": "allot.dev", "resource": "tenants", "verb": "use", "name": "first"});
    let spec = json!({"user": "lead", "groups": ["leads"], "resourceAttributes": attributes});
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec
    });
    let stamp = json!({"status": {"claims": {"stamp": format!("{sample:016x}")}}});
    pause(sample);
    // In a review, these follow other calls at once, and so find the API server awake.
    user.get("/version").ok();
    [
        time(|| user.create(&review).ok()),
        time(|| user.patch("tenants/first/status", &stamp).ok()),
    ]
}

/// Times creates. It learns of quotas and LimitRanges from watches, since polling would take CPU
/// from what it times.
pub struct Stopwatch<'a> {
    user: &'a User,
    /// The namespace of each quota or LimitRange that has come into force, its resource, and when.
    in_force: Receiver<(String, &'static str, Instant)>,
    _watches: JoinSet<()>,
}

impl<'a> Stopwatch<'a> {
    const RESOURCES: [&'static str; 2] = ["resourcequotas", "limitranges"];

    pub fn new(user: &'a User) -> Self {
        let (sender, in_force) = mpsc::channel();
        let watches = Self::RESOURCES.map(|resource| {
            let list = user.get(&format!("{resource}?limit=1")).ok();
            let version = list["metadata"]["resourceVersion"]
                .as_str()
                .unwrap()
                .to_owned();
            watch(user.client(), resource, version, sender.clone())
        });
        Self {
            user,
            in_force,
            _watches: block_on(async { watches.into_iter().collect() }),
        }
    }

    /// Milliseconds for a bare create, for the create of this environment, and until its quota is
    /// enforced.
    pub fn pair(&self, sample: usize, name: &str, tenant: &str) -> [f64; 3] {
        let bare = objects::namespace(&format!("bare-{name}"));
        pause(sample);
        let bare = time(|| self.user.create(&bare).ok());
        let [created, enforced] =
            self.enforce(sample, &[objects::environment(name, tenant, SMALL)]);
        [bare, created, enforced]
    }

    /// Creates a namespace and whatever follows it. Milliseconds until that is done, and until its
    /// quota is enforced.
    pub fn enforce(&self, sample: usize, objects: &[Value]) -> [f64; 2] {
        pause(sample);
        let started = Instant::now();
        for object in objects {
            self.user.create(object).ok();
        }
        let (created, mut enforced, mut awaited) =
            (started.elapsed(), started, Self::RESOURCES.to_vec());
        while !awaited.is_empty() {
            let (namespace, resource, at) =
                self.in_force.recv_timeout(Duration::from_mins(1)).unwrap();
            if objects[0]["metadata"]["name"] == namespace && awaited.contains(&resource) {
                awaited.retain(|other| *other != resource);
                enforced = enforced.max(at);
            }
        }
        [millis(created), millis(enforced - started)]
    }
}

async fn watch(
    client: kube::Client,
    resource: &'static str,
    version: String,
    in_force: Sender<(String, &'static str, Instant)>,
) {
    let request = Request::get(format!(
        "/api/v1/{resource}?watch=true&resourceVersion={version}"
    ));
    let events = client
        .request_events::<Value>(request.body(Vec::new()).unwrap())
        .await
        .unwrap();
    let mut events = std::pin::pin!(events);
    while let Some(Ok(event)) = events.next().await {
        let (kube::core::WatchEvent::Added(object) | kube::core::WatchEvent::Modified(object)) =
            event
        else {
            continue;
        };
        let (hard, status) = (&object["spec"]["hard"], &object["status"]);
        // Until a quota has a usage, the API server refuses the pods that it would count.
        let enforced = hard.get("limits.cpu").is_some()
            && *hard == status["hard"]
            && status["used"]["pods"].is_string();
        if enforced || resource == "limitranges" {
            let namespace = object["metadata"]["namespace"].as_str().unwrap().to_owned();
            let _ = in_force.send((namespace, resource, Instant::now()));
        }
    }
}
