//! Moves quota between two environments of one tenant, or budget between two tenants
//! of one parent or pool.
//!
//! Kubernetes cannot write two objects at once, so this lowers one and then raises the other,
//! in the order that a full tenant allows. If the second step fails the first is undone, and every
//! ending says where both stand.

mod checks;
mod siblings;
mod step;

use serde_json::Value;

use super::{
    client::{self, ApiClient},
    error::AnalysisError,
    object::{ApiKind, get_tenant},
    published_tenant::PublishedTenant,
    retry::retry_on_conflict,
};
use crate::kubernetes::ResourceList;

pub use self::step::TransferStep;

/// What happens during [`Transfer::execute`], in order.
pub enum TransferEvent<'a> {
    /// Admission's warnings about the write of a step.
    Warnings(&'a TransferStep, &'a [String]),
    Stored(&'a TransferStep),
    /// Both steps are stored, with these results.
    Completed([&'a Value; 2]),
    /// This step has put back what the first one took.
    Undone(&'a TransferStep),
    /// A write failed. The final error says where both objects stand.
    Failed(String),
}

pub struct Transfer<'a> {
    client: &'a ApiClient,
    /// Namespaces or Tenants.
    pub kind: ApiKind,
    pub from: String,
    pub to: String,
    amounts: &'a ResourceList,
    on_event: &'a (dyn Fn(TransferEvent<'_>) + Sync),
}

/// The two steps of a move.
pub struct TransferPlan {
    /// The tenant that both objects draw on; `None` for two tenants that draw on a pool.
    pub tenant: Option<String>,
    pub take: TransferStep,
    pub give: TransferStep,
}

/// Why a step did not succeed.
enum StepError {
    /// Nothing was stored.
    Refused(AnalysisError),
    /// The write got no verdict, and it may have been stored or may yet be.
    Unknown(AnalysisError),
}

