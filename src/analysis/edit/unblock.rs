//! The least that an environment's ask must have for its workloads to start.

use serde_json::Value;

use super::{
    amounts::AmountLocation,
    change::{AmountChange, ChangeOperation, KeyKind},
};
use crate::{
    analysis::{
        error::AnalysisError,
        limit_ask::{self, LimitKey, LimitValues},
        object::parse_grant,
    },
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// What an environment is to have.
pub struct UnblockRequest {
    pub quota: ResourceList,
    pub limits: LimitValues,
}

impl UnblockRequest {
    /// Reads `KEY=AMOUNT` pairs of quota keys and LimitRange keys.
    pub fn parse(words: &[String]) -> Result<Self, AnalysisError> {
        let limit_key = |word: &str| word.split('=').next()?.parse::<LimitKey>().ok();
        let pairs = words
            .iter()
            .flat_map(|word| word.split(','))
            .map(str::to_owned);
        let (limits, quota): (Vec<_>, Vec<_>) = pairs.partition(|word| limit_key(word).is_some());
        let amounts = |words: &[String], keys| -> Result<ResourceList, AnalysisError> {
            let amount = |change: AmountChange| match change.action {
                ChangeOperation::Set(amount) => Ok((change.name, amount)),
                _ => Err(AnalysisError::invalid_input(format!(
                    "write {}=AMOUNT, with all that it is to have",
                    change.name
                ))),
            };
            AmountChange::parse_all(words, keys)?
                .into_iter()
                .map(amount)
                .collect()
        };
        let limits = amounts(&limits, KeyKind::LimitRange)?;
        Ok(Self {
            quota: amounts(&quota, KeyKind::Quota)?,
            limits: limits
                .iter()
                .filter_map(|(key, amount)| Some((limit_key(key.as_str())?, amount)))
                .collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.quota.is_empty() && self.limits.is_empty()
    }

    /// The one merge patch that asks for it all. `None` if the namespace does already.
    pub fn plan_patch(&self, namespace: &Value) -> Result<Option<Value>, AnalysisError> {
        if self.is_empty() {
            return Ok(None);
        }
        let grant = parse_grant(namespace)?;
        let raised = self.quota.saturating_sub(&grant.quota);
        let quota = raised
            .names()
            .map(|key| AmountChange::set(key, self.quota.amount(key)));
        let in_force = limit_ask::collect_values(&grant.limit_range);
        let loosens = |(key, amount): &(&LimitKey, &Quantity)| {
            in_force
                .get(key)
                .is_none_or(|now| key.pick_looser(*now, **amount) != *now)
        };
        let limits = self.limits.iter().filter(loosens).map(|(key, amount)| {
            AmountChange::set(&ResourceName::verbatim(&key.to_string()), *amount)
        });
        let parts = [
            AmountLocation::Quota.plan_patch(namespace, &quota.collect::<Vec<_>>(), true)?,
            AmountLocation::LimitRange.plan_patch(namespace, &limits.collect::<Vec<_>>(), true)?,
        ];
        Ok(parts.into_iter().flatten().reduce(|mut all, part| {
            json_patch::merge(&mut all, &part);
            all
        }))
    }
}
