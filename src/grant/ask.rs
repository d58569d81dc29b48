//! The ask: what a namespace's profile label and annotations say that it wants, and the forms that
//! they may take.
//!
//! Anyone who may edit a namespace writes these, so their size and nesting are bounded before any
//! other work is done.

use serde_json::Value;
use serde_saphyr::{Error, UserMessageFormatter, budget::BudgetBreach};
use smol_str::SmolStr;

use super::layer::{Layer, Written};
use crate::{
    api::annotation::{LIMIT_RANGE, QUOTA},
    input::{Problems, Reader, Scalar, quoted},
    kubernetes::ResourceList,
};

/// The most bytes in each annotation: 128 for each key that an ask may have.
const MAX_BYTES: usize = 32 * 1024;

/// The deepest nesting in an annotation. LimitRange items need 3, and a little more gets a better
/// message than this.
const MAX_DEPTH: usize = 8;

const QUOTA_EXAMPLE: &str = "limits.cpu=2,limits.memory=4Gi";
const LIMIT_RANGE_EXAMPLE: &str = "[{type: Container, max: {cpu: 2}}]";

/// A namespace's profile label and ask annotations, as written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ask {
    /// The label `allot.dev/profile`.
    pub profile: Option<SmolStr>,
    /// The annotation `allot.dev/quota`.
    pub quota: Option<SmolStr>,
    /// The annotation `allot.dev/limit-range`.
    pub limit_range: Option<SmolStr>,
}

impl Ask {
    /// The profile that it picks. An empty label, as a template renders an unset value, picks none.
    pub(super) fn profile(&self) -> Option<&str> {
        self.profile.as_deref().filter(|name| !name.is_empty())
    }

    /// The annotations as a layer, with the problems of the quota and those of the LimitRange.
    pub(super) fn read(&self) -> (Written, Problems, Problems) {
        let mut written = Written::empty(Layer::Ask);
        let (mut of_quota, mut of_limits) = (Reader::default(), Reader::default());
        if let Some(text) = &self.quota {
            written.quota = read_quota(&mut of_quota, text);
            of_quota.reject_namespace_count(QUOTA, &mut written.quota);
        }
        if let Some(text) = self
            .limit_range
            .as_deref()
            .and_then(|text| bounded(&mut of_limits, LIMIT_RANGE, text))
        {
            match read_yaml(&mut of_limits, LIMIT_RANGE, text, LIMIT_RANGE_EXAMPLE) {
                Value::String(word) if word.eq_ignore_ascii_case("none") => {
                    written.no_limit_range = true;
                }
                items @ (Value::Array(_) | Value::Null) => {
                    written.limits = of_limits.limits(LIMIT_RANGE, &items);
                }
                _ => of_limits.report(
                    LIMIT_RANGE,
                    format!(
                        "{} is neither none nor a list such as {LIMIT_RANGE_EXAMPLE}",
                        quoted(text)
                    ),
                ),
            }
        }
        (written, of_quota.problems, of_limits.problems)
    }

    /// What is wrong with the annotations whatever the tenant, for a namespace whose Tenant does
    /// not exist yet.
    pub fn problems(&self) -> Problems {
        let (_, of_quota, of_limits) = self.read();
        of_quota.into_iter().chain(of_limits).collect()
    }
}

/// Reads amounts in the forms of the annotation `allot.dev/quota`, by canonical key.
///
/// The forms are `KEY=AMOUNT` pairs separated by commas or line breaks, and a YAML or JSON map.
/// Both take `#` comments.
pub fn parse_quota(text: &str) -> Result<ResourceList, Problems> {
    let mut reader = Reader::default();
    let quota = read_quota(&mut reader, text);
    reader.problems.or(quota)
}

fn read_quota(reader: &mut Reader, text: &str) -> ResourceList {
    let Some(text) = bounded(reader, QUOTA, text) else {
        return ResourceList::default();
    };
    let lines = || {
        text.lines().map(|line| {
            line.split_once('#')
                .map_or(line, |(content, _comment)| content)
        })
    };

    // No key holds any of these, so the first one tells the form.
    if lines()
        .flat_map(str::chars)
        .find(|c| "=:{[".contains(*c))
        .is_some_and(|c| c != '=')
    {
        return match read_yaml(reader, QUOTA, text, QUOTA_EXAMPLE) {
            Value::String(_) => {
                reader.report(QUOTA, not_a_pair(text));
                ResourceList::default()
            }
            map => reader.quota(QUOTA, &map),
        };
    }

    let pairs: Vec<_> = lines()
        .flat_map(|line| line.split(','))
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .collect();
    if !reader.within_key_limit(QUOTA, pairs.len()) {
        return ResourceList::default();
    }
    let mut entries = Vec::new();
    for pair in pairs {
        match pair.split_once('=') {
            Some((key, amount)) if !amount.contains('=') => {
                entries.push((key.trim(), Scalar::Text(amount)));
            }
            _ => reader.report(QUOTA, not_a_pair(pair)),
        }
    }
    reader.quota_entries(QUOTA, entries)
}

fn not_a_pair(text: &str) -> String {
    format!(
        "{} is not KEY=AMOUNT: write pairs with commas between, such as {QUOTA_EXAMPLE}",
        quoted(text)
    )
}

/// The text without a byte-order mark, unless it is too long.
fn bounded<'t>(reader: &mut Reader, field: &str, text: &'t str) -> Option<&'t str> {
    if text.len() > MAX_BYTES {
        reader.report(
            field,
            format!("has {} bytes, and the limit is {MAX_BYTES}", text.len()),
        );
        return None;
    }
    Some(text.trim_start_matches('\u{feff}'))
}

/// JSON is YAML too, and the YAML parser refuses a repeated key, where serde_json would keep the
/// last.
fn read_yaml(reader: &mut Reader, field: &str, text: &str, example: &str) -> Value {
    let options = serde_saphyr::options! {
        // Without aliases, the size of the text bounds the work.
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_aliases: 0 },
        // These are for the quantity parser to judge: to it, `010` is ten and `1_000` is a mistake.
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).unwrap_or_else(|error| {
        let too_deep = format!("is nested deeper than the limit of {MAX_DEPTH} levels");
        let message = match &error {
            Error::Budget {
                breach: BudgetBreach::Depth { .. },
                ..
            } => too_deep,
            // The scanner reads ahead, and so meets its own limit first.
            Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_deep,
            Error::Budget {
                breach: BudgetBreach::Aliases { .. },
                ..
            } => "has a YAML alias: write its value out".into(),
            _ => format!(
                "is not valid YAML or JSON: {}; write it like {example}",
                error.render_with_formatter(&UserMessageFormatter)
            ),
        };
        reader.report(field, message);
        Value::Null
    })
}

#[cfg(test)]
mod tests;
