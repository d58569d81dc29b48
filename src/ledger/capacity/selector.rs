//! A label selector, with Kubernetes' rules for what is valid and what matches.

use serde_json::Value;

use super::node::{Digest, Node};
use crate::input::{MAX_KEYS, Reader};

/// The most values in one expression: the name of every node in the largest cluster that Kubernetes
/// supports.
const MAX_VALUES: usize = 5000;

/// Selects the nodes that meet all its requirements, and so every node if it has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: Digest,
    operator: Operator,
    /// Sorted.
    values: Vec<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

const OPERATORS: [(&str, Operator); 4] = [
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
];

impl Selector {
    pub(super) fn read(reader: &mut Reader, field: &str, selector: &Value) -> Self {
        reader.object(field, selector, &["matchLabels", "matchExpressions"]);
        let mut requirements = Vec::new();

        let labels = format!("{field}.matchLabels");
        for (key, value) in reader.entries(&labels, &selector["matchLabels"]) {
            reader.label_key(&labels, key);
            let values = read_value(reader, &format!("{labels}[{key}]"), value)
                .into_iter()
                .collect();
            requirements.push(Requirement {
                key: Digest::of(key),
                operator: Operator::In,
                values,
            });
        }

        let expressions = format!("{field}.matchExpressions");
        for (index, expression) in reader
            .list(&expressions, &selector["matchExpressions"], MAX_KEYS)
            .iter()
            .enumerate()
        {
            requirements.extend(Requirement::read(
                reader,
                &format!("{expressions}[{index}]"),
                expression,
            ));
        }
        Self(requirements)
    }

    pub(super) fn selects(&self, node: &Node) -> bool {
        self.0.iter().all(|requirement| requirement.is_met_by(node))
    }
}

impl Requirement {
    fn read(reader: &mut Reader, field: &str, expression: &Value) -> Option<Self> {
        reader.object(field, expression, &["key", "operator", "values"]);
        let [key_field, operator_field, values_field] =
            ["key", "operator", "values"].map(|it| format!("{field}.{it}"));

        let key = reader.required_text(&key_field, &expression["key"]);
        if let Some(key) = key {
            reader.label_key(&key_field, key);
        }
        let word = reader.required_text(&operator_field, &expression["operator"]);
        let operator = reader.choice(&operator_field, word, &OPERATORS);

        let written = reader.list(&values_field, &expression["values"], MAX_VALUES);
        let mut values: Vec<_> = written
            .iter()
            .filter_map(|value| read_value(reader, &values_field, value))
            .collect();
        values.sort_unstable();
        let operator = operator?;
        match (operator, written.is_empty()) {
            (Operator::In | Operator::NotIn, true) => {
                reader.report(
                    &values_field,
                    format!("the operator {operator:?} needs at least one value"),
                );
            }
            (Operator::Exists | Operator::DoesNotExist, false) => {
                reader.report(
                    &values_field,
                    format!("the operator {operator:?} takes no values: remove them"),
                );
            }
            _ => {}
        }
        Some(Self {
            key: Digest::of(key?),
            operator,
            values,
        })
    }

    fn is_met_by(&self, node: &Node) -> bool {
        let value = node.label(self.key);
        let listed = || value.is_some_and(|value| self.values.binary_search(&value).is_ok());
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

fn read_value(reader: &mut Reader, field: &str, value: &Value) -> Option<Digest> {
    let text = reader.required_text(field, value)?;
    reader.label_value(field, text);
    Some(Digest::of(text))
}
