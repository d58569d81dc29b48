//! Kustomize and Flux's command line, on the repository in `gitops/`.

use std::{fs, path::PathBuf, process::Command};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    harness::{Cluster, Output, repository, run, tool, wait_until, wait_until_eq},
    manual::shell,
    team::Team,
};

/// The repository's Flux Kustomizations, in the order of their `dependsOn`.
const KUSTOMIZATIONS: [&str; 3] = ["tenants", "environments", "loans"];

/// A copy of the repository, which a test may edit.
struct Checkout(TempDir);

impl Checkout {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let mut copy = Command::new("cp");
        copy.arg("-R")
            .arg(repository("tests/cluster/gitops/."))
            .arg(folder.path());
        run(&mut copy, "").ok();
        Self(folder)
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    #[track_caller]
    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert!(text.contains(old), "{file} has no {old:?}");
        fs::write(self.path(file), text.replace(old, new)).unwrap();
    }

    /// `kustomize build | allot check --strict -f -`
    fn check(&self) -> Output {
        let built = run(tool("kustomize").arg("build").arg(self.0.path()), "").ok();
        let mut allot = Command::new(env!("CARGO_BIN_EXE_allot"));
        run(allot.args(["check", "--strict", "-f", "-"]), &built)
    }
}

/// Stands in for Flux's controller, with what its command line builds.
struct Flux<'a> {
    cluster: &'a Cluster,
    checkout: &'a Checkout,
}

