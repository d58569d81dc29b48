//! `KEY=AMOUNT`, `KEY+=AMOUNT`, `KEY-=AMOUNT` and `KEY-` on a command line, and the edits that they
//! make to amounts that a person wrote.
//!
//! Keys are compared by meaning and amounts by value, and whatever is not changed keeps its
//! spelling.

use std::fmt;

use crate::{
    analysis::{error::AnalysisError, limit_ask::LimitKey},
    grant::ask::parse_quota,
    input::Problems,
    kubernetes::{ResourceList, ResourceName},
    quantity::Quantity,
};

/// What the keys of changes name.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyKind {
    /// Such as `limits.cpu`.
    Quota,
    /// Such as `Container.max.cpu`.
    LimitRange,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ChangeOperation {
    Set(Quantity),
    /// Adds to the amount in force, or takes from it if it is negative.
    Shift(Quantity),
    Remove,
}

/// What is to be done to one key.
#[derive(Clone)]
pub struct AmountChange {
    /// The key, in its canonical spelling.
    pub name: ResourceName,
    pub action: ChangeOperation,
    typed: TextEdit,
    /// Whether it is meant to replace an amount, and so needs no `--overwrite`.
    replaces: bool,
    /// Why this is no quota key. Such a key can only be removed, from where it is written just so.
    mistake: Option<String>,
}

/// A key as it is spelled in the object, and the text of its new amount, or `None` to remove it.
pub type TextEdit = (String, Option<String>);

impl AmountChange {
    /// Whether a word is meant as a change. No object's name holds `=` or ends in `-`.
    pub fn is_change(word: &str) -> bool {
        word.contains('=') || word.ends_with('-')
    }

    /// Reads words, each with one change or several between commas, as a refusal prints what would
    /// fit.
    pub fn parse_all(words: &[String], keys: KeyKind) -> Result<Vec<Self>, AnalysisError> {
        let mut changes = Vec::<Self>::new();
        let mut problems = Vec::new();
        for word in words
            .iter()
            .flat_map(|word| word.split(','))
            .map(str::trim)
            .filter(|word| !word.is_empty())
        {
            let change = match Self::parse(word, keys) {
                Ok(change) => change,
                Err(problem) => {
                    problems.push(problem);
                    continue;
                }
            };
            let Some(earlier) = changes.iter().find(|earlier| earlier.name == change.name) else {
                changes.push(change);
                continue;
            };
            match (earlier.action, change.action) {
                (ChangeOperation::Remove, ChangeOperation::Remove) => {}
                (ChangeOperation::Set(first), ChangeOperation::Set(second)) if first == second => {}
                (ChangeOperation::Remove, _) | (_, ChangeOperation::Remove) => {
                    problems.push(format!("{} cannot be both set and removed", change.name));
                }
                _ => problems.push(format!("{} is given two amounts", change.name)),
            }
        }
        if problems.is_empty() {
            Ok(changes)
        } else {
            Err(AnalysisError::invalid_input(problems.join("; ")))
        }
    }

    fn parse(word: &str, keys: KeyKind) -> Result<Self, String> {
        let Some((left, text)) = word.split_once('=') else {
            return Self::parse_removal(word, keys);
        };
        let key = left.strip_suffix(['+', '-']).unwrap_or(left);
        let name = keys.parse_canonical(key)?;
        // Kubernetes reads +2 as 2, and whoever types it means 2 more.
        if let Some(rest) = text.trim_start().strip_prefix('+') {
            return Err(format!(
                "{word}: write {key}+={rest} to add to the amount, or {key}={rest} to replace it"
            ));
        }
        if let Some(rest) = text.trim_start().strip_prefix('-') {
            return Err(format!(
                "{word}: an amount cannot be negative: write {key}-={rest} to take from it"
            ));
        }
        let amount: Quantity = text.parse().map_err(|error| format!("{key}: {error}"))?;
        if keys == KeyKind::Quota && name.takes_integers_only() && !amount.is_integer() {
            return Err(format!("{word}: {key} takes whole numbers only"));
        }
        let action = match &left[key.len()..] {
            "+" => ChangeOperation::Shift(amount),
            "-" => ChangeOperation::Shift(Quantity::ZERO.saturating_sub(amount)),
            _ => ChangeOperation::Set(amount),
        };
        Ok(Self {
            name,
            action,
            typed: (key.to_owned(), Some(text.to_owned())),
            replaces: false,
            mistake: None,
        })
    }

