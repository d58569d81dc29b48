//! A model of the ledger's protocol, of which `stateright` visits every reachable state.
//!
//! The model has only the order of reads and writes. Every amount that it writes comes from
//! `allotment::account`. Where the simulation samples large schedules, this exhausts small ones.

mod arithmetic;
mod state;
mod steps;
mod tests;

use stateright::{Model, Property};

use arithmetic::Arithmetic;
use state::{AccountIndex, Child, ClaimState, LEFT, POOL, RIGHT, SHOP, State};
use steps::Worker;

/// The most steps that are in progress at once, on any replicas.
const MAX_WORKERS: usize = 2;

/// In multiples of `HOLD_TIME`. A hold that is this old has no effect.
const MAX_HOLD_AGE: u8 = 2;

/// One instance of the model.
#[derive(Clone, Copy)]
struct Config {
    /// The pool's capacity and the tenants' budgets, by [`AccountIndex`].
    budgets: [u8; 4],
    /// Every tenant's `spec.max`. With one, the environments are elastic.
    max: Option<u8>,
    environment_count: usize,
    initial_grant: u8,
    /// Without pods, `status.hard` follows the spec at once.
    has_pods: bool,
    /// The events of each script happen in order, at any time or never.
    scripts: [&'static [Event]; 3],
    /// The claims that can need Settle.
    settled_claims: &'static [(AccountIndex, Child)],
    /// States that must be reachable, so that the instance is known to do what it is for.
    goals: &'static [(&'static str, Condition)],
    flaw: Option<Flaw>,
}

type Condition = fn(&Protocol, &State) -> bool;

/// A fault in Settle, to show that a property can fail.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flaw {
    /// It does not stamp what is enforced.
    SkipsFence,
    /// It charges what it counts without reading the quota again.
    SkipsRecheck,
    /// Its count does not subtract what is overdue of a loan.
    IgnoresOverdue,
}

/// What a user does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Event {
    /// A review admits a larger grant for this environment. It is repeated until that fits.
    Reserve(usize, u8),
    StoreGrant(usize, u8),
    CreateLoan(u8),
    EndLoan,
    /// [`SHOP`] gets this parent.
    Move(AccountIndex),
    LoseLedger,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Action {
    /// The next event of the script with this index.
    User(usize, Event),
    Start(Worker),
    /// The worker with this index makes its next call.
    Advance(usize),
    Crash(usize),
    /// Pods start until the first environment's `status.hard` is reached.
    StartPods,
    StopPods,
    /// The quota controller sets `status.hard` to the spec, and `status.used` to this.
    SyncStatus(u8),
    /// `HOLD_TIME` passes for this environment's hold.
    AgeHold(usize),
}

struct Protocol {
    config: Config,
    arithmetic: Arithmetic,
}

impl Protocol {
    fn new(config: Config) -> Self {
        Self {
            config,
            arithmetic: Arithmetic::new(config),
        }
    }

    fn apply_event(&self, state: &mut State, event: Event) -> Option<()> {
        let (shop, environments) = (
            &mut state.cluster.accounts[SHOP],
            &mut state.cluster.environments,
        );
        match event {
            Event::Reserve(index, grant) => {
                let (child, grants) = (
                    Child::Environment(index),
                    [environments[index].grant, grant],
                );
                shop.claims = Some(self.arithmetic.reserve(*shop, child, grants)?);
                state.admitted[index] = grant;
                state.stamp_claims(SHOP, Some(child));
            }
            Event::StoreGrant(index, grant) => {
                (environments[index].grant, state.admitted[index]) = (grant, 0);
            }
            Event::CreateLoan(amount) => environments[0].loan = Some(amount),
            Event::EndLoan => environments[0].loan = None,
            Event::Move(parent) => {
                // The generation is part of the funds' version.
                shop.supplier = parent;
                state.stamp_fence(Child::Tenant(SHOP));
            }
            Event::LoseLedger => {
                (shop.claims, state.admitted) = (None, [0; 2]);
                state.stamp_claims(SHOP, None);
                for worker in &mut state.workers {
                    if let Worker::Fund {
                        requests,
                        is_claim_lost,
                        ..
                    } = worker
                    {
                        *is_claim_lost = requests.is_empty();
                    }
                }
            }
        }
        Some(())
    }

    /// Whether no claim that can change is below its child's exposure by more than `allowance`.
    fn are_exposures_claimed(&self, state: &State, allowance: u8) -> bool {
        self.config.settled_claims.iter().all(|&(index, child)| {
            let account = &state.cluster.accounts[index];
            let claim = account.get_claim(child).map_or(0, |claim| claim.amount);
            let exposure = state
                .cluster
                .get_exposure(index, child, self.config.budgets);
            account.claims.is_none() || exposure <= claim + allowance
        })
    }

    fn is_within_limits(&self, state: &State) -> bool {
        let Config { budgets, max, .. } = self.config;
        let get_limit = |index| max.filter(|_| index != POOL).unwrap_or(budgets[index]);
        let exposures = [0, 1].map(|it| {
            state
                .cluster
                .get_exposure(SHOP, Child::Environment(it), budgets)
        });
        let fits = |index: AccountIndex| {
            let account = &state.cluster.accounts[index];
            account.sum_claims(|it| it.amount) <= get_limit(index) + state.allowance
                && account.sum_claims(|it| it.amount - it.extra) <= budgets[index] + state.allowance
        };
        exposures[0] + exposures[1] <= get_limit(SHOP) + state.allowance && (POOL..=SHOP).all(fits)
    }

