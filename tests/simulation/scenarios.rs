//! The kinds of schedule: who does what, and under which faults.

use std::sync::Arc;

use crate::{
    executor::EXTERNAL_PROCESS,
    faults::{Fault, FaultRates},
    races,
    replica::Replica,
    users::{Action, Disruption, Users},
    world::World,
};

/// Besides asking, each schedule does only four of these, and so does them often.
const OPTIONAL_ACTIONS: [Action; 22] = [
    Action::Budget,
    Action::Budget,
    Action::BudgetKey,
    Action::ChangePool,
    Action::Defaults,
    Action::DeleteNamespace,
    Action::DeleteTenant,
    Action::EditPool,
    Action::Elastic,
    Action::Max,
    Action::ForcedCut,
    Action::Forge,
    Action::HandEdit,
    Action::Move,
    Action::Move,
    Action::Node,
    Action::Plant,
    Action::Pods,
    Action::Pods,
    Action::Policy,
    Action::Release,
    Action::Wipe,
];

/// The first seeds are all long schedules, for the sake of the default run. After them, one in
/// `ONE_LONG_IN` is.
const FIRST_LONG: u64 = 300;
const ONE_LONG_IN: u64 = 32;

/// It is prime, so that trees take their share of every other kind.
const ONE_TREE_IN: u64 = 29;
/// Likewise.
const ONE_MIXED_IN: u64 = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    /// A few racing changes under any faults, in a cluster that `Setup` has left idle.
    ShortRace,
    /// Some environments and pods are created with no faults.
    Setup,
    /// Anything, at once, under any faults.
    LongRace,
    /// Anything, one request after another and with no faults, so that each verdict can be
    /// predicted.
    Sequential,
    /// Racing changes to tenants in tenants, under any faults.
    Tree,
    /// Racing loans and suspensions in a tree, with some [`Disruption`]s, under any faults.
    Mixed,
    /// [`races::start_pods_on_ended_loan`]
    PodsOnEndedLoan,
    /// [`races::move_pending_namespace`]
    PendingMove,
    /// [`races::delay_pod_store`]
    SlowPodStore,
    /// [`races::lose_pods_on_loan`]
    LostPodsOnLoan,
    /// [`races::delay_count`]
    SlowCount { shrinks_loan: bool },
    /// [`races::compete_for_budget`]
    CompetingResizes,
    /// [`races::run_pod_bursts`]
    PodBursts,
    /// [`races::delay_fund`]
    SlowFund,
    /// [`races::delay_settle`]
    SlowSettle,
    /// [`races::delay_tenant_funding`]
    SlowTenantFunding,
    /// [`races::delay_ungate`]
    SlowUngate,
    /// [`races::lose_pods`]
    LostPods,
    /// [`races::delay_borrowing`]
    SlowBorrowing,
    /// [`races::alternate_pods`]
    AlternatingPods,
}

impl Scenario {
    pub fn of(seed: u64) -> Self {
        if seed % ONE_TREE_IN == ONE_TREE_IN - 1 {
            return Self::Tree;
        }
        if seed % ONE_MIXED_IN == ONE_MIXED_IN - 1 {
            return Self::Mixed;
        }
        if seed >= FIRST_LONG && !seed.is_multiple_of(ONE_LONG_IN) {
            return Self::ShortRace;
        }
        match if seed < FIRST_LONG {
            seed % 8
        } else {
            seed / ONE_LONG_IN % 8
        } {
            0 => Self::CompetingResizes,
            1 | 2 => Self::Sequential,
            3 => Self::PodBursts,
            _ => Self::LongRace,
        }
    }

    pub fn is_staged(self) -> bool {
        !matches!(
            self,
            Self::ShortRace
                | Self::Setup
                | Self::LongRace
                | Self::Sequential
                | Self::Tree
                | Self::Mixed
                | Self::CompetingResizes
                | Self::PodBursts
        )
    }

