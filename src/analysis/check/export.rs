//! The result of a check as a JSON document.

use serde_json::{Value, json};

use super::{CheckFinding, CheckResult, Severity};
use crate::kubernetes::ResourceList;

pub fn to_json(result: &CheckResult, passed: bool) -> Value {
    let left = |limit: &ResourceList, allocated: &ResourceList| {
        limit.minus(allocated).filter(|key, _| limit.contains(key))
    };
    let findings = result.findings.iter().map(
        |CheckFinding {
             at,
             severity,
             object,
             message,
         }| {
            json!({
                "file": at.file, "line": at.line, "severity": severity, "object": object,
                "message": message
            })
        },
    );
    let pools = result.pools.iter().map(|it| {
        json!({
            "name": it.name, "capacity": it.capacity, "allocated": it.allocated,
            "left": left(&it.capacity, &it.allocated)
        })
    });
    let tenants = result.tenants.iter().map(|it| {
        let left = left(&it.budget, &it.allocated);
        json!({
            "name": it.name, "pool": it.pool(), "parent": it.parent(), "budget": it.budget,
            "allocated": it.budget.minus(&left),
            "extra": it.extra, "borrowed": it.borrowed, "left": left.plus(&it.borrowed)
        })
    });
    let environments = result.environments.iter().map(|it| {
        json!({
            "name": it.name, "tenant": it.tenant, "state": it.state.to_state(), "quota": it.quota,
            "elastic": it.elastic, "extra": it.extra, "used": it.used
        })
    });
    let loans = result.loans.iter().filter_map(|it| {
        let terms = it.loan.terms()?;
        Some(json!({
            "name": it.loan.name(),
            "namespace": terms.namespace,
            "lender": terms.lender,
            "amounts": terms.amounts,
            "state": it.state
        }))
    });
    json!({
        "passed": passed,
        "errors": result.count_findings(Severity::Error),
        "warnings": result.count_findings(Severity::Warning),
        "findings": findings.collect::<Value>(),
        "pools": pools.collect::<Value>(),
        "tenants": tenants.collect::<Value>(),
        "environments": environments.collect::<Value>(),
        "loans": loans.collect::<Value>(),
    })
}
