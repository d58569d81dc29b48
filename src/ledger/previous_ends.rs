//! The values that a Loan's `spec.end` had before it was changed.
//!
//! A GitOps tool applies its manifest again after someone has ended the Loan in the cluster. That
//! request differs from an extension only in that its `spec.end` is one of these values.

use std::fmt;

use jiff::Timestamp;

/// The annotation `allot.dev/previous-ends`, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PreviousEnds(Vec<Timestamp>);

impl PreviousEnds {
    /// Past this length, the second oldest value is dropped. The oldest is the likeliest to be in a
    /// manifest.
    const MAX_LENGTH: usize = 16;

    /// Parses the annotation, and skips values that are not RFC 3339 times.
    pub fn parse(annotation: &str) -> Self {
        let ends = annotation.split(',').filter_map(|it| it.parse().ok());
        Self(ends.take(Self::MAX_LENGTH).collect())
    }

    /// Whether `end` is one of the values.
    pub fn contains(&self, end: Timestamp) -> bool {
        self.0.contains(&end)
    }

    /// Appends `end`, unless it is present.
    pub fn insert(&mut self, end: Timestamp) {
        if !self.contains(end) {
            self.0.push(end);
        }
        if self.0.len() > Self::MAX_LENGTH {
            self.0.remove(1);
        }
    }

    /// Removes `end`, so that a request may set it again. A spec has whole seconds.
    pub fn remove(&mut self, end: Timestamp) {
        self.0.retain(|it| it.as_second() != end.as_second());
    }
}

impl fmt::Display for PreviousEnds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ends: Vec<_> = self.0.iter().map(ToString::to_string).collect();
        f.write_str(&ends.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_with_a_fraction_of_a_second_removes_the_stored_one() {
        let mut ends = PreviousEnds::parse("2099-01-01T08:00:00Z,2099-01-01T09:00:00Z");
        ends.remove("2099-01-01T08:00:00.6Z".parse().unwrap());
        assert_eq!(ends.to_string(), "2099-01-01T09:00:00Z");
    }

    #[test]
    fn the_first_and_the_latest_ends_survive_any_number_of_edits() {
        let to_time = |second| Timestamp::from_second(second).unwrap();
        let mut ends = PreviousEnds::parse("not a time");
        for second in 0..100 {
            ends.insert(to_time(second));
            ends = PreviousEnds::parse(&ends.to_string());
        }
        let expected: Vec<_> = [0].into_iter().chain(85..100).map(to_time).collect();
        assert_eq!(ends.0, expected);
    }
}
