//! The result of a diagnosis. Its JSON is the output of `allot why -o json`.

use serde::{Serialize, Serializer};

use super::{
    NamespaceSnapshot, RemedyAction, needs::RequiredLimits, remedy::RemedyPlan, supply::Bottleneck,
};
use crate::{
    admission::{
        blocked::{CreateRejection, RejectingRule},
        workload::{PendingWorkload, QuotaBound},
    },
    analysis::limit_ask::{
        LimitKey, {self},
    },
    grant::{Layer, Resolved, ask::parse_quota},
    kubernetes::{Fault, LimitValue, ResourceList},
    quantity::Quantity,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub namespace: String,
    pub tenant: String,
    pub workloads: Vec<BlockedWorkload>,
    /// The highest level that has too little.
    pub short: Option<Bottleneck>,
    /// Who has to act, if the user cannot.
    pub who: Option<String>,
    /// What a dry run of the command was told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// In the order in which to run them. Empty if nothing is blocked that they could help.
    #[serde(rename = "command", serialize_with = "serialize_command")]
    pub actions: Vec<RemedyAction>,
    /// Whether there are more workloads than are counted.
    #[serde(skip)]
    pub is_truncated: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockedWorkload {
    pub kind: String,
    pub name: String,
    /// `None` where an operator makes them, and does not say how many it wants.
    pub lacks_pods: Option<u32>,
    pub needs: ResourceList,
    pub rules: Vec<RuleViolation>,
    /// Whether only a change to the workload, or to a LimitRange that is not Allotment's, helps it.
    pub needs_its_owner: bool,
}

/// One rule that stops a workload.
#[derive(Serialize)]
pub struct RuleViolation {
    pub rule: RejectingRule,
    pub message: String,
    /// Where the value that is too low came from.
    pub layer: Option<String>,
}

impl Diagnosis {
    pub(super) fn new(
        snapshot: &NamespaceSnapshot,
        needs: &RequiredLimits,
        remedy: RemedyPlan,
    ) -> Self {
        let origins = LayerResolver {
            snapshot,
            resolved: snapshot.resolve_ask(),
        };
        let workloads: Vec<_> = needs
            .waiting
            .iter()
            .filter_map(|it| origins.explain_workload(it, needs))
            .collect();
        let helps = workloads.iter().any(|it| !it.needs_its_owner);
        let remedy = if helps { remedy } else { RemedyPlan::default() };
        Self {
            namespace: snapshot.name().to_owned(),
            tenant: snapshot.tenant_name.clone(),
            workloads,
            short: remedy.short,
            who: remedy.actor,
            refusal: remedy.refusal,
            actions: remedy.actions,
            is_truncated: snapshot.census.is_full(),
        }
    }
}

/// Tells which layer a value came from.
struct LayerResolver<'a> {
    snapshot: &'a NamespaceSnapshot,
    resolved: Option<Resolved>,
}

