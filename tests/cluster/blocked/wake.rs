//! `allot resume` and `allot lend` end the backoff of the controllers that were refused.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{cpus, team};
use crate::{
    harness::{Cluster, wait_until},
    team::Team,
    tree::{child, rights::allow, root},
};

/// Shorter than the 41 s backoff of [`Team::wait_for_long_backoff`].
const WAKE_DEADLINE: Duration = Duration::from_secs(35);

/// Creates a daily CronJob in `a` that has missed three runs, so that it is due at once.
fn create_overdue_cron_job(team: &Team<'_>) {
    let job = team.workload("Job", "daily", 1, cpus("1"));
    let mut cron_job = job.clone();
    cron_job["kind"] = "CronJob".into();
    cron_job["spec"] = json!({"schedule": "0 0 * * *", "jobTemplate": {"spec": job["spec"]}});
    team.user.apply(cron_job).ok();
    let last_run = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(72);
    let status = json!({"status": {"lastScheduleTime": format!("{last_run:.0}")}});
    let path = team.at("a", "/cronjobs/daily/status");
    team.user.patch(&path, status).ok();
}

fn count_jobs(team: &Team<'_>) -> usize {
    let jobs = team.user.get(&team.at("a", "/jobs")).ok();
    jobs["items"].as_array().unwrap().len()
}

#[test]
fn resume_and_lend_wake_controllers_in_backoff() {
    let parent = team("wake", &root(10, ""), "1");
    let batch = team("wake-batch", &child("wake", 2, ""), "1");
    let frozen = team("wake-frozen", &child("wake", 2, "suspend: true"), "1");
    let borrower = team("wake-borrower", &root(10, ""), "1");
    let admin = parent.user;
    admin.allot("suspend wake").ok();
    for team in [&parent, &batch, &frozen] {
        wait_until("Jobs are refused", || {
            let job = team.workload("Job", "probe", 1, cpus("1"));
            let reply = admin.dry_run().create(job);
            reply.try_refused(403, "limited: count/jobs.batch=0")
        });
    }
    for (team, cpu) in [(&parent, "1"), (&frozen, "1"), (&borrower, "2")] {
        team.deploy("ReplicaSet", "web", 1, cpu).ok();
    }
    create_overdue_cron_job(&batch);
    for team in [&parent, &batch, &borrower] {
        team.wait_for_long_backoff();
    }
    let start = Instant::now();
    assert_eq!(count_jobs(&batch), 0);

    let lend_command = "lend limits.cpu=1 --to wake-borrower-a --for 1h";
    for command in [lend_command, "resume wake"] {
        let output = admin.allot(&format!("{command} --dry-run=server"));
        assert!(!output.stderr.contains("woke"), "{output:?}");
        output.ok();
    }
    let lent = admin.allot(lend_command);
    assert_eq!(lent.stderr, "woke ReplicaSet/web in wake-borrower-a\n");
    lent.ok();
    let resumed = admin.allot("resume wake");
    let mut notes: Vec<_> = resumed.stderr.lines().collect();
    notes.sort_unstable();
    let expected = [
        "woke CronJob/daily in wake-batch-a",
        "woke ReplicaSet/web in wake-a",
    ];
    assert_eq!(notes, expected);
    resumed.ok();

    for team in [&borrower, &parent, &batch] {
        team.reach_pods(1);
    }
    assert!(start.elapsed() < WAKE_DEADLINE, "{:?}", start.elapsed());
    assert_eq!((count_jobs(&batch), frozen.pods("a")), (1, 0));
    let replica_set = admin.get(&parent.at("a", "/replicasets/web")).ok();
    assert_eq!(
        replica_set["metadata"]["annotations"]["allot.dev/try-again"],
        Value::Null
    );
}

#[test]
fn resume_succeeds_for_a_user_who_cannot_wake_controllers() {
    team("unwoken", &root(4, ""), "1");
    team("unwoken-team", &child("unwoken", 2, "suspend: true"), "1").wait_for_allocated("1");
    let user = Cluster::shared().user("unwoken-lead");
    allow(&user, "unwoken-lead", "use", "unwoken");
    let output = user.allot("resume unwoken-team");
    let expected = "controllers in unwoken-team-a were not woken";
    assert!(output.stderr.contains(expected), "{output:?}");
    assert!(output.ok().contains("unwoken-team resumed"));
}