    /// Once nothing is left to do, each environment claims exactly what it has or is granted.
    fn is_exact_when_idle(&self, state: &State) -> bool {
        let cluster = &state.cluster;
        let (first, shop) = (&cluster.environments[0], &cluster.accounts[SHOP]);
        let is_idle = state.workers.is_empty()
            && (first.enforced, first.used)
                == (first.spec.own + first.spec.lent, cluster.pod_count)
            && shop.sum_claims(|claim| claim.hold.is_some().into()) == 0
            && self.list_new_workers(cluster).is_empty();
        let has_no_leak = |index: usize| {
            let child = Child::Environment(index);
            let needed = cluster
                .get_exposure(SHOP, child, self.config.budgets)
                .max(cluster.environments[index].grant);
            shop.get_claim(child)
                .is_none_or(|claim| claim.amount <= needed)
        };
        !is_idle || (self.are_exposures_claimed(state, 0) && (0..2).all(has_no_leak))
    }
}

const WITHIN_CLAIM: &str = "no child can consume more than its claim";
const WITHIN_LIMIT: &str = "no account is overdrawn";

impl Model for Protocol {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let (
            mut state,
            Config {
                budgets,
                initial_grant,
                ..
            },
        ) = (State::default(), self.config);
        let cluster = &mut state.cluster;
        (
            cluster.accounts[SHOP].supplier,
            cluster.accounts[SHOP].funder,
        ) = (LEFT, LEFT);
        let mut claims = vec![
            (POOL, Child::Tenant(LEFT), budgets[LEFT]),
            (POOL, Child::Tenant(RIGHT), budgets[RIGHT]),
            (LEFT, Child::Tenant(SHOP), budgets[SHOP]),
        ];
        for index in 0..self.config.environment_count {
            let environment = &mut cluster.environments[index];
            (
                environment.grant,
                environment.spec.own,
                environment.enforced,
            ) = (initial_grant, initial_grant, initial_grant);
            claims.push((SHOP, Child::Environment(index), initial_grant));
        }
        for account in &mut cluster.accounts {
            account.claims = Some(<_>::default());
        }
        for (index, child, amount) in claims {
            let claims = cluster.accounts[index].claims.as_mut().unwrap();
            claims[child.to_index()] = Some(ClaimState {
                amount,
                extra: 0,
                hold: None,
            });
        }
        vec![state]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let cluster = &state.cluster;
        for (index, script) in self.config.scripts.iter().enumerate() {
            let event = script.get(state.script_positions[index]);
            actions.extend(event.map(|event| Action::User(index, *event)));
        }
        if state.workers.len() < MAX_WORKERS {
            actions.extend(
                self.list_new_workers(cluster)
                    .into_iter()
                    .map(Action::Start),
            );
        }
        for index in 0..state.workers.len() {
            actions.extend([Action::Advance(index), Action::Crash(index)]);
        }
        if self.config.has_pods {
            // A recount may lose all pods.
            let counts = [cluster.pod_count, 0];
            actions.extend([Action::StartPods, Action::StopPods]);
            actions.extend(counts.map(Action::SyncStatus));
        }
        for index in 0..self.config.environment_count {
            let claim = cluster.accounts[SHOP].get_claim(Child::Environment(index));
            if claim
                .and_then(|it| it.hold)
                .is_some_and(|(_, age)| age < MAX_HOLD_AGE)
            {
                actions.push(Action::AgeHold(index));
            }
        }
    }

    fn next_state(&self, old: &State, action: Action) -> Option<State> {
        let mut state = old.clone();
        let (first, pod_count) = (
            &mut state.cluster.environments[0],
            &mut state.cluster.pod_count,
        );
        match action {
            Action::User(index, event) => {
                state.script_positions[index] += 1;
                self.apply_event(&mut state, event)?;
            }
            Action::Start(worker) => state.workers.push(worker),
            Action::Advance(index) => {
                let worker = state.workers.remove(index);
                let worker = self.advance(&mut state, worker);
                state.workers.extend(worker);
            }
            Action::Crash(index) => drop(state.workers.remove(index)),
            Action::StartPods => {
                // Pods that Kubernetes admits past a quota are outside the first promise.
                let room = first.enforced.checked_sub(first.used.max(*pod_count));
                let count = room.filter(|room| *room > 0)?;
                (first.used, *pod_count) = (first.used + count, *pod_count + count);
            }
            Action::StopPods => *pod_count = (*pod_count > 0).then_some(0)?,
            Action::SyncStatus(used) => {
                let status = (first.spec.own + first.spec.lent, used);
                (first.enforced, first.used) =
                    Some(status).filter(|it| *it != (first.enforced, first.used))?;
            }
            Action::AgeHold(index) => {
                let claims = state.cluster.accounts[SHOP].claims.as_mut()?;
                claims[index].as_mut()?.hold.as_mut()?.1 += 1;
                state.admitted[index] = 0;
            }
        }
        state.workers.sort();
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::always(WITHIN_CLAIM, |model: &Self, state| {
                model.are_exposures_claimed(state, state.allowance)
            }),
            Property::always(WITHIN_LIMIT, Self::is_within_limits),
            Property::always("idle claims are exact", Self::is_exact_when_idle),
            Property::always("an admitted grant keeps its room", |_, state: &State| {
                let get_claim =
                    |index| state.cluster.accounts[SHOP].get_claim(Child::Environment(index));
                (0..2).all(|it| state.admitted[it] <= get_claim(it).map_or(0, |claim| claim.amount))
            }),
        ];
        let goals = self.config.goals.iter();
        properties.extend(goals.map(|&(name, goal)| Property::sometimes(name, goal)));
        properties
    }
}
