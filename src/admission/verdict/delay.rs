//! Why a request is told to try again, and its wording.

use std::fmt;

use smol_str::SmolStr;

use super::text::format_names;
use crate::ledger::{AccountId, FORMAT, MAX_HOLDS};

/// Why a request cannot be decided yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's wording shows its fields")]
pub enum RetryReason {
    /// Only holds, and claims that are about to be lowered, stand in the way.
    Settling {
        account: AccountId,
        held_for: Vec<SmolStr>,
    },
    /// The account is to be deleted, and still pays for something that is leaving it.
    Emptying(AccountId),
    /// Idle extra is on its way back to the account.
    Reclaiming(AccountId),
    /// This elastic environment's quota is about to grow.
    Growing(SmolStr),
    /// The account is being counted or supplied.
    CatchingUp(AccountId),
    /// A later release keeps the account's ledger, in this format.
    NewerLedger(AccountId, u64),
    /// The account has as many holds as it can.
    TooManyHolds(AccountId),
    /// The environment's quota is on the way, and has been for this many seconds.
    Gate { namespace: SmolStr, waited: i64 },
    /// A call to the API server failed.
    Unreachable(String),
    /// The review's time is nearly up.
    Deadline,
}

impl fmt::Display for RetryReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settling { account, held_for } => {
                write!(
                    f,
                    "{account} has room only once other changes, which are under way, have ended"
                )?;
                if !held_for.is_empty() {
                    write!(
                        f,
                        " (it is held for {}, admitted and not stored yet)",
                        format_names(held_for)
                    )?;
                }
                Ok(())
            }
            Self::Emptying(account) => {
                write!(f, "{account} still pays for something that is leaving it")
            }
            Self::Reclaiming(account) => write!(f, "{account} is taking idle extra back"),
            Self::Growing(namespace) => {
                write!(f, "the quota of namespace \"{namespace}\" is being raised")
            }
            Self::CatchingUp(account) => write!(f, "{account} is still being set up"),
            Self::NewerLedger(account, version) => write!(
                f,
                "a later release keeps the ledger of {account} in format {version}, and this \
                 one reads up to {FORMAT}: finish the upgrade, or see \"Roll back\" in \
                 docs/install.md"
            ),
            Self::TooManyHolds(account) => {
                write!(
                    f,
                    "{account} has {MAX_HOLDS} changes under way, the most that one can"
                )
            }
            Self::Gate { namespace, .. } => {
                write!(f, "the quota of namespace \"{namespace}\" is on the way")
            }
            Self::Unreachable(error) => f.write_str(error),
            Self::Deadline => {
                f.write_str("the API server did not answer Allotment before the review's deadline")
            }
        }
    }
}
