//! At quiescence, each account's status is true.

use allotment::{
    api::{EnvironmentGroup, State},
    ledger::{Account, AccountId},
};

use super::{
    InvariantChecker, Rule, Violation,
    accounts::AccountRecord,
    amounts::{
        Amounts, Bounds, KEY_INDEXES, add, from_cpus, or_zero, read_bounds, read_cpus, sum, to_cost,
    },
    ensure,
    namespaces::{NamespaceRecord, PortionRecord},
};

impl InvariantChecker {
    pub(super) fn check_pool_status(
        &self,
        id: &AccountId,
        pool: &AccountRecord,
    ) -> Result<(), Violation> {
        let (stored, claims) = (pool.stored.as_ref().unwrap(), &pool.claims);
        let (report, (capacity, node_count)) = (&stored.report, self.survey_pool(pool));
        let left = claims.subtract_from(capacity);
        let actual = (
            [&report.limit, &report.left].map(read_bounds),
            or_zero(read_bounds(&report.allocated)),
            read_cpus(&report.lent),
            report.nodes.counted as usize,
        );
        let expected = (
            [capacity, left],
            claims.total,
            claims.sum_lent_cpus(),
            node_count,
        );
        ensure!(
            actual == expected,
            TrueStatus,
            "{id} has capacity, left, allocated, lent, nodes {actual:?}, not {expected:?}"
        );
        check_conditions(stored, &["Ready", get_overdrawn_reason(left)])
    }

    pub(super) fn check_tenant_status(
        &self,
        id: &AccountId,
        tenant: &AccountRecord,
        ready_reason: &str,
        waiting: &[&str],
    ) -> Result<(), Violation> {
        let (stored, budget) = (tenant.stored.as_ref().unwrap(), tenant.get_limit());
        let (report, claims) = (&stored.report, &tenant.claims);
        let members = self.namespaces.values().filter(|it| it.is_in(id));
        let allocations = members.flat_map(NamespaceRecord::get_portions);
        let received = allocations.filter(|it| it.lender != *id);
        let received: i64 = received.map(PortionRecord::get_owed_cpus).sum();
        let lent_cpus = claims.sum_lent_cpus();
        let actual = [
            &report.extra,
            &report.borrowed,
            &report.lent,
            &report.received,
        ];
        let actual = actual.map(read_cpus);
        let expected = [
            claims.total_extra + lent_cpus + received,
            tenant.get_borrowed() + received,
            lent_cpus,
            received,
        ];
        ensure!(
            actual == expected,
            TrueStatus,
            "{id} has extra, borrowed, lent, received {actual:?}, not {expected:?}"
        );

        let is_below = |tenant| self.list_lineage(tenant).iter().any(|(it, _)| *it == id);
        let below = self.namespaces.values();
        let below = below.filter(|it| it.ask.tenant.as_ref().is_some_and(is_below));
        let used = sum(below.filter_map(|it| Some(to_cost(it.quota.as_ref()?.used))));
        let keep_budgeted = |all: Amounts| KEY_INDEXES.map(|key| budget[key].map(|_| all[key]));
        let actual = [&report.limit, &report.allocated, &report.left, &report.used];
        let actual = actual.map(read_bounds);
        let pending_cut = tenant.get_pending_cut();
        let left = keep_budgeted(add(or_zero(tenant.get_left()), pending_cut));
        let expected = [
            keep_budgeted(add(or_zero(budget), pending_cut)),
            keep_budgeted(add(claims.total, from_cpus(received))),
            left,
            keep_budgeted(used),
        ];
        ensure!(
            actual == expected,
            TrueStatus,
            "{id} has budget, allocated, left, used {actual:?}, not {expected:?}"
        );
        self.check_environment_lists(stored, waiting)?;
        let mut reasons = vec![ready_reason, get_overdrawn_reason(left)];
        reasons.extend(self.is_suspended(id).then_some("Suspended"));
        reasons.extend((pending_cut != [0; 3]).then_some("AboveBudget"));
        check_conditions(stored, &reasons)
    }

    fn check_environment_lists(&self, stored: &Account, waiting: &[&str]) -> Result<(), Violation> {
        let (id, report) = (&stored.id, &stored.report);
        let members = self.namespaces.values().filter(|it| it.is_in(id));
        let members: Vec<_> = members.map(|it| it.name.as_str()).collect();
        let count = report.environment_count as usize;
        ensure!(
            count == members.len(),
            TrueStatus,
            "{id} counts {count} environments, and has {members:?}"
        );

        let unready = report.unready.iter();
        let mut unready: Vec<_> = unready.map(|it| (it.name.as_str(), it.state)).collect();
        unready.sort_by_key(|(name, _)| *name);
        ensure!(
            waiting.iter().map(|it| (*it, State::Waiting)).eq(unready),
            TrueStatus,
            "{id} lists {:?} as unready, and {waiting:?} wait",
            report.unready
        );

        let mut listed: Vec<_> = EnvironmentGroup::parse_all(&report.environments)
            .flat_map(|group| group.names.into_iter().map(move |name| (name, group.state)))
            .filter(|(name, _)| members.contains(&name.as_str()))
            .collect();
        listed.sort();
        let expected = members.iter().map(|name| {
            let state = if waiting.contains(name) {
                State::Waiting
            } else {
                State::Configured
            };
            ((*name).to_owned(), Some(state))
        });
        ensure!(
            expected.eq(listed),
            TrueStatus,
            "{id} lists {:?}, and {waiting:?} wait",
            report.environments
        );
        Ok(())
    }
}

fn get_overdrawn_reason(left: Bounds) -> &'static str {
    if left.iter().flatten().any(|left| *left < 0) {
        "OverLimit"
    } else {
        "WithinLimit"
    }
}

fn check_conditions(stored: &Account, reasons: &[&str]) -> Result<(), Violation> {
    let (conditions, generation) = (&stored.report.conditions, stored.generation);
    let actual = conditions
        .iter()
        .map(|it| (it.reason.as_str(), it.observed_generation));
    ensure!(
        actual.eq(reasons.iter().map(|reason| (*reason, Some(generation)))),
        TrueStatus,
        "{} should be {reasons:?} at generation {generation}: {conditions:?}",
        stored.id
    );
    Ok(())
}
