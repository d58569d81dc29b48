//! `allot set`: edits a budget, an ask or a pool's fixed capacity, with the manners of
//! `kubectl annotate`.

mod request;

use std::path::PathBuf;

use kube::api::ListParams;
use serde_json::Value;

use self::request::{ManifestSelection, ObjectSelection, SetRequest};
use super::{
    connection::ConnectionArgs,
    error::CommandError,
    output::{self, Format},
};
use crate::{
    analysis::{
        client::{self, ApiClient, DryRun},
        edit::{
            amounts::AmountLocation,
            change::KeyKind,
            editor::{AmountEditor, EditError, EditResult},
        },
        error::AnalysisError,
        object::{ApiKind, get_name},
        text::escape_invisible,
    },
    api::label,
};

/// Edit a tenant's budget, an environment's ask or a pool's fixed capacity
#[derive(clap::Args)]
#[command(
    override_usage = "allot set [OPTIONS] tenant|namespace|limit-range|pool NAME... CHANGE...
       allot set [OPTIONS] -f PATH [tenant|namespace|limit-range|pool [NAME...]] CHANGE..."
)]
#[command(
    after_help = "A change is KEY=AMOUNT to set a key, KEY+=AMOUNT or KEY-=AMOUNT to add to or take from the amount in \
force, or KEY- to remove a key. `limit-range` edits a namespace's LimitRange, whose keys are TYPE.FIELD.RESOURCE.

Examples:
  allot set tenant payments limits.cpu=40 --overwrite
  allot set namespace payments-dev limits.memory=8Gi pods-
  allot set namespace payments-prod limits.cpu+=2
  allot set limit-range payments-dev Container.max.cpu=4 Container.default.memory- --overwrite
  allot set namespace -l allot.dev/profile=dev limits.cpu=2 --overwrite --dry-run=server
  allot set --local -f tenant.yaml limits.cpu=40 --overwrite -o yaml"
)]
#[expect(clippy::struct_excessive_bools, reason = "they are kubectl's flags")]
pub struct Args {
    /// The kind, its names, then the changes
    #[arg(value_name = "WORD", required_unless_present = "filename")]
    words: Vec<String>,
    /// Allow an amount that is already set to be replaced
    #[arg(long)]
    overwrite: bool,
    /// Take the objects from a file, a folder, or - for standard input
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["all", "field_selector"])]
    filename: Vec<PathBuf>,
    /// Edit what -f holds and print it, with no cluster; the files are not written
    #[arg(long, requires = "filename", conflicts_with = "resource_version")]
    local: bool,
    /// Select objects by label
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Select objects by field, such as metadata.name!=payments
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    /// Select every tenant, environment or pool
    #[arg(long, conflicts_with_all = ["selector", "field_selector"])]
    all: bool,
    /// Change a single object only if it is still at this version
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["all", "selector", "field_selector"])]
    resource_version: Option<String>,
    /// Store nothing: `client` only reads, and `server` gets admission's verdict
    #[arg(
        long,
        value_name = "WHERE",
        default_value = "none",
        default_missing_value = "client"
    )]
    #[arg(num_args = 0..=1, require_equals = true)]
    dry_run: DryRun,
    /// Print the amounts, after any changes
    #[arg(long, conflicts_with = "output")]
    list: bool,
    /// The name under which the cluster records who set the fields
    #[arg(long, value_name = "NAME", default_value = client::FIELD_MANAGER)]
    field_manager: String,
    /// Print the objects
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let request = SetRequest::parse(args)?;
    let mut printer = EditPrinter {
        args,
        keys: request.keys,
        printed: 0,
        failed: false,
        several: request.may_be_several(),
    };
    let editor = AmountEditor {
        keys: request.keys,
        changes: &request.changes,
        overwrite: args.overwrite,
        dry_run: args.dry_run,
        resource_version: args.resource_version.as_deref(),
        field_manager: &args.field_manager,
    };
    let names = match &request.objects {
        ObjectSelection::Named(names) => Some(names.clone()),
        ObjectSelection::Selected(_) => None,
        ObjectSelection::Files(files) => {
            files.errors.iter().for_each(|error| printer.fail(error));
            if args.local {
                return edit_files(files, &editor, printer);
            }
            Some(
                files
                    .objects
                    .iter()
                    .filter_map(|(kind, object)| Some(((*kind)?, get_name(object).to_owned())))
                    .collect(),
            )
        }
    };
    args.connection.run(async |client| {
        let objects = match (&request.objects, names) {
            (ObjectSelection::Selected(kind), _) => select_objects(client, *kind, args).await?,
            (_, names) => names
                .into_iter()
                .flatten()
                .map(|(kind, name)| (kind, name, None))
                .collect(),
        };
        let progress = client.start_progress("setting", objects.len());
        for (kind, name, listed) in objects {
            let edited = editor.edit_in_cluster(client, kind, &name, listed).await;
            progress.advance();
            match edited {
                Err(EditError::Cluster(error)) => return Err(error.into()),
                Err(EditError::Object(error)) => printer.print(kind, &name, Err(error))?,
                Ok(edited) => {
                    output::print_warnings(&kind.format_name(&name), &edited.warnings);
                    printer.print(kind, &name, Ok(edited))?;
                }
            }
        }
        Ok(())
    })?;
    printer.finish()
}