    /// Runs one schedule, and then ends the faults.
    pub async fn execute(self, world: Arc<World>) {
        let users = Users::new(
            &world,
            matches!(self, Self::Sequential | Self::AlternatingPods),
        );
        match self {
            Self::ShortRace => {}
            Self::LongRace | Self::Sequential | Self::Setup => users.set_up_random_cluster(),
            Self::PodBursts | Self::SlowBorrowing | Self::AlternatingPods => {
                users.set_up_borrowing();
            }
            Self::Tree => users.set_up_tree(),
            Self::Mixed | Self::LostPodsOnLoan | Self::SlowCount { .. } | Self::PodsOnEndedLoan => {
                users.set_up_lending(self == Self::Mixed);
            }
            _ => users.set_up_small_budget(),
        }
        *world.fault_rates.lock() = match self {
            Self::LongRace | Self::ShortRace | Self::Tree | Self::Mixed => {
                FaultRates::random(&mut world.random.lock())
            }
            Self::PodBursts => FaultRates::only(&[
                Fault::Stall,
                Fault::LateWrite,
                Fault::StaleWatch,
                Fault::SlowPodStore,
                Fault::Crash,
            ]),
            Self::CompetingResizes => {
                FaultRates::only(&[Fault::Stall, Fault::LateWrite, Fault::StaleWatch])
            }
            _ => FaultRates::default(),
        };
        for process in 0..if self.is_staged() {
            1
        } else {
            world.pick(&[1, 2, 2, 2, 2, 3])
        } {
            Replica::start(&world, process);
        }
        match self {
            Self::Setup => {
                for action in [
                    Action::Ask,
                    Action::Ask,
                    Action::Ask,
                    Action::Pods,
                    world.pick(&OPTIONAL_ACTIONS),
                ] {
                    users.act(action).await;
                    world.sleep_up_to(3_000).await;
                }
            }
            Self::LongRace | Self::Sequential | Self::ShortRace => {
                self.run_random_actions(&world, &users).await;
            }
            Self::Tree | Self::Mixed => self.run_racing_changes(&world, &users).await,
            Self::PodsOnEndedLoan => races::start_pods_on_ended_loan(&world, &users).await,
            Self::PendingMove => races::move_pending_namespace(&world, &users).await,
            Self::SlowPodStore => races::delay_pod_store(&world, &users).await,
            Self::LostPodsOnLoan => races::lose_pods_on_loan(&world, &users).await,
            Self::SlowCount { shrinks_loan } => {
                races::delay_count(&world, &users, shrinks_loan).await;
            }
            Self::CompetingResizes => races::compete_for_budget(&world, &users).await,
            Self::PodBursts => races::run_pod_bursts(&world, &users).await,
            Self::SlowBorrowing => races::delay_borrowing(&world, &users).await,
            Self::AlternatingPods => races::alternate_pods(&world, &users).await,
            Self::SlowFund => races::delay_fund(&world, &users).await,
            Self::SlowTenantFunding => races::delay_tenant_funding(&world, &users).await,
            Self::SlowUngate => races::delay_ungate(&world, &users).await,
            Self::LostPods => races::lose_pods(&world, &users).await,
            Self::SlowSettle => races::delay_settle(&world, &users).await,
        }
        world.sleep_up_to(5_000).await;
        world.end_faults();
    }

    async fn run_racing_changes(self, world: &World, users: &Users) {
        let disruptions = [(); 3].map(|()| world.pick(&Disruption::ALL));
        if self == Self::Mixed {
            for (namespace, tenant) in [("a", "red"), ("b", "blue"), ("c", "teal")] {
                users
                    .request_quota(namespace, tenant, world.sample_range(0..3))
                    .await;
            }
            if world.one_in(2) {
                users.lend_to_each_other().await;
            }
        }
        let pace = world.pick(&[300, 1_000, 4_000]);
        for _ in 0..world.sample_range(10..21) {
            let disruption = world.one_in(4).then(|| world.pick(&disruptions));
            let users = users.clone();
            world.time.spawn(EXTERNAL_PROCESS, async move {
                match (self, disruption) {
                    (Self::Tree, _) => users.act_in_tree().await,
                    (_, Some(disruption)) => users.disrupt(disruption).await,
                    (_, None) => users.act_on_loans().await,
                }
            });
            world.sleep_up_to(pace).await;
        }
    }

    async fn run_random_actions(self, world: &World, users: &Users) {
        let mut actions = vec![Action::Ask; 2];
        if users.is_elastic {
            actions.extend([Action::Pods; 3]);
        }
        actions.extend((0..4).map(|_| world.pick(&OPTIONAL_ACTIONS)).filter(|it| {
            self != Self::Sequential || ![Action::Wipe, Action::HandEdit].contains(it)
        }));
        let pace = world.pick(&[30, 300, 1_000, 4_000]);
        let (opening, turns) = if self == Self::ShortRace {
            (0, world.pick(&[2, 2, 3, 4]))
        } else {
            (2, world.sample_range(10..21))
        };
        for turn in 0..turns {
            let (users, action) = (
                users.clone(),
                if turn < opening {
                    Action::Ask
                } else {
                    world.pick(&actions)
                },
            );
            if self == Self::Sequential {
                users.act(action).await;
            } else {
                world
                    .time
                    .spawn(EXTERNAL_PROCESS, async move { users.act(action).await });
            }
            // Now and then, long enough for a hold to expire.
            if world.one_in(2) {
                world
                    .sleep_up_to(if world.one_in(10) { 60_000 } else { pace })
                    .await;
            }
        }
    }
}
