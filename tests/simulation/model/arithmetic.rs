//! Converts the model's states to the types of `allotment::account`, and calls their arithmetic.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use allotment::{
    environment::{Claimant, Environment, Namespace},
    grant::{Ask, Grant},
    kubernetes::{ResourceList, ResourceName},
    ledger::{
        Account, AccountId, Borrower, Capacity, ChildId, Claim, Funds, Growth, HOLD_DURATION, Hold,
        Identity, Ledger, Loan, Part, Source, Stamp, Supply,
    },
    quota::{Allocation, ManagedQuota},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Config, Flaw,
    state::{
        AccountIndex, AccountState, Allocations, Child, ClaimState, Claims, EnvironmentState, LEFT,
        POOL, SHOP,
    },
    steps::{ClaimRequest, Observation},
};
use crate::checker::FAR_END;

const ACCOUNT_NAMES: [&str; 4] = ["default", "left", "right", "shop"];
const NAMESPACE_NAMES: [&str; 2] = ["a", "b"];
const LOAN_NAME: &str = "l1";

/// The clock stands still, and holds are dated back.
const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The model tracks by itself whether an object was written since a read. Only a stale credit gets
/// another stamp.
const STAMP: Stamp = Stamp {
    author: 0,
    serial: 0,
};

/// The outcome of one attempt to raise a claim.
#[derive(Clone, Copy)]
pub enum ClaimResult {
    Written(Claims),
    /// It does not fit, unless the account first gets this claim in its supplier.
    Borrow(ClaimRequest),
    Declined,
}

/// The results of a pure function. Far fewer inputs occur than states.
struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K: Eq + Hash, V: Copy> Memo<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get_or_compute(&self, key: K, compute: impl FnOnce() -> V) -> V {
        *self.0.lock().entry(key).or_insert_with(compute)
    }
}

/// The arguments of [`Arithmetic::settle`].
type SettleInputs = (AccountIndex, AccountState, Child, Observation, Option<u8>);

/// What Settle makes of a claim.
#[derive(Clone, Copy)]
pub struct Settlement {
    pub claim: Option<ClaimState>,
    /// Whether the child was found to have more than its claim.
    pub is_charge: bool,
}

pub struct Arithmetic {
    config: Config,
    /// For each account and each supplier that its spec may name, the account with no status.
    accounts: Vec<Vec<Account>>,
    grant: Grant,
    claim_results: Memo<(AccountState, ClaimRequest), ClaimResult>,
    settlements: Memo<SettleInputs, Settlement>,
}

impl Arithmetic {
    pub fn new(config: Config) -> Self {
        let build_account = |index: AccountIndex, supplier: AccountIndex| {
            let spec = match index {
                POOL => json!({"shortagePolicy": "Refuse"}),
                _ => json!({
                    "parentName": (supplier != POOL).then_some(ACCOUNT_NAMES[supplier]),
                    "budget": {"pods": config.budgets[index]},
                    "max": {"pods": config.max}, "defaults": {"elastic": config.max.is_some()},
                }),
            };
            let mut merged = json!({});
            json_patch::merge(&mut merged, &spec);
            Account::decode(
                to_account_id(index),
                Identity::default(),
                1,
                &merged,
                &Value::Null,
            )
        };
        let accounts: Vec<Vec<_>> = (POOL..=SHOP)
            .map(|index| (POOL..SHOP).map(|it| build_account(index, it)).collect())
            .collect();
        let shop = &accounts[SHOP][LEFT];
        assert!(shop.spec.is_ok(), "{:?}", shop.spec);
        let resolved = shop.tenant_terms().unwrap().resolve(&Ask::default());
        Self {
            config,
            grant: resolved.ok().unwrap().grant,
            accounts,
            claim_results: Memo::new(),
            settlements: Memo::new(),
        }
    }

