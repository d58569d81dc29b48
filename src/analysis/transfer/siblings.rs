//! What is particular to a move of budget between two tenants.

use std::time::Duration;

use serde_json::Value;

use super::{checks, step::TransferStep};
use crate::{
    analysis::{
        client::ApiClient,
        error::AnalysisError,
        object::{ApiKind, get_name},
        overview::{
            EntryState, OverviewEntry, {self},
        },
        published_tenant::PublishedTenant,
        retry::{MIN_POLL_INTERVAL, poll_until},
    },
    api::ShortagePolicy,
    kubernetes::ResourceList,
    ledger::{Account, AccountId, ValidatedSpec},
};

/// A budget that has its room is funded in well under a second.
const FUNDING_TIMEOUT: Duration = Duration::from_secs(10);

/// The kind that `--from` and `--to` name, and the two names. Plain names are namespaces, unless
/// only tenants have them.
pub async fn resolve_names(
    client: &ApiClient,
    from: &str,
    to: &str,
) -> Result<(ApiKind, [String; 2]), AnalysisError> {
    let parse = |word: &str| {
        if !word.contains('/') {
            return Ok((None, word.to_owned()));
        }
        let (_, mut names) =
            ApiKind::parse_names(&[word.to_owned()], &[ApiKind::NAMESPACE, ApiKind::TENANT])?;
        let (kind, name) = names.swap_remove(0);
        Ok::<_, AnalysisError>((Some(kind), name))
    };
    let ((of_giver, giver), (of_receiver, receiver)) = (parse(from)?, parse(to)?);
    let exists = async |kind, name: &str| {
        client
            .find_visible(kind, None, name)
            .await
            .map(|it| it.is_some())
    };
    let kind = match (of_giver, of_receiver) {
        (Some(one), Some(other)) if one != other => {
            return Err(AnalysisError::invalid_input(
                "--from and --to must name two environments, or two tenants",
            ));
        }
        (Some(kind), _) | (_, Some(kind)) => kind,
        _ if exists(ApiKind::NAMESPACE, &giver).await?
            && exists(ApiKind::NAMESPACE, &receiver).await? =>
        {
            ApiKind::NAMESPACE
        }
        _ if exists(ApiKind::TENANT, &giver).await?
            && exists(ApiKind::TENANT, &receiver).await? =>
        {
            ApiKind::TENANT
        }
        _ => ApiKind::NAMESPACE,
    };
    Ok((kind, [giver, receiver]))
}

/// Refuses two tenants that do not draw these amounts from one account. It returns their parent, if
/// they have one.
pub fn common_parent(
    giver: &Value,
    receiver: &Value,
    amounts: &ResourceList,
) -> Result<Option<String>, AnalysisError> {
    let account = |object: &Value| {
        let terms = PublishedTenant::from_object(object)?.terms;
        let id = AccountId::Tenant(get_name(object).into());
        Ok::<_, AnalysisError>(Account::new(
            id,
            terms.map(|terms| ValidatedSpec::Tenant(terms.into())),
        ))
    };
    let (giver, receiver) = (account(giver)?, account(receiver)?);
    for key in amounts.names() {
        let supplier = |tenant: &Account| {
            let mut sources = tenant.desired_sources().into_iter();
            sources
                .find(|it| it.amounts.contains(key))
                .map(|it| it.account)
        };
        if let (Some(one), Some(other)) = (supplier(&giver), supplier(&receiver))
            && one != other
        {
            return Err(AnalysisError::new(format!(
                "{} draws {key} from {one} and {} from {other}: budget moves only between tenants \
                 that draw on the same",
                giver.name(),
                receiver.name()
            )));
        }
    }
    Ok(giver.parent().map(ToString::to_string))
}

/// Refuses to take what a giver with `shortagePolicy: Wait` has allocated. Admission would let that
/// cut wait, and it would free nothing for the receiver.
fn check_cut_is_immediate(giver: &Value, amounts: &ResourceList) -> Result<(), AnalysisError> {
    let giver = PublishedTenant::from_object(giver)?;
    let policy = giver.terms.as_ref().map(|terms| terms.shortage_policy);
    let status = &giver.status;
    let [left, extra, on_loan, received] =
        [&status.left, &status.extra, &status.lent, &status.received]
            .map(ResourceList::from_amounts);
    // Admission takes idle extra back.
    let available = left.plus(&extra.saturating_sub(&on_loan.plus(&received)));
    let missing = amounts.saturating_sub(&available);
    if policy != Ok(ShortagePolicy::Wait) || missing.is_empty() {
        return Ok(());
    }
    Err(AnalysisError::new(format!(
        "tenant {:?} has allocated {} of that: shrink its environments first",
        giver.name,
        missing.readable()
    )))
}

/// The reasons not to begin. Admission knows what the giver has allocated.
pub async fn check_tenants(
    client: &ApiClient,
    parent: Option<&str>,
    [take, give]: [&TransferStep; 2],
    amounts: &ResourceList,
) -> Result<(), AnalysisError> {
    if let Some(parent) = parent
        && let Some(parent) = PublishedTenant::fetch(client, parent).await?
    {
        checks::check_within_budget(&parent, amounts)?;
        check_no_waiter(client, &parent.name).await?;
    }
    check_cut_is_immediate(&take.before, amounts)?;
    match take.send(client, true).await {
        Err(error) if !error.is_conflict() => Err(error.into()),
        _ => checks::check_receiver(client, give).await,
    }
}

/// Refuses to free room in a parent while a child or an environment waits for some. That would
/// get it first.
async fn check_no_waiter(client: &ApiClient, parent: &str) -> Result<(), AnalysisError> {
    let overview = overview::fetch_overview(client, Some(parent)).await?;
    let is_in_parent =
        |it: &&OverviewEntry| it.parent.as_deref().or(it.tenant.as_deref()) == Some(parent);
    let below = overview
        .tenants
        .iter()
        .chain(&overview.environments)
        .filter(is_in_parent);
    let mut waiting =
        below.filter(|it| ["ParentShort", "BudgetShort"].contains(&&*it.status.reason));
    waiting.next().map_or(Ok(()), |OverviewEntry { name, .. }| {
        Err(AnalysisError::new(format!(
            "{name} waits for room, and could get this first: lower what it asks for"
        )))
    })
}

/// Fails if the receiver's new budget is not funded. Under `shortagePolicy: Wait`, it is admitted
/// even if someone took the room between the steps.
pub async fn wait_until_funded(client: &ApiClient, receiver: &str) -> Result<(), AnalysisError> {
    let mut message = String::new();
    let probe = async |_| {
        let status =
            overview::read_tenant_status(&client.get_object(ApiKind::TENANT, receiver).await?)?;
        message = status.message;
        Ok::<_, AnalysisError>(status.state != EntryState::NotReady)
    };
    if poll_until(FUNDING_TIMEOUT, MIN_POLL_INTERVAL, probe).await? {
        return Ok(());
    }
    Err(AnalysisError::new(format!(
        "both budgets are changed, but {receiver} is not funded: {message}"
    )))
}