    fn parse_removal(word: &str, keys: KeyKind) -> Result<Self, String> {
        let Some(key) = word.strip_suffix('-') else {
            return Err(format!("{word:?} is not KEY=AMOUNT, such as limits.cpu=2"));
        };
        let (name, mistake) = match keys.parse_canonical(key) {
            Ok(name) => (name, None),
            Err(mistake) => (ResourceName::verbatim(key), Some(mistake)),
        };
        Ok(Self {
            name,
            action: ChangeOperation::Remove,
            typed: (key.to_owned(), None),
            replaces: false,
            mistake,
        })
    }

    /// Sets a key to an amount that was computed, not typed.
    pub fn set(name: &ResourceName, amount: Quantity) -> Self {
        Self {
            name: name.clone(),
            action: ChangeOperation::Set(amount),
            typed: (name.to_string(), Some(amount.to_string())),
            replaces: true,
            mistake: None,
        }
    }

    /// The key as it was typed.
    pub fn typed_key(&self) -> &str {
        &self.typed.0
    }

    pub fn is_relative(&self) -> bool {
        matches!(self.action, ChangeOperation::Shift(_))
    }

    /// The same change with no [`ChangeOperation::Shift`], given the amounts that are in force.
    pub fn to_absolute(&self, in_force: &ResourceList) -> Result<Self, AnalysisError> {
        let name = &self.name;
        let ChangeOperation::Shift(shift) = self.action else {
            return Ok(self.clone());
        };
        let Some(old) = in_force.get(name) else {
            return Err(AnalysisError::new(format!(
                "no amount of {name} is known to be in force: write {name}=AMOUNT"
            )));
        };
        match old.checked_add(shift) {
            Some(new) if new.is_negative() => {
                let [old, _] = name.readable_all([old, old.saturating_sub(new)]);
                Err(AnalysisError::new(format!("{name} is only {old}")))
            }
            Some(new) => Ok(Self::set(name, new)),
            None => Err(AnalysisError::new(format!("{name} would be too large"))),
        }
    }
}

impl KeyKind {
    pub fn parse_canonical(self, key: &str) -> Result<ResourceName, String> {
        match self {
            Self::Quota if key.parse::<LimitKey>().is_ok() => Err(format!(
                "{key} is a value of a LimitRange: use `allot set limit-range`"
            )),
            Self::Quota => ResourceName::quota_key(key).map_err(|error| error.to_string()),
            Self::LimitRange => key.parse::<LimitKey>().map(|_| ResourceName::verbatim(key)),
        }
    }
}

/// The fewest edits that make `changes`, which must be [absolute](AmountChange::to_absolute), true of
/// `written`. Unless `overwrite`, replacing an amount is an error.
pub fn plan_edits(
    changes: &[AmountChange],
    written: &[(String, String)],
    overwrite: bool,
) -> Result<Vec<TextEdit>, AnalysisError> {
    let mut edits = Vec::new();
    let mut taken = Vec::new();
    for AmountChange {
        name,
        action,
        typed,
        replaces,
        mistake,
    } in changes
    {
        let is_meant = |key: &str| {
            key == typed.0 || ResourceName::quota_key(key).is_ok_and(|key| key == *name)
        };
        let spellings: Vec<_> = written.iter().filter(|(key, _)| is_meant(key)).collect();
        let ChangeOperation::Set(amount) = action else {
            if let (true, Some(mistake)) = (spellings.is_empty(), mistake) {
                return Err(AnalysisError::new(mistake));
            }
            edits.extend(spellings.iter().map(|(key, _)| (key.clone(), None)));
            continue;
        };
        if spellings.is_empty() {
            edits.push(typed.clone());
        }
        for (key, text) in spellings
            .into_iter()
            .filter(|(_, text)| text.parse().ok() != Some(*amount))
        {
            edits.push((key.clone(), typed.1.clone()));
            if !replaces {
                taken.push(format!("{key} is already {text}"));
            }
        }
    }
    if overwrite || taken.is_empty() {
        return Ok(edits);
    }
    Err(AnalysisError::new(format!(
        "{}: pass --overwrite to change that",
        taken.join(", ")
    )))
}

/// The annotation `allot.dev/quota`. It is read in any of its forms and printed as pairs, with its
/// lines and comments.
#[derive(Default)]
pub struct AskText(Vec<AskLine>);

#[derive(Default)]
struct AskLine {
    pairs: Vec<(String, String)>,
    comment: Option<String>,
}

impl AskText {
    pub fn parse(text: &str) -> Result<Self, Problems> {
        let meaning = parse_quota(text)?;
        let ask = Self(text.lines().map(AskLine::parse).collect());
        // YAML has rarer ways to write a map, such as anchors. Those keep their meaning, but not
        // their spelling.
        Ok(
            if parse_quota(&ask.to_string()).is_ok_and(|read| read == meaning) {
                ask
            } else {
                Self::from(&meaning)
            },
        )
    }

