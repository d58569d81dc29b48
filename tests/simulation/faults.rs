//! What can go wrong, and how often.
//!
//! Each schedule draws its own rates, and many are 0: a rare race shows sooner where few other
//! faults occur.

use std::time::Duration;

use fastrand::Rng;

/// In milliseconds, from just before a hold expires.
const PAST_A_HOLD: u64 = 44_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A message takes up to 3 s.
    Stall,
    /// A write, admitted or not, lands after up to 70 s: past the caller's timeout, and past a
    /// hold.
    LateWrite,
    /// A call fails, or an admitted write is never stored.
    Loss,
    /// A write lands, and its caller is told that it failed.
    LostReply,
    /// A watch falls behind by up to 20 s.
    StaleWatch,
    /// A watch breaks, and its kind is listed again.
    Relist,
    /// A replica dies at a call, and starts again later.
    Crash,
    /// The API server hangs up on a review.
    Hangup,
    /// The quota controller or the namespace controller takes up to 20 s.
    SlowKubernetes,
    /// A pod takes up to 20 s to reach the quota controller's cache, and a recount meanwhile loses
    /// it.
    StalePods,
    /// A pod is stored up to 2 s after it is charged, mostly within the time that Settle waits.
    SlowPodStore,
    /// A replica's clock is wrong by up to a minute.
    Skew,
}

impl Fault {
    /// Each, with its highest rate in a thousand chances.
    pub const ALL: [(Self, u32); 12] = [
        (Self::Stall, 200),
        (Self::LateWrite, 120),
        (Self::Loss, 60),
        (Self::LostReply, 100),
        (Self::StaleWatch, 150),
        (Self::Relist, 40),
        (Self::Crash, 15),
        (Self::Hangup, 100),
        (Self::SlowKubernetes, 400),
        (Self::StalePods, 800),
        (Self::SlowPodStore, 600),
        (Self::Skew, 1000),
    ];

    /// How long it lasts, in milliseconds.
    fn span(self) -> (u64, u64) {
        match self {
            Self::Stall => (20, 3_000),
            Self::LateWrite => (500, 70_000),
            Self::Hangup => (1, 50),
            Self::SlowPodStore => (100, 2_000),
            Self::Skew => (500, 60_000),
            _ => (50, 20_000),
        }
    }

    pub fn duration(self, random: &mut Rng) -> Duration {
        let (shortest, longest) = self.span();
        if self == Self::LateWrite && random.u8(..4) == 0 {
            return Duration::from_millis(random.u64(PAST_A_HOLD..longest));
        }
        // Short ones are the most common, but every order of magnitude occurs.
        let ceiling = (longest >> random.u32(..6)).max(shortest);
        Duration::from_millis(random.u64(ceiling / 2..=ceiling))
    }
}

/// The rate of each [`Fault`]. The default has none.
#[derive(Clone, Debug, Default)]
pub struct FaultRates([u32; Fault::ALL.len()]);

impl FaultRates {
    pub fn random(random: &mut Rng) -> Self {
        Self(Fault::ALL.map(|(_, most)| {
            if random.bool() {
                random.u32(..=most)
            } else {
                0
            }
        }))
    }

    /// These faults at their highest rates, and no other.
    pub fn only(faults: &[Fault]) -> Self {
        Self(Fault::ALL.map(|(fault, most)| if faults.contains(&fault) { most } else { 0 }))
    }

    pub fn sample(&self, fault: Fault, random: &mut Rng) -> bool {
        let rate = self.0[fault as usize];
        rate > 0 && random.u32(..1000) < rate
    }
}
