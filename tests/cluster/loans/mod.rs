//! Loans: extra for one environment, out of what a tenant or a pool has left.

mod attribution;
mod commands;
mod faults;
mod gitops;
mod holders;
mod loopholes;
mod verdicts;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    harness::{Reply, User, wait_until, wait_until_eq},
    team::{Team, create_pool, decided, race, wait_for_event},
};

fn tenant(cpus: u32, more: &str) -> String {
    format!("{{budget: {{limits.cpu: {cpus}, limits.memory: 64Gi}}, poolName: none, {more}}}")
}

/// That many seconds from now.
fn after(seconds: i64) -> String {
    format!(
        "{:.0}",
        Timestamp::now() + SignedDuration::from_secs(seconds)
    )
}

/// A Loan as a test speaks of it.
pub struct Loan<'a> {
    name: String,
    user: &'a User,
    spec: Value,
}

impl<'a> Team<'a> {
    /// A loan of CPUs to one of its environments, for an hour. It does not exist yet.
    pub fn loan(&self, name: &str, environment: &str, cpus: u32) -> Loan<'a> {
        let spec = json!({
            "namespace": self.namespace(environment),
            "amounts": {"limits.cpu": cpus},
            "end": after(3600),
        });
        Loan {
            name: self.namespace(name),
            user: self.user,
            spec,
        }
    }

    /// Gives an environment these CPUs, and memory for some pods.
    pub fn grant(&self, environment: &str, cpus: &str) {
        self.ask(environment, &format!("limits.cpu={cpus},limits.memory=1Gi"))
            .ok();
        self.wait_for_quota(environment, cpus);
    }
}

impl Loan<'_> {
    pub fn from(self, lender: &Team<'_>) -> Self {
        self.with("lender", json!({"kind": "Tenant", "name": lender.name}))
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.spec[field] = value.into();
        self
    }

    fn manifest(&self) -> Value {
        json!({"apiVersion": "allot.dev/v1", "kind": "Loan", "metadata": {"name": self.name}, "spec": self.spec})
    }

    fn path(&self) -> String {
        format!("loans/{}", self.name)
    }

    pub fn create(&self) -> Reply {
        decided(|| self.user.create(self.manifest()))
    }

    /// Creates it, and waits until the quota has risen.
    pub fn start(self) -> Self {
        self.create().ok();
        self.wait_for("Active", "Active");
        self
    }

    fn edit_as(&self, user: &User, spec: &Value) -> Reply {
        decided(|| user.patch(&self.path(), json!({"spec": spec})))
    }

    fn edit(&self, spec: &Value) -> Reply {
        self.edit_as(self.user, spec)
    }

    pub fn end(&self) {
        self.edit(&json!({"end": after(0)})).ok();
    }

    fn delete(&self) {
        decided(|| self.user.delete(&self.path())).ok();
    }

    /// Its status, once that has this state and reason for the present spec.
    #[track_caller]
    pub fn wait_for(&self, state: &str, reason: &str) -> Value {
        wait_until(&format!("{} is {state} for {reason}", self.name), || {
            let mut loan = self.user.get(&self.path()).ok();
            let status = loan["status"].take();
            let is_current = status["observedGeneration"] == loan["metadata"]["generation"];
            if is_current && status["state"] == state && status["conditions"][0]["reason"] == reason
            {
                Ok(status)
            } else {
                Err(status)
            }
        })
    }
}

#[test]
fn a_loan_ends_by_itself_and_its_lender_gets_the_room_back_as_the_pods_go() {
    let (nlp, vision) = (
        Team::shared("weekend", &tenant(2, "")),
        Team::shared("weekend-lender", &tenant(8, "")),
    );
    nlp.grant("train", "2");
    let before = nlp.metadata("train")["annotations"].take();
    let loan = nlp.loan("boost", "train", 6).from(&vision).start();
    nlp.wait_for_quota("train", "8");
    assert_eq!(nlp.metadata("train")["annotations"], before);
    vision.wait_for_figure("lent", &json!("6"));
    for (field, cpus) in [
        ("borrowed", "6"),
        ("allocated", "8"),
        ("extra", "6"),
        ("left", "0"),
    ] {
        nlp.wait_for_figure(field, &json!(cpus));
    }
    let end = loan.spec["end"].as_str().unwrap();
    vision.ask("a", "limits.cpu=3").refused(
        403,
        &format!("2 left of 8 (largest holders: loan weekend-boost 6 until {end})"),
    );
    for (pod, cpus) in [("own", "2"), ("one", "1"), ("three", "3")] {
        nlp.run_pod("train", pod, cpus);
    }

    loan.edit(&json!({"end": after(2)})).ok();
    assert_eq!(
        loan.wait_for("Overdue", "InUse")["outstanding"]["limits.cpu"],
        "4"
    );
    nlp.wait_for_quota("train", "2");
    vision.wait_for_allocated("4");
    vision
        .ask("a", "limits.cpu=5")
        .refused(403, "loan weekend-boost 4 overdue until its pods go");
    assert!(
        wait_for_event(nlp.user, "default", &loan.name, "InUse")
            .contains("still uses limits.cpu=4")
    );
    nlp.wait_for_event("train", "Loan");

    // What was freed one line earlier counts.
    nlp.stop("train", "three", "3");
    vision.ask("a", "limits.cpu=7").ok();
    nlp.stop("train", "one", "2");
    assert!(loan.wait_for("Ended", "Ended")["outstanding"].is_null());
    vision.wait_for_allocated("7");
    nlp.wait_for_figure("borrowed", &Value::Null);
    assert!(nlp.quota("train").ok()["metadata"]["annotations"]["allot.dev/loans"].is_null());
    wait_until_eq("true", || {
        nlp.user.get(&loan.path()).ok()["metadata"]["labels"]["allot.dev/ended"].take()
    });
}

