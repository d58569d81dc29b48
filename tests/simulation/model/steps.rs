//! Fund, Settle, Repay and Rebuild, in the order of `allotment::ledger`, one call at a time.
//!
//! There are no stamps, so that the states are finite. A write instead ends each worker whose
//! compare-and-swap it makes fail.

use super::{
    Flaw, Protocol,
    arithmetic::{ClaimResult, get_missed_usage, repay, set_lent},
    state::{
        AccountIndex, AccountState, Allocations, Child, ClaimState, Cluster, EnvironmentState,
        LEFT, SHOP, State,
    },
};

/// A child as a step has read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Observation {
    Environment(EnvironmentState),
    Tenant(AccountState),
}

/// A claim that a funding has yet to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimRequest {
    pub account: AccountIndex,
    pub child: Child,
    pub is_extra: bool,
    pub amount: u8,
    pub credit: Option<CreditState>,
}

impl ClaimRequest {
    fn base(account: AccountIndex, child: Child, amount: u8) -> Self {
        Self {
            is_extra: false,
            ..Self::extra(account, child, amount)
        }
    }

    pub fn extra(account: AccountIndex, child: Child, amount: u8) -> Self {
        Self {
            account,
            child,
            is_extra: true,
            amount,
            credit: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CreditState {
    /// The borrower, as it was read before it claimed in its supplier.
    pub account: AccountState,
    /// Whether its funds have been stamped since.
    pub is_stale: bool,
}

/// The write with which a funding ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FinalWrite {
    Quota(usize, Allocations),
    /// Sets the funds of a tenant that was read with this allocation.
    Funds(AccountIndex, u8),
}

/// A step in progress.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Worker {
    /// Writes the claims from the last to the first, and then `write`.
    Fund {
        requests: Vec<ClaimRequest>,
        write: FinalWrite,
        is_claim_lost: bool,
    },
    Settle(AccountIndex, Child, SettlePhase),
    /// Repay, with the quota that it has read.
    CountForRepay(EnvironmentState),
    /// Repay, with the `status.used` that it has read and what the count found above that.
    RereadForRepay {
        used: u8,
        missed: u8,
    },
    /// With its census.
    Rebuild([EnvironmentState; 2]),
}

/// The first two have the claim as it was read, since its hold may have expired by now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SettlePhase {
    Fence(Option<ClaimState>, Observation),
    /// The flag says whether the quota has been written since the fence.
    Count(Option<ClaimState>, Observation, bool),
    /// Reads the quota again before it charges what the count has found.
    Recheck(Option<ClaimState>),
    Write(Option<ClaimState>),
}

impl Worker {
    fn fund(requests: impl IntoIterator<Item = ClaimRequest>, write: FinalWrite) -> Self {
        Self::Fund {
            requests: requests.into_iter().collect(),
            write,
            is_claim_lost: false,
        }
    }
}

impl Cluster {
    fn observe(&self, child: Child) -> Observation {
        match child {
            Child::Environment(index) => Observation::Environment(self.environments[index]),
            Child::Loan => Observation::Environment(self.environments[0]),
            Child::Tenant(index) => Observation::Tenant(self.accounts[index]),
        }
    }
}

impl State {
    /// Takes a write of a claim, or of all claims of an account.
    pub fn stamp_claims(&mut self, account: AccountIndex, child: Option<Child>) {
        self.workers.retain(|worker| match worker {
            Worker::Settle(index, settled, _) => {
                *index != account || child.is_some_and(|child| child != *settled)
            }
            Worker::Rebuild(_) => account != SHOP,
            _ => true,
        });
    }

    /// Takes a write that stamps a quota or a tenant's funds.
    pub fn stamp_fence(&mut self, fence: Child) {
        self.workers.retain_mut(|worker| match worker {
            Worker::Fund {
                requests, write, ..
            } => {
                for request in requests
                    .iter_mut()
                    .filter(|it| Child::Tenant(it.account) == fence)
                {
                    request.credit = request.credit.map(|it| CreditState {
                        is_stale: true,
                        ..it
                    });
                }
                match *write {
                    FinalWrite::Quota(index, _) => fence != Child::Environment(index),
                    FinalWrite::Funds(index, _) => fence != Child::Tenant(index),
                }
            }
            Worker::Settle(_, child, phase) if child.to_fence() == fence => match phase {
                SettlePhase::Fence(..) | SettlePhase::Recheck(_) => false,
                SettlePhase::Count(_, _, is_rewritten) => {
                    *is_rewritten = true;
                    true
                }
                SettlePhase::Write(_) => true,
            },
            Worker::CountForRepay(_) | Worker::RereadForRepay { .. } => {
                fence != Child::Environment(0)
            }
            Worker::Settle(..) | Worker::Rebuild(_) => true,
        });
    }
}