impl LayerResolver<'_> {
    /// `None` if nothing is in its way.
    fn explain_workload(
        &self,
        waiting: &PendingWorkload,
        needs: &RequiredLimits,
    ) -> Option<BlockedWorkload> {
        let mended = needs
            .mended
            .iter()
            .find(|it| it.label == waiting.label)
            .unwrap_or(waiting);
        let mut stopped = self.snapshot.stopped.iter();
        let stopped = stopped.find(|it| it.format_label() == waiting.label);

        let mut rules: Vec<_> = waiting
            .faults
            .iter()
            .map(|fault| self.explain_fault(fault))
            .collect();
        for (bound, _) in &needs.short {
            let more = mended.needs.amount(&bound.key);
            let mut elastic = self
                .snapshot
                .namespace
                .elastic()
                .into_iter()
                .flat_map(|it| it.keys.iter());
            let may_grow =
                stopped.is_none() && bound.is_managed() && elastic.any(|key| *key == bound.key);
            if !more.is_zero() && mended.faults.is_empty() && !may_grow {
                rules.push(self.explain_shortage(bound, more));
            }
        }
        if let Some(stopped) = stopped
            && (rules.is_empty()
                || (stopped.workload.is_none()
                    && stopped.refused.rule != RejectingRule::QuotaExceeded))
        {
            rules.insert(0, self.explain_refusal(&stopped.refused));
        }
        let is_suspended = self
            .snapshot
            .quota()
            .is_some_and(|it| it.suspended_by.is_some());
        if is_suspended && rules.is_empty() {
            let message = "the quota admits no pod while the tenant is suspended".to_owned();
            rules.push(RuleViolation {
                rule: RejectingRule::QuotaExceeded,
                message,
                layer: None,
            });
        }

        let operator = stopped
            .filter(|it| it.workload.is_none())
            .map(|it| &it.refused);
        let is_beyond_help = |it: &CreateRejection| {
            it.rule == RejectingRule::LimitMissing
                || (it.rule == RejectingRule::LimitRange && it.get_required_bounds().is_empty())
        };
        let (kind, name) = waiting.label.split_once('/')?;
        (!rules.is_empty()).then(|| BlockedWorkload {
            kind: kind.to_owned(),
            name: name.to_owned(),
            lacks_pods: operator.is_none().then_some(waiting.pods),
            needs: mended.needs.clone(),
            rules,
            needs_its_owner: !mended.faults.is_empty() || operator.is_some_and(is_beyond_help),
        })
    }

    fn explain_shortage(&self, bound: &QuotaBound, more: Quantity) -> RuleViolation {
        let layer = match &self.resolved {
            _ if !bound.is_managed() => {
                Some(format!("the namespace's own quota \"{}\"", bound.quota))
            }
            Some(resolved) => resolved.origin(&bound.key).map(|it| it.to_string()),
            None => {
                let ask = parse_quota(
                    self.snapshot
                        .namespace
                        .ask
                        .quota
                        .as_deref()
                        .unwrap_or_default(),
                );
                let keys = [Some(bound.key.clone()), bound.key.partner()];
                Some(self.infer_layer(
                    ask.is_ok_and(|ask| keys.iter().flatten().any(|key| ask.contains(key))),
                ))
            }
        };
        let mut message = bound.describe_shortage(more);
        if bound.used.saturating_add(more) <= bound.hard {
            message += ", which the other workloads need too";
        }
        RuleViolation {
            rule: RejectingRule::QuotaExceeded,
            message,
            layer,
        }
    }

    fn explain_fault(&self, fault: &Fault) -> RuleViolation {
        let value = fault.limit_value();
        RuleViolation {
            rule: if value.is_some() {
                RejectingRule::LimitRange
            } else {
                RejectingRule::LimitMissing
            },
            message: fault.to_string(),
            layer: value.and_then(|value| self.find_limit_layer(&value, true)),
        }
    }

    fn explain_refusal(&self, refused: &CreateRejection) -> RuleViolation {
        let bound = refused.get_required_bounds().into_iter().next();
        RuleViolation {
            rule: refused.rule,
            message: format!("at its last try, {}", refused.format_cause()),
            layer: bound.and_then(|value| self.find_limit_layer(&value, false)),
        }
    }

    /// The layer of the LimitRange that has this key and, if `is_exact`, this amount.
    fn find_limit_layer(&self, value: &LimitValue, is_exact: bool) -> Option<String> {
        let key = LimitKey::from_value(value);
        let holders = self.snapshot.limit_ranges.iter().filter(|limits| {
            let values = limits
                .items
                .as_ref()
                .map(limit_ask::collect_values)
                .unwrap_or_default();
            values
                .get(&key)
                .is_some_and(|amount| !is_exact || *amount == value.amount)
        });
        let holder = holders.min_by_key(|it| it.meta.payer.is_some())?;
        if holder.meta.payer.is_none() {
            return Some(format!(
                "the namespace's own LimitRange \"{}\"",
                holder.meta.name
            ));
        }
        if let Some(resolved) = &self.resolved {
            return Some(resolved.limit_origin(value).to_string());
        }
        let ask = self.snapshot.namespace.ask.limit_range.as_deref();
        let ask = limit_ask::parse_annotation(ask.unwrap_or_default());
        Some(self.infer_layer(ask.is_ok_and(|ask| ask.contains_key(&key))))
    }

    /// The layer for one who may not read the Tenant.
    fn infer_layer(&self, is_asked: bool) -> String {
        match &self.snapshot.namespace.ask.profile {
            _ if is_asked => Layer::Ask.to_string(),
            Some(profile) => format!("profile {profile}, or the defaults below it"),
            None => "the tenant's defaults, or the built-in ones".to_owned(),
        }
    }
}

fn serialize_command<S: Serializer>(actions: &[RemedyAction], to: S) -> Result<S::Ok, S::Error> {
    RemedyAction::format_command(actions).serialize(to)
}
