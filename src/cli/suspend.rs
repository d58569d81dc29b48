//! `allot suspend` and `allot resume`: set and remove a Tenant's `spec.suspend`, and wait until its
//! quotas have followed. `allot resume` then wakes the controllers that were refused.

use serde_json::Value;

use super::{
    connection::ConnectionArgs, error::CommandError, output, unblock::wake_namespaces,
    write_args::WriteArgs,
};
use crate::analysis::{
    client::ApiClient,
    edit::suspension::{describe_pending_suspension, plan_suspension, read_suspension},
    object::ApiKind,
    overview,
};

#[derive(clap::Args)]
pub struct Args {
    /// The tenants
    #[arg(value_name = "TENANT", required = true)]
    tenants: Vec<String>,
    #[command(flatten)]
    write_flags: WriteArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

/// `suspend` is what the spec is to say.
pub fn run(args: &Args, suspend: bool) -> Result<(), CommandError> {
    let mut names = Vec::new();
    for word in &args.tenants {
        let word = if word.contains('/') {
            word.clone()
        } else {
            format!("tenant/{word}")
        };
        names.extend(ApiKind::parse_names(&[word], &[ApiKind::TENANT])?.1);
    }
    args.connection.run(async |client| {
        let mut outcome = Ok(());
        for (index, (_, name)) in names.iter().enumerate() {
            if let Err(error) =
                set_suspension(client, name, suspend, &args.write_flags, index == 0).await
            {
                output::error(error);
                outcome = Err(CommandError::Reported);
            }
        }
        outcome
    })
}

async fn set_suspension(
    client: &ApiClient,
    name: &str,
    suspend: bool,
    write_flags: &WriteArgs,
    is_first: bool,
) -> Result<(), CommandError> {
    let read: Value = client.get_object(ApiKind::TENANT, name).await?;
    let patch = plan_suspension(suspend);
    let patched = write_flags
        .patch(client, ApiKind::TENANT, &read, &patch)
        .await?;
    let pending = |tenant: &Value| describe_pending_suspension(tenant, suspend);
    let tenant = write_flags
        .wait(client, ApiKind::TENANT, patched, pending)
        .await?;

    let above = read_suspension(&tenant)
        .and_then(|it| it.by)
        .filter(|by| by != name);
    let is_resumed = !suspend && above.is_none();
    let (done, details) = match (suspend, above) {
        (true, _) => (
            "suspended",
            "no new pod, Job or claim starts in it or below it".to_owned(),
        ),
        (false, None) => ("resumed", "new pods, Jobs and claims may start".to_owned()),
        (false, Some(by)) => (
            "updated",
            format!("it stays suspended, since tenant \"{by}\" above it is"),
        ),
    };
    write_flags.print(ApiKind::TENANT, &tenant, (done, &details), is_first)?;
    if is_resumed && write_flags.waits_for_effect() {
        wake_tenant(client, name).await;
    }
    Ok(())
}

/// Wakes the refused controllers in the environments of tenant `name` and of its descendants.
async fn wake_tenant(client: &ApiClient, name: &str) {
    match overview::fetch_overview(client, Some(name)).await {
        Ok(subtree) => {
            let namespaces = subtree.environments.iter().map(|it| it.name.as_str());
            wake_namespaces(client, &namespaces.collect::<Vec<_>>()).await;
        }
        Err(error) => output::warn(format_args!(
            "controllers in tenant \"{name}\" were not woken: {error}"
        )),
    }
}
