//! What `allot adopt` prints: each namespace's outcome and, for a dry run, the plan and the budget
//! that it needs.

use super::Args;
use crate::{
    analysis::{
        adoption::{Adoption, AdoptionPlan, BudgetSummary, TargetTenant},
        client::{DryRun, WriteResponse},
        object::ApiKind,
        text::escape_invisible,
    },
    api::ShortagePolicy,
    cli::{
        error::CommandError,
        output::{
            Format, {self},
        },
        table::{Table, cell},
    },
    environment::cost,
    kubernetes::ResourceList,
};

pub struct AdoptionReport<'a> {
    args: &'a Args,
    asks: Table,
    /// What all the plans cost, stored or not.
    needed: ResourceList,
    printed: usize,
    failed: bool,
}

impl<'a> AdoptionReport<'a> {
    pub fn new(args: &'a Args) -> Self {
        let asks = Table::new(&["NAMESPACE", "RESOURCE", "ASK", "FROM"]);
        Self {
            args,
            asks,
            needed: ResourceList::default(),
            printed: 0,
            failed: false,
        }
    }

    /// Says all that there is to say of a plan, and returns whether to carry it out.
    pub fn print_plan(&mut self, name: &str, plan: &AdoptionPlan) -> bool {
        let object = ApiKind::NAMESPACE.format_name(name);
        output::print_warnings(&object, &plan.warnings);
        self.needed.add(&cost(&plan.granted));
        for row in &plan.rows {
            self.asks.row([
                cell(name),
                cell(&row.key),
                cell(&row.amount),
                cell(&row.basis),
            ]);
        }
        if plan.rows.is_empty() {
            self.asks.row([
                cell(name),
                cell("-"),
                cell("-"),
                cell("it gets the tenant's defaults"),
            ]);
        }

        let goes_ahead = plan.may_proceed(self.args.force);
        for risk in &plan.risks {
            if self.args.force {
                output::warn(format_args!("{object}: with --force: {risk}"));
            } else {
                self.print_error(name, risk);
            }
        }
        for refusal in &plan.refusals {
            self.print_error(name, refusal);
        }
        if !plan.refusals.is_empty() {
            output::note(format_args!(
                "{object} is left alone. No ask would be admitted, so --force does not help."
            ));
        } else if !goes_ahead {
            output::note(format_args!(
                "{object} is left alone. --force adopts it all the same."
            ));
        }
        goes_ahead
    }

    pub fn print_adopted(
        &mut self,
        name: &str,
        plan: &AdoptionPlan,
        written: &WriteResponse,
    ) -> Result<(), CommandError> {
        let object = ApiKind::NAMESPACE.format_name(name);
        output::print_warnings(&object, &written.warnings);
        match self.args.output {
            Some(Format::Name) => output::print(object + "\n"),
            Some(format) => {
                self.printed += 1;
                output::print_object(Some(format), &written.object, self.printed == 1)
            }
            None if self.args.dry_run != DryRun::None => Ok(()),
            None if plan.rows.is_empty() => output::print(format_args!("{object} adopted\n")),
            None => {
                let values: Vec<_> = plan
                    .rows
                    .iter()
                    .map(|row| format!("{}={}", row.key, row.amount))
                    .collect();
                output::print(format_args!(
                    "{object} adopted with {}\n",
                    escape_invisible(values.join(","))
                ))
            }
        }
    }

    pub fn print_error(&mut self, name: &str, why: impl std::fmt::Display) {
        output::error(format_args!(
            "{}: {why}",
            ApiKind::NAMESPACE.format_name(name)
        ));
        self.failed = true;
    }

    pub fn finish(mut self, adoption: &Adoption<'_>) -> Result<(), CommandError> {
        let TargetTenant { terms, exists, .. } = &adoption.target;
        let BudgetSummary {
            planned,
            allocated,
            required,
            budget,
            exceeded: short,
        } = adoption.summarize_budget(&self.needed);
        let is_plan = self.args.dry_run != DryRun::None;
        if is_plan && self.args.output.is_none() && !self.asks.is_empty() {
            let mut table =
                Table::new(&["RESOURCE", "PLAN", "ALLOCATED", "BUDGET NEEDED", "BUDGET"]);
            for (key, amount) in planned.iter() {
                let amounts = [
                    amount,
                    allocated.amount(key),
                    required.amount(key),
                    budget.amount(key),
                ];
                table.row([cell(key)].into_iter().chain(amounts.map(cell)));
            }
            output::print(format_args!("{}\n{table}", self.asks))?;
        }

        let tenant = &self.args.tenant;
        if !short.is_empty() && !exists {
            output::warn(format_args!(
                "create tenant {tenant:?} with a budget of at least {short}"
            ));
        } else if !short.is_empty() {
            output::warn(format_args!(
                "the budget is too small for this: allot set tenant {tenant} {short} --overwrite"
            ));
            // Admission judges each dry run by itself, so only the sum shows that the real run
            // would fail.
            self.failed |= is_plan && terms.shortage_policy == ShortagePolicy::Refuse;
        }
        if self.failed {
            Err(CommandError::Reported)
        } else {
            Ok(())
        }
    }
}