#[test]
fn a_booking_is_charged_at_once_and_several_loans_add_up() {
    create_pool("bookings", 10);
    let shop = Team::shared("booked", &tenant(6, ""));
    shop.grant("prod", "2");
    let sale = shop.loan("sale", "prod", 4).with("start", after(1800));
    assert_eq!(
        sale.create().ok()["spec"]["lender"],
        json!({"kind": "Tenant", "name": "booked"})
    );
    sale.wait_for("Scheduled", "Scheduled");
    shop.wait_for_allocated("6");
    shop.ask("dev", "limits.cpu=1")
        .refused(403, "loan booked-sale 4 until");
    assert_eq!(shop.hard("prod")["limits.cpu"], "2");

    let pool = json!({"kind": "CapacityPool", "name": "bookings"});
    shop.loan("big", "prod", 11)
        .with("lender", pool.clone())
        .create()
        .refused(403, "pool \"bookings\" has too little left");
    let spare = shop.loan("spare", "prod", 10).with("lender", pool).start();
    shop.wait_for_quota("prod", "12");
    sale.edit(&json!({"start": after(2)})).ok();
    sale.wait_for("Active", "Active");
    shop.wait_for_quota("prod", "16");
    shop.user
        .delete("capacitypools/bookings")
        .refused(403, "still has loans (booked-spare)");

    spare.edit(&json!({"amounts": {"limits.cpu": 1}})).ok();
    shop.wait_for_quota("prod", "7");
    wait_until_eq("1", || {
        shop.user.get("capacitypools/bookings").ok()["status"]["lent"]["limits.cpu"].take()
    });
    // An ask moves the quota beside the loans.
    shop.ask("prod", "limits.cpu=1,limits.memory=1Gi").ok();
    shop.wait_for_quota("prod", "6");
    shop.wait_for_allocated("6");
    shop.wait_for_figure("left", &json!("1"));
}

#[test]
fn under_wait_a_loan_is_funded_once_it_fits_and_under_warn_it_is_refused() {
    let team = Team::shared("patient-lender", &tenant(4, "shortagePolicy: Wait"));
    team.grant("a", "1");
    team.grant("b", "3");
    let loan = team.loan("more", "a", 2);
    loan.create()
        .warns("The loan waits, and is funded once it fits");
    loan.wait_for("Waiting", "LenderShort");
    team.grant("b", "1");
    loan.wait_for("Active", "Active");
    team.wait_for_quota("a", "3");

    loan.edit(&json!({"amounts": {"limits.cpu": 3}}))
        .warns("The loan waits");
    loan.wait_for("Active", "LenderShort");
    assert_eq!(team.hard("a")["limits.cpu"], "3");

    team.apply(&tenant(4, "shortagePolicy: Warn")).ok();
    team.loan("over", "b", 1)
        .create()
        .refused(403, "limits.cpu needs 1 more, 0 left of 4");
}

#[test]
fn an_elastic_environment_with_a_loan_keeps_its_ceiling() {
    let spec = tenant(4, "defaults: {elastic: true, max: {limits.cpu: 7}}");
    let (team, lender) = (
        Team::shared("stretchy", &spec),
        Team::shared("stretchy-lender", &tenant(8, "")),
    );
    team.open(&["a", "b"]);
    team.start("b", "p", "4").ok();
    let loan = team.loan("more", "a", 5).from(&lender).start();
    let reply = team.start("a", "p", "5");
    assert_eq!(reply.warnings, [""; 0]);
    reply.ok();
    team.start("a", "q", "1").refused(403, "exceeded quota");

    team.stop("b", "p", "0");
    team.start("a", "q", "2").ok();
    let reply = team.start("a", "r", "1");
    assert!(
        reply.warnings[0].contains("limits.cpu=8, since this environment's max is limits.cpu=7"),
        "{reply:?}"
    );
    reply.refused(403, "exceeded quota");

    loan.end();
    // The budget of 4 takes over that much of the 7 in use.
    wait_until_eq("3", || {
        loan.wait_for("Overdue", "InUse")["outstanding"]["limits.cpu"].take()
    });
    team.stop("a", "p", "2");
    loan.wait_for("Ended", "Ended");
    lender.wait_for_allocated("0");

    // Idle extra makes way for a loan.
    team.stop("a", "q", "0");
    team.loan("own", "b", 4).start();
}

#[test]
fn twelve_racing_loans_of_one_gpu_get_exactly_the_eight_that_are_left() {
    let lender = Team::shared(
        "gpu-lender",
        "{budget: {nvidia.com/gpu: 10}, poolName: none}",
    );
    lender.ask("own", "nvidia.com/gpu=2").ok();
    let team = Team::shared("gpu-racers", &tenant(0, ""));
    for environment in ["0", "1", "2"] {
        team.grant(environment, "0");
    }
    let replies = race(12, |index| {
        let loan = team.loan(&format!("gpu-{index}"), &(index % 3).to_string(), 0);
        loan.from(&lender)
            .with("amounts", json!({"nvidia.com/gpu": 1}))
            .create()
    });
    let (admitted, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Reply::is_ok);
    assert_eq!(admitted.len(), 8);
    for reply in refused {
        reply.refused(403, "requests.nvidia.com/gpu needs 1 more, 0 left of 10");
    }
    let gpus = |environment| {
        let enforced =
            team.quota(environment).ok()["status"]["hard"]["requests.nvidia.com/gpu"].take();
        enforced.as_str().unwrap().parse::<u32>().unwrap()
    };
    wait_until_eq(8, || ["0", "1", "2"].map(gpus).iter().sum::<u32>());
}
