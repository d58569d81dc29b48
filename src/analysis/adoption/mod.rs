//! Brings running namespaces into a tenant, each with an ask that fits what it runs.

mod devices;
mod draft;
mod limits;
mod plan;
mod quota;
mod review;
mod survey;
mod workloads;

use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

use self::{draft::AskDraft, quota::is_device};
pub use self::{
    plan::AdoptionPlan,
    quota::{is_count, with_headroom},
    survey::NamespaceSurvey,
};
use super::{
    client::{
        ApiClient, DryRun, MAX_CONCURRENT_REQUESTS, WriteResponse, {self},
    },
    edit::with_resource_version,
    error::AnalysisError,
    limit_ask::LimitValues,
    object::{ApiKind, get_name, get_tenant, project_object},
    published_tenant::PublishedTenant,
};
use crate::{
    api::{annotation, label},
    environment::Namespace,
    grant::{Ask, TenantTerms},
    kubernetes::ResourceList,
    ledger::{Account, AccountId, ValidatedSpec},
    quantity::Quantity,
};

pub struct AdoptionOptions<'a> {
    pub tenant: &'a str,
    pub profile: Option<&'a str>,
    /// Whether to ask for none of what grows by itself.
    pub elastic: bool,
    /// The factor by which usage is raised.
    pub headroom: Quantity,
    /// Values for the LimitRange of each ask.
    pub limit_values: LimitValues,
    pub dry_run: DryRun,
}

/// What some plans need of the tenant's budget.
#[derive(Serialize)]
pub struct BudgetSummary {
    pub planned: ResourceList,
    pub allocated: ResourceList,
    /// The sum of those two.
    pub required: ResourceList,
    pub budget: ResourceList,
    /// `required`, for the keys in which it exceeds `budget`.
    pub exceeded: ResourceList,
}

/// The tenant that the namespaces join.
pub struct TargetTenant {
    pub terms: TenantTerms,
    /// The profile that they take, unless each keeps its own.
    pub profile: Option<SmolStr>,
    /// The same, as the judge takes it.
    pub account: Account,
    /// A dry run may come before the tenant, to learn what budget to give it.
    pub exists: bool,
    pub allocated: ResourceList,
}

async fn fetch_target(
    client: &ApiClient,
    options: &AdoptionOptions<'_>,
    on_warning: impl FnOnce(String),
) -> Result<TargetTenant, AnalysisError> {
    let name = options.tenant;
    let object = match client.get_object::<Value>(ApiKind::TENANT, name).await {
        Err(error) if error.is_not_found() && options.dry_run != DryRun::None => {
            on_warning(format!(
                "planning with the built-in defaults, since {error}"
            ));
            json!({"metadata": {"name": name}})
        }
        found => found?,
    };
    let tenant = PublishedTenant::from_object(&object)?;
    let terms = tenant
        .terms
        .clone()
        .map_err(|cause| AnalysisError::new(format!("tenant {name:?} is invalid: {cause}")))?;
    let profile = pick_profile(&terms, options)?;
    let account = Account::new(
        AccountId::Tenant(name.into()),
        Ok(ValidatedSpec::Tenant(terms.clone().into())),
    );
    Ok(TargetTenant {
        terms,
        profile,
        account,
        exists: object["metadata"]["uid"].is_string(),
        allocated: tenant.allocated(),
    })
}

fn pick_profile(
    terms: &TenantTerms,
    options: &AdoptionOptions<'_>,
) -> Result<Option<SmolStr>, AnalysisError> {
    let is_elastic = |profile: Option<&SmolStr>| {
        let ask = Ask {
            profile: profile.cloned(),
            ..Ask::default()
        };
        let resolved = terms
            .resolve(&ask)
            .map_err(|rejected| AnalysisError::new(rejected.problems))?;
        Ok::<_, AnalysisError>(resolved.grant.elastic.is_some())
    };
    let named = options.profile.map(SmolStr::from);
    if is_elastic(named.as_ref())? || !options.elastic {
        return Ok(named);
    }
    let tenant = options.tenant;
    let elastic = terms
        .profile_names()
        .filter(|name| matches!(is_elastic(Some(name)), Ok(true)));
    match (named, &elastic.cloned().collect::<Vec<_>>()[..]) {
        (_, []) => Err(AnalysisError::new(format!(
            "tenant {tenant:?} has nothing elastic: set `elastic: true` in its defaults or in a profile"
        ))),
        (None, [only]) => Ok(Some(only.clone())),
        (_, several) => Err(AnalysisError::new(format!(
            "--elastic needs an elastic --profile, and those of tenant {tenant:?} are: {}",
            several.join(", ")
        ))),
    }
}

pub struct Adoption<'a> {
    client: &'a ApiClient,
    options: AdoptionOptions<'a>,
    pub target: TargetTenant,
}