    /// The first half of Fund.
    pub fn claim(&self, state: AccountState, request: ClaimRequest) -> ClaimResult {
        self.claim_results.get_or_compute((state, request), || {
            let mut account = self.to_account(request.account, state, STAMP);
            let growth = Growth {
                child: to_child_id(request.child),
                part: if request.is_extra {
                    Part::Extra
                } else {
                    Part::Base
                },
                amounts: to_list(request.amount),
            };
            let credit = request.credit.and_then(|credit| {
                let serial = u32::from(credit.is_stale);
                let read =
                    self.to_account(request.account, credit.account, Stamp { serial, ..STAMP });
                Some(Borrower(&read).plan_borrowing(&growth)?.1)
            });
            if account
                .check_fit_with_credit(&growth, credit.as_ref())
                .is_allowed()
            {
                let ledger = account.stored.ledger.as_mut().unwrap();
                ledger.raise_as(growth.part, &growth.child, &growth.amounts, STAMP);
                if growth.part == Part::Base {
                    ledger.land(&growth.child, &growth.amounts, STAMP);
                }
                return ClaimResult::Written(from_ledger(ledger));
            }
            match Borrower(&account).plan_borrowing(&growth) {
                Some((claims, _)) if credit.is_none() && !account.borrowing_max().is_empty() => {
                    let (child, amount) = (
                        Child::Tenant(request.account),
                        from_list(&claims[0].1.amounts),
                    );
                    ClaimResult::Borrow(ClaimRequest::extra(state.supplier, child, amount))
                }
                _ => ClaimResult::Declined,
            }
        })
    }

    /// Reserve, for a grant that is to rise from `stored` to `amount`. `None` if that does not fit.
    pub fn reserve(
        &self,
        state: AccountState,
        child: Child,
        [stored, amount]: [u8; 2],
    ) -> Option<Claims> {
        let mut account = self.to_account(SHOP, state, STAMP);
        let (child, amounts) = (to_child_id(child), to_list(amount));
        account.check_fit(&child, &amounts).is_allowed().then(|| {
            let ledger = account.stored.ledger.as_mut().unwrap();
            ledger.hold_above(&child, &to_list(stored), &amounts, STAMP, NOW);
            from_ledger(ledger)
        })
    }

    /// Settle's decision, with the count of the pods if it has made one.
    pub fn settle(
        &self,
        (index, state): (AccountIndex, AccountState),
        child: Child,
        observation: Observation,
        count: Option<u8>,
    ) -> Settlement {
        let inputs = (index, state, child, observation, count);
        self.settlements.get_or_compute(inputs, || {
            let (account, id) = (self.to_account(index, state, STAMP), to_child_id(child));
            let mut claimant = self.to_claimant(child, observation);
            if let Some(count) = count {
                claimant.apply_count(&to_list(count));
            }
            let mut child = claimant.as_child_of(&account.id);
            if let (Some(Flaw::IgnoresOverdue), Some(count)) = (self.config.flaw, count) {
                let used = &mut child.enforced.as_mut().unwrap().used;
                *used = used.max(&to_list(count).saturating_sub(&claimant.quota().unwrap().lent()));
            }
            let (mut ledger, found) = (
                account.ledger().unwrap().clone(),
                account.get_uncharged_amounts(&id, &child),
            );
            match &found {
                Some(has) => {
                    ledger.charge(
                        &id,
                        &account.get_base_of_observed(&id, &child, has),
                        has,
                        STAMP,
                    );
                }
                None => ledger.set(
                    &id,
                    ledger.claim(&id).and_then(|it| it.settled(&child, NOW)),
                ),
            }
            Settlement {
                claim: ledger.claim(&id).map(from_claim),
                is_charge: found.is_some(),
            }
        })
    }

