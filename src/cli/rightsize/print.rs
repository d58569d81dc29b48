//! A proposal for a terminal.

use std::fmt;

use crate::{
    analysis::{
        object::ApiKind,
        rightsizing::proposal::{Cut, NoteReason, Proposal},
        text::{escape_invisible, format_amount, get_display_order},
    },
    cli::{
        output::BOLD,
        table::{Table, cell},
    },
    kubernetes::ResourceList,
    quantity::Quantity,
};

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.cuts.is_empty() {
            writeln!(f, "Nothing to cut.")?;
        } else {
            self.write_cuts(f)?;
        }
        for notes in self.notes.chunk_by(|a, b| a.reason == b.reason) {
            writeln!(f, "\n{BOLD}{}{BOLD:#}", heading(notes[0].reason))?;
            for note in notes {
                let (kind, name) = (note.kind.display_name(), &note.name);
                writeln!(
                    f,
                    "  {}",
                    escape_invisible(format_args!("{kind} {name}: {}", note.message))
                )?;
            }
        }
        if !self.cuts.is_empty() {
            writeln!(f, "\n{BOLD}The commands, which --apply runs:{BOLD:#}")?;
        }
        for cut in &self.cuts {
            writeln!(f, "  {}", escape_invisible(&cut.command))?;
        }
        Ok(())
    }
}

impl Proposal {
    fn write_cuts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (kind, name, amount) in [
            (ApiKind::NAMESPACE, "ENVIRONMENT", "GRANT"),
            (ApiKind::TENANT, "TENANT", "BUDGET"),
        ] {
            let mut table = Table::new(&[
                name, "RESOURCE", amount, "PEAK", "PROPOSED", "FREED", "TO COVER",
            ]);
            for cut in self.cuts.iter().filter(|cut| cut.kind == kind) {
                add_rows(&mut table, cut);
            }
            if !table.is_empty() {
                writeln!(f, "{table}")?;
            }
        }
        let of_asks = self.freed(|cut| cut.kind == ApiKind::NAMESPACE);
        if !of_asks.is_empty() {
            writeln!(f, "The asks free {of_asks}.")?;
        }
        let of_roots = self.freed(|cut| cut.freed_in.is_none());
        if !of_roots.is_empty() {
            writeln!(f, "The pools get back {of_roots}.")?;
        }
        Ok(())
    }

    /// The sum of what some of the cuts free, for the eye.
    fn freed(&self, counts: impl Fn(&Cut) -> bool) -> String {
        let mut sum = ResourceList::default();
        for cut in self.cuts.iter().filter(|cut| counts(cut)) {
            sum.add(&cut.freed);
        }
        let mut amounts: Vec<_> = sum.iter().collect();
        amounts.sort_by_key(|(key, _)| get_display_order(key));
        let parts: Vec<_> = amounts
            .into_iter()
            .map(|(key, amount)| format!("{} {key}", format_amount(key, amount)))
            .collect();
        escape_invisible(parts.join(", "))
    }
}

fn add_rows(table: &mut Table, cut: &Cut) {
    for change in &cut.changes {
        let key = &change.resource;
        let amount =
            |it: Option<Quantity>| cell(it.map_or("-".to_owned(), |it| format_amount(key, it)));
        table.row([
            cell(&cut.name),
            cell(key),
            amount(Some(change.now)),
            amount(change.peak),
            amount(Some(change.proposed)),
            amount(cut.freed.get(key)),
            cell(change.basis),
        ]);
    }
}

fn heading(reason: NoteReason) -> &'static str {
    match reason {
        NoteReason::Unreadable => "Not judged, since it could not be read:",
        NoteReason::Blocked => "Never cut, since it needs more than it has used:",
        NoteReason::NotSettled => "Not judged in its present state:",
        NoteReason::ShortHistory => "Too little history to judge; a shorter --window may do:",
        NoteReason::Tight => "Less headroom than asked for; no ask is raised:",
        NoteReason::BetterElastic => "Better with `elastic: true` in its profile, and a low grant:",
    }
}
