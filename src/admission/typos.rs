//! Labels and annotations on a namespace that look like Allotment's, and are not read.

use crate::{
    api::{GROUP, annotation, label},
    input::quoted,
    kubernetes::nearest,
};

/// The keys that people write.
const USER_WRITTEN_KEYS: [&str; 5] = [
    label::TENANT,
    label::PROFILE,
    annotation::QUOTA,
    annotation::LIMIT_RANGE,
    annotation::OVERRIDE,
];

/// Where on a namespace a key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetadataKeyKind {
    /// In `metadata.labels`.
    Label,
    /// In `metadata.annotations`.
    Annotation,
}

impl MetadataKeyKind {
    /// The keys that Allotment reads there.
    pub const fn get_known_keys(self) -> &'static [&'static str] {
        match self {
            Self::Label => &[
                label::TENANT,
                label::PROFILE,
                label::PENDING,
                label::ELASTIC,
                label::OWNERS_WITHHELD,
            ],
            Self::Annotation => &[
                annotation::QUOTA,
                annotation::LIMIT_RANGE,
                annotation::GRANT,
                annotation::STATUS,
            ],
        }
    }

    const fn noun(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Annotation => "annotation",
        }
    }

    /// The warning, if `key` is one of Allotment's that is misspelt or in the wrong place.
    pub fn warn_of_unknown_key(self, key: &str) -> Option<String> {
        if self.get_known_keys().contains(&key) || !resembles_group(key) {
            return None;
        }
        let meant = USER_WRITTEN_KEYS
            .into_iter()
            .find(|meant| nearest(get_key_suffix(key), [get_key_suffix(meant)]).is_some());
        let fix = match meant {
            Some(annotation::OVERRIDE) => {
                "it belongs on the `allot` quota or LimitRange, or on the Tenant".to_owned()
            }
            Some(meant) if Self::Label.get_known_keys().contains(&meant) => {
                format!("did you mean the label {meant}?")
            }
            Some(meant) => format!("did you mean the annotation {meant}?"),
            None if key
                .strip_prefix(GROUP)
                .is_some_and(|rest| rest.starts_with('/')) =>
            {
                "remove it".to_owned()
            }
            None => return None,
        };
        Some(format!(
            "the {} {} has no effect on a namespace: {fix}",
            self.noun(),
            quoted(key)
        ))
    }
}

/// What keys are compared by. With the group, any two of them would be close.
fn get_key_suffix(key: &str) -> &str {
    key.rsplit(['/', '.']).next().unwrap_or(key)
}

/// Whether an API group, or the key of a label or annotation, starts with something like
/// Allotment's group.
pub fn resembles_group(text: &str) -> bool {
    let first = text.split(['.', '/']).next().unwrap_or_default();
    first.starts_with("allot") || nearest(first, ["allot"]).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_key_that_people_write_is_suggested() {
        for (key, fix) in [
            (
                "allot.io/qouta",
                "did you mean the annotation allot.dev/quota?",
            ),
            (
                "allot.dev/limitrange",
                "did you mean the annotation allot.dev/limit-range?",
            ),
            (
                "allot.dev/override",
                "it belongs on the `allot` quota or LimitRange, or on the Tenant",
            ),
            ("allot.dev/owner", "remove it"),
        ] {
            assert_eq!(
                MetadataKeyKind::Annotation
                    .warn_of_unknown_key(key)
                    .unwrap()
                    .split_once(": ")
                    .unwrap()
                    .1,
                fix
            );
        }
        assert_eq!(
            MetadataKeyKind::Label.warn_of_unknown_key("allotments.example.com/owner"),
            None
        );
    }
}
