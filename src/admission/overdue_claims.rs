//! ResourceClaims that outlive the loan that paid for them.
//!
//! Kubernetes charges a claim once, when it is created, and charges nothing for a pod that names
//! it. So new pods could keep a lender's devices for ever. Refusing those pods frees the devices
//! once the running ones have gone. A volume claim or a Service holds its resource with or without
//! pods, so refusing pods would free nothing there.

use std::fmt;

use jiff::Timestamp;
use smol_str::SmolStr;

use crate::{input::quoted, kubernetes::ResourceList, quota::ManagedQuota};

/// A stored ResourceClaim, and what its quota is charged for it.
#[derive(Clone, Debug)]
pub struct ChargedClaim {
    /// `metadata.name`
    pub name: SmolStr,
    /// The creation time in whole seconds, and the `resourceVersion`, which breaks ties.
    pub creation_order: (Timestamp, u64),
    /// By quota key.
    pub usage: ResourceList,
}

/// A ResourceClaim that fitted its quota only with a loan that has ended.
#[derive(Debug, PartialEq, Eq)]
pub struct OverdueClaim {
    /// The name of the claim.
    pub name: SmolStr,
    /// The name of the Loan.
    pub loan: SmolStr,
    /// The claim's usage, in the keys that do not fit.
    pub usage: ResourceList,
}

/// Fits `claims` into `quota`, oldest first, and returns those that an overdue loan pays for.
pub fn find_overdue_claims(
    quota: &ManagedQuota,
    mut claims: Vec<ChargedClaim>,
) -> Vec<OverdueClaim> {
    claims.sort_by_key(|claim| claim.creation_order);
    let mut remaining = quota.total();
    let mut overdue_claims = Vec::new();
    for ChargedClaim { name, usage, .. } in claims {
        let usage = usage.filter(|key, _| remaining.contains(key));
        let excess = usage.filter(|key, amount| amount > remaining.amount(key));
        let mut allocations = quota.loans.iter();
        match allocations.find(|allocation| !allocation.overdue.min(&excess).is_empty()) {
            Some(allocation) => overdue_claims.push(OverdueClaim {
                name,
                loan: allocation.loan.clone(),
                usage: excess,
            }),
            None => remaining = remaining.minus(&usage),
        }
    }
    overdue_claims
}

impl fmt::Display for OverdueClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ResourceClaim {} has {}, which the quota has no room for since loan {} ended, so no \
             new pod may use it: delete the claim, raise the ask, or have the loan extended",
            quoted(&self.name),
            self.usage.readable(),
            quoted(&self.loan)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{grant::fixtures::list, ledger::AccountId, quota::Allocation};

    const GPUS: &str = "gpu.deviceclass.resource.k8s.io/devices";

    /// The indexes of the overdue claims among `counts`, which are oldest first.
    fn find_indexes([hard, lent, overdue]: [u32; 3], counts: &[u32]) -> Vec<SmolStr> {
        let to_list = |count| list(&format!("{GPUS}={count}"));
        let allocation = Allocation {
            lent: to_list(lent),
            overdue: to_list(overdue).without_zeros(),
            ..Allocation::new(&"weekend".into(), &AccountId::Tenant("vision".into()))
        };
        let quota = ManagedQuota {
            hard: to_list(hard),
            loans: [allocation].into(),
            ..ManagedQuota::default()
        };
        let mut claims: Vec<_> = (0..)
            .zip(counts)
            .map(|(index, count)| ChargedClaim {
                name: index.to_string().into(),
                creation_order: (Timestamp::UNIX_EPOCH, index),
                usage: to_list(*count),
            })
            .collect();
        claims.reverse();
        let found = find_overdue_claims(&quota, claims);
        found.into_iter().map(|claim| claim.name).collect()
    }

    #[test]
    fn the_oldest_claims_that_fit_the_grant_and_the_active_loans_stay_usable() {
        assert_eq!(find_indexes([2, 0, 4], &[2, 2, 2]), ["1", "2"]);
        assert_eq!(find_indexes([2, 2, 2], &[2, 2, 2]), ["2"]);
        assert_eq!(find_indexes([2, 0, 4], &[4, 1, 1]), ["0"]);
    }

    #[test]
    fn a_claim_above_the_quota_is_not_overdue_without_an_ended_loan() {
        assert!(find_indexes([1, 1, 0], &[4]).is_empty());
    }
}
