//! The LimitRange of an ask: the values of the namespace's own LimitRanges, widened until all that
//! runs passes.

use std::collections::BTreeMap;

use super::draft::{AskDraft, SourcedAmount, ValueSource};
use crate::{
    analysis::limit_ask::{self, LimitKey, LimitValues},
    grant::Resolved,
    kubernetes::{Fault, LimitField, LimitValue, ResourceName},
    quantity::Quantity,
};

/// One remedy may call for the next: a higher default needs a higher max, for a container and then
/// for its pod. Values that still move after this many rounds contradict each other.
const MAX_ITERATIONS: usize = 8;

impl AskDraft<'_> {
    /// Makes the LimitRange fit, as far as one can. `base` is the grant before that. The draft
    /// stays valid.
    pub fn fit_limit_range(&mut self, base: &Resolved) {
        if self.no_limit_range {
            return;
        }
        let inherited = limit_ask::collect_values(&base.grant.limit_range);
        let mut next = self.clone();
        next.take_over_limit_ranges();
        for _ in 0..MAX_ITERATIONS {
            let Some(resolved) = next.resolve_violations(&inherited) else {
                return;
            };
            self.limits.clone_from(&next.limits);
            next.limits.extend(self.find_remedies(&resolved));
            if next.limit_values() == self.limit_values() {
                return;
            }
        }
    }

    /// Kubernetes takes a default from either LimitRange at random, so the grant's must agree with
    /// the namespace's.
    fn take_over_limit_ranges(&mut self) {
        let survey = self.survey;
        for limits in &survey.limits {
            for (key, amount) in limits.items.iter().flat_map(limit_ask::collect_values) {
                let wins = match self.limits.get(&key) {
                    None => true,
                    Some(SourcedAmount {
                        basis: ValueSource::LimitRange(_),
                        amount: other,
                    }) => match key.field {
                        // The tightest bounds are in force, and the highest default starves nobody.
                        LimitField::Min | LimitField::Default => amount > *other,
                        _ => amount < *other,
                    },
                    Some(_) => false,
                };
                if wins {
                    self.limits.insert(
                        key,
                        SourcedAmount {
                            amount,
                            basis: ValueSource::LimitRange(limits.meta.name.clone()),
                        },
                    );
                }
            }
        }
    }

    /// The values that would admit what this grant rejects. Of two for one key, the one that admits
    /// more.
    fn find_remedies(&self, resolved: &Resolved) -> BTreeMap<LimitKey, SourcedAmount> {
        let mut remedies = BTreeMap::<_, SourcedAmount>::new();
        for rejection in self.survey.find_stranded(&resolved.grant).rejected {
            for value in rejection.faults.iter().filter_map(Fault::remedy) {
                let key = LimitKey::from_value(&value);
                let admits_more = remedies.get(&key).is_none_or(|other| {
                    key.pick_looser(other.amount, value.amount) != other.amount
                });
                if admits_more {
                    let basis = ValueSource::Measured(rejection.subject.clone());
                    remedies.insert(
                        key,
                        SourcedAmount {
                            amount: value.amount,
                            basis,
                        },
                    );
                }
            }
        }
        remedies
    }

    /// Moves values until ours and the `inherited` ones make a valid LimitRange, and returns the
    /// grant if they do.
    fn resolve_violations(&mut self, inherited: &LimitValues) -> Option<Resolved> {
        for _ in 0..MAX_ITERATIONS * LimitField::ALL.len() {
            if let Ok(resolved) = self.resolve() {
                return Some(resolved);
            }
            let mut merged = inherited.clone();
            merged.extend(self.limit_values());
            let violations = limit_ask::build_limit_range(&merged)
                .defaulted()
                .violations();
            self.fix_violation(violations.first()?.values())?;
        }
        None
    }

    /// Changes one of the values that break a rule together.
    fn fix_violation(&mut self, values: &[LimitValue]) -> Option<()> {
        match values {
            // An ask cannot have it, such as a Pod max with no default. The namespace's own
            // LimitRange still does.
            [alone] => drop(self.limits.remove(&LimitKey::from_value(alone))?),
            [low, high] if self.get_precedence(high) > self.get_precedence(low) => {
                self.align_value(low, high.amount, high);
            }
            [low, high] => self.align_value(high, low.amount, low),
            [limit, request, ratio] if ratio.field == LimitField::MaxLimitRequestRatio => {
                let least = limit.amount.checked_div(ratio.amount)?;
                let least = if request.resource == ResourceName::CPU {
                    least.round_up_to_milli()
                } else {
                    least.ceil()
                };
                self.align_value(request, least, ratio);
            }
            [ratio, max, min] => self.align_value(
                ratio,
                max.amount.checked_div(min.amount)?.round_down_to_milli(),
                max,
            ),
            _ => return None,
        }
        Some(())
    }

    /// Which of two values that are out of order stays: the one with the higher number.
    fn get_precedence(&self, value: &LimitValue) -> u8 {
        let is_bound = matches!(value.field, LimitField::Min | LimitField::Max);
        match self
            .limits
            .get(&LimitKey::from_value(value))
            .map(|ours| &ours.basis)
        {
            // Kubernetes goes on enforcing it, whatever the ask says.
            Some(ValueSource::LimitRange(_)) if is_bound => 4,
            Some(ValueSource::Measured(_)) => 3,
            Some(ValueSource::Beside(_)) => 2,
            Some(_) => 1,
            None => 0,
        }
    }

    fn align_value(&mut self, value: &LimitValue, amount: Quantity, leader: &LimitValue) {
        let basis = ValueSource::Beside(LimitKey::from_value(leader).to_string());
        self.limits
            .insert(LimitKey::from_value(value), SourcedAmount { amount, basis });
    }
}