impl Protocol {
    /// The steps that the controller could begin, each after its first reads.
    pub fn list_new_workers(&self, cluster: &Cluster) -> Vec<Worker> {
        let shop = cluster.accounts[SHOP];
        if shop.claims.is_none() {
            return vec![Worker::Rebuild(cluster.environments)];
        }
        let mut workers = Vec::new();
        for index in 0..self.config.environment_count {
            self.add_quota_workers(cluster, index, &mut workers);
        }
        if shop.supplier != shop.funder {
            let desired = self.arithmetic.get_desired_claim(SHOP, shop);
            let request = ClaimRequest::base(shop.supplier, Child::Tenant(SHOP), desired);
            let write = FinalWrite::Funds(SHOP, shop.sum_claims(|claim| claim.amount));
            workers.push(Worker::fund([request], write));
        }
        // A funding whose first claim is declined has written nothing.
        workers.retain(|worker| {
            let Worker::Fund { requests, .. } = worker else {
                return true;
            };
            requests.iter().all(|request| {
                let result = self
                    .arithmetic
                    .claim(cluster.accounts[request.account], *request);
                !matches!(result, ClaimResult::Declined)
            })
        });
        for &(index, child) in self.config.settled_claims {
            let (account, observation) = (cluster.accounts[index], cluster.observe(child));
            let (old, new) = (
                account.get_claim(child),
                self.arithmetic
                    .settle((index, account), child, observation, None),
            );
            let is_lowered = new.claim.map(|it| it.amount) < old.map(|it| it.amount);
            let phase = if is_lowered {
                SettlePhase::Fence(old, observation)
            } else {
                SettlePhase::Write(new.claim)
            };
            workers.extend((new.claim != old).then_some(Worker::Settle(index, child, phase)));
        }
        workers
    }

    fn add_quota_workers(&self, cluster: &Cluster, index: usize, workers: &mut Vec<Worker>) {
        let (environment, child) = (cluster.environments[index], Child::Environment(index));
        let EnvironmentState { grant, spec, .. } = environment;
        let set_own = |own| FinalWrite::Quota(index, Allocations { own, ..spec });
        match self.config.max {
            None if spec.own != grant => {
                workers.push(Worker::fund(
                    [ClaimRequest::base(SHOP, child, grant)],
                    set_own(grant),
                ));
            }
            None => {}
            // An elastic quota may grow or shrink at any time.
            Some(max) => {
                let request = ClaimRequest::extra(SHOP, child, spec.own + 1);
                workers.extend(
                    (spec.own < max).then(|| Worker::fund([request], set_own(request.amount))),
                );
                workers.extend((spec.own > grant).then(|| Worker::fund([], set_own(grant))));
            }
        }
        let due = environment.loan.unwrap_or(0);
        if due != spec.lent {
            let request = (due > spec.lent).then(|| ClaimRequest::base(LEFT, Child::Loan, due));
            workers.push(Worker::fund(
                request,
                FinalWrite::Quota(index, set_lent(spec, due)),
            ));
        } else if spec.overdue > 0
            && environment.enforced == spec.own + spec.lent
            && repay(environment, 0) != spec
        {
            workers.push(Worker::CountForRepay(environment));
        }
    }

