//! Authorization checks on behalf of a user, through SubjectAccessReviews.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::core::Request;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Kube, get_collection_path, requests, to_decode_error};
use crate::{
    cluster::{Error, User, wire::Parts},
    snapshot::Kind,
};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// A role with more permissions than this can be bound only through the verb `bind`. The built-in
/// role `admin` has about 450.
const MAX_CHECKED_PERMISSIONS: usize = 2_000;

const MAX_CONCURRENT_REVIEWS: usize = 16;

impl Kube {
    /// Whether `user` is authorized for the `resourceAttributes` in `attributes`.
    pub(super) async fn is_authorized(
        &self,
        user: &User,
        attributes: Value,
    ) -> Result<bool, Error> {
        #[derive(Default, Deserialize)]
        struct Status {
            allowed: bool,
        }
        let response = self
            .call(requests::access_review(user, &attributes))
            .await?;
        serde_json::from_str(&response.unwrap_or_default())
            .map(|review: Parts<IgnoredAny, Status>| review.status.allowed)
            .map_err(to_decode_error)
    }

    /// RBAC's rule against escalation: `user` has the verb `bind` on the ClusterRole `role`, or may
    /// create RoleBindings in `namespace` and has every permission of `role` there.
    pub(super) async fn check_bind_permission(
        &self,
        user: &User,
        namespace: &str,
        role: &str,
    ) -> Result<bool, Error> {
        let is_authorized = |mut attributes: Value| {
            attributes["namespace"] = namespace.into();
            self.is_authorized(user, attributes)
        };
        let bind =
            json!({"group": RBAC_GROUP, "resource": "clusterroles", "name": role, "verb": "bind"});
        if is_authorized(bind).await? {
            return Ok(true);
        }
        let create = json!({"group": RBAC_GROUP, "resource": "rolebindings", "verb": "create"});
        if !is_authorized(create).await? {
            return Ok(false);
        }
        let request =
            Request::new(get_collection_path(Kind::ClusterRole, "")).get(role, &<_>::default());
        let json = match self.call(request).await {
            Ok(Some(json)) => json,
            // Without `selfService`, Allotment may not read ClusterRoles, so only `bind` counts.
            Ok(None) | Err(Error::Refused(_)) => return Ok(false),
            Err(error) => return Err(error),
        };
        let role: ClusterRole = serde_json::from_str(&json).map_err(to_decode_error)?;
        let permissions: Vec<_> = role.rules.iter().flatten().flat_map(expand_rule).collect();
        if permissions.len() > MAX_CHECKED_PERMISSIONS {
            return Ok(false);
        }
        stream::iter(permissions)
            .map(is_authorized)
            .buffer_unordered(MAX_CONCURRENT_REVIEWS)
            .try_all(std::future::ready)
            .await
    }
}

/// The `resourceAttributes` of each combination of group, resource, verb and name in `rule`.
fn expand_rule(rule: &PolicyRule) -> Vec<Value> {
    let any_name = [String::new()];
    let names = rule.resource_names.as_deref().unwrap_or(&any_name);
    let mut permissions = Vec::new();
    for group in rule.api_groups.iter().flatten() {
        for path in rule.resources.iter().flatten() {
            let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
            for verb in &rule.verbs {
                permissions.extend(names.iter().map(|name| {
                    json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb, "name": name})
                }));
            }
        }
    }
    permissions
}
