//! When the controller must try a grant on what runs, before it brings that grant to bear.

use super::Step;
use crate::{
    admission::{
        EnvironmentState,
        inventory::{NamespaceContents, Stranded},
    },
    environment::Environment,
    grant::{Grant, ask::parse_quota},
    kubernetes::{ResourceList, ResourceName},
};

impl Environment {
    /// The grant that `step` would bring to bear on what runs, if nobody has tried it on that
    /// lately.
    ///
    /// A review has tried an ask. It has not tried a change to the Tenant, nor can it speak for a
    /// grant that has waited.
    pub fn untried<'a>(&'a self, step: &'a Step) -> Option<&'a Grant> {
        let grant = match step {
            Step::Regrant(grant) => grant,
            Step::Fund(_) | Step::WriteLimits => self.namespace.grant.as_ref()?,
            _ => return None,
        };
        let may_strand = match (self.in_force(), step) {
            // A joining namespace's grant is stored untried, so that its tenant is charged for it.
            (None, Step::Regrant(_)) => false,
            (None, _) => self.namespace.is_joining(),
            (Some(in_force), Step::Regrant(_)) => grant.may_narrow(&in_force),
            (Some(in_force), _) => self.has_waited() && grant.may_narrow(&in_force),
        };
        may_strand.then_some(grant)
    }

    /// Whether its stored grant has had to wait. Removing an override brings that back, whatever
    /// was started meanwhile, and a suspension keeps no grant waiting.
    fn has_waited(&self) -> bool {
        let by_choice = [
            EnvironmentState::Overridden(String::new()).reason(),
            EnvironmentState::Suspended(<_>::default()).reason(),
        ];
        self.namespace.status.as_ref().is_some_and(|status| {
            !by_choice.contains(&status.reason.as_str()) && status.held_back.is_none()
        })
    }

    /// What is in use above `grant` of the elastic keys that nothing has bounded until now, and so
    /// has yet to be paid for.
    pub fn unpaid_usage(&self, grant: &Grant, contents: &NamespaceContents) -> ResourceList {
        let bounded = self.in_force().unwrap_or_default().quota;
        let used = contents.inventory.used().with_extended_limits();
        let above = grant.extra_in(&used);
        used.filter(|key, _| above.contains(key) && !bounded.contains(key))
    }

    /// What `grant` would strand, beside the namespace's own LimitRanges.
    pub fn stranded_by(&self, grant: &Grant, contents: &NamespaceContents) -> Stranded {
        let in_force = self.in_force();
        let terms = self.tenant.as_ref().and_then(|it| it.tenant_terms());
        let resolved = terms.and_then(|it| it.resolve(&self.namespace.ask).ok());
        let mut stranded = contents.try_grant(self, grant, resolved.as_ref());
        // The ask of a stored grant has passed a review, and to lower one's own quota is the
        // owner's choice.
        if in_force.is_some() && self.namespace.grant.as_ref() == Some(grant) {
            let asked = parse_quota(self.namespace.ask.quota.as_deref().unwrap_or_default())
                .unwrap_or_default();
            let is_asked = |key: &ResourceName| {
                asked.contains(key) || key.partner().is_some_and(|it| asked.contains(&it))
            };
            stranded.short.retain(|lack| !is_asked(&lack.key));
        }
        stranded
    }
}
