//! A Loan once it is checked, and the loan as its lender sees it.
//!
//! No clock is read here. A loan has started or ended once its status says so, which the first
//! replica to see that time writes. So replicas whose clocks differ never undo each other's work.

use jiff::Timestamp;
use serde::Deserialize as _;
use serde_json::Value;
use smol_str::SmolStr;

use super::{AccountId, ChildId, Identity};
use crate::{
    api::LoanStatus,
    input::{Problems, Reader, UnknownFields, quoted},
    kubernetes::{ResourceList, is_label_name},
};

/// A loan's name is in its lender's ledger, and on its environment's quota.
const MAX_NAME: usize = 63;
/// The most keys in one loan. All of an environment's loans share one annotation.
const MAX_KEYS: usize = 16;
const MAX_REASON: usize = 500;

const FIELDS: [&str; 6] = ["namespace", "lender", "amounts", "start", "end", "reason"];

/// A checked Loan spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoanTerms {
    /// The environment that gets the extra.
    pub namespace: SmolStr,
    /// The account that is charged. Only a Loan that has not been admitted has none.
    pub lender: Option<AccountId>,
    /// Canonical, with both sides of each pair, and no zeros.
    pub amounts: ResourceList,
    /// When the quota rises, unless that is at once.
    pub start: Option<Timestamp>,
    /// When it drops.
    pub end: Timestamp,
    /// What it is for.
    pub reason: SmolStr,
}

/// A Loan.
#[derive(Clone, Debug, PartialEq)]
pub struct Loan {
    /// Which object it is, and which version.
    pub meta: Identity,
    /// `metadata.generation`
    pub generation: i64,
    /// Whether it is deleted, and only a finalizer keeps it.
    pub deleting: bool,
    /// Whether it has the label `allot.dev/ended`.
    pub has_ended_label: bool,
    /// The spec as written, with `status.pairedAmounts`.
    pub spec: Result<LoanTerms, Problems>,
    /// Its status.
    pub status: LoanStatus,
}

impl LoanTerms {
    /// Checks the spec of the Loan called `name`. Whether its times make sense depends on the
    /// request, and is for the judge to say.
    pub fn read(name: &str, spec: &Value, unknown: UnknownFields) -> Result<Self, Problems> {
        let mut reader = Reader::new(unknown);
        reader.within_length("metadata.name", name, MAX_NAME);
        reader.object("spec", spec, &FIELDS);
        let namespace = reader.required_text("spec.namespace", &spec["namespace"]);
        if let Some(name) = namespace.filter(|name| !is_label_name(name)) {
            let fault = format!("{} cannot be the name of a namespace", quoted(name));
            reader.report("spec.namespace", fault);
        }
        let lender = reader.lender(&spec["lender"]);
        let amounts = reader.lent_amounts(&spec["amounts"]);
        let start = reader.time("spec.start", &spec["start"]);
        if spec["end"].is_null() {
            reader.report(
                "spec.end",
                "is required: for quota that stays, raise the ask",
            );
        }
        let end = reader.time("spec.end", &spec["end"]);
        let reason = reader
            .text("spec.reason", &spec["reason"])
            .unwrap_or_default();
        reader.within_length("spec.reason", reason, MAX_REASON);
        reader.problems.or(Self {
            namespace: namespace.unwrap_or_default().into(),
            lender,
            amounts,
            start,
            end: end.unwrap_or_default(),
            reason: reason.into(),
        })
    }

    /// Whether its lender is a tenant that is known to be outside the subtree of `borrower`. Such a
    /// loan needs no consent of the borrower's, so it counts against none of the borrower's own asks
    /// and loans. `find_lineage` returns `None` for an unknown lender.
    pub fn is_foreign_to(
        &self,
        borrower: Option<&SmolStr>,
        find_lineage: impl FnOnce(&SmolStr) -> Option<super::Lineage>,
    ) -> bool {
        let Some(AccountId::Tenant(lender)) = &self.lender else {
            return false;
        };
        Some(lender) != borrower
            && find_lineage(lender).is_some_and(|lineage| {
                lineage.fault.is_none() && lineage.names().all(|name| Some(name) != borrower)
            })
    }

    /// Whether it runs at this time.
    pub fn runs_at(&self, time: Timestamp) -> bool {
        self.start.is_none_or(|start| start <= time) && time < self.end
    }
}

impl Reader {
    fn within_length(&mut self, field: &str, text: &str, most: usize) {
        let length = text.chars().count();
        if length > most {
            self.report(
                field,
                format!("has {length} characters, and the limit is {most}"),
            );
        }
    }

