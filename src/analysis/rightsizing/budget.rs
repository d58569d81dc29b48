//! The budget that each tenant should have, once the cuts below it are made.
//!
//! It covers the most that the tenant had given out in the window, so there is still room for
//! previews that come and go, for extra, and for what its children borrow.

use std::collections::HashMap;

use super::{
    history::UsageHistory,
    proposal::{Cut, NoteReason, Proposal, ProposedAmount, SizingNote, is_sized, is_worth_cutting},
    tenants::{SizedTenant, SizedTenants},
};
use crate::{
    analysis::{
        adoption::with_headroom,
        object::ApiKind,
        overview::{EntryState, Overview, OverviewEntry},
    },
    grant::Ask,
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

pub struct BudgetSizer<'a> {
    pub overview: &'a Overview,
    pub tenants: &'a SizedTenants,
    pub history: &'a UsageHistory,
    pub headroom: Quantity,
}

impl BudgetSizer<'_> {
    /// Adds to a proposal that has the cuts of asks.
    pub fn add_cuts(&self, proposal: &mut Proposal) {
        let constrained = self.find_constrained_tenants();
        // A tenant follows its parent in the overview.
        for entry in self.overview.tenants.iter().rev() {
            let Some(tenant) = self.tenants.get(&entry.name) else {
                continue;
            };
            let written = &tenant.written;
            let budget = written.filter(|key, amount| is_sized(key) && !amount.is_zero());
            if let Some((reason, message)) = self.find_skip_reason(entry, &budget, &constrained) {
                let note = SizingNote::new(ApiKind::TENANT, &entry.name, reason, message);
                proposal.notes.push(note);
            } else if let Some(cut) = self.plan_cut(entry, tenant, &budget, &proposal.cuts) {
                proposal.cuts.push(cut);
            }
        }
    }

    /// The tenants in or below which something has wanted more than it got, and why they stay.
    fn find_constrained_tenants(&self) -> HashMap<String, (NoteReason, &'static str)> {
        let waits = (NoteReason::NotSettled, "something in it waits for room");
        let blocked = (NoteReason::Blocked, "pods in it were refused");
        let mut causes = Vec::new();
        for entry in &self.overview.environments {
            let tenant = entry.tenant.as_deref().unwrap_or_default();
            match entry.status.state {
                EntryState::Waiting => causes.push((tenant, waits)),
                EntryState::Blocked => causes.push((tenant, blocked)),
                _ => {}
            }
        }
        for entry in &self.overview.tenants {
            let name = entry.name.as_str();
            if entry.status.state == EntryState::NotReady {
                causes.push((name, waits));
            }
            if self.history.suspended.contains(name) {
                causes.push((
                    name,
                    (
                        NoteReason::NotSettled,
                        "something in it was suspended in the window",
                    ),
                ));
            }
            if self.history.blocked_tenants.contains(name) {
                causes.push((name, blocked));
            }
        }
        let lines = self.overview.build_ancestry();
        let mut constrained = HashMap::new();
        for (tenant, cause) in causes {
            constrained.extend(
                lines
                    .get_chain(tenant)
                    .iter()
                    .map(|above| (above.clone(), cause)),
            );
        }
        constrained
    }

    fn find_skip_reason(
        &self,
        entry: &OverviewEntry,
        budget: &ResourceList,
        constrained: &HashMap<String, (NoteReason, &str)>,
    ) -> Option<(NoteReason, String)> {
        if !entry.status.state.is_good() {
            return Some((NoteReason::NotSettled, format!("it is {}", entry.status)));
        }
        if let Some((reason, message)) = constrained.get(&entry.name) {
            return Some((*reason, (*message).to_owned()));
        }
        let history = self.history;
        let shortfall =
            history.describe_missing_history(&history.tenants, &entry.name, budget.names())?;
        Some((NoteReason::ShortHistory, shortfall))
    }

    fn plan_cut(
        &self,
        entry: &OverviewEntry,
        tenant: &SizedTenant,
        budget: &ResourceList,
        earlier: &[Cut],
    ) -> Option<Cut> {
        let is_below = |cut: &&Cut| cut.freed_in.as_ref() == Some(&entry.name);
        let below: Vec<_> = earlier.iter().filter(is_below).collect();
        let allocated = tenant.published.allocated();
        let terms = tenant.published.terms.as_ref().ok()?;
        let one_environment = terms.resolve(&Ask::default()).ok()?.grant.quota;

        let mut changes = Vec::new();
        for (key, now) in budget.iter() {
            let peak = self.history.tenants.get_statistics(&entry.name, key).peak();
            let (mut present, mut at_peak) = (allocated.amount(key), peak);
            for cut in &below {
                present = present.saturating_sub(cut.freed.amount(key));
                at_peak = at_peak.saturating_sub(self.get_freed_throughout(cut, key));
            }
            let need = present.max(at_peak).max(Quantity::ZERO);
            let (proposed, basis) = match with_headroom(key, need, self.headroom) {
                with_margin if with_margin >= one_environment.amount(key) => {
                    (with_margin, "what it gives out, and headroom")
                }
                _ => (one_environment.amount(key), "one default environment"),
            };
            if is_worth_cutting(now, proposed) {
                changes.push(ProposedAmount {
                    resource: key.clone(),
                    now,
                    peak: Some(peak.max(allocated.amount(key))),
                    proposed,
                    basis,
                });
            }
        }
        if changes.is_empty() {
            return None;
        }
        let saving =
            |it: &ProposedAmount| (it.resource.clone(), it.now.saturating_sub(it.proposed));
        let freed = changes.iter().map(saving).collect();
        let parent = entry.parent.as_deref();
        Some(Cut::new(
            ApiKind::TENANT,
            &entry.name,
            parent,
            changes,
            freed,
        ))
    }

    /// The part of what a cut frees that was given out for the whole window. Only that was surely
    /// in the tenant's peak: an ask that was raised yesterday was not.
    fn get_freed_throughout(&self, cut: &Cut, key: &ResourceName) -> Quantity {
        let statistics = if cut.kind == ApiKind::TENANT {
            &self.history.tenants
        } else {
            &self.history.environments
        };
        let Some(change) = cut.changes.iter().find(|it| it.resource == *key) else {
            return Quantity::ZERO;
        };
        let least = statistics
            .get_statistics(&cut.name, key)
            .least_supply()
            .min(change.now);
        least.saturating_sub(change.proposed).max(Quantity::ZERO)
    }
}
