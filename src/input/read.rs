//! Reads what people write, from JSON that no schema has vouched for.
//!
//! A [`Reader`] notes each problem and carries on with what is sound, so that one refusal can list
//! them all.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::Value;

use super::{Problem, Problems, clipped, quoted};
use crate::{
    kubernetes::{ResourceList, ResourceName, is_object_name, is_qualified, nearest},
    quantity::Quantity,
};

/// The most keys in a budget, a quota or any other list of amounts: room for two keys for each of
/// 100 storage classes.
pub const MAX_KEYS: usize = 256;

const LABEL_RULE: &str =
    "use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

/// What to make of a field that this release does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnknownFields {
    /// In a request or a file, it is most likely a typo.
    #[default]
    Refuse,
    /// In a stored object, a later release has admitted it.
    Ignore,
}

/// Collects the problems of one input.
#[derive(Debug, Default)]
pub(crate) struct Reader {
    pub(crate) problems: Problems,
    pub(crate) unknown_fields: UnknownFields,
}

impl Reader {
    pub(crate) fn new(unknown_fields: UnknownFields) -> Self {
        Self {
            problems: Problems::default(),
            unknown_fields,
        }
    }

    pub(crate) fn report(&mut self, field: &str, message: impl Into<String>) {
        self.problems.push(Problem::new(field, message));
    }

    fn mistyped(&mut self, field: &str, value: &Value, expected: &str) {
        self.report(
            field,
            format!("expected {expected}, but found {}", describe(value)),
        );
    }

    /// Checks that `value` is absent, or a map with no fields but the `known`. Either way, it is
    /// safe to index.
    pub(crate) fn object(&mut self, field: &str, value: &Value, known: &[&str]) {
        match value {
            Value::Null => {}
            Value::Object(_) if self.unknown_fields == UnknownFields::Ignore => {}
            Value::Object(map) => {
                for key in map.keys().filter(|key| !known.contains(&key.as_str())) {
                    self.report(
                        field,
                        format!("unknown field {}: {}", quoted(key), suggestion(key, known)),
                    );
                }
            }
            other => self.mistyped(
                field,
                other,
                &format!("a map with the fields {}", known.join(", ")),
            ),
        }
    }