    fn lender(&mut self, value: &Value) -> Option<AccountId> {
        self.object("spec.lender", value, &["kind", "name"]);
        if !value.is_object() {
            return None;
        }
        let kinds = [
            ("Tenant", AccountId::Tenant as fn(SmolStr) -> AccountId),
            ("CapacityPool", AccountId::Pool),
        ];
        let word = self.required_text("spec.lender.kind", &value["kind"]);
        let kind = self.choice("spec.lender.kind", word, &kinds);
        let name = self.required_text("spec.lender.name", &value["name"])?;
        self.object_name("spec.lender.name", name);
        Some(kind?(name.into()))
    }

    fn lent_amounts(&mut self, value: &Value) -> ResourceList {
        const FIELD: &str = "spec.amounts";
        let known = self.problems.iter().len();
        let mut named = self.quota(FIELD, value);
        self.reject_namespace_count(FIELD, &mut named);
        if named.len() > MAX_KEYS {
            self.report(
                FIELD,
                format!("has {} keys, and the limit is {MAX_KEYS}", named.len()),
            );
        }
        let partners = named
            .iter()
            .filter_map(|(key, amount)| Some((key.partner()?, amount)));
        let paired = named.with_defaults(&partners.collect());
        for (limits, limit) in paired.iter().filter(|(key, _)| key.is_limit()) {
            let requests = limits.requests_key();
            let request = paired.amount(&requests);
            if request > limit {
                let [request, limit] = limits.readable_all([request, limit]);
                let fix = "lower the first or raise the second";
                self.report(
                    FIELD,
                    format!("{requests}={request} is above {limits}={limit}: {fix}"),
                );
            }
        }
        let amounts = paired.without_zeros();
        if amounts.is_empty() && self.problems.iter().len() == known {
            self.report(
                FIELD,
                "lends nothing: name an amount above 0, such as {limits.cpu: 4}",
            );
        }
        amounts
    }

    /// In whole seconds, as a status stores it.
    fn time(&mut self, field: &str, value: &Value) -> Option<Timestamp> {
        let text = self.text(field, value)?;
        let Ok(time) = text.parse::<Timestamp>() else {
            let fix = "write one with its zone, such as 2027-01-11T08:00:00Z";
            self.report(
                field,
                format!("{} is not an RFC 3339 time: {fix}", quoted(text)),
            );
            return None;
        };
        Timestamp::from_second(time.as_second()).ok()
    }
}

impl Loan {
    /// Reads a stored object's spec and status.
    pub fn read(meta: Identity, generation: i64, spec: &Value, status: &Value) -> Self {
        let mut spec = LoanTerms::read(&meta.name, spec, UnknownFields::Ignore);
        // A status that cannot be read is written again.
        let mut status = LoanStatus::deserialize(status).unwrap_or_default();
        if let Ok(terms) = &mut spec {
            let paired = ResourceList::from_amounts(&status.paired_amounts)
                .filter(|key, _| !terms.amounts.contains(key));
            terms.amounts = terms.amounts.with_defaults(&paired);
            status.paired_amounts = paired.to_amounts();
        }
        Self {
            spec,
            status,
            meta,
            generation,
            deleting: false,
            has_ended_label: false,
        }
    }

    /// Its name.
    pub fn name(&self) -> &SmolStr {
        &self.meta.name
    }

    /// Its terms, if they are valid.
    pub fn terms(&self) -> Option<&LoanTerms> {
        self.spec.as_ref().ok()
    }

    /// Its lender, and the loan as that knows it.
    pub fn edge(&self) -> Option<(&AccountId, ChildId)> {
        let terms = self.terms()?;
        Some((
            terms.lender.as_ref()?,
            ChildId::loan(&terms.namespace, self.name()),
        ))
    }

    /// Whether its status says that its start has come.
    pub fn has_started(&self) -> bool {
        let (Some(terms), Some(reached)) = (self.terms(), &self.status.start_time) else {
            return false;
        };
        terms.start.is_none_or(|start| start <= reached.0)
    }

    /// Whether its status says that its end has come.
    pub fn has_ended(&self) -> bool {
        let (Some(terms), Some(reached)) = (self.terms(), &self.status.end_time) else {
            return false;
        };
        terms.end <= reached.0
    }

    /// Its terms, unless it has ended or is deleted.
    pub fn open_terms(&self) -> Option<&LoanTerms> {
        if self.deleting || self.has_ended() {
            return None;
        }
        self.terms()
    }

    /// The same, also by a clock, for those who do not wait for its status.
    pub fn open_terms_at(&self, now: Timestamp) -> Option<&LoanTerms> {
        self.open_terms().filter(|terms| now < terms.end)
    }
}
