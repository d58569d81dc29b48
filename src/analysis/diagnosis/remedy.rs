//! The level that is short, the command that makes room, and who can run it.

use std::collections::BTreeMap;

use super::{
    BottleneckLevel, NamespaceSnapshot, RemedyAction,
    needs::RequiredLimits,
    supply::{
        Bottleneck, {self},
    },
};
use crate::{
    analysis::{
        client::{
            ApiClient, {self},
        },
        edit::unblock::UnblockRequest,
        error::AnalysisError,
        object::{ApiKind, project_object},
    },
    api::State,
    environment::Namespace,
    grant::Resolved,
    kubernetes::ResourceList,
};

/// It stands for all the kinds that `allot unblock` wakes.
const REPLICA_SET: ApiKind = ApiKind::new("apps/v1", "ReplicaSet", "replicasets");

#[derive(Default)]
pub struct RemedyPlan {
    /// `None` if there is room already.
    pub short: Option<Bottleneck>,
    /// Who has to act, if the user cannot.
    pub actor: Option<String>,
    /// What admission or RBAC has said to a dry run.
    pub refusal: Option<String>,
    /// What to run, in order.
    pub actions: Vec<RemedyAction>,
}

pub async fn plan_remedy(
    client: &ApiClient,
    snapshot: &NamespaceSnapshot,
    needs: &RequiredLimits,
) -> Result<RemedyPlan, AnalysisError> {
    let mut remedy = RemedyPlan::default();
    remedy.raise_own_quotas(snapshot, needs);
    let may_patch = async |kind| client.is_allowed("patch", kind, snapshot.name()).await;
    if !remedy.actions.is_empty() && !may_patch(ApiKind::QUOTA).await? {
        remedy.actor = Some("someone who may edit the namespace's own quotas".to_owned());
    } else if !may_patch(REPLICA_SET).await? {
        remedy.actor = Some("someone who may edit its workloads".to_owned());
    }
    // An elastic key grows by itself.
    let elastic = snapshot.namespace.elastic();
    let grows = needs
        .quota
        .filter(|key, _| elastic.is_some_and(|it| it.keys.contains(key)));
    let request = UnblockRequest {
        quota: needs.quota.filter(|key, _| !grows.contains(key)),
        limits: needs.limits.clone(),
    };
    if !request.is_empty() || !needs.short.is_empty() {
        remedy.short = Some(Bottleneck {
            level: BottleneckLevel::Environment,
            name: snapshot.name().to_owned(),
            message: format!("environment \"{}\"", snapshot.name()),
        });
    }

    let mut asking = snapshot.object.clone();
    let mut is_admitted = true;
    if let Some(patch) = request.plan_patch(&snapshot.object)? {
        json_patch::merge(&mut asking, &patch);
        let params = client::patch_params(true);
        match client
            .patch_object(ApiKind::NAMESPACE, snapshot.name(), &patch, &params)
            .await
        {
            // An ask that would wait or overdraw the tenant gets a warning, and the accounts tell which.
            Ok(tried) => is_admitted = tried.warnings.is_empty(),
            Err(error) if error.is_refusal() => {
                is_admitted = false;
                remedy.refusal = Some(error.to_string());
                remedy.actor = Some(format!(
                    "someone who may edit the namespace and use tenant \"{}\"",
                    snapshot.tenant_name
                ));
            }
            Err(error) => return Err(error.into()),
        }
    }
    let is_waiting = snapshot.namespace.status.is_some();
    if !is_admitted || is_waiting || !grows.is_empty() {
        remedy
            .check_suppliers(client, snapshot, &project_object(&asking)?, &grows)
            .await?;
    }
    remedy.check_environment_state(snapshot);

    remedy.actions.push(RemedyAction::Unblock {
        namespace: snapshot.name().to_owned(),
        request,
    });
    Ok(remedy)
}

impl RemedyPlan {
    fn raise_own_quotas(&mut self, snapshot: &NamespaceSnapshot, needs: &RequiredLimits) {
        let mut quotas = BTreeMap::<_, ResourceList>::new();
        for (bound, more) in needs.short.iter().filter(|(bound, _)| !bound.is_managed()) {
            let hard = quotas.entry(&bound.quota).or_default();
            hard.insert(bound.written.clone(), bound.used.saturating_add(*more));
        }
        for (name, hard) in quotas {
            self.actions.push(RemedyAction::RaiseQuota {
                namespace: snapshot.name().to_owned(),
                name: name.to_string(),
                hard,
            });
        }
    }

