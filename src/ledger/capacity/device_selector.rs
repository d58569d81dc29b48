//! The CEL selectors of a DeviceClass, as far as they are equalities joined by `&&`, which is what
//! drivers ship:
//!
//! ```text
//! device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'
//! ```
//!
//! Each equality is a *fact* that a device must have. An expression with anything else in it is not
//! guessed at.

use serde_json::Value;

use super::node::Digest;

/// What a class asks of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct DeviceSelector {
    /// From the expressions that were understood.
    facts: Vec<Digest>,
    understood: bool,
}

impl DeviceSelector {
    /// A device must pass every expression. `None` stands for a selector that is not CEL.
    pub(super) fn read<'a>(expressions: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut selector = Self {
            facts: Vec::new(),
            understood: true,
        };
        for expression in expressions {
            match expression.and_then(|text| Parser(text).conjunction()) {
                Some(facts) => selector.facts.extend(facts),
                None => selector.understood = false,
            }
        }
        selector
    }

    /// Whether [`Self::may_select`] is exact.
    pub(super) fn is_understood(&self) -> bool {
        self.understood
    }

    /// False only if the class does not select a device with these facts.
    pub(super) fn may_select(&self, facts: &[Digest]) -> bool {
        self.facts.iter().all(|fact| facts.contains(fact))
    }
}

pub(super) fn driver_fact(driver: &str) -> Digest {
    Digest::of(driver)
}

/// The value is written as JSON, so `"1"` is not `1`. No driver's name has a slash.
pub(super) fn attribute_fact(domain: &str, name: &str, value: &Value) -> Digest {
    Digest::of(&format!("{domain}/{name}={value}"))
}

/// What an equality compares with a literal.
enum Field<'a> {
    Driver,
    Attribute { domain: &'a str, name: &'a str },
}

/// The text that is yet to be read. Each method returns `None` at what it does not understand.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    /// With `&&` as the only operator between equalities, parentheses around them change nothing.
    fn conjunction(mut self) -> Option<Vec<Digest>> {
        let mut facts = Vec::new();
        loop {
            while self.take("(") {}
            facts.push(self.equality()?);
            while self.take(")") {}
            if self.0.is_empty() {
                return Some(facts);
            }
            self.expect("&&")?;
        }
    }

    fn equality(&mut self) -> Option<Digest> {
        let (field, value) = if self.take("device") {
            let field = self.field()?;
            // A boolean attribute can stand by itself.
            (
                field,
                if self.take("==") {
                    self.literal()?
                } else {
                    Value::Bool(true)
                },
            )
        } else {
            let value = self.literal()?;
            self.expect("==")?;
            self.expect("device")?;
            (self.field()?, value)
        };
        match field {
            Field::Driver => value.as_str().map(driver_fact),
            Field::Attribute { domain, name } => Some(attribute_fact(domain, name, &value)),
        }
    }

    fn field(&mut self) -> Option<Field<'a>> {
        match self.member()? {
            "driver" => Some(Field::Driver),
            "attributes" => Some(Field::Attribute {
                domain: self.member()?,
                name: self.member()?,
            }),
            _ => None,
        }
    }

    /// `.name` or `['name']`.
    fn member(&mut self) -> Option<&'a str> {
        if self.take(".") {
            return Some(self.word());
        }
        self.expect("[")?;
        let name = self.string()?;
        self.expect("]")?;
        Some(name)
    }

    fn literal(&mut self) -> Option<Value> {
        match self.word() {
            "" => self.string().map(Value::from),
            "true" => Some(Value::Bool(true)),
            "false" => Some(Value::Bool(false)),
            number => number.parse::<i64>().ok().map(Value::from),
        }
    }

    /// A quoted string with no escapes.
    fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote))?;
        let (text, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        if text.contains('\\') {
            None
        } else {
            Some(text)
        }
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end = text
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(text.len());
        self.0 = &text[end..];
        &text[..end]
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }

    /// Skips white space, and then the token if it comes next.
    fn take(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        let Some(rest) = self.0.strip_prefix(token) else {
            return false;
        };
        self.0 = rest;
        true
    }
}