/// Whole objects are printed all or not at all: the output may replace the files, or be checked in
/// their place.
fn edit_files(
    files: &ManifestSelection,
    editor: &AmountEditor<'_>,
    mut printer: EditPrinter<'_>,
) -> Result<(), CommandError> {
    let args = printer.args;
    let edit = |(kind, object): &(Option<ApiKind>, Value)| {
        kind.map(|kind| {
            (
                kind,
                editor.edit_offline(kind, object.clone(), files.terms_for(object).as_ref()),
            )
        })
    };
    let edits: Vec<_> = files.objects.iter().map(edit).collect();
    let has_failed = printer.failed || edits.iter().flatten().any(|(_, edited)| edited.is_err());
    let only_errors = has_failed && matches!(args.output, Some(Format::Json | Format::Yaml));
    for ((_, object), edit) in files.objects.iter().zip(edits) {
        match edit {
            None | Some((_, Ok(_))) if only_errors => {}
            Some((kind, edited)) => printer.print(kind, get_name(object), edited)?,
            None => printer.document(object)?,
        }
    }
    printer.finish()
}

async fn select_objects(
    client: &ApiClient,
    kind: ApiKind,
    args: &Args,
) -> Result<Vec<(ApiKind, String, Option<Value>)>, CommandError> {
    let only_environments = (kind == ApiKind::NAMESPACE).then_some(label::TENANT);
    let labels: Vec<_> = only_environments
        .into_iter()
        .chain(args.selector.as_deref())
        .collect();
    let selection = ListParams::default()
        .labels(&labels.join(","))
        .fields(args.field_selector.as_deref().unwrap_or_default());
    let objects: Vec<Value> = client.list_objects(kind, None, selection).await?;
    if objects.is_empty() {
        return Err(CommandError::new(format!(
            "no {} is selected",
            kind.display_name()
        )));
    }
    Ok(objects
        .into_iter()
        .map(|object| (kind, get_name(&object).to_owned(), Some(object)))
        .collect())
}

struct EditPrinter<'a> {
    args: &'a Args,
    keys: KeyKind,
    several: bool,
    printed: usize,
    failed: bool,
}

impl EditPrinter<'_> {
    fn print(
        &mut self,
        kind: ApiKind,
        name: &str,
        edited: Result<EditResult, AnalysisError>,
    ) -> Result<(), CommandError> {
        let name = kind.format_name(name);
        let EditResult {
            object, summary, ..
        } = match edited {
            Ok(edited) => edited,
            Err(error) => {
                self.fail(format_args!("{name}: {error}"));
                return Ok(());
            }
        };
        if let Some(summary) = &summary
            && (self.args.list || self.args.output.is_some())
        {
            output::note(format_args!("{name}: {summary}"));
        }
        if self.args.list {
            let (heading, indent) = if self.several {
                (format!("{name}:\n"), "  ")
            } else {
                (String::new(), "")
            };
            let pairs = AmountLocation::new(kind, self.keys)
                .read_written(&object)?
                .into_iter();
            let lines = pairs.map(|(key, amount)| {
                escape_invisible(format_args!("{indent}{key}={amount}")) + "\n"
            });
            return output::print(heading + &lines.collect::<String>());
        }
        let how = match self.args.dry_run {
            DryRun::None if !self.args.local => "",
            DryRun::Server => " (server dry run)",
            _ => " (dry run)",
        };
        match self.args.output {
            None => match summary {
                Some(summary) => output::print(format_args!(
                    "{name} updated{how}: {}\n",
                    escape_invisible(summary)
                )),
                None => output::print(format_args!("{name} unchanged{how}\n")),
            },
            Some(Format::Name) => output::print(name + "\n"),
            Some(Format::Json | Format::Yaml) => self.document(&object),
        }
    }

    fn document(&mut self, object: &Value) -> Result<(), CommandError> {
        self.printed += 1;
        output::print_object(self.args.output, object, self.printed == 1)
    }

    fn fail(&mut self, error: impl std::fmt::Display) {
        output::error(error);
        self.failed = true;
    }

    fn finish(self) -> Result<(), CommandError> {
        if self.failed {
            Err(CommandError::Reported)
        } else {
            Ok(())
        }
    }
}
