//! What the other tests rely on their control plane to do.

use serde_json::json;

use crate::harness::{ControlPlane, wait_until};

#[test]
fn the_control_plane_enforces_rbac_and_quotas() {
    let plane = ControlPlane::shared();
    let admin = plane.admin();
    admin
        .apply("{apiVersion: v1, kind: Namespace, metadata: {name: plane}}")
        .ok();
    plane
        .user("stranger")
        .get("namespaces/plane")
        .refused(403, r#"User "stranger" cannot get resource "namespaces""#);

    admin
        .kubectl("create quota none --namespace plane --hard secrets=0")
        .ok();
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "plane"}
    });
    wait_until("the quota is enforced", || {
        admin
            .dry_run()
            .create(&secret)
            .message
            .contains("exceeded quota: none")
    });
}
