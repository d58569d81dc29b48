//! Amounts as people read them in a message: `60.2Gi` for `63139048Ki`.
//!
//! Only bytes are rounded. An amount that is to be typed back, as in a command, is printed exact
//! instead.

use super::{ResourceList, ResourceName, name::STORAGE_CLASS};
use crate::quantity::Quantity;

/// An amount with no more digits than this is easy to read as it is.
const FEW_DIGITS: usize = 3;

impl ResourceName {
    /// Whether Kubernetes counts this in bytes.
    pub fn is_bytes(&self) -> bool {
        let resource = match self.as_str().split_once(STORAGE_CLASS) {
            Some((_, bound)) => bound.trim_start_matches("requests."),
            None => self.resource(),
        };
        matches!(resource, "memory" | "storage" | "ephemeral-storage") || self.is_huge_pages()
    }

    /// Whether this amount of it is in bytes. An extended resource, such as an enclave's memory,
    /// shows that only by its unit.
    pub fn takes_as_bytes(&self, amount: Quantity) -> bool {
        self.is_bytes() || (self.is_extended() && amount.to_string().ends_with('i'))
    }

    /// One amount of this.
    pub fn readable(&self, amount: Quantity) -> String {
        let [text] = self.readable_all([amount]);
        text
    }

    /// Amounts that a message compares, with as many decimals as it takes to tell them apart.
    pub fn readable_all<const N: usize>(&self, amounts: [Quantity; N]) -> [String; N] {
        let tells_apart = |texts: &[String; N]| {
            let pairs = || amounts.iter().zip(texts);
            pairs()
                .all(|(a, a_text)| pairs().all(|(b, b_text)| a == b || !reads_as(a_text, b_text)))
        };
        let is_bytes = amounts.iter().any(|amount| self.takes_as_bytes(*amount));
        let mut in_units = (1..=3).map(|places| amounts.map(|amount| bytes(amount, places)));
        if is_bytes && let Some(texts) = in_units.find(tells_apart) {
            return texts;
        }
        amounts.map(|amount| amount.to_string())
    }
}

impl ResourceList {
    /// As it displays, with readable amounts.
    pub fn readable(&self) -> String {
        self.readable_beside(self)
    }

    /// Its bytes in whole mebibytes, for a message from which they may be typed. `round` is
    /// [`f64::floor`] or [`f64::ceil`]. Small and short amounts stay.
    pub fn in_mebibytes(&self, round: fn(f64) -> f64) -> Self {
        let rounded = |(key, amount): (&ResourceName, Quantity)| {
            let mebibytes = amount.to_f64() / f64::from(1 << 20);
            // Above that, a float no longer has every byte.
            let is_long =
                key.readable(amount) != amount.to_string() && (100.0..8e9).contains(&mebibytes);
            match format!("{}Mi", round(mebibytes)).parse() {
                Ok(whole) if is_long => (key.clone(), whole),
                _ => (key.clone(), amount),
            }
        };
        self.iter().map(rounded).collect()
    }

    /// Like [`Self::readable`], in a message that compares it with `other`.
    pub fn readable_beside(&self, other: &Self) -> String {
        let pair = |(key, amount): (&ResourceName, Quantity)| {
            let [text, _] = key.readable_all([amount, other.amount(key)]);
            format!("{key}={text}")
        };
        self.iter().map(pair).collect::<Vec<_>>().join(",")
    }
}

/// A number with up to this many decimals.
pub fn decimals(number: f64, places: usize) -> String {
    format!("{number:.places$}")
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

fn bytes(amount: Quantity, places: usize) -> String {
    let exact = amount.to_string();
    if exact.bytes().filter(u8::is_ascii_digit).count() <= FEW_DIGITS {
        return exact;
    }
    let (mut number, mut unit) = (amount.to_f64(), "");
    for larger in ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"] {
        if number.abs() >= 1024.0 {
            (number, unit) = (number / 1024.0, larger);
        }
    }
    decimals(number, places) + unit
}

/// Whether two texts stand for one amount, as `1024Mi` and `1Gi` do.
fn reads_as(a: &str, b: &str) -> bool {
    a.parse::<Quantity>().ok() == b.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readable<const N: usize>(key: &str, amounts: [&str; N]) -> [String; N] {
        ResourceName::verbatim(key).readable_all(amounts.map(|amount| amount.parse().unwrap()))
    }

    #[test]
    fn every_key_in_bytes_is_rounded() {
        for key in [
            "memory",
            "limits.memory",
            "requests.ephemeral-storage",
            "requests.storage",
            "requests.hugepages-2Mi",
            "fast.storageclass.storage.k8s.io/requests.storage",
            "requests.sgx.intel.com/epc",
        ] {
            assert_eq!(readable(key, ["63139048Ki"]), ["60.2Gi"], "{key}");
        }
        assert_eq!(
            readable("memory", ["3019898880", "-1536Mi"]),
            ["2.8Gi", "-1.5Gi"]
        );
    }

    #[test]
    fn other_keys_and_short_amounts_stay_exact() {
        assert_eq!(readable("limits.cpu", ["12345m"]), ["12345m"]);
        assert_eq!(
            readable("requests.example.com/memory-slots", ["12345"]),
            ["12345"]
        );
        assert_eq!(
            readable(
                "memory.storageclass.storage.k8s.io/persistentvolumeclaims",
                ["12345"]
            ),
            ["12345"]
        );
        assert_eq!(
            readable("memory", ["512Mi", "100M", "0"]),
            ["512Mi", "100M", "0"]
        );
    }

    #[test]
    fn amounts_to_type_back_are_rounded_to_the_safe_side() {
        let amounts = r#"{"limits.cpu": "123456789", "limits.memory": "54750440Ki", "requests.memory": "1500Ki", "requests.storage": "5G"}"#;
        let list: ResourceList = serde_json::from_str(amounts).unwrap();
        let rest = "requests.memory=1500Ki,requests.storage=5G";
        assert_eq!(
            list.in_mebibytes(f64::floor).to_string(),
            format!("limits.cpu=123456789,limits.memory=53467Mi,{rest}")
        );
        assert_eq!(
            list.in_mebibytes(f64::ceil).to_string(),
            format!("limits.cpu=123456789,limits.memory=53468Mi,{rest}")
        );
    }

    #[test]
    fn amounts_that_differ_never_look_alike() {
        assert_eq!(
            readable("memory", ["1536Mi", "1550Mi"]),
            ["1.5Gi", "1.51Gi"]
        );
        assert_eq!(
            readable("memory", ["1Gi", "1073741825"]),
            ["1Gi", "1073741825"]
        );
        assert_eq!(
            readable("memory", ["1Gi", "1048575Ki"]),
            ["1Gi", "1023.999Mi"]
        );
    }
}