impl<E: Into<AnalysisError>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl<'a> Transfer<'a> {
    /// `from` and `to` are each `NAME`, `namespace/NAME` or `tenant/NAME`.
    pub async fn new(
        client: &'a ApiClient,
        [from, to]: [&str; 2],
        amounts: &'a ResourceList,
        on_event: &'a (dyn Fn(TransferEvent<'_>) + Sync),
    ) -> Result<Self, AnalysisError> {
        let (kind, [from, to]) = siblings::resolve_names(client, from, to).await?;
        check_distinct(&from, &to)?;
        Ok(Self {
            client,
            kind,
            from,
            to,
            amounts,
            on_event,
        })
    }

    /// Reads both objects, and computes their patches.
    pub async fn plan(&self) -> Result<TransferPlan, AnalysisError> {
        let (giver, receiver) = (
            self.fetch_object(&self.from).await?,
            self.fetch_object(&self.to).await?,
        );
        Ok(TransferPlan {
            tenant: self.find_common_tenant(&giver, &receiver)?,
            take: TransferStep::plan(self.kind, giver, &self.negate_amounts())?,
            give: TransferStep::plan(self.kind, receiver, self.amounts)?,
        })
    }

    /// Fails if reads and dry runs show that `plan` would not succeed.
    pub async fn validate(&self, plan: &TransferPlan) -> Result<(), AnalysisError> {
        let TransferPlan { tenant, take, give } = plan;
        let result = match (self.kind, tenant) {
            (ApiKind::NAMESPACE, Some(tenant)) => self.check_environments(tenant, take, give).await,
            _ => {
                siblings::check_tenants(self.client, tenant.as_deref(), [take, give], self.amounts)
                    .await
            }
        };
        result.map_err(|cause| nothing_moved(&cause))
    }

    /// The tenant that both draw on. Two tenants may have a pool in its place.
    fn find_common_tenant(
        &self,
        giver: &Value,
        receiver: &Value,
    ) -> Result<Option<String>, AnalysisError> {
        if self.kind == ApiKind::TENANT {
            return siblings::common_parent(giver, receiver, self.amounts);
        }
        let Self { from, to, .. } = self;
        let (tenant, other) = (get_tenant(giver)?, get_tenant(receiver)?);
        if tenant != other {
            return Err(AnalysisError::new(format!(
                "{from} belongs to tenant {tenant:?} and {to} to {other:?}: quota moves only \
                 within one tenant. To move budget, write --from tenant/{tenant} --to tenant/{other}"
            )));
        }
        Ok(Some(tenant.to_owned()))
    }

    fn negate_amounts(&self) -> ResourceList {
        ResourceList::default().minus(self.amounts)
    }

    async fn check_environments(
        &self,
        tenant: &str,
        take: &TransferStep,
        give: &TransferStep,
    ) -> Result<(), AnalysisError> {
        checks::check_not_overridden(self.client, take).await?;
        checks::check_not_overridden(self.client, give).await?;
        if let Some(account) = PublishedTenant::fetch(self.client, tenant).await? {
            for step in [take, give] {
                let name = step.name();
                if checks::is_waiting(&account, &step.before)? {
                    return Err(AnalysisError::new(format!(
                        "{name} does not have its grant yet: `allot status -n {name}` says why"
                    )));
                }
            }
            checks::check_within_budget(&account, self.amounts)?;
            checks::check_no_earlier_waiter(self.client, &account, &take.before, self.amounts)
                .await?;
        }
        checks::confirm_idle(self.client, take).await?;
        checks::check_receiver(self.client, give).await
    }

    /// Takes both steps.
    pub async fn execute(&self, plan: TransferPlan) -> Result<(), AnalysisError> {
        let TransferPlan { tenant, take, give } = plan;
        let Self { from, to, .. } = self;
        let (taken, giver) = match self.commit_step(take, &self.negate_amounts()).await {
            Ok(done) => done,
            Err(StepError::Refused(cause)) => return Err(nothing_moved(&cause)),
            Err(StepError::Unknown(cause)) => {
                return Err(AnalysisError::new(format!(
                    "{from} may or may not have been lowered, and {to} is unchanged: {cause}"
                )));
            }
        };
        (self.on_event)(TransferEvent::Stored(&taken));
        let (raised, receiver) = match self.commit_step(give, self.amounts).await {
            Ok(done) => done,
            Err(error) => return Err(self.roll_back(&taken, error).await),
        };
        (self.on_event)(TransferEvent::Stored(&raised));
        (self.on_event)(TransferEvent::Completed([&giver, &receiver]));
        let (ApiKind::NAMESPACE, Some(tenant)) = (self.kind, &tenant) else {
            return siblings::wait_until_funded(self.client, to).await;
        };
        // Under `shortagePolicy: Wait`, a raise is admitted even if someone took the room in
        // between.
        match PublishedTenant::fetch(self.client, tenant).await {
            Ok(Some(account)) if checks::is_crowded_out(&account, &giver, &receiver)? => {
                Err(AnalysisError::new(format!(
                    "both asks are changed, but {to} waits for room: `allot status -n {to}` \
                     says why"
                )))
            }
            _ => Ok(()),
        }
    }

    async fn fetch_object(&self, name: &str) -> Result<Value, client::ApiError> {
        self.client.get_object(self.kind, name).await
    }

    /// Stores a step. If someone else changed the object first, `shift` is applied to what they
    /// left.
    async fn commit_step(
        &self,
        step: TransferStep,
        shift: &ResourceList,
    ) -> Result<(TransferStep, Value), StepError> {
        let name = step.name().to_owned();
        let is_lowering = shift.iter().any(|(_, amount)| amount.is_negative());
        let mut first_attempt = Some(step);
        retry_on_conflict(&name, async || {
            // The first attempt was checked before the move began, and admission checks a budget.
            let is_checked =
                first_attempt.is_some() || !is_lowering || self.kind == ApiKind::TENANT;
            let step = match first_attempt.take() {
                Some(step) => step,
                None => TransferStep::plan(self.kind, self.fetch_object(&name).await?, shift)?,
            };
            if !is_checked && !checks::confirm_idle(self.client, &step).await? {
                return Ok(None);
            }
            Ok(self.write_step(&step).await?.map(|stored| (step, stored)))
        })
        .await
    }

    /// The stored object, or `None` if it had changed since it was read.
    async fn write_step(&self, step: &TransferStep) -> Result<Option<Value>, StepError> {
        match step.send(self.client, false).await {
            Ok(patched) => {
                (self.on_event)(TransferEvent::Warnings(step, &patched.warnings));
                Ok(Some(patched.object))
            }
            Err(error) if error.is_conflict() => Ok(None),
            Err(error) if error.is_refusal() => Err(error.into()),
            Err(error) => match self.fetch_object(step.name()).await {
                Ok(stored) if step.is_stored_in(&stored) => Ok(Some(stored)),
                _ => Err(StepError::Unknown(error.into())),
            },
        }
    }

    /// Undoes the first step after the second failed, and says where things stand.
    async fn roll_back(&self, taken: &TransferStep, error: StepError) -> AnalysisError {
        let Self { from, to, .. } = self;
        let receiver = match error {
            StepError::Refused(cause) => {
                (self.on_event)(TransferEvent::Failed(format!(
                    "{to} could not be raised: {cause}"
                )));
                format!("{to} is unchanged")
            }
            StepError::Unknown(cause) => {
                (self.on_event)(TransferEvent::Failed(format!(
                    "raising {to} got no verdict: {cause}"
                )));
                let flag = if self.kind == ApiKind::TENANT {
                    ""
                } else {
                    "-n "
                };
                format!("{to} may have been raised all the same (see `allot status {flag}{to}`)")
            }
        };
        let (state, cause) = match self.undo_step(taken).await {
            Ok(()) => {
                return AnalysisError::new(format!(
                    "{from} was put back as it was, and {receiver}"
                ));
            }
            Err(StepError::Refused(cause)) => ("is still lowered", cause),
            Err(StepError::Unknown(cause)) => ("may still be lowered", cause),
        };
        (self.on_event)(TransferEvent::Failed(format!(
            "{from} could not be put back: {cause}"
        )));
        AnalysisError::new(format!(
            "{from} {state} ({}), and {receiver}. {}",
            taken.summary,
            self.command_to_restore(taken)
        ))
    }

    pub fn command_to_restore(&self, taken: &TransferStep) -> String {
        let had = taken
            .get_previous_amounts()
            .map(|had| had.filter(|key, _| self.amounts.contains(key)));
        format!(
            "To restore it: allot set {} {} {} --overwrite",
            self.kind.display_name(),
            taken.name(),
            had.unwrap_or_default()
        )
    }

    async fn undo_step(&self, taken: &TransferStep) -> Result<(), StepError> {
        let now = self.fetch_object(taken.name()).await?;
        let untouched = taken.is_stored_in(&now);
        let mut step = TransferStep::plan(self.kind, now, self.amounts)?;
        if untouched {
            step.restore(taken);
        }
        let (step, _) = self.commit_step(step, self.amounts).await?;
        (self.on_event)(TransferEvent::Undone(&step));
        Ok(())
    }
}

fn nothing_moved(cause: &AnalysisError) -> AnalysisError {
    AnalysisError::new(format!("nothing was moved: {cause}"))
}

/// Fails if a move would have the same object at both ends.
pub fn check_distinct(from: &str, to: &str) -> Result<(), AnalysisError> {
    if from == to {
        return Err(AnalysisError::invalid_input(
            "--from and --to name the same environment or tenant",
        ));
    }
    Ok(())
}
