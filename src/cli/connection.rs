//! The flags that choose a cluster and a user, with the meaning that they have in kubectl.

mod kubeconfig;
mod oidc;

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::Args;
use jiff::Timestamp;
use kube::config::{Config, KubeConfigOptions};

use super::{error::CommandError, output};
use crate::{
    analysis::{
        client::{ApiClient, ClientOptions},
        object::format_suggestion,
    },
    input::shell_word,
};

/// Which cluster to talk to, and as whom.
#[derive(Args, Default)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// The kubeconfig file, instead of those in $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, value_name = "UID", requires = "as_user")]
    as_uid: Option<String>,
    /// How long to wait for one request; 0 waits for ever
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    pub request_timeout: Duration,
}

impl ConnectionArgs {
    /// With no flag but `--kubeconfig`.
    pub fn to(kubeconfig: Option<PathBuf>) -> Self {
        Self {
            kubeconfig,
            ..Self::default()
        }
    }

    /// The client's settings: from the kubeconfig or, in a pod that has none, from its service
    /// account.
    pub async fn config(&self) -> Result<Config, CommandError> {
        let unusable = |error| CommandError::new(format!("cannot use the kubeconfig: {error}"));
        let kubeconfig = kubeconfig::load(self.kubeconfig.as_deref()).map_err(unusable)?;
        check_known(
            "context",
            self.context.as_deref(),
            kubeconfig.contexts.iter().map(|named| &*named.name),
        )?;
        check_known(
            "cluster",
            self.cluster.as_deref(),
            kubeconfig.clusters.iter().map(|named| &*named.name),
        )?;
        check_known(
            "user",
            self.user.as_deref(),
            kubeconfig.auth_infos.iter().map(|named| &*named.name),
        )?;

        let mut config = if kubeconfig.contexts.is_empty() {
            let none = "no cluster is configured: set KUBECONFIG, or pass --kubeconfig";
            Config::incluster().map_err(|_| CommandError::new(none))?
        } else {
            let (context, cluster, user) = (
                self.context.clone(),
                self.cluster.clone(),
                self.user.clone(),
            );
            let options = KubeConfigOptions {
                context,
                cluster,
                user,
            };
            kubeconfig::settings(kubeconfig, &options)
                .await
                .map_err(unusable)?
        };
        oidc::use_id_token(&mut config.auth_info, Timestamp::now()).map_err(|error| {
            CommandError::new(format!(
                "{error}, and allot never refreshes it: run `{}`, which does, and try again",
                self.format_login_command()
            ))
        })?;
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_uid.clone_from(&self.as_uid);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(config)
    }

    /// Connects, and runs `command` to its end.
    pub fn run<T>(
        &self,
        command: impl AsyncFnOnce(&ApiClient) -> Result<T, CommandError>,
    ) -> Result<T, CommandError> {
        block_on(async {
            let options = ClientOptions {
                request_timeout: self.request_timeout,
                login_command: self.format_login_command(),
                start_progress: output::start_progress,
            };
            command(&ApiClient::new(self.config().await?, options)?).await
        })
    }

    /// A kubectl command that authenticates as the same user, and so renews the credentials.
    pub fn format_login_command(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|it| it.display().to_string());
        let flags = [
            ("kubeconfig", &kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
        ];
        let mut words = vec!["kubectl auth whoami".to_owned()];
        words.extend(
            flags.into_iter().filter_map(|(name, value)| {
                Some(format!("--{name}={}", shell_word(value.as_ref()?)))
            }),
        );
        words.join(" ")
    }
}

/// Runs `future` on a new single-threaded runtime.
pub fn block_on<T>(
    future: impl Future<Output = Result<T, CommandError>>,
) -> Result<T, CommandError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.map_err(CommandError::new)?.block_on(future)
}

fn check_known<'a>(
    what: &str,
    name: Option<&str>,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), CommandError> {
    let names: Vec<_> = names.collect();
    match name {
        Some(name) if !names.contains(&name) => Err(CommandError::new(format!(
            "the kubeconfig has no {what} {name:?}{}",
            format_suggestion(name, names)
        ))),
        _ => Ok(()),
    }
}

/// Reads a duration as kubectl does: `30s`, `2m`, `1h30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let with_units = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let seconds = text
        .parse::<u32>()
        .ok()
        .map(|seconds| Duration::from_secs(seconds.into()));
    seconds
        .or_else(with_units)
        .ok_or("write a duration such as 30s, 2m or 1h30m")
}

/// Turns `allot --context c status` into `allot status --context c`.
///
/// kubectl takes these flags on either side of the command. As clap's global flags, they would also
/// be accepted, and ignored, by the commands that do not use them.
pub(super) fn move_flags_after_command(args: &mut [OsString]) {
    let flags = ConnectionArgs::augment_args(clap::Command::new("flags"));
    let mut command = 1;
    while let Some(flag) = args
        .get(command)
        .and_then(|arg| arg.to_str()?.strip_prefix("--"))
    {
        let (name, width) = flag
            .split_once('=')
            .map_or((flag, 2), |(name, _)| (name, 1));
        if !flags
            .get_arguments()
            .any(|known| known.get_long() == Some(name))
        {
            return;
        }
        command += width;
    }
    if let Some(leading) = args.get_mut(1..=command) {
        leading.rotate_right(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_may_come_before_the_command() {
        for (given, meant) in [
            (
                "allot --context status --as=me status a",
                "allot status --context status --as=me a",
            ),
            ("allot status --context c", "allot status --context c"),
            ("allot --version", "allot --version"),
            ("allot --context", "allot --context"),
            ("allot", "allot"),
        ] {
            let mut args: Vec<OsString> = given.split(' ').map(Into::into).collect();
            move_flags_after_command(&mut args);
            assert_eq!(args, meant.split(' ').collect::<Vec<_>>());
        }
    }

    #[test]
    fn durations_are_kubectls() {
        for (text, millis) in [
            ("0", 0),
            ("5", 5000),
            ("500ms", 500),
            ("1.5s", 1500),
            ("1h30m", 5_400_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        assert!(parse_duration("-1s").is_err() && parse_duration("soon").is_err());
    }
}
