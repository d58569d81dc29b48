//! Label selectors as `kubectl -l` takes them, for objects that no API server can select for us:
//! those in files, and those that the user may get but not list.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Expression, Selector};
use serde_json::Value;

/// Reads `a=b`, `a==b`, `a!=b`, `a`, `!a`, `a in (b,c)` and `a notin (b,c)`, joined by commas. An
/// empty selector selects everything.
pub fn parse(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut in_list = false;
    let terms = text.split(|character| {
        in_list = character == '(' || (in_list && character != ')');
        character == ',' && !in_list
    });
    let wrong = |term: &str| {
        format!(
            "{term:?} is none of KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B), KEY notin (A,B)"
        )
    };
    terms
        .map(|term| parse_expression(term.trim()).ok_or_else(|| wrong(term)))
        .collect()
}

/// An object's labels.
pub fn read_labels(object: &Value) -> BTreeMap<String, String> {
    let labels = object["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    labels
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

fn parse_expression(term: &str) -> Option<Expression> {
    if let Some((head, values)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values = values
            .split(',')
            .map(parse_word)
            .collect::<Option<BTreeSet<_>>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(parse_key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(parse_key(name)?, values)),
            _ => None,
        };
    }
    Some(if let Some((name, value)) = term.split_once("!=") {
        Expression::NotEqual(parse_key(name)?, parse_word(value)?)
    } else if let Some((name, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        Expression::Equal(parse_key(name)?, parse_word(value)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(parse_key(name)?)
    } else {
        Expression::Exists(parse_key(term)?)
    })
}

fn parse_key(text: &str) -> Option<String> {
    parse_word(text).filter(|key| !key.is_empty())
}

fn parse_word(text: &str) -> Option<String> {
    let text = text.trim();
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
        .then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    #[test]
    fn every_form_selects_as_in_kubectl() {
        let labels = [
            ("a.io/env".to_owned(), "dev".to_owned()),
            ("x".to_owned(), String::new()),
        ]
        .into();
        let matches = |text| super::parse(text).unwrap().matches(&labels);
        for text in [
            "",
            " ",
            "a.io/env=dev",
            "a.io/env == dev, x",
            "x=",
            "y!=1",
            "!y",
            "a.io/env in (qa, dev),x",
            "y notin (1)",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "a.io/env=qa",
            "a.io/env!=dev",
            "x,y",
            "!x",
            "y in (1)",
            "a.io/env notin (qa,dev)",
        ] {
            assert!(!matches(text), "{text}");
        }
        for text in [",", "=a", "a=b=c", "a in (b", "a within (b)", "a b", "a,"] {
            assert!(super::parse(text).is_err(), "{text}");
        }
    }
}
