//! Tries a change of an environment's grant on what its namespace holds.

use std::borrow::Cow;

use super::{Inventory, PodRules, Stranded};
use crate::{
    environment::Environment,
    grant::{Grant, Resolved},
    kubernetes::{LimitRange, ResourceList},
};

/// What is in a namespace besides Allotment's own objects.
#[derive(Clone, Debug, Default)]
pub struct NamespaceContents {
    /// What it runs.
    pub inventory: Inventory,
    /// Its own LimitRanges.
    pub own: Vec<LimitRange>,
}

impl NamespaceContents {
    /// Returns all that `grant` would harm if it replaced the grant in force in `environment`.
    /// `layers` is the resolved ask, which tells the built-in limits from the chosen ones.
    pub fn try_grant(
        &self,
        environment: &Environment,
        grant: &Grant,
        layers: Option<&Resolved>,
    ) -> Stranded {
        let in_force = environment.in_force();
        let mut stranded = self.find_stranded_with_loans(environment, in_force.as_ref(), grant);
        if let Some(layers) = layers {
            let before = self.build_rules(in_force.as_ref());
            stranded.unchosen = self.inventory.find_unchosen_limits(before, grant, layers);
        }
        stranded
    }

    /// What a change from one grant to another would strand.
    pub fn find_stranded(&self, before: Option<&Grant>, after: &Grant) -> Stranded {
        self.inventory
            .find_stranded(self.build_rules(before), self.build_rules(Some(after)))
    }

    fn build_rules<'a>(&'a self, grant: Option<&'a Grant>) -> PodRules<'a> {
        PodRules {
            grant,
            own: &self.own,
        }
    }

    /// [`Self::find_stranded`] in an environment that may have loans or be suspended. Only the usage that
    /// is charged to loans now needs no grant: an idle loan must not take over the tenant's pods.
    pub fn find_stranded_with_loans(
        &self,
        environment: &Environment,
        before: Option<&Grant>,
        after: &Grant,
    ) -> Stranded {
        let mut charged = ResourceList::default();
        if let Some(quota) = &environment.quota {
            let used = self.inventory.used().with_extended_limits();
            for charge in quota.attribute_usage(&used).loans {
                charged.add(&charge.lent.plus(&charge.overdue));
            }
        }
        self.include_missing_pods(environment)
            .find_stranded_with_lent(&charged, before, after)
    }

    /// [`Self::find_stranded`] with `lent` added to both grants. The shortfalls leave `lent` out.
    pub fn find_stranded_with_lent(
        &self,
        lent: &ResourceList,
        before: Option<&Grant>,
        after: &Grant,
    ) -> Stranded {
        let before = before.map(|grant| grant.with_lent(lent));
        let mut stranded = self.find_stranded(before.as_ref(), &after.with_lent(lent));
        for lack in &mut stranded.short {
            lack.needs = lack.needs.saturating_sub(lent.amount(&lack.key));
            lack.granted = lack.granted.saturating_sub(lent.amount(&lack.key));
        }
        stranded
    }

    /// Counts workloads at their desired replicas if `environment` is suspended, since lost pods are
    /// not replaced then. That continues while a grant is held back, because controllers back off
    /// and create the pods some time after the resume.
    pub fn include_missing_pods(&self, environment: &Environment) -> Cow<'_, Self> {
        let (namespace, quota) = (&environment.namespace, environment.quota.as_ref());
        let is_suspended = quota.is_some_and(|it| it.suspended_by.is_some());
        let is_held_back = (namespace.status.as_ref()).is_some_and(|it| it.held_back.is_some());
        let mut contents = Cow::Borrowed(self);
        if namespace.is_running() && (is_suspended || is_held_back) {
            contents.to_mut().inventory.counts_desired_replicas = true;
        }
        contents
    }
}
