//! The price file, and the units that prices and hours are in.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use crate::{
    analysis::{error::AnalysisError, object::format_suggestion},
    input::{MAX_KEYS, clipped, quoted},
    kubernetes::ResourceName,
    manifest,
};

const FIELDS: [&str; 2] = ["currency", "prices"];

/// The most characters of a currency.
const MAX_CURRENCY: usize = 16;

/// The highest price. It keeps every sum finite.
const MAX_PRICE: f64 = 1e12;

const GIB: f64 = 1024.0 * 1024.0 * 1024.0;

/// What an hour of a key is counted in.
#[derive(Clone, Copy, PartialEq)]
pub enum BillingUnit {
    Core,
    Gibibyte,
    Piece,
}

impl BillingUnit {
    pub fn of(key: &ResourceName) -> Self {
        match key.resource() {
            "cpu" => Self::Core,
            _ if key.is_bytes() => Self::Gibibyte,
            _ => Self::Piece,
        }
    }

    /// How much of a metric's value makes one.
    pub fn size(self) -> f64 {
        if self == Self::Gibibyte { GIB } else { 1.0 }
    }

    pub fn hours(self) -> &'static str {
        match self {
            Self::Core => "core-hours",
            Self::Gibibyte => "GiB-hours",
            Self::Piece => "hours",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Core => "cores",
            Self::Gibibyte => "GiB",
            Self::Piece => "pieces",
        }
    }
}

/// The key under which a key is billed. The two sides of a device are one.
pub fn billed_key(key: ResourceName) -> ResourceName {
    if key.is_extended() {
        key.requests_key()
    } else {
        key
    }
}

pub struct Prices {
    /// Empty if the file names none.
    pub currency: String,
    per_hour: BTreeMap<ResourceName, f64>,
}

impl Prices {
    pub fn read(path: &Path) -> Result<Self, AnalysisError> {
        let document = manifest::read_document(path).map_err(AnalysisError::new)?;
        Self::from_document(&document)
            .map_err(|problem| AnalysisError::new(format!("{}: {problem}", path.display())))
    }

    fn from_document(document: &Value) -> Result<Self, String> {
        const SHAPE: &str = "it needs a price for each resource, as in `prices: {cpu: 0.03}`";
        let fields = document.as_object().ok_or(SHAPE)?;
        if let Some(unknown) = fields.keys().find(|it| !FIELDS.contains(&it.as_str())) {
            return Err(format!(
                "{} is neither currency nor prices{}",
                quoted(unknown),
                format_suggestion(unknown, FIELDS)
            ));
        }
        let currency = match &document["currency"] {
            Value::Null => "",
            Value::String(text) if text.chars().count() <= MAX_CURRENCY => text.trim(),
            _ => {
                return Err(format!(
                    "currency must be a word of at most {MAX_CURRENCY} characters, such as EUR"
                ));
            }
        };
        let written = match document["prices"].as_object() {
            Some(written) if written.len() > MAX_KEYS => {
                return Err(format!("it has more than the limit of {MAX_KEYS} prices"));
            }
            Some(written) if !written.is_empty() => written,
            _ => return Err(SHAPE.to_owned()),
        };
        let mut per_hour = BTreeMap::new();
        for (name, value) in written {
            let key = ResourceName::quota_key(name).map_err(|error| error.to_string())?;
            let price = parse_price(value).ok_or_else(|| {
                format!(
                    "the price of {name} is {}, and must be a number from 0 to {MAX_PRICE:e} with \
                     no unit or comma, such as 0.03",
                    clipped(&value.to_string())
                )
            })?;
            let key = billed_key(key);
            let earlier = per_hour.insert(key.clone(), price);
            if earlier.is_some_and(|earlier| earlier.total_cmp(&price).is_ne()) {
                return Err(format!("{key} has two prices, under two of its names"));
            }
        }
        Ok(Self {
            currency: currency.to_owned(),
            per_hour,
        })
    }

    /// The price of an hour. One side of a pair takes the price of the other if it has none itself,
    /// unless the other is billed too.
    pub fn get_price(&self, key: &ResourceName, is_partner_billed: bool) -> Option<f64> {
        if let Some(price) = self.per_hour.get(key) {
            return Some(*price);
        }
        let of_partner = self.per_hour.get(&key.partner()?)?;
        Some(if is_partner_billed { 0.0 } else { *of_partner })
    }
}

fn parse_price(value: &Value) -> Option<f64> {
    let price = match value {
        Value::String(text) => text.trim().parse().ok()?,
        other => other.as_f64()?,
    };
    (0.0..=MAX_PRICE).contains(&price).then_some(price)
}