impl<'a> Adoption<'a> {
    /// Reads the tenant. A dry run accepts one that does not exist, and tells `on_warning`.
    pub async fn new(
        client: &'a ApiClient,
        options: AdoptionOptions<'a>,
        on_warning: impl FnOnce(String),
    ) -> Result<Self, AnalysisError> {
        let target = fetch_target(client, &options, on_warning).await?;
        Ok(Self {
            client,
            options,
            target,
        })
    }

    /// The result of [`Self::plan`] for each of `names`. All are planned before any is written, so
    /// that no write waits on a request that is not being polled.
    pub async fn plan_all(
        &self,
        names: &[String],
    ) -> Vec<Result<Option<(Value, AdoptionPlan)>, AnalysisError>> {
        let bar = self.client.start_progress("adopting", names.len());
        let plans = stream::iter(names)
            .map(|name| self.plan_namespace(name))
            .buffered(MAX_CONCURRENT_REQUESTS);
        plans.inspect(|_| bar.advance()).collect().await
    }

    /// Compares `cost`, the sum over some plans, with what the tenant has left.
    pub fn summarize_budget(&self, cost: &ResourceList) -> BudgetSummary {
        let TargetTenant {
            terms,
            exists,
            allocated,
            ..
        } = &self.target;
        let budget = terms.budget.clone();
        // A tenant that is yet to be created will have 0 of each of the cluster's accelerators,
        // unless it budgets them.
        let planned = cost.filter(|key, _| budget.contains(key) || (!exists && is_device(key)));
        let allocated = allocated.filter(|key, _| planned.contains(key));
        let required = planned.plus(&allocated);
        let exceeded = required.filter(|key, amount| amount > budget.amount(key));
        BudgetSummary {
            planned,
            allocated,
            required,
            budget,
            exceeded,
        }
    }

    /// `None` if the namespace is in the tenant already.
    async fn plan_namespace(
        &self,
        name: &str,
    ) -> Result<Option<(Value, AdoptionPlan)>, AnalysisError> {
        let namespace: Value = self.client.get_object(ApiKind::NAMESPACE, name).await?;
        match get_tenant(&namespace) {
            Ok(tenant) if tenant == self.options.tenant => return Ok(None),
            Ok(tenant) => {
                return Err(AnalysisError::new(format!(
                    "it belongs to tenant {tenant:?}"
                )));
            }
            Err(_) => {}
        }
        let stored: Namespace = project_object(&namespace)?;
        if let Some(bar) = plan::find_barrier(&stored, &self.target.account) {
            return Err(AnalysisError::new(bar));
        }
        let mut ask = stored.ask.clone();
        ask.profile = self.target.profile.clone().or(ask.profile);
        let survey = NamespaceSurvey::fetch(self.client, name).await?;
        let mut draft = AskDraft::new(&self.target.terms, &survey, ask, self.options.headroom)?;
        if self.options.elastic {
            draft.leave_to_growth()?;
        }
        Ok(Some((
            namespace,
            AdoptionPlan::new(
                draft,
                &self.options.limit_values,
                stored,
                &self.target.account,
            )?,
        )))
    }

    /// Labels and annotates `namespace` as `plan` says, unless it has changed since it was read.
    pub async fn write_plan(
        &self,
        mut namespace: Value,
        plan: &AdoptionPlan,
    ) -> Result<WriteResponse, AnalysisError> {
        let mut patch = json!({"metadata": {"labels": {label::TENANT: self.options.tenant}}});
        if let Some(profile) = &self.target.profile {
            patch["metadata"]["labels"][label::PROFILE] = json!(profile);
        }
        if let Some(quota) = &plan.ask.quota {
            patch["metadata"]["annotations"][annotation::QUOTA] = json!(quota);
        }
        if let Some(limit_range) = &plan.ask.limit_range {
            patch["metadata"]["annotations"][annotation::LIMIT_RANGE] = json!(limit_range);
        }
        // Whoever labelled it in the meantime must not be overruled.
        let patch = with_resource_version(patch, &namespace);

        let name = get_name(&namespace);
        let mut warnings = Vec::new();
        let is_dry = self.options.dry_run != DryRun::None;
        if self.options.dry_run != DryRun::Client && self.target.exists {
            match self
                .client
                .patch_object(
                    ApiKind::NAMESPACE,
                    name,
                    &patch,
                    &client::patch_params(is_dry),
                )
                .await
            {
                Ok(patched) if is_dry => warnings = patched.warnings,
                Ok(patched) => return Ok(patched),
                Err(error) if error.is_conflict() => {
                    return Err(AnalysisError::new(
                        "it changed after it was read; run this again",
                    ));
                }
                // Whoever may only read can still make a plan.
                Err(error)
                    if is_dry
                        && error.is_forbidden()
                        && error.to_string().contains("cannot patch resource") =>
                {
                    warnings.push(
                        "you may not patch it, so the plan lacks admission's verdict".to_owned(),
                    );
                }
                Err(error) => return Err(error.into()),
            }
        }
        // A plan may be copied into Git, so it has nothing of what admission adds.
        json_patch::merge(&mut namespace, &patch);
        Ok(WriteResponse {
            object: namespace,
            warnings,
        })
    }
}