    /// Rebuild of [`SHOP`]: first what is in force, then each grant that fits.
    pub fn rebuild(&self, state: AccountState, census: [EnvironmentState; 2]) -> Claims {
        let claims = Some(Claims::default());
        let mut account = self.to_account(SHOP, AccountState { claims, ..state }, STAMP);
        let members = [0, 1].map(|index| {
            let child = self
                .to_environment(index, census[index])
                .as_child_of(&account.id);
            (to_child_id(Child::Environment(index)), child)
        });
        for (id, child) in &members {
            let has = &child.enforced.as_ref().unwrap().consumable;
            let base = account.get_base_of_observed(id, child, has);
            account
                .stored
                .ledger
                .as_mut()
                .unwrap()
                .charge(id, &base, has, STAMP);
        }
        for (id, child) in &members {
            let desired = child.desired.as_ref().unwrap();
            if account.allows_claim(id, desired) {
                account
                    .stored
                    .ledger
                    .as_mut()
                    .unwrap()
                    .raise(id, desired, STAMP);
            }
        }
        from_ledger(account.ledger().unwrap())
    }

    /// The claim that a tenant needs in the supplier that its spec names.
    pub fn get_desired_claim(&self, index: AccountIndex, state: AccountState) -> u8 {
        let child = self
            .to_account(index, state, STAMP)
            .as_child_of(&to_account_id(state.supplier));
        from_list(&child.desired.unwrap())
    }

    fn to_account(&self, index: AccountIndex, state: AccountState, stamp: Stamp) -> Account {
        let mut account = self.accounts[index][state.supplier].clone();
        // A tenant's budget has built-in keys at 0 too.
        let amounts = account
            .budget()
            .cloned()
            .unwrap_or_else(|| to_list(self.config.budgets[POOL]));
        account.initialize_ledger(match index {
            POOL => Supply::Nodes(Capacity {
                generation: 1,
                amounts,
                ..Capacity::default()
            }),
            _ => Supply::Funded(Funds {
                sources: vec![Source {
                    account: to_account_id(state.funder),
                    amounts,
                }],
                stamp,
                ..Funds::default()
            }),
        });
        let ledger = account.stored.ledger.take();
        account.stored.ledger = ledger.zip(state.claims).map(|(mut ledger, claims)| {
            for (child, claim) in Child::ALL.into_iter().zip(claims) {
                ledger.set(&to_child_id(child), claim.map(to_claim));
            }
            ledger
        });
        account
    }

    fn to_environment(&self, index: usize, state: EnvironmentState) -> Environment {
        let namespace = Arc::new(Namespace {
            id: Identity {
                name: NAMESPACE_NAMES[index].into(),
                ..Identity::default()
            },
            tenant: Some(ACCOUNT_NAMES[SHOP].into()),
            grant: Some(Grant {
                quota: to_quota_list(state.grant),
                ..self.grant.clone()
            }),
            ..Namespace::default()
        });
        let meta = Environment::new(Arc::clone(&namespace), None).build_meta(1);
        Environment::new(
            namespace,
            Some(Arc::new(ManagedQuota {
                meta,
                ..to_quota(state)
            })),
        )
    }

    fn to_claimant(&self, child: Child, observation: Observation) -> Claimant {
        match (child, observation) {
            (Child::Tenant(index), Observation::Tenant(state)) => {
                Claimant::Tenant(Arc::new(self.to_account(index, state, STAMP)))
            }
            (Child::Environment(index), Observation::Environment(state)) => {
                Claimant::Environment(self.to_environment(index, state))
            }
            (Child::Loan, Observation::Environment(state)) => {
                let build_loan = |amount: u8| {
                    let spec = json!({
                        "namespace": NAMESPACE_NAMES[0], "lender": to_account_id(LEFT).as_lender(),
                        "amounts": {"pods": amount}, "end": FAR_END,
                    });
                    let id = Identity {
                        name: LOAN_NAME.into(),
                        ..Identity::default()
                    };
                    Arc::new(Loan::read(id, 1, &spec, &Value::Null))
                };
                Claimant::Loan {
                    environment: self.to_environment(0, state),
                    name: LOAN_NAME.into(),
                    loan: state.loan.map(build_loan),
                }
            }
            _ => unreachable!("{child:?} was observed as {observation:?}"),
        }
    }
}

