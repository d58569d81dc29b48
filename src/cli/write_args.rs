//! The flags of a command that writes an object, and then waits for that to take effect.

use std::time::Duration;

use clap::{ValueEnum, builder::PossibleValue};
use serde_json::Value;

use super::{
    connection,
    error::CommandError,
    output::{self, Format},
};
use crate::analysis::{
    client::{self, ApiClient, DryRun},
    edit::{gitops::predict_revert, wait_for_effect},
    object::{ApiKind, get_name},
    text::escape_invisible,
};

#[derive(clap::Args)]
pub struct WriteArgs {
    /// Store nothing: `client` sends nothing, and `server` gets admission's verdict
    #[arg(
        long,
        value_name = "WHERE",
        default_value = "none",
        default_missing_value = "client"
    )]
    #[arg(num_args = 0..=1, require_equals = true)]
    pub dry_run: DryRun,
    /// How long to wait for the quotas to follow; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = connection::parse_duration)]
    timeout: Duration,
    /// Print the objects
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl ValueEnum for DryRun {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::None, Self::Client, Self::Server]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::None => "none",
            Self::Client => "client",
            Self::Server => "server",
        }))
    }
}

impl WriteArgs {
    /// Changes an object as it was read, and returns it as that leaves it.
    pub async fn patch(
        &self,
        client: &ApiClient,
        kind: ApiKind,
        read: &Value,
        patch: &Value,
    ) -> Result<Value, client::ApiError> {
        output::print_warnings(
            &kind.format_name(get_name(read)),
            predict_revert(read, patch).as_slice(),
        );
        self.send_patch(client, kind, read, patch).await
    }

    /// [`Self::patch`] without the warning, for a change that a GitOps tool cannot revert.
    pub async fn send_patch(
        &self,
        client: &ApiClient,
        kind: ApiKind,
        read: &Value,
        patch: &Value,
    ) -> Result<Value, client::ApiError> {
        if self.dry_run == DryRun::Client {
            let mut patched = read.clone();
            json_patch::merge(&mut patched, patch);
            return Ok(patched);
        }
        let (name, params) = (
            get_name(read),
            client::patch_params(self.dry_run == DryRun::Server),
        );
        let patched = client.patch_object(kind, name, patch, &params).await?;
        output::print_warnings(&kind.format_name(name), &patched.warnings);
        Ok(patched.object)
    }

    /// Whether the write is stored, and [`Self::wait`] waits until it has taken effect.
    pub fn waits_for_effect(&self) -> bool {
        self.dry_run == DryRun::None && !self.timeout.is_zero()
    }

    /// Returns the object once `pending` no longer says what it is waiting for.
    pub async fn wait(
        &self,
        client: &ApiClient,
        kind: ApiKind,
        object: Value,
        pending: impl Fn(&Value) -> Option<String>,
    ) -> Result<Value, CommandError> {
        if !self.waits_for_effect() {
            return Ok(object);
        }
        Ok(wait_for_effect(client, kind, object, self.timeout, pending).await?)
    }

    /// Prints `KIND/NAME DONE: DETAILS`, or the object.
    pub fn print(
        &self,
        kind: ApiKind,
        object: &Value,
        (done, details): (&str, &str),
        is_first: bool,
    ) -> Result<(), CommandError> {
        let name = kind.format_name(get_name(object));
        let how = match self.dry_run {
            DryRun::None => "",
            DryRun::Client => " (dry run)",
            DryRun::Server => " (server dry run)",
        };
        let line = escape_invisible(format_args!("{name} {done}{how}: {details}"));
        match self.output {
            None => return output::print(line + "\n"),
            Some(Format::Name) => output::print(name + "\n")?,
            format => output::print_object(format, object, is_first)?,
        }
        output::note(line);
        Ok(())
    }
}
