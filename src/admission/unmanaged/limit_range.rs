//! A user's own LimitRange, by itself and beside the grant's.
//!
//! Kubernetes holds a pod to the bounds of both, and takes each default from whichever of the two
//! it happens to read first. So they are tried in every order, on what runs and on a container that
//! states nothing.

use serde_json::Value;
use smol_str::SmolStr;

use crate::{
    admission::{
        Findings,
        inventory::{NamespaceContents, PodRules},
    },
    grant::Grant,
    input::{Field, Problem, listed, quoted},
    kubernetes::{LimitField, LimitItem, LimitRange, LimitType},
};

/// The most values in one LimitRange. Real ones have a few dozen, and the work grows with the
/// square.
const MAX_VALUES: usize = 1000;

/// A LimitRange that is not Allotment's.
#[derive(Clone, Debug)]
pub struct UnmanagedLimitRange {
    /// Its name.
    pub name: SmolStr,
    /// `spec.limits`, as Kubernetes would store it.
    pub items: LimitRange,
}

impl UnmanagedLimitRange {
    /// Reads a whole LimitRange.
    pub fn parse(object: &Value) -> Result<Self, Problem> {
        let root = Field::root(object);
        let limits = root.at("spec").at("limits");
        let items: LimitRange = limits.read()?.unwrap_or_default();
        let values = |item: &LimitItem| {
            LimitField::ALL
                .map(|field| item.get(field).len())
                .iter()
                .sum::<usize>()
                .max(1)
        };
        if items.items().iter().map(values).sum::<usize>() > MAX_VALUES {
            return Err(Problem::new(
                limits.path,
                format!("it has more than {MAX_VALUES} values"),
            ));
        }
        Ok(Self {
            name: root.at("metadata").at("name").read()?.unwrap_or_default(),
            items: items.defaulted(),
        })
    }

    /// Judges this LimitRange, which replaces `old` if there is one, beside that of the
    /// environment's grant.
    pub fn evaluate(
        &self,
        old: Option<&Self>,
        granted: &Grant,
        contents: &NamespaceContents,
    ) -> Findings {
        if old.is_some_and(|old| old.items == self.items) {
            return Findings::default();
        }
        let subject = format!("LimitRange {}", quoted(&self.name));
        let refuse = |message| Findings {
            invalid: Some(message),
            ..Findings::default()
        };
        // The grant may supply a default that this one lacks, which the containers below will show.
        if let Some(reasons) = listed(
            self.items
                .violations()
                .iter()
                .filter(|broken| !broken.is_missing_default()),
        ) {
            return refuse(format!("{subject} is invalid: {reasons}"));
        }

        let instead =
            "Put these values in the namespace's allot.dev/limit-range annotation instead";
        let mut own = contents.own.clone();
        if let Some(place) = old.and_then(|old| own.iter().position(|stored| *stored == old.items))
        {
            own.remove(place);
        }
        own.push(self.items.clone());
        let before = PodRules {
            grant: Some(granted),
            own: &contents.own,
        };
        let stranded = contents.inventory.find_stranded(
            before,
            PodRules {
                own: &own,
                ..before
            },
        );
        if let Some(reasons) = listed(&stranded.rejected) {
            return refuse(format!(
                "{subject}, together with the grant's, would strand pods: {reasons}. {instead}"
            ));
        }

        let mut warnings = Vec::new();
        if !granted.limit_range.is_empty() {
            warnings.push(format!(
                "{subject} is a second LimitRange: both apply, and where their defaults differ, \
                 which one a pod gets varies. {instead}"
            ));
        }
        let none = LimitItem::new(LimitType::Container);
        let ours = self.items.item(&LimitType::Container).unwrap_or(&none);
        // Kubernetes has copied a lone max into the default by now, so the two look alike.
        let copied = ours
            .max
            .filter(|resource, max| ours.default.get(resource) == Some(max));
        if !copied.is_empty() {
            warnings.push(format!(
                "{subject} makes its max {copied} the default of every container that states \
                 none: add a lower default"
            ));
        }
        Findings {
            warnings,
            ..Findings::default()
        }
    }
}
