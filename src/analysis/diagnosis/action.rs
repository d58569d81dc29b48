//! The steps of a remedy. Each is displayed as the shell command that takes it.

use std::fmt;

use serde_json::json;

use crate::{
    analysis::{edit::unblock::UnblockRequest, object::ApiKind, text::format_arguments},
    api::annotation,
    input::shell_word,
    kubernetes::ResourceList,
};

pub enum RemedyAction {
    /// Raises `spec.hard` of a ResourceQuota that Allotment does not manage.
    RaiseQuota {
        namespace: String,
        name: String,
        hard: ResourceList,
    },
    SetBudget {
        tenant: String,
        budget: ResourceList,
    },
    Resume {
        tenant: String,
    },
    /// Removes the override annotation from the managed quota or LimitRange.
    RemoveOverride {
        kind: ApiKind,
        namespace: String,
        name: String,
    },
    /// Raises the ask, and wakes the controllers that were refused.
    Unblock {
        namespace: String,
        request: UnblockRequest,
    },
}

impl RemedyAction {
    /// One command line that takes all of `actions` in order; `None` if there are none.
    pub fn format_command(actions: &[Self]) -> Option<String> {
        let commands: Vec<_> = actions.iter().map(Self::to_string).collect();
        (!commands.is_empty()).then(|| commands.join(" && "))
    }
}

impl fmt::Display for RemedyAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RaiseQuota {
                namespace,
                name,
                hard,
            } => write!(
                f,
                "kubectl patch quota {} --namespace {} --type merge --patch {}",
                shell_word(name),
                shell_word(namespace),
                shell_word(&json!({"spec": {"hard": hard}}).to_string())
            ),
            Self::SetBudget { tenant, budget } => write!(
                f,
                "allot set tenant {} {} --overwrite",
                shell_word(tenant),
                format_arguments(budget)
            ),
            Self::Resume { tenant } => write!(f, "allot resume {}", shell_word(tenant)),
            Self::RemoveOverride {
                kind,
                namespace,
                name,
            } => write!(
                f,
                "kubectl annotate {} {} --namespace {} {}-",
                if *kind == ApiKind::QUOTA {
                    "quota"
                } else {
                    "limitrange"
                },
                shell_word(name),
                shell_word(namespace),
                annotation::OVERRIDE
            ),
            Self::Unblock { namespace, request } => {
                write!(f, "allot unblock {}", shell_word(namespace))?;
                if !request.quota.is_empty() {
                    write!(f, " {}", format_arguments(&request.quota))?;
                }
                let mut limits = request.limits.iter();
                limits.try_for_each(|(key, amount)| {
                    write!(f, " {}", shell_word(&format!("{key}={amount}")))
                })
            }
        }
    }
}
