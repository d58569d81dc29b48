//! A user's own ResourceQuota, against the grant and what the tenant has left.

use serde_json::Value;
use smol_str::SmolStr;

use crate::{
    admission::Findings,
    api::ShortagePolicy,
    input::{Field, MAX_KEYS, Problem, listed, quoted},
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// A ResourceQuota that is not Allotment's.
#[derive(Clone, Debug)]
pub struct UnmanagedQuota {
    /// Its name.
    pub name: SmolStr,
    /// `spec.hard`, with the keys as written.
    pub hard: ResourceList,
    /// Whether it applies only to some pods.
    pub scoped: bool,
    used: ResourceList,
}

/// The tenant of an environment, as far as a user's own quota is measured against it.
#[derive(Clone, Copy, Debug)]
pub struct PayingTenant<'a> {
    /// Its name.
    pub tenant: &'a str,
    /// Its budget less its allocation, for each budgeted key and no other.
    pub left: &'a ResourceList,
    /// Only `Refuse` refuses.
    pub shortage_policy: ShortagePolicy,
}

impl UnmanagedQuota {
    /// Reads a whole ResourceQuota.
    pub fn parse(object: &Value) -> Result<Self, Problem> {
        let root = Field::root(object);
        let spec = root.at("spec");
        let has_some = |list: &Value| list.as_array().is_some_and(|list| !list.is_empty());
        if spec.value["hard"]
            .as_object()
            .is_some_and(|hard| hard.len() > MAX_KEYS)
        {
            return Err(Problem::new(
                "spec.hard",
                format!("it has more than {MAX_KEYS} keys"),
            ));
        }
        Ok(Self {
            name: root.at("metadata").at("name").read()?.unwrap_or_default(),
            hard: spec.at("hard").read()?.unwrap_or_default(),
            scoped: has_some(&spec.value["scopes"])
                || has_some(&spec.value["scopeSelector"]["matchExpressions"]),
            used: root.at("status").at("used").read()?.unwrap_or_default(),
        })
    }

    /// Judges this quota, which replaces `old` if there is one, in an environment whose grant has
    /// the quota `granted`.
    pub fn evaluate(
        &self,
        old: Option<&Self>,
        granted: &ResourceList,
        payer: PayingTenant<'_>,
    ) -> Findings {
        let subject = format!("ResourceQuota {}", quoted(&self.name));
        // A quota that loses its scopes starts to promise its amounts to every pod.
        let before = |key| {
            old.filter(|old| self.scoped || !old.scoped)
                .and_then(|old| old.hard.get(key))
        };
        let (mut invalid, mut short, mut above, mut warnings) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());

        for (key, amount) in self
            .hard
            .iter()
            .filter(|&(key, amount)| before(key) != Some(amount))
        {
            let canonical = match validate_key(key, amount) {
                Ok(canonical) => canonical,
                Err(reason) => {
                    invalid.push(reason);
                    continue;
                }
            };
            if before(key).is_none() {
                warnings.extend(warn_of_uncounted_key(key, &canonical, &self.hard));
            }
            if let Some(used) = old
                .and_then(|old| old.used.get(key))
                .filter(|&used| used > amount)
            {
                let [amount, used] = key.readable_all([amount, used]);
                warnings.push(format!(
                    "{key}={amount} is below the {used} in use, so nothing new that \
                             needs it can start"
                ));
            }
            let grows = !self.scoped && before(key).is_none_or(|before| amount > before);
            let Some(grant) = granted
                .get(&canonical)
                .filter(|&grant| grows && amount > grant)
            else {
                continue;
            };
            match payer
                .left
                .get(&canonical)
                .map(|left| left.max(Quantity::ZERO))
            {
                // Providers put such ceilings into every namespace, and nobody takes them for a
                // promise.
                Some(left)
                    if amount > grant.saturating_add(left) && !is_object_count(&canonical) =>
                {
                    let most = grant.saturating_add(left);
                    let [amount, most, grant, left] = key.readable_all([amount, most, grant, left]);
                    short.push(format!(
                        "{key} is {amount}, and at most {most} could be had ({grant} granted, \
                         {left} left)"
                    ));
                }
                _ => {
                    let [amount, grant] = key.readable_all([amount, grant]);
                    above.push(format!("{key} is {amount}, and {grant} is granted"));
                }
            }
        }

        let tenant = quoted(payer.tenant);
        let advice = "Such a quota can only tighten the grant. To get more, raise the namespace's \
                 allot.dev/quota annotation";
        let above = listed(above)
            .map(|keys| format!("{subject} is above the environment's grant: {keys}. {advice}"));
        let findings = Findings {
            invalid: None,
            short: listed(short).map(|keys| {
                format!("{subject} is more than tenant {tenant} could give: {keys}. {advice}")
            }),
            warnings: above
                .into_iter()
                .chain(listed(warnings).map(|keys| format!("{subject}: {keys}")))
                .collect(),
        };
        Findings {
            invalid: listed(invalid).map(|reasons| format!("{subject} is invalid: {reasons}")),
            ..if payer.shortage_policy == ShortagePolicy::Refuse {
                findings
            } else {
                findings.downgrade_to_warnings()
            }
        }
    }
}

fn is_object_count(key: &ResourceName) -> bool {
    *key == ResourceName::PODS
        || key.as_str().starts_with("count/")
        || key.as_str().starts_with("services.")
}

/// The canonical key, or why Kubernetes would not store this entry. In a cluster it has said so
/// before Allotment is asked.
fn validate_key(key: &ResourceName, amount: Quantity) -> Result<ResourceName, String> {
    let canonical = ResourceName::quota_key(key.as_str()).map_err(|error| error.to_string())?;
    if amount.is_negative() {
        Err(format!("{key}={amount} is negative: write 0 or more"))
    } else if key.takes_integers_only() && !amount.round_up_to_milli().is_integer() {
        Err(format!(
            "{key}={amount} is a fraction: write a whole number"
        ))
    } else {
        Ok(canonical)
    }
}

/// A warning, if Kubernetes counts nothing against this key.
fn warn_of_uncounted_key(
    key: &ResourceName,
    canonical: &ResourceName,
    hard: &ResourceList,
) -> Option<String> {
    if key.implied_device_class().is_some() && *key == key.requests_key() {
        return None;
    }
    let meant = if key.is_extended() {
        if hard.contains(&key.requests_key()) {
            return None;
        }
        Some(key.requests_key().to_string())
    } else if key.as_str().contains('/') && key != canonical {
        Some(canonical.to_string())
    } else if canonical.enforces_nothing() {
        canonical.likely_meant().map(str::to_owned)
    } else {
        return None;
    };
    let hint = meant
        .map(|meant| format!(" (did you mean {meant}?)"))
        .unwrap_or_default();
    Some(format!("{key} enforces nothing{hint}"))
}
