//! A draft of an ask, each of whose values knows where it came from.

use std::{collections::BTreeMap, fmt};

use smol_str::SmolStr;

use super::survey::NamespaceSurvey;
use crate::{
    analysis::{
        edit::change::{self, AmountChange, AskText},
        error::AnalysisError,
        limit_ask::{self, LimitKey, LimitValues},
    },
    grant::{Ask, Resolved, TenantTerms, ask::parse_quota},
    kubernetes::ResourceName,
    quantity::Quantity,
};

/// Where a value comes from.
#[derive(Clone, PartialEq)]
pub enum ValueSource {
    Annotation,
    Flag,
    /// A built-in default that `--force` accepts.
    Force,
    Quota(SmolStr),
    LimitRange(SmolStr),
    /// What the namespace runs, in words.
    Measured(String),
    /// It is there only to be in order with the value of this key.
    Beside(String),
}

impl ValueSource {
    /// Whether a person wrote the amount.
    pub fn is_chosen(&self) -> bool {
        !matches!(self, Self::Measured(_) | Self::Beside(_))
    }
}

impl fmt::Display for ValueSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation => f.write_str("its annotation"),
            Self::Flag => f.write_str("--limit-range"),
            Self::Force => f.write_str("--force"),
            Self::Quota(name) => write!(f, "ResourceQuota {name}"),
            Self::LimitRange(name) => write!(f, "LimitRange {name}"),
            Self::Measured(words) => f.write_str(words),
            Self::Beside(key) => write!(f, "to go with {key}"),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct SourcedAmount {
    pub amount: Quantity,
    pub basis: ValueSource,
}

#[derive(Clone)]
pub struct AskDraft<'a> {
    pub terms: &'a TenantTerms,
    pub survey: &'a NamespaceSurvey,
    /// The factor by which usage is raised.
    pub headroom: Quantity,
    /// The profile and the annotations as they were found.
    pub found: Ask,
    pub quota: BTreeMap<ResourceName, SourcedAmount>,
    pub limits: BTreeMap<LimitKey, SourcedAmount>,
    /// Whether it asks for no LimitRange at all.
    pub no_limit_range: bool,
    /// The keys that it does not ask for, since the quota grows by itself.
    pub growing: Vec<ResourceName>,
}

impl<'a> AskDraft<'a> {
    /// Starts from the annotations that the namespace has.
    pub fn new(
        terms: &'a TenantTerms,
        survey: &'a NamespaceSurvey,
        found: Ask,
        headroom: Quantity,
    ) -> Result<Self, AnalysisError> {
        let written = |amount| SourcedAmount {
            amount,
            basis: ValueSource::Annotation,
        };
        let quota =
            parse_quota(found.quota.as_deref().unwrap_or_default()).map_err(AnalysisError::new)?;
        let limit_range = found.limit_range.as_deref().unwrap_or_default();
        Ok(Self {
            quota: quota
                .iter()
                .map(|(key, amount)| (key.clone(), written(amount)))
                .collect(),
            limits: limit_ask::parse_annotation(limit_range)?
                .into_iter()
                .map(|(key, amount)| (key, written(amount)))
                .collect(),
            no_limit_range: limit_ask::is_none(limit_range),
            growing: Vec::new(),
            terms,
            survey,
            headroom,
            found,
        })
    }

    /// Asks for no more of the keys that are elastic than the annotation does.
    pub fn leave_to_growth(&mut self) -> Result<(), AnalysisError> {
        let Some(elastic) = self.resolve()?.grant.elastic else {
            return Err(AnalysisError::new(
                "its profile is not elastic: pick one that is with --profile",
            ));
        };
        // A limit in the ask would set the request of its pair too.
        let partners = elastic.keys.iter().filter_map(ResourceName::partner);
        self.growing = elastic.keys.iter().cloned().chain(partners).collect();
        Ok(())
    }

    pub fn limit_values(&self) -> LimitValues {
        self.limits
            .iter()
            .map(|(key, value)| (key.clone(), value.amount))
            .collect()
    }

    /// The ask as it would be written. What has not changed keeps its spelling.
    pub fn ask(&self) -> Result<Ask, AnalysisError> {
        let text = AskText::parse(self.found.quota.as_deref().unwrap_or_default())
            .map_err(AnalysisError::new)?;
        let changes: Vec<_> = self
            .quota
            .iter()
            .map(|(key, value)| AmountChange::set(key, value.amount))
            .collect();
        let edits = change::plan_edits(&changes, &text.pairs(), true)?;

        let limit_range = if self.no_limit_range {
            Some(limit_ask::NONE.into())
        } else if self
            .limits
            .values()
            .all(|value| value.basis == ValueSource::Annotation)
        {
            self.found.limit_range.clone()
        } else {
            limit_ask::format_annotation(&self.limit_values())?.map(Into::into)
        };
        Ok(Ask {
            profile: self.found.profile.clone(),
            quota: text.edit(&edits).map(Into::into),
            limit_range,
        })
    }

    /// The grant that it comes to.
    pub fn resolve(&self) -> Result<Resolved, AnalysisError> {
        self.terms
            .resolve(&self.ask()?)
            .map_err(|rejected| AnalysisError::new(rejected.problems))
    }
}
