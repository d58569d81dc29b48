//! What a request changes in a namespace's metadata.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;

use crate::{admission::MetadataKeyKind, cluster::wire::Metadata, webhook::review::Review};

/// More than anyone mistypes, and a bound on the work and on the answer.
const MAX_TYPO_WARNINGS: usize = 8;

/// A namespace before and after a request. Before a create, it has nothing.
pub(super) struct NamespaceEdit {
    pub old: Metadata,
    pub new: Metadata,
}

impl NamespaceEdit {
    pub(super) fn parse(review: &Review<'_>) -> Result<Self, serde_json::Error> {
        let old = review
            .get_old_object()
            .map(Metadata::of)
            .transpose()?
            .unwrap_or_default();
        Ok(Self {
            old,
            new: Metadata::of(review.get_object()?)?,
        })
    }

    pub(super) fn changes_tenant(&self) -> bool {
        self.old.labels().tenant != self.new.labels().tenant
    }

    /// Whether it changes anything that the grant follows from.
    pub(super) fn changes_grant_inputs(&self) -> bool {
        self.changes_tenant() || self.old.ask() != self.new.ask()
    }
}

/// Warnings of the misspelt or misplaced labels and annotations that this request adds.
#[expect(
    clippy::zero_sized_map_values,
    reason = "serde reads no set from a JSON object"
)]
pub(super) fn list_new_typos(review: &Review<'_>) -> Result<Vec<String>, serde_json::Error> {
    #[derive(Default, Deserialize)]
    struct Keys {
        labels: Option<BTreeMap<SmolStr, IgnoredAny>>,
        annotations: Option<BTreeMap<SmolStr, IgnoredAny>>,
    }
    #[derive(Deserialize)]
    struct Object {
        metadata: Option<Keys>,
    }
    let typos = |json| -> Result<Vec<String>, serde_json::Error> {
        let Keys {
            labels,
            annotations,
        } = serde_json::from_str::<Object>(json)?
            .metadata
            .unwrap_or_default();
        let of = |mark: MetadataKeyKind, keys: Option<BTreeMap<SmolStr, _>>| {
            keys.into_iter()
                .flatten()
                .filter_map(move |(key, _)| mark.warn_of_unknown_key(&key))
        };
        Ok(of(MetadataKeyKind::Label, labels)
            .chain(of(MetadataKeyKind::Annotation, annotations))
            .take(MAX_TYPO_WARNINGS)
            .collect())
    };
    let mut new = typos(review.get_object()?)?;
    if let Some(previous) = review.get_old_object() {
        let old = typos(previous)?;
        new.retain(|warning| !old.contains(warning));
    }
    Ok(new)
}