    /// Finds what keeps the namespace from the grant that it is `asking` for, and from growing.
    async fn check_suppliers(
        &mut self,
        client: &ApiClient,
        snapshot: &NamespaceSnapshot,
        asking: &Namespace,
        grows: &ResourceList,
    ) -> Result<(), AnalysisError> {
        let name = &snapshot.tenant_name;
        let terms = snapshot
            .tenant
            .as_ref()
            .and_then(|it| it.terms.as_ref().ok());
        let resolved = terms.and_then(|terms| terms.resolve(&asking.ask).ok());
        let granted = resolved
            .map(|Resolved { grant, .. }| grant.quota)
            .unwrap_or_default();
        let requested = granted.max(&grows.with_extended_limits());

        let ceilings = snapshot
            .namespace
            .elastic()
            .map(|it| it.max.clone())
            .unwrap_or_default();
        let max = terms.map_or(ceilings, |terms| terms.max_for(&asking.ask));
        let over = requested.filter(|key, amount| max.get(key).is_some_and(|max| amount > max));
        if !over.is_empty() {
            let max = max.filter(|key, _| over.contains(key));
            let message = format!(
                "the max of tenant \"{name}\" for this environment: it needs {}, and may have {}",
                over.readable_beside(&max),
                max.readable_beside(&over)
            );
            self.short = Some(Bottleneck {
                level: BottleneckLevel::Max,
                name: name.clone(),
                message,
            });
            self.actor = Some(format!(
                "whoever may edit tenant \"{name}\", by raising that max to {over}"
            ));
            return Ok(());
        }

        let Some(tenant) = &snapshot.tenant else {
            if !grows.is_empty() && !snapshot.stopped.is_empty() {
                let message = format!(
                    "tenant \"{name}\", which could not let the quota grow to {} when it was last tried",
                    grows.readable()
                );
                self.short = Some(Bottleneck {
                    level: BottleneckLevel::Tenant,
                    name: name.clone(),
                    message,
                });
                self.actor = Some(format!(
                    "an owner of tenant \"{name}\", by freeing that or having its budget raised"
                ));
            } else if let Some(short) = &mut self.short {
                short.message += ". You may not read whether its tenant has that to give";
            }
            return Ok(());
        };
        let has = snapshot
            .quota()
            .map(|it| it.hard.clone())
            .unwrap_or_default();
        let supply = supply::trace_supply(
            client,
            tenant,
            asking.as_child(),
            requested.saturating_sub(&has),
            has.covers(&granted),
        )
        .await?;
        if supply.short.is_some() {
            (self.short, self.actor, self.refusal) = (supply.short, supply.actor, None);
            self.actions.splice(..0, supply.raises);
        } else if self.actions.is_empty() && snapshot.namespace.ask == asking.ask {
            self.short = None;
        }
        Ok(())
    }

    /// Takes in what keeps the environment from following its ask at all.
    fn check_environment_state(&mut self, snapshot: &NamespaceSnapshot) {
        let (name, quota) = (&snapshot.tenant_name, snapshot.quota());
        let mut stop = |level, name: &str, message, actor| {
            self.short = Some(Bottleneck {
                level,
                name: name.to_owned(),
                message,
            });
            self.actor = Some(actor);
        };
        if let Some(by) = quota.and_then(|it| it.suspended_by.as_ref()) {
            let actor = format!("whoever sets the budget of tenant \"{by}\"");
            stop(
                BottleneckLevel::Tenant,
                by,
                format!("tenant \"{by}\", which is suspended"),
                actor,
            );
            return self.actions.insert(
                0,
                RemedyAction::Resume {
                    tenant: by.to_string(),
                },
            );
        }
        let meta = quota.map(|it| (ApiKind::QUOTA, &it.meta)).into_iter();
        let meta = meta.chain(
            snapshot
                .limit_ranges
                .iter()
                .map(|it| (ApiKind::LIMIT_RANGE, &it.meta)),
        );
        let overridden: Vec<_> = meta
            .filter(|(_, it)| it.payer.is_some() && it.overridden.is_some())
            .collect();
        for (kind, meta) in &overridden {
            let word = if *kind == ApiKind::QUOTA {
                "quota"
            } else {
                "limitrange"
            };
            let message =
                format!("its {word}, which was edited by hand and does not follow the ask");
            stop(
                BottleneckLevel::Environment,
                snapshot.name(),
                message,
                format!("someone who may override tenant \"{name}\""),
            );
            self.actions.insert(
                0,
                RemedyAction::RemoveOverride {
                    kind: *kind,
                    namespace: snapshot.name().to_owned(),
                    name: meta.name.to_string(),
                },
            );
        }
        let is_explained = self
            .short
            .as_ref()
            .is_some_and(|it| it.level != BottleneckLevel::Environment);
        if let Some(status) = snapshot
            .namespace
            .status
            .as_ref()
            .filter(|it| it.state != State::Configuring)
            && overridden.is_empty()
            && !is_explained
        {
            let message = format!("the environment is {:?}: {}", status.state, status.message);
            self.short = Some(Bottleneck {
                level: BottleneckLevel::Tenant,
                name: name.clone(),
                message,
            });
            self.actor = Some(format!("an owner of tenant \"{name}\", by mending that"));
        }
    }
}