/// The allocations once the loan lends `lent`.
pub fn set_lent(spec: Allocations, lent: u8) -> Allocations {
    from_portions(spec, &[to_portion(spec).with_lent(to_list(lent))])
}

/// The usage that a count finds and `status.used` lacks.
pub fn get_missed_usage(state: EnvironmentState, count: u8) -> u8 {
    from_list(&to_quota(state).get_missed_usage(&to_list(count)))
}

/// The allocations without what is overdue and can no longer be consumed.
pub fn repay(state: EnvironmentState, missed: u8) -> Allocations {
    let quota = to_quota(state).with_missed_usage(&to_list(missed));
    from_portions(state.spec, &quota.get_repaid_allocations())
}

fn to_quota(state: EnvironmentState) -> ManagedQuota {
    let allocation = Some(to_portion(state.spec)).filter(|it| !it.owed().is_empty());
    ManagedQuota {
        hard: to_quota_list(state.spec.own),
        loans: allocation.into_iter().collect(),
        enforced: to_quota_list(state.enforced),
        used: to_list(state.used),
        ..ManagedQuota::default()
    }
}

fn to_portion(spec: Allocations) -> Allocation {
    Allocation {
        lent: to_list(spec.lent),
        overdue: to_list(spec.overdue),
        ..Allocation::new(&LOAN_NAME.into(), &to_account_id(LEFT))
    }
}

fn from_portions(spec: Allocations, allocations: &[Allocation]) -> Allocations {
    Allocations {
        lent: allocations.iter().map(|it| from_list(&it.lent)).sum(),
        overdue: allocations.iter().map(|it| from_list(&it.overdue)).sum(),
        ..spec
    }
}

fn to_claim(state: ClaimState) -> Claim {
    Claim {
        extra: to_list(state.extra),
        hold: state.hold.map(|(amount, age)| Hold {
            amounts: to_list(amount),
            since: NOW - HOLD_DURATION * i32::from(age),
        }),
        ..Claim::new(to_list(state.amount), STAMP)
    }
}

fn from_claim(claim: &Claim) -> ClaimState {
    let from_hold = |hold: &Hold| {
        let age = NOW.duration_since(hold.since).as_secs() / HOLD_DURATION.as_secs();
        (from_list(&hold.amounts), u8::try_from(age).unwrap())
    };
    ClaimState {
        amount: from_list(&claim.amounts),
        extra: from_list(&claim.extra),
        hold: claim.hold.as_ref().map(from_hold),
    }
}

fn from_ledger(ledger: &Ledger) -> Claims {
    Child::ALL.map(|child| ledger.claim(&to_child_id(child)).map(from_claim))
}

fn to_account_id(index: AccountIndex) -> AccountId {
    match index {
        POOL => AccountId::Pool(ACCOUNT_NAMES[index].into()),
        _ => AccountId::Tenant(ACCOUNT_NAMES[index].into()),
    }
}

fn to_child_id(child: Child) -> ChildId {
    match child {
        Child::Environment(index) => ChildId::Environment(NAMESPACE_NAMES[index].into()),
        Child::Loan => ChildId::loan(&NAMESPACE_NAMES[0].into(), &LOAN_NAME.into()),
        Child::Tenant(index) => ChildId::Tenant(ACCOUNT_NAMES[index].into()),
    }
}

/// In a quota, a key that is 0 differs from one that is absent.
fn to_quota_list(amount: u8) -> ResourceList {
    ResourceList::from_iter([(ResourceName::PODS, i64::from(amount).into())])
}

fn to_list(amount: u8) -> ResourceList {
    to_quota_list(amount).without_zeros()
}

fn from_list(list: &ResourceList) -> u8 {
    list.amount(&ResourceName::PODS)
        .to_string()
        .parse()
        .unwrap()
}