    /// The items of a list of at most `most`.
    pub(crate) fn list<'v>(&mut self, field: &str, value: &'v Value, most: usize) -> &'v [Value] {
        match value {
            Value::Null => {}
            Value::Array(items) if items.len() <= most => return items,
            Value::Array(items) => self.report(
                field,
                format!("has {} items, and the limit is {most}", items.len()),
            ),
            other => self.mistyped(field, other, "a list"),
        }
        &[]
    }

    /// The entries of a map of at most [`MAX_KEYS`], sorted by key.
    pub(crate) fn entries<'v>(
        &mut self,
        field: &str,
        value: &'v Value,
    ) -> Vec<(&'v str, &'v Value)> {
        let mut entries = Vec::new();
        match value {
            Value::Object(map) if self.within_key_limit(field, map.len()) => {
                entries.extend(map.iter().map(|(key, value)| (key.as_str(), value)));
                entries.sort_by_key(|&(key, _)| key);
            }
            Value::Null | Value::Object(_) => {}
            other => self.mistyped(field, other, "a map"),
        }
        entries
    }

    pub(crate) fn within_key_limit(&mut self, field: &str, keys: usize) -> bool {
        if keys > MAX_KEYS {
            self.report(
                field,
                format!("has {keys} keys, and the limit is {MAX_KEYS}"),
            );
        }
        keys <= MAX_KEYS
    }

    /// A string that may be absent.
    pub(crate) fn text<'v>(&mut self, field: &str, value: &'v Value) -> Option<&'v str> {
        match value {
            Value::String(text) => return Some(text),
            Value::Null => {}
            Value::Bool(_) | Value::Number(_) => {
                self.report(field, format!("{value} is not a string: write \"{value}\""));
            }
            other => self.mistyped(field, other, "a string"),
        }
        None
    }

    /// `true` or `false`, if the field is there.
    pub(crate) fn flag(&mut self, field: &str, value: &Value) -> Option<bool> {
        match value {
            Value::Bool(flag) => return Some(*flag),
            Value::Null => {}
            other => self.mistyped(field, other, "true or false, without quotes"),
        }
        None
    }

    /// A string that must be there.
    pub(crate) fn required_text<'v>(&mut self, field: &str, value: &'v Value) -> Option<&'v str> {
        if value.is_null() {
            self.report(field, "is required");
        }
        self.text(field, value)
    }

    /// The choice that `word` names, if there is a word.
    pub(crate) fn choice<T: Clone>(
        &mut self,
        field: &str,
        word: Option<&str>,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let word = word?;
        let choice = choices
            .iter()
            .find(|(name, _)| *name == word)
            .map(|(_, choice)| choice.clone());
        if choice.is_none() {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.report(
                field,
                format!(
                    "unknown value {}: {}",
                    quoted(word),
                    suggestion(word, &names)
                ),
            );
        }
        choice
    }

    /// The policy that `value` names, or else the default one.
    pub(crate) fn policy<T: Clone + Default>(
        &mut self,
        field: &str,
        value: &Value,
        choices: &[(&str, T)],
    ) -> T {
        let word = self.text(field, value);
        self.choice(field, word, choices).unwrap_or_default()
    }

    /// An amount in which `fault` finds none, rounded up to 1m as Kubernetes would round it in a
    /// quota or a LimitRange.
    pub(crate) fn amount(
        &mut self,
        field: &str,
        key: &str,
        written: Scalar<'_>,
        fault: impl FnOnce(Quantity) -> Option<String>,
    ) -> Option<Quantity> {
        let parse = |text: &str| {
            text.trim()
                .parse::<Quantity>()
                .map_err(|error| error.to_string())
        };
        let parsed = match written {
            Scalar::Text(text) => parse(text),
            Scalar::Json(Value::String(text)) => parse(text),
            Scalar::Json(Value::Number(number)) => parse(&number.to_string()),
            Scalar::Json(other) => Err(format!(
                "expected an amount such as 2 or 4Gi, but found {}",
                describe(other)
            )),
        };
        let checked = parsed
            .map(Quantity::round_up_to_milli)
            .and_then(|amount| fault(amount).map_or(Ok(amount), Err));
        checked
            .map_err(|message| self.report(field, format!("{}: {message}", clipped(key))))
            .ok()
    }

    /// A ResourceQuota key, in its canonical spelling.
    pub(crate) fn quota_key(&mut self, field: &str, key: &str) -> Option<ResourceName> {
        ResourceName::quota_key(key)
            .map_err(|error| self.report(field, error.to_string()))
            .ok()
    }

    /// A map of amounts by ResourceQuota key.
    pub(crate) fn quota(&mut self, field: &str, value: &Value) -> ResourceList {
        let entries = self.entries(field, value);
        self.quota_entries(
            field,
            entries
                .into_iter()
                .map(|(key, value)| (key, Scalar::Json(value))),
        )
    }

    /// Amounts by ResourceQuota key, whole where Kubernetes counts whole things.
    pub(crate) fn quota_entries<'v>(
        &mut self,
        field: &str,
        entries: impl IntoIterator<Item = (&'v str, Scalar<'v>)>,
    ) -> ResourceList {
        self.keyed(field, entries, |name, amount| {
            // One side of a pair is copied to the other, so it must be valid for both.
            let fractional = !amount.is_integer()
                && (name.takes_integers_only()
                    || name
                        .partner()
                        .is_some_and(|partner| partner.takes_integers_only()));
            negative(amount).or_else(|| {
                fractional.then(|| format!("{amount} is not a whole number: use {}", amount.ceil()))
            })
        })
    }

    /// Amounts by canonical key, without those in which `fault` finds one. A key may repeat only
    /// with the same amount.
    pub(crate) fn keyed<'v>(
        &mut self,
        field: &str,
        entries: impl IntoIterator<Item = (&'v str, Scalar<'v>)>,
        fault: impl Fn(&ResourceName, Quantity) -> Option<String>,
    ) -> ResourceList {
        let mut found = BTreeMap::new();
        for (key, written) in entries {
            let name = self.quota_key(field, key);
            let amount = self.amount(field, key, written, |amount| fault(name.as_ref()?, amount));
            let (Some(name), Some(amount)) = (name, amount) else {
                continue;
            };
            match found.entry(name) {
                Entry::Vacant(entry) => drop(entry.insert((key, amount))),
                Entry::Occupied(entry) if entry.get().1 == amount => {}
                Entry::Occupied(entry) => {
                    let (name, (first_key, first)) = (entry.key(), entry.get());
                    self.report(
                        field,
                        format!("{first_key}={first} and {key}={amount} both set {name}: keep one"),
                    );
                }
            }
        }
        found
            .into_iter()
            .map(|(name, (_, amount))| (name, amount))
            .collect()
    }

    /// Checks that `text` could be the value of a label.
    pub(crate) fn label_value(&mut self, field: &str, text: &str) {
        if !text.is_empty() && (text.contains('/') || !is_qualified(text)) {
            self.report(
                field,
                format!(
                    "{} cannot be the value of a label: {LABEL_RULE}",
                    quoted(text)
                ),
            );
        }
    }

    /// Checks that `text` could be the key of a label.
    pub(crate) fn label_key(&mut self, field: &str, text: &str) {
        if !is_qualified(text) {
            let text = quoted(text);
            self.report(
                field,
                format!(
                    "{text} cannot be the key of a label: after an optional DOMAIN/, {LABEL_RULE}"
                ),
            );
        }
    }

    /// Checks that `text` could be the name of a Tenant or a CapacityPool.
    pub(crate) fn object_name(&mut self, field: &str, text: &str) {
        if !is_object_name(text) {
            let rule =
                "use lowercase letters, digits, '-' and '.', with a letter or digit at each end";
            self.report(
                field,
                format!("{} cannot be the name of an object: {rule}", quoted(text)),
            );
        }
    }
}

/// An amount before it is parsed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar<'v> {
    Text(&'v str),
    Json(&'v Value),
}

/// The fault of an amount below 0.
pub(crate) fn negative(amount: Quantity) -> Option<String> {
    amount
        .is_negative()
        .then(|| format!("{amount} is negative: use 0 or more"))
}

/// The fix for a `word` that is not one of `known`.
pub(crate) fn suggestion(word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean \"{near}\"?"),
        None => format!("use one of {}", known.join(", ")),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "nothing".to_owned(),
        Value::String(text) => quoted(text),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
