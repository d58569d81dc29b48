//! What is proposed, and what is said of the rest. Its JSON is the output of `-o json`.

use serde::{Serialize, Serializer};

use crate::{
    analysis::{adoption::is_count, edit::change::AmountChange, object::ApiKind},
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// The share of an amount that a cut must free. A smaller one is not worth a change.
const MIN_SAVING: f64 = 0.1;

#[derive(Default, Serialize)]
pub struct Proposal {
    /// In the order in which they can be made: asks, and then budgets from the bottom of a tree up.
    pub cuts: Vec<Cut>,
    pub notes: Vec<SizingNote>,
}

/// The lower amounts for one environment's ask, or one tenant's budget.
#[derive(Serialize)]
pub struct Cut {
    #[serde(serialize_with = "word")]
    pub kind: ApiKind,
    pub name: String,
    /// The tenant that gets back what is freed. At the top of a tree a pool does.
    #[serde(rename = "freedIn")]
    pub freed_in: Option<String>,
    pub changes: Vec<ProposedAmount>,
    pub freed: ResourceList,
    pub command: String,
}

/// One key of a cut.
#[derive(Serialize)]
pub struct ProposedAmount {
    pub resource: ResourceName,
    pub now: Quantity,
    /// `None` for a key that is named only because the other side of its pair is.
    pub peak: Option<Quantity>,
    pub proposed: Quantity,
    /// What the proposed amount has to cover.
    pub basis: &'static str,
}

#[derive(Serialize)]
pub struct SizingNote {
    #[serde(serialize_with = "word")]
    pub kind: ApiKind,
    pub name: String,
    pub reason: NoteReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum NoteReason {
    Unreadable,
    Blocked,
    NotSettled,
    ShortHistory,
    Tight,
    BetterElastic,
}

impl Cut {
    pub fn new(
        kind: ApiKind,
        name: &str,
        freed_in: Option<&str>,
        changes: Vec<ProposedAmount>,
        freed: ResourceList,
    ) -> Self {
        let words: Vec<_> = changes
            .iter()
            .map(|change| format!("{}={}", change.resource, change.proposed))
            .collect();
        Self {
            command: format!(
                "allot set {} {name} {} --overwrite",
                kind.display_name(),
                words.join(" ")
            ),
            kind,
            name: name.to_owned(),
            freed_in: freed_in.map(str::to_owned),
            changes,
            freed,
        }
    }
}

impl ProposedAmount {
    pub fn to_change(&self) -> AmountChange {
        AmountChange::set(&self.resource, self.proposed)
    }
}

impl SizingNote {
    pub fn new(kind: ApiKind, name: &str, reason: NoteReason, message: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            reason,
            message: message.into(),
        }
    }
}

/// Whether a key is an amount that workloads take. Counts of objects are guards, and stay.
pub fn is_sized(key: &ResourceName) -> bool {
    key.follows_workloads() && !is_count(key)
}

pub fn is_worth_cutting(now: Quantity, proposed: Quantity) -> bool {
    proposed < now && proposed.to_f64() <= now.to_f64() * (1.0 - MIN_SAVING)
}

fn word<S: Serializer>(kind: &ApiKind, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&kind.display_name())
}
