//! Measurements, their spread, and their targets.

use std::{
    array, fmt,
    time::{Duration, Instant},
};

/// Enough for a median that one disturbed round does not move.
pub const ROUNDS: usize = 5;

/// One value from each round.
#[derive(Clone, Debug)]
pub struct Rounds(pub Vec<f64>);

impl Rounds {
    /// Runs `round` [`ROUNDS`] times. Each run gives one value for each of the things compared.
    pub fn of<const N: usize>(round: impl FnMut(usize) -> [f64; N]) -> [Self; N] {
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        array::from_fn(|thing| Self(rounds.iter().map(|values| values[thing]).collect()))
    }

    /// Like [`Self::of`], where a round is the medians of `samples` samples. They are numbered
    /// across the rounds.
    pub fn sampled<const N: usize>(
        samples: usize,
        mut sample: impl FnMut(usize) -> [f64; N],
    ) -> [Self; N] {
        Self::of(|round| medians((round * samples..(round + 1) * samples).map(&mut sample)))
    }

    /// Each round's value divided by the same round's in `other`.
    pub fn over(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .zip(&other.0)
                .map(|(ours, theirs)| ours / theirs)
                .collect(),
        )
    }

    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    }

    pub fn least(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn most(&self) -> f64 {
        self.0.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }
}

impl From<f64> for Rounds {
    fn from(value: f64) -> Self {
        Self(vec![value])
    }
}

/// The median of each column.
pub fn medians<const N: usize>(samples: impl Iterator<Item = [f64; N]>) -> [f64; N] {
    let samples: Vec<_> = samples.collect();
    array::from_fn(|column| Rounds(samples.iter().map(|sample| sample[column]).collect()).median())
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// How many milliseconds `work` takes.
pub fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    millis(started.elapsed())
}

/// A count as a value.
pub fn number(count: usize) -> f64 {
    u32::try_from(count).unwrap().into()
}

/// One row of the results.
pub struct Figure {
    pub what: String,
    values: Rounds,
    unit: &'static str,
    decimals: usize,
    /// The two values behind a ratio.
    pub behind: String,
    pub target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub fn new(
        what: impl Into<String>,
        values: impl Into<Rounds>,
        unit: &'static str,
        decimals: usize,
    ) -> Self {
        Self {
            what: what.into(),
            values: values.into(),
            unit,
            decimals,
            behind: String::new(),
            target: None,
        }
    }

    /// `ours` over `theirs`, which are both in `unit`.
    pub fn ratio(what: impl Into<String>, ours: &Rounds, theirs: &Rounds, unit: &str) -> Self {
        let show = |value: f64| format!("{value:.*}{unit}", if value < 100.0 { 2 } else { 0 });
        let behind = format!("{} / {}", show(ours.median()), show(theirs.median()));
        Self {
            behind,
            ..Self::new(what, ours.over(theirs), "x", 2)
        }
    }

    pub fn count(what: impl Into<String>, count: f64) -> Self {
        Self::new(what, count, "", 0)
    }

    pub fn memory(what: impl Into<String>, mebibytes: f64) -> Self {
        Self::new(what, mebibytes, " MiB", 1)
    }

    pub fn at_most(self, bound: f64) -> Self {
        Self {
            target: Some(Target::AtMost(bound)),
            ..self
        }
    }

    pub fn at_least(self, bound: f64) -> Self {
        Self {
            target: Some(Target::AtLeast(bound)),
            ..self
        }
    }

    pub fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| match target {
            Target::AtMost(bound) => self.values.median() > bound,
            Target::AtLeast(bound) => self.values.median() < bound,
        })
    }

    /// The target in words, and whether it was missed.
    pub fn verdict(&self) -> String {
        let target = match self.target {
            None => return String::new(),
            Some(Target::AtMost(0.0)) => "none".to_owned(),
            Some(Target::AtMost(bound)) => format!("at most {bound}{}", self.unit),
            Some(Target::AtLeast(bound)) => format!("at least {bound}{}", self.unit),
        };
        if self.is_missed() {
            format!("{target}: **missed**")
        } else {
            target
        }
    }
}

/// The median of the rounds, then the least and the most.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            values,
            unit,
            decimals,
            ..
        } = self;
        write!(f, "{:.decimals$}{unit}", values.median())?;
        if values.0.len() > 1 {
            write!(
                f,
                " ({:.decimals$} to {:.decimals$})",
                values.least(),
                values.most()
            )?;
        }
        Ok(())
    }
}