    /// Also takes an ask with wrong keys or amounts, so that it can be repaired, if it is plain
    /// which goes with which.
    pub fn parse_for_repair(text: &str) -> Result<Self, Problems> {
        let is_pairs = |line: &str| {
            let content = line.split('#').next().unwrap_or_default();
            split_words(content).count() == 2 * content.matches(['=', ':']).count()
        };
        Self::parse(text).or_else(|problems| {
            if text.lines().all(is_pairs) {
                Ok(Self(text.lines().map(AskLine::parse).collect()))
            } else {
                Err(problems)
            }
        })
    }

    pub fn pairs(&self) -> Vec<(String, String)> {
        self.0.iter().flat_map(|line| line.pairs.clone()).collect()
    }

    /// The annotation after `edits`, or `None` if nothing is left of it.
    pub fn edit(mut self, edits: &[TextEdit]) -> Option<String> {
        for (key, text) in edits {
            let Some(text) = text else {
                self.0
                    .iter_mut()
                    .for_each(|line| line.pairs.retain(|(written, _)| written != key));
                continue;
            };
            let mut found = false;
            for (_, amount) in self
                .0
                .iter_mut()
                .flat_map(|line| &mut line.pairs)
                .filter(|(written, _)| written == key)
            {
                amount.clone_from(text);
                found = true;
            }
            match &mut self.0[..] {
                _ if found => {}
                [
                    AskLine {
                        pairs,
                        comment: None,
                    },
                ] => pairs.push((key.clone(), text.clone())),
                _ => self.0.push(AskLine {
                    pairs: vec![(key.clone(), text.clone())],
                    comment: None,
                }),
            }
        }
        Some(self.to_string()).filter(|text| !text.is_empty())
    }
}

impl From<&ResourceList> for AskText {
    fn from(amounts: &ResourceList) -> Self {
        Self(vec![AskLine::parse(&amounts.to_string())])
    }
}

/// In every form, keys and amounts take turns between punctuation that neither may hold.
fn split_words(content: &str) -> impl Iterator<Item = &str> {
    content
        .split(|at| " \t,:={}\"'".contains(at))
        .filter(|word| !word.is_empty())
}

impl AskLine {
    fn parse(line: &str) -> Self {
        let (content, comment) = line
            .split_once('#')
            .map_or((line, None), |(content, rest)| (content, Some(rest)));
        let words: Vec<_> = split_words(content).collect();
        let pairs = words
            .as_chunks()
            .0
            .iter()
            .map(|&[key, amount]| (key.to_owned(), amount.to_owned()))
            .collect();
        Self {
            pairs,
            comment: comment.map(str::to_owned),
        }
    }
}

impl fmt::Display for AskText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.0.iter().map(|AskLine { pairs, comment }| {
            let pairs = pairs
                .iter()
                .map(|(key, amount)| format!("{key}={amount}"))
                .collect::<Vec<_>>()
                .join(",");
            let comment = comment
                .as_ref()
                .map(|comment| format!(" #{comment}"))
                .unwrap_or_default();
            (pairs + &comment).trim().to_owned()
        });
        f.write_str(
            &lines
                .filter(|line| !line.is_empty())
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(ask: &str, words: &str) -> Option<String> {
        let changes = AmountChange::parse_all(&[words.to_owned()], KeyKind::Quota).unwrap();
        let ask = AskText::parse(ask).unwrap();
        let edits = plan_edits(&changes, &ask.pairs(), true).unwrap();
        ask.edit(&edits)
    }

    #[test]
    fn an_edit_keeps_the_order_spelling_and_comments_of_the_rest() {
        for (ask, words, after) in [
            ("", "pods=1", "pods=1"),
            (
                "memory=1024Mi, cpu=1000m",
                "requests.cpu=0.5,pods=3",
                "memory=1024Mi,cpu=0.5,pods=3",
            ),
            ("cpu=1000m,requests.cpu=1", "cpu=2", "cpu=2,requests.cpu=2"),
            (r#"{"pods": 5, "cpu": "1000m"}"#, "pods-,cpu=1", "cpu=1000m"),
            (
                "# why\r\ncpu: 2 # peak\r\npods: '5'\r\n",
                "cpu=3,secrets=1",
                "# why\ncpu=3 # peak\npods=5\nsecrets=1",
            ),
            (
                "cpu: &two 2\nlimits.cpu: 2",
                "limits.cpu=3",
                "limits.cpu=3,requests.cpu=2",
            ),
        ] {
            assert_eq!(edited(ask, words).as_deref(), Some(after));
        }
        assert_eq!(edited("cpu=1", "requests.cpu-"), None);
    }
}
