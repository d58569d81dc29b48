//! ResourceClaims that outlive a loan.

use serde_json::json;

use super::{
    COMPUTE, ROOMY,
    classes::{GPUS, claim, gpus, has_device_api},
};
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::Team,
};

#[test]
fn no_new_pod_may_use_a_claim_that_has_outlived_its_loan() {
    // No DeviceClass is created, so other tenants in the shared cluster are not affected.
    let lender = format!("{{poolName: none, budget: {{{GPUS}: 4}}}}");
    let lender = Team::shared("claim-lender", &lender);
    let admin = lender.user;
    for (name, is_elastic) in [("claim-fixed", false), ("claim-elastic", true)] {
        let spec = format!(
            "{{poolName: none, budget: {{{COMPUTE}, {GPUS}: 1}}, defaults: {{elastic: {is_elastic}}}}}"
        );
        let team = Team::shared(name, &spec);
        let namespace = team.namespace("a");
        team.ask("a", &format!("{ROOMY},{GPUS}=1")).ok();
        team.wait_for_quota("a", "10");
        let loan = team.loan("x", "a", 0).from(&lender);
        let loan = loan.with("amounts", json!({GPUS: 4})).start();
        if !has_device_api(Cluster::shared()) {
            // No claim can exist, so the lender gets all of it back.
            loan.end();
            loan.wait_for("Ended", "Ended");
            wait_until_eq("0", || lender.status()["allocated"][GPUS].take());
            continue;
        }
        for (claim_name, count) in [("own", 1), ("borrowed", 4)] {
            let claim = claim(&namespace, claim_name, &gpus(count));
            wait_until("the claim is admitted", || admin.create(&claim).try_ok());
        }
        let create_pod = |pod_name: &str, claim_name: &str| {
            let mut pod = team.pod("a", pod_name, "100m");
            pod["spec"]["resourceClaims"] =
                json!([{"name": "gpus", "resourceClaimName": claim_name}]);
            admin.create(pod)
        };
        wait_until("the pod is admitted", || {
            create_pod("during", "borrowed").try_ok()
        });

        loan.end();
        loan.wait_for("Overdue", "InUse");
        wait_until_eq("1", || {
            team.quota("a").object["status"]["hard"][GPUS].take()
        });
        let expected = format!(
            "ResourceClaim \"borrowed\" has {GPUS}=4, which the quota has no room for since loan \
             \"{name}-x\" ended"
        );
        create_pod("after", "borrowed").refused(403, &expected);
        create_pod("granted", "own").ok();
        admin.get(&team.at("a", "/pods/during")).ok();
        let listed = admin
            .allot(&format!("loan list --namespace {namespace}"))
            .ok();
        assert!(
            listed.contains("In use by resourceclaim/borrowed"),
            "{listed}"
        );
        assert_eq!(lender.status()["allocated"][GPUS], "4");

        admin.allot(&format!("loan extend {name}-x --for 1h")).ok();
        create_pod("extended", "borrowed").ok();
        loan.end();
        admin
            .kubectl(&format!(
                "delete --namespace {namespace} resourceclaim/borrowed"
            ))
            .ok();
        loan.wait_for("Ended", "Ended");
    }
}