impl<'a> Flux<'a> {
    /// The command line reads each Kustomization from the cluster.
    fn install(cluster: &'a Cluster, checkout: &'a Checkout) -> Self {
        let admin = cluster.admin();
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "kustomizations.kustomize.toolkit.fluxcd.io"},
            "spec": {
                "group": "kustomize.toolkit.fluxcd.io", "scope": "Namespaced",
                "names": {"kind": "Kustomization", "plural": "kustomizations"},
                "versions": [{
                    "name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        });
        admin.create(definition).ok();
        admin.kubectl("create namespace flux-system").ok();
        for name in KUSTOMIZATIONS {
            let kustomization = json!({
                "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
                "metadata": {"name": name, "namespace": "flux-system"},
                "spec": {
                    "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
                    "path": name, "interval": "10m", "prune": true,
                },
            });
            wait_until("the kind is served", || {
                admin.create(&kustomization).try_ok()
            });
        }
        Self { cluster, checkout }
    }

    fn run(&self, command: &str) -> Output {
        shell(self.cluster, command, self.checkout.0.path())
    }

    fn apply(&self, name: &str) {
        self.run(&format!(
            "flux build kustomization {name} --path {name} | kubectl apply --filename - \
             --server-side --force-conflicts --field-manager kustomize-controller"
        ))
        .ok();
    }

    fn diff(&self, name: &str) -> Output {
        self.run(&format!(
            "flux diff kustomization {name} --path {name} --progress-bar=false"
        ))
    }

    /// Flux compares an object with a dry run of its apply, so a write of Allotment's between the
    /// two looks like drift. Real drift stays.
    #[track_caller]
    fn assert_no_drift(&self) {
        for name in KUSTOMIZATIONS {
            wait_until_eq((0, String::new()), || {
                let diff = self.diff(name);
                (diff.code, diff.stdout)
            });
        }
    }

    #[track_caller]
    fn assert_diff(&self, name: &str, words: &[&str]) {
        let diff = self.diff(name);
        let has_all = words.iter().all(|words| diff.stdout.contains(words));
        assert!(diff.code != 0 && has_all, "{}", diff.stdout);
    }
}

#[test]
fn what_kustomize_builds_passes_the_check() {
    assert_eq!(
        Checkout::new().check().ok(),
        "Passed with 0 errors and 0 warnings: 0 pools, 2 tenants, 3 environments, 2 loans and 2 \
         objects in environments.\n"
    );
}

#[test]
fn an_overdraft_in_what_kustomize_builds_fails_the_check() {
    for (file, old, new, words) in [
        (
            "tenants/media.yaml",
            "12000m",
            "21",
            "tenant/player: tenant \"media\" has too little left: limits.cpu needs 21 more, 20 left",
        ),
        (
            "environments/prod/namespace.yaml",
            "limits.cpu=6",
            "limits.cpu=13",
            "namespace/player-prod: tenant \"player\" has too little left: limits.cpu needs 13 more",
        ),
        (
            "loans/premiere.yaml",
            "limits.cpu: 4",
            "limits.cpu: 9",
            "loan/premiere: tenant \"media\" has too little left: limits.cpu needs 9 more, 8 left",
        ),
        // Only the overlay has this number.
        (
            "environments/pr-2/kustomization.yaml",
            "count: 2",
            "count: 5",
            "4 of 5",
        ),
    ] {
        let checkout = Checkout::new();
        checkout.edit(file, old, new);
        let check = checkout.check();
        assert!(
            check.code == 1 && check.stdout.contains(words),
            "{file}: {check:#?}"
        );
    }
}

#[test]
fn flux_sees_real_changes_and_none_of_allotments() {
    let (cluster, checkout) = (Cluster::private(1), Checkout::new());
    let (admin, flux) = (cluster.admin(), Flux::install(&cluster, &checkout));
    let player = Team::named(&cluster, "player");
    let state = |loan: &str| admin.get(&format!("loans/{loan}")).ok()["status"]["state"].take();
    flux.assert_diff("tenants", &["Tenant/player created"]);

    flux.apply("tenants");
    player.wait_for_condition("Ready", "True");
    flux.apply("environments");
    player.wait_for_quota("prod", "6");
    // The previews are granted nothing, so their quotas have grown once their pods count.
    for (preview, cpus) in [("pr-1", "1"), ("pr-2", "2")] {
        wait_until_eq(cpus, || {
            player.quota(preview).object["status"]["used"]["limits.cpu"].take()
        });
        let metadata = player.metadata(preview);
        assert_eq!(metadata["labels"]["allot.dev/elastic"], "true");
        assert!(metadata["annotations"]["allot.dev/grant"].is_string());
    }
    flux.apply("loans");
    player.wait_for_quota("prod", "10500m");
    flux.assert_no_drift();

    // A loan that is ended by hand stays ended, until a commit gives it another end.
    let ended = admin.allot("loan end premiere");
    assert!(!ended.stderr.contains("revert"), "{}", ended.stderr);
    ended.ok();
    player.wait_for_quota("prod", "6500m");
    flux.assert_no_drift();
    flux.apply("loans");
    assert_eq!(state("premiere"), "Ended");
    checkout.edit(
        "loans/premiere.yaml",
        "2099-01-01T00:00:00Z",
        "2098-12-01T00:00:00Z",
    );
    flux.apply("loans");
    player.wait_for_quota("prod", "10500m");

    let soon = format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(3));
    checkout.edit("loans/premiere.yaml", "2098-12-01T00:00:00Z", &soon);
    flux.apply("loans");
    for loan in ["premiere", "trailer"] {
        wait_until_eq("Ended", || state(loan));
        wait_until("the loan has its label", || {
            let loan = admin.get(&format!("loans/{loan}")).ok();
            loan["metadata"]["labels"]["allot.dev/ended"].is_string()
        });
    }
    player.wait_for_quota("prod", "6");
    flux.assert_no_drift();

    // The dry run passes through the webhook, so a pull request shows its grant, or its refusal.
    let prod = "environments/prod/namespace.yaml";
    checkout.edit(prod, "limits.cpu=6", "limits.cpu=7");
    let changes = ["Namespace/player-prod drifted", "allot.dev/grant"];
    flux.assert_diff("environments", &changes);
    checkout.edit(prod, "limits.cpu=7", "limits.cpu=13");
    flux.assert_diff("environments", &["tenant \"player\" has too little left"]);
}