    /// Makes a worker's next call. Returns the worker after that, unless it has ended.
    pub fn advance(&self, state: &mut State, worker: Worker) -> Option<Worker> {
        let environment = state.cluster.environments[0];
        match worker {
            Worker::Fund {
                mut requests,
                write,
                is_claim_lost,
            } => {
                let Some(request) = requests.pop() else {
                    self.apply_final_write(state, write, is_claim_lost);
                    return None;
                };
                let account = &mut state.cluster.accounts[request.account];
                match self.arithmetic.claim(*account, request) {
                    ClaimResult::Written(claims) => {
                        account.claims = Some(claims);
                        state.stamp_claims(request.account, Some(request.child));
                    }
                    ClaimResult::Borrow(above) => {
                        let credit = Some(CreditState {
                            account: *account,
                            is_stale: false,
                        });
                        requests.extend([ClaimRequest { credit, ..request }, above]);
                    }
                    ClaimResult::Declined => return None,
                }
                Some(Worker::Fund {
                    requests,
                    write,
                    is_claim_lost,
                })
            }
            Worker::Settle(index, child, phase) => {
                let phase = self.advance_settle(state, (index, child), phase)?;
                Some(Worker::Settle(index, child, phase))
            }
            Worker::CountForRepay(read) => Some(Worker::RereadForRepay {
                used: read.used,
                missed: get_missed_usage(read, state.cluster.pod_count),
            }),
            Worker::RereadForRepay { used, missed } => {
                let spec = repay(environment, missed + used.saturating_sub(environment.used));
                (spec != environment.spec).then(|| Worker::fund([], FinalWrite::Quota(0, spec)))
            }
            Worker::Rebuild(census) => {
                let shop = &mut state.cluster.accounts[SHOP];
                shop.claims = Some(self.arithmetic.rebuild(*shop, census));
                state.stamp_claims(SHOP, None);
                None
            }
        }
    }

    fn apply_final_write(&self, state: &mut State, write: FinalWrite, is_claim_lost: bool) {
        match write {
            FinalWrite::Quota(index, spec) => {
                let environment = &mut state.cluster.environments[index];
                if is_claim_lost {
                    state.allowance += spec.own.saturating_sub(environment.spec.own);
                }
                environment.spec = spec;
                if !self.config.has_pods {
                    environment.enforced = spec.own + spec.lent;
                }
                state.stamp_fence(Child::Environment(index));
            }
            FinalWrite::Funds(index, allocated) => {
                if self.stamp_funds(state, index, allocated) {
                    let tenant = &mut state.cluster.accounts[index];
                    tenant.funder = tenant.supplier;
                }
            }
        }
    }

    /// Stamps a tenant's funds, unless it has borrowed more since it was read with `allocated`.
    fn stamp_funds(&self, state: &mut State, index: AccountIndex, allocated: u8) -> bool {
        let current = state.cluster.accounts[index].sum_claims(|claim| claim.amount);
        let is_unchanged = current <= allocated.max(self.config.budgets[index]);
        if is_unchanged {
            state.stamp_fence(Child::Tenant(index));
        }
        is_unchanged
    }

    fn advance_settle(
        &self,
        state: &mut State,
        (index, child): (AccountIndex, Child),
        phase: SettlePhase,
    ) -> Option<SettlePhase> {
        let cluster = state.cluster;
        let settle = |claim, observation, count| {
            let mut account = cluster.accounts[index];
            account.claims.as_mut().unwrap()[child.to_index()] = claim;
            self.arithmetic
                .settle((index, account), child, observation, count)
        };
        let fences = self.config.flaw != Some(Flaw::SkipsFence);
        match phase {
            SettlePhase::Fence(claim, mut observation) => {
                match (&mut observation, child, cluster.observe(child)) {
                    (Observation::Tenant(read), Child::Tenant(tenant), _) if fences => {
                        let allocated = read.sum_claims(|claim| claim.amount);
                        self.stamp_funds(state, tenant, allocated).then_some(())?;
                    }
                    (Observation::Environment(read), _, Observation::Environment(now))
                        if fences =>
                    {
                        // The reply has the quota's status at that moment.
                        (read.enforced, read.used) = (now.enforced, now.used);
                        state.stamp_fence(child.to_fence());
                    }
                    _ => {}
                }
                Some(match child {
                    Child::Environment(_) => SettlePhase::Count(claim, observation, false),
                    _ => SettlePhase::Write(settle(claim, observation, None).claim),
                })
            }
            SettlePhase::Count(claim, observation, is_rewritten) => {
                let count = cluster.get_pod_count(child.to_index());
                let new = settle(claim, observation, Some(count));
                if new.is_charge && self.config.flaw != Some(Flaw::SkipsRecheck) {
                    return (!is_rewritten).then_some(SettlePhase::Recheck(new.claim));
                }
                (new.claim != claim).then_some(SettlePhase::Write(new.claim))
            }
            SettlePhase::Recheck(claim) => Some(SettlePhase::Write(claim)),
            SettlePhase::Write(claim) => {
                let claims = state.cluster.accounts[index].claims.as_mut().unwrap();
                claims[child.to_index()] = claim;
                state.stamp_claims(index, Some(child));
                None
            }
        }
    }
}
