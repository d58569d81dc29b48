//! Objects other than pods that outlive a loan.

use serde_json::json;

use super::tenant;
use crate::team::{Team, claim_of};

#[test]
fn volume_claims_services_and_counted_objects_are_named_and_stay_usable_until_deleted() {
    let team = Team::shared("holders", &tenant(2, ""));
    let amounts = json!({"requests.storage": "5Gi", "services.nodeports": 1, "count/secrets": 1});
    let lender = json!({"budget": amounts, "poolName": "none"});
    let lender = Team::shared("holders-lender", &lender.to_string());
    let ask = "limits.cpu=1,limits.memory=1Gi,services.nodeports=0,count/secrets=0";
    team.ask("a", ask).ok();
    team.wait_for_quota("a", "1");
    let loan = team.loan("x", "a", 0).from(&lender);
    let loan = loan.with("amounts", amounts).start();
    let service = "apiVersion: v1, kind: Service, spec: {type: NodePort, ports: [{port: 80}]}";
    team.put("a", "data", &claim_of("5Gi"));
    team.put("a", "web", service);
    team.put("a", "internal", &service.replace("NodePort", "ClusterIP"));
    team.put("a", "token", "apiVersion: v1, kind: Secret");

    loan.end();
    let status = loan.wait_for("Overdue", "InUse");
    let message = status["conditions"][0]["message"].as_str().unwrap();
    assert!(
        message.ends_with("once the objects that use it are deleted"),
        "{message}"
    );
    let listed = team
        .user
        .allot("loan list --namespace holders-a --output json")
        .ok();
    let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
    let mut holders: Vec<String> = serde_json::from_value(listed[0]["heldBy"].clone()).unwrap();
    holders.sort();
    assert_eq!(holders, ["pvc/data", "secrets/token", "service/web"]);

    // Refusing this pod would free no storage, and would cut a database off from its data.
    let mut pod = team.pod("a", "db", "100m");
    pod["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    team.user.dry_run().create(pod).ok();

    let finalizers = json!({"metadata": {"finalizers": null}});
    team.user
        .patch(&team.at("a", "/persistentvolumeclaims/data"), finalizers)
        .ok();
    let names = holders.join(" ");
    team.user
        .kubectl(&format!("delete --namespace holders-a {names}"))
        .ok();
    loan.wait_for("Ended", "Ended");
}
