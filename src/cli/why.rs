//! `allot why`: prints what blocks an environment's workloads, and the command that makes room.

use std::fmt;

use super::{
    connection::ConnectionArgs,
    error::CommandError,
    output::{
        BAD, BOLD, {self},
    },
    parse_namespace_name,
};
use crate::{
    admission::{blocked::RejectingRule, workload::WorkloadSurvey},
    analysis::{
        diagnosis::{
            BlockedWorkload, BottleneckLevel, Diagnosis, RemedyAction, RuleViolation, diagnose,
        },
        text::escape_invisible,
    },
};

/// Show what keeps an environment's pods from starting, and the command that makes room
#[derive(clap::Args)]
#[command(
    after_help = "It changes nothing, and needs no more than the role `view` in the namespace.

Examples:
  allot why -n payments-dev
  allot why -n payments-dev -o json"
)]
pub struct Args {
    /// The environment [default: the context's namespace]
    #[arg(short, long, value_parser = parse_namespace_name)]
    namespace: Option<String>,

    /// Print data, with exact amounts
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<DiagnosisFormat>,

    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DiagnosisFormat {
    Json,
    Yaml,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let diagnosis = args.connection.run(async |client| {
        let name = args
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace());
        Ok(diagnose(client, name).await?)
    })?;
    if diagnosis.is_truncated {
        output::warn(format_args!(
            "only {} of the workloads that lack pods are counted",
            WorkloadSurvey::MAX_WORKLOADS
        ));
    }
    match args.output {
        Some(DiagnosisFormat::Json) => output::print_json(&diagnosis),
        Some(DiagnosisFormat::Yaml) => output::print_yaml(&diagnosis),
        None => output::print(diagnosis),
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workloads.is_empty() {
            return writeln!(
                f,
                "No quota or LimitRange is refusing pods in {}.",
                escape_invisible(&self.namespace)
            );
        }
        for workload in &self.workloads {
            writeln!(f, "{workload}")?;
        }
        let mut line = |label: &str, text: &str| {
            writeln!(f, "{BOLD}{label}:{BOLD:#} {}", escape_invisible(text))
        };
        let unhelped = self.workloads.iter().filter(|it| it.needs_its_owner);
        let unhelped: Vec<_> = unhelped
            .map(|it| format!("{}/{}", it.kind, it.name))
            .collect();
        if !unhelped.is_empty() {
            line(
                "Who has to act",
                &format!(
                    "the owner of {}, since no more quota would help",
                    unhelped.join(", ")
                ),
            )?;
        }
        let Some(command) = RemedyAction::format_command(&self.actions) else {
            return Ok(());
        };
        let no_shortage = "nothing now. A controller that was refused pauses for up to 17 minutes";
        line(
            "Short",
            self.short.as_ref().map_or(no_shortage, |it| &it.message),
        )?;
        if let Some(refusal) = &self.refusal {
            line("A dry run was refused", refusal)?;
        }
        if let Some(who) = &self.who {
            line("Who has to act", who)?;
        }
        let whom = if unhelped.is_empty() {
            "them all"
        } else {
            "the others"
        };
        let lead = match (&self.who, &self.short) {
            (_, Some(short))
                if matches!(short.level, BottleneckLevel::Max | BottleneckLevel::Pool) =>
            {
                format!("After that, this makes room for {whom}")
            }
            (Some(_), _) => format!("This makes room for {whom}"),
            (None, Some(_)) => format!("To make room for {whom}, run"),
            (None, None) => "To have it try again, run".to_owned(),
        };
        writeln!(f, "{lead}:\n  {}", escape_invisible(command))
    }
}

impl fmt::Display for BlockedWorkload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lacks = match self.lacks_pods {
            None => "was refused; the figures are for one try".to_owned(),
            Some(0) => "cannot finish its rollout".to_owned(),
            Some(1) => "lacks 1 pod".to_owned(),
            Some(pods) => format!("lacks {pods} pods"),
        };
        writeln!(
            f,
            "{BAD}{}/{}{BAD:#} {lacks}",
            escape_invisible(&self.kind),
            escape_invisible(&self.name)
        )?;
        for RuleViolation {
            rule,
            message,
            layer,
        } in &self.rules
        {
            let rule = match rule {
                RejectingRule::QuotaExceeded | RejectingRule::NoQuota => "quota",
                RejectingRule::LimitRange => "LimitRange",
                RejectingRule::LimitMissing | RejectingRule::Other => "pod",
            };
            writeln!(f, "  {rule}: {}", escape_invisible(message))?;
            if let Some(layer) = layer {
                writeln!(f, "    from {}", escape_invisible(layer))?;
            }
        }
        Ok(())
    }
}
