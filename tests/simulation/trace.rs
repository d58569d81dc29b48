//! An object on one line of a trace, with only the resources that schedules use.

use std::fmt::{
    Display, {self},
};

use allotment::{
    environment::Pending,
    kubernetes::ResourceList,
    ledger::{Account, AccountId, Ledger, Stamp, Supply},
    snapshot::{Id, Object},
};

use crate::checker::KEYS;

/// An object, or its absence.
pub struct TraceEntry<'a>(pub &'a Id, pub Option<&'a Object>);

impl Display for TraceEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(
            Id {
                kind,
                namespace,
                name,
            },
            object,
        ) = self;
        write!(
            f,
            "{} {}",
            kind.as_str(),
            if namespace.is_empty() {
                name
            } else {
                namespace
            }
        )?;
        let Some(object) = object else {
            return f.write_str(": none");
        };
        write!(f, " v{}:", object.version())?;
        match object {
            Object::Account(account) => funds(f, account).and_then(|()| claims(f, account)),
            Object::Namespace(it) => {
                let grant = it.grant.as_ref().map(|grant| list(&grant.quota));
                write!(
                    f,
                    " tenant {}, grant {}",
                    or_none(it.tenant.as_ref()),
                    or_none(grant)
                )?;
                write!(f, ", pending {}", or_none(it.pending.map(Pending::as_str)))?;
                if let Some(elastic) = it.elastic() {
                    write!(f, ", elastic to {}", list(&elastic.max))?;
                }
                f.write_str(if it.deleting { ", being deleted" } else { "" })
            }
            Object::Quota(it) => {
                write!(
                    f,
                    " hard {}, enforced {}, used {}",
                    list(&it.hard),
                    list(&it.enforced),
                    list(&it.used)
                )?;
                write!(
                    f,
                    ", payer {} {}",
                    or_none(it.meta.payer.as_ref()),
                    or_none(it.stamp.map(stamp))
                )?;
                for allocation in it.loans.iter() {
                    let (lent, overdue) = (list(&allocation.lent), list(&allocation.overdue));
                    write!(
                        f,
                        ", {} from {} {lent} overdue {overdue}",
                        allocation.loan,
                        allocation.lender.name()
                    )?;
                }
                if let Some(by) = &it.suspended_by {
                    write!(f, ", suspended by {by}")?;
                }
                f.write_str(if it.meta.overridden.is_some() {
                    ", overridden"
                } else {
                    ""
                })
            }
            Object::Loan(it) => {
                let (terms, reason) = (
                    it.terms().unwrap(),
                    it.status.conditions.first().map(|it| &it.reason),
                );
                let lender = or_none(terms.lender.as_ref().map(AccountId::name));
                write!(
                    f,
                    " {} from {lender} to {} until {}, {:?} {}",
                    list(&terms.amounts),
                    terms.namespace,
                    terms.end,
                    it.status.state,
                    or_none(reason)
                )
            }
            Object::Limits(it) => write!(f, " payer {}", or_none(it.meta.payer.as_ref())),
            Object::Node(_)
            | Object::DeviceClass(_)
            | Object::ResourceSlice(_)
            | Object::Rbac(_) => f.write_str(" present"),
        }
    }
}

fn funds(f: &mut fmt::Formatter<'_>, account: &Account) -> fmt::Result {
    if let Some(terms) = account.tenant_terms() {
        write!(
            f,
            " budget {} in {}, {:?},",
            list(&terms.budget),
            account.desired_sources()[0].account.name(),
            terms.shortage_policy
        )?;
        if !terms.max.is_empty() {
            write!(f, " max {},", list(&terms.max))?;
        }
    }
    match &account.stored.supply {
        Supply::Nodes(capacity) => write!(f, " capacity {},", list(&capacity.amounts))?,
        Supply::Funded(funds) => {
            for source in &funds.sources {
                write!(
                    f,
                    " funded {} by {}",
                    list(&source.amounts),
                    source.account.name()
                )?;
            }
            write!(f, " {},", stamp(funds.stamp))?;
        }
    }
    Ok(())
}

fn claims(f: &mut fmt::Formatter<'_>, account: &Account) -> fmt::Result {
    f.write_str(if account.ledger().is_some() {
        " claims"
    } else {
        " not counted"
    })?;
    for (child, claim) in account.stored.ledger.iter().flat_map(Ledger::claims) {
        write!(f, " {child}={}{}", list(&claim.amounts), stamp(claim.stamp))?;
        if !claim.extra.is_empty() {
            write!(f, " with extra {}", list(&claim.extra))?;
        }
        if let Some(hold) = &claim.hold {
            write!(f, " holding {}", list(&hold.amounts))?;
        }
    }
    Ok(())
}

/// As `[CPUs load-balancers namespaces]`.
fn list(amounts: &ResourceList) -> String {
    let amounts = KEYS.each_ref().map(|key| {
        amounts
            .get(key)
            .map_or_else(|| "-".into(), |it| it.to_string())
    });
    format!("[{}]", amounts.join(" "))
}

fn stamp(stamp: Stamp) -> String {
    format!("#{:03x}", stamp.serial % 0x1000)
}

fn or_none(value: Option<impl Display>) -> String {
    value.map_or_else(|| "none".into(), |value| value.to_string())
}
