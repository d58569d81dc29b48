//! Amounts as they are stored: `1000m` stays `1000m`, and `0.5` stays a number.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::quantity::{ParseError, Quantity};

/// Amounts by ResourceQuota key.
pub type Amounts = BTreeMap<String, Amount>;

/// An amount as it was written: a string, an integer or a decimal.
///
/// Two amounts are equal when they are written alike. To compare by value, use
/// [`Amount::quantity`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Amount(Value);

impl Amount {
    /// The value, or why what was written is no quantity.
    pub fn quantity(&self) -> Result<Quantity, ParseError> {
        self.to_string().parse()
    }
}

impl From<Quantity> for Amount {
    fn from(quantity: Quantity) -> Self {
        Self(Value::String(quantity.to_string()))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::String(text) => f.pad(text),
            other => f.pad(&other.to_string()),
        }
    }
}

impl JsonSchema for Amount {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    // The usual int-or-string schema refuses an unquoted `0.5`. This one takes anything, and the
    // webhook judges it.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}
